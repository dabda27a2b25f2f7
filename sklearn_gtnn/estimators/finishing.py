"""From a trained network to a calibrated model."""

from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.estimators.out_of_bag import out_of_bag, warn_of_perfect_score
from sklearn_gtnn.methods.calibration import calibrate
from sklearn_gtnn.methods.candidate import Job, Result, threads_of
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.summarizing import with_background
from sklearn_gtnn.model.tree_search import ROUGH, TreeSearch
from sklearn_gtnn.model.unknowns import Unknowns, measure_unknowns
from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import encode
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.recentering import recentered
from sklearn_gtnn.preprocessing.samples import Samples, SeenRows
from sklearn_gtnn.preprocessing.wild_targets import extreme_targets, warn_of_wild_targets
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.training.net import GTNNNet

_MOST_CHECKED_ROWS = 50_000

Fitted = tuple[Model, GTNNNet]


def finished(result: Result, job: Job, earlier: Model | None = None) -> Fitted:
    plan, network = result.plan, result.net.module_
    with threads_of(plan):
        unknowns = unknowns_of(result)
        uncertainty = calibrate(network, result.solver, earlier.uncertainty if earlier else None)
        if correction := result.correction:
            network.neighbors = correction.module
            uncertainty = uncertainty.scaled(correction.remaining)
        record = record_of(result, job.record)
        preprocessor = _with_checked_mean(plan, result, job.data)
        record = replace(record, out_of_bag=out_of_bag(result, preprocessor.outputs, job.data))
    warn_of_perfect_score(record.out_of_bag, job.data)
    flat = earlier.flat if earlier else job.data.y.ndim == 1 and not plan.settings.scaling.quantiles
    model = Model(preprocessor, network, uncertainty, unknowns, flat, record)
    with threads_of(plan):
        return with_background(model, job.data), result.net


def record_of(result: Result, before: Record) -> Record:
    settings, net, n_rows = result.plan.settings, result.net, len(result.plan.samples)
    streaming = settings.training.streaming
    return replace(
        before,
        asked=before.asked or settings.asked_architecture,
        resolved=settings.describe(net.module_),
        loss_curve=before.loss_curve + net.curves_["train_loss"],
        validation_loss_curve=before.validation_loss_curve + net.curves_["valid_loss"],
        stop_reason=str(net.stop_reason_),
        n_fitted=before.n_fitted if streaming else n_rows,
        n_streamed=before.n_streamed + n_rows if streaming else 0,
        seen=SeenRows.of(result.plan.samples, result.positions, settings.team),
        out_of_bag=None,
        training_state=result.state,
    )


def unknowns_of(result: Result) -> Unknowns:
    # A pass to predict costs about a quarter of one to train.
    net, n_passes = result.net, 4 * len(result.net.curves_["train_loss"])
    rows = result.solver.split.train
    return measure_unknowns(net.module_, result.plan.preprocessor, rows, n_passes)


def _with_checked_mean(plan: Plan, result: Result, data: Data) -> Preprocessor:
    """Recentred if the settings ask for it. Wild targets, which move a mean, get a warning."""
    settings, preprocessor, encoder = plan.settings, plan.preprocessor, plan.preprocessor.encoder
    is_transformed = settings.scaling.link.transforms_targets
    fits_mean = settings.chose_logarithm or (settings.loss.estimates_mean and not is_transformed)
    if settings.training.streaming or not fits_mean:
        return preprocessor
    # In training, a row's effects came from other rows, but `predict` takes them from all.
    samples = encode(encoder, data) if encoder.effects else plan.samples
    samples = samples.thinned(_MOST_CHECKED_ROWS)
    is_extreme = extreme_targets(samples.y)
    if not (settings.recenters or is_extreme.any()):
        return preprocessor
    z = _outputs(result.net.module_, preprocessor, samples)
    left_out = np.full_like(samples.y, np.nan)
    if result.left_out is not None and len(samples) == len(plan.samples):
        left_out[result.left_out.index] = preprocessor.outputs(result.left_out.outputs).numpy()
    predictions = preprocessor.outputs(z).numpy()
    warn_of_wild_targets(samples, is_extreme, predictions, left_out, settings.loss.link.is_of_mean)
    if not settings.recenters:
        return preprocessor
    return recentered(preprocessor, samples, z, result.net.module_.monotone is not None)


@torch.no_grad()
def _outputs(network: Network, preprocessor: Preprocessor, samples: Samples) -> torch.Tensor:
    like = network.any_weight
    chunks = preprocessor.rows(samples, 1, like.dtype, str(like.device)).x.split(network.chunk_rows)
    if network.neighbors is None or not like.is_cpu:
        return torch.cat(list(map(network, chunks))).cpu().double()
    search = TreeSearch(network.neighbors.points, ROUGH)
    return torch.cat([network(chunk, search) for chunk in chunks]).double()
