"""Everything that a fit produces, and prediction from it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.drift import drift_variance
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.model.unknowns import Unknowns
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.scaling import ScaledNetwork, with_trends_held
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.training.memory import require_memory

# In numbers: 8 GB, or 31,622 rows of one output.
_LARGEST_COVARIANCE = 10**9


@dataclass
class Model:
    """The way from a table to predictions."""

    preprocessor: Preprocessor
    network: Network
    uncertainty: Uncertainty
    unknowns: Unknowns
    #: Whether y had one dimension.
    flat: bool
    record: Record

    def __post_init__(self) -> None:
        self._chunk_rows = self.network.chunk_rows

    @torch.inference_mode()
    def predict(self, table: Any, return_std: bool = False) -> Any:
        means, deviations, outputs = [], [], self.preprocessor.outputs
        for x, is_unknown in self.preprocessor.features(table):
            means.append(outputs(scaled := self._scaled_mean(x, is_unknown)))
            if return_std:
                noise, doubt = self._deviations(x, is_unknown, scaled)
                deviations.append(outputs.slopes_at(means[-1]) * noise.hypot(doubt))
        return (
            (self._shaped(means), self._shaped(deviations)) if return_std else self._shaped(means)
        )

    @torch.inference_mode()
    def predict_with_covariance(self, table: Any) -> tuple[np.ndarray, np.ndarray]:
        """The covariance is (rows, rows), or (rows, rows, outputs)."""
        _check_covariance_size(table.shape[0], self.network.architecture.n_outputs)
        scaled, factors, sizes, own = self._joint(table)
        mean = self.preprocessor.outputs(scaled)
        slopes = self.preprocessor.outputs.slopes_at(mean).T
        covariance = mean.new_empty(len(own), len(mean), len(mean))
        for output, matrix in enumerate(covariance):  # in place, so that the result is the peak
            half = factors[output % len(factors)] * (sizes[output] * slopes[output])[:, None]
            torch.mm(half, half.T, out=matrix).diagonal().add_((own[output] * slopes[output]) ** 2)
        by_output = covariance.permute(1, 2, 0).numpy()
        return self._shaped([mean]), by_output[..., 0] if self.flat else by_output

    @torch.inference_mode()
    def sample(self, table: Any, n_samples: int, rng: np.random.RandomState) -> np.ndarray:
        """(rows, samples), or (rows, outputs, samples)."""
        scaled, factors, sizes, own = self._joint(table)
        shared = torch.from_numpy(rng.standard_normal((len(own), factors.shape[2], n_samples)))
        separate = torch.from_numpy(rng.standard_normal((*own.shape, n_samples)))
        draws = sizes[..., None] * (factors @ shared) + own[..., None] * separate
        values = self.preprocessor.outputs.draws(scaled, draws.permute(2, 1, 0), sizes.hypot(own).T)
        return self._shaped([values.permute(1, 2, 0)])

    def predict_gradient(self, table: Any) -> np.ndarray:
        encoder, gradients, size = self.preprocessor.encoder, [], self._chunk_rows
        for x, is_unknown in self.preprocessor.features(table):
            for start in range(0, len(x), size):
                rows = slice(start, start + size)
                gradients.append(self._gradient(x[rows], is_unknown[rows]))
        gradient = np.concatenate(gradients)
        gradient[..., encoder.schema.columns("category", "date")] = np.nan
        return gradient[:, 0] if self.flat else gradient

    def to_torch(self, keepdim: bool = False) -> ScaledNetwork:
        preprocessor = self.preprocessor
        if columns := preprocessor.encoder.schema.columns("category", "date"):
            raise ValueError(
                f"This needs a model of numeric inputs, and the columns at positions {columns} "
                "hold categories or dates. Encode them before fit, as with a ColumnTransformer."
            )
        parts = copy.deepcopy((preprocessor.inputs, self.network, preprocessor.outputs))
        encoder = preprocessor.encoder
        module = ScaledNetwork(
            *parts,
            flat=self.flat and not keepdim,
            gap_shifts=torch.tensor(self.unknowns.shifts),
            columns=torch.tensor(encoder.sources) if encoder.ignored or encoder.tailed else None,
        )
        # In two steps, since Apple's GPUs can't convert to float64.
        return module.cpu().double().requires_grad_(False).eval()

    def evaluate(self, function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
        """Apply a function of scaled inputs, in chunks and on the network's device."""
        # In float64, a row's prediction doesn't depend on the rows around it. Apple's GPUs lack it.
        device = self.network.output.weight.device
        if device.type == "cpu" and len(z) <= self._chunk_rows:
            return function(z)
        z = (z.float() if device.type == "mps" else z).to(device)
        return torch.cat([function(chunk) for chunk in z.split(self._chunk_rows)]).cpu().double()

    def _scaled_mean(self, x: Tensor, is_unknown: np.ndarray) -> Tensor:
        return self._from_scaled_inputs(self.preprocessor.inputs(x), is_unknown)

    def _from_scaled_inputs(self, z: Tensor, is_unknown: np.ndarray) -> Tensor:
        scaled = self.evaluate(self._network_outputs, z)
        return (
            scaled + torch.from_numpy(is_unknown @ self.unknowns.shifts)
            if is_unknown.any()
            else scaled
        )

    def _gradient(self, x: Tensor, is_unknown: np.ndarray) -> np.ndarray:
        """(rows, outputs, columns)."""
        inputs, sources = self.preprocessor.inputs, self.preprocessor.encoder.sources
        scaled = self._from_scaled_inputs(z := inputs(x).requires_grad_(), is_unknown)
        by_z = self.preprocessor.outputs.chained(scaled.detach(), _jacobians(scaled, z))
        slopes = inputs.bound_slopes(inputs.standardize(x)) / inputs.scale
        by_x = by_z[..., : len(sources)] * slopes[:, None]
        by_column = by_x.new_zeros(*scaled.shape, is_unknown.shape[1])
        by_column.index_add_(2, torch.from_numpy(sources), by_x)
        return np.where(is_unknown[:, None], np.nan, by_column.numpy())

    def _network_outputs(self, z: Tensor) -> Tensor:
        limits = self.preprocessor.trend_range
        return (
            self.network(z) if limits is None else with_trends_held(self.network, z, *limits.to(z))
        )

    def _joint(self, table: Any) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The scaled mean, and the parts of a covariance that has the variances on its diagonal.

        They are unit factors (outputs or 1, rows, any), and the deviations (outputs, rows) that
        go with the factors and that are each row's own.
        """
        blocks, unknown = zip(*self.preprocessor.features(table), strict=True)
        x, is_unknown = torch.cat(blocks), np.concatenate(unknown)

        def factors_by_row(z: Tensor) -> Tensor:
            return self.uncertainty.doubt(self.network, z)[0].transpose(0, 1)

        factors = self.evaluate(factors_by_row, self.preprocessor.inputs(x)).transpose(0, 1)
        scaled = self._scaled_mean(x, is_unknown)
        noise, doubt = (part.T for part in self._deviations(x, is_unknown, scaled))
        factors = torch.nn.functional.normalize(factors.nan_to_num(0, 0, 0), dim=2, eps=1e-300)
        is_shared = factors.any(2)
        return scaled, factors, doubt * is_shared, noise.hypot(doubt * ~is_shared)

    def _deviations(
        self, x: Tensor, is_unknown: np.ndarray, scaled: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The noise and the model's own doubt, in the network's units."""
        inputs, outputs, uncertainty = (
            self.preprocessor.inputs,
            self.preprocessor.outputs,
            self.uncertainty,
        )
        bounded, span = inputs(x), outputs.high - outputs.low
        if outputs.link.is_of_mean:  # whose range is mostly room below
            span = span.minimum(outputs.high + 1 / outputs.scale)
        noise = uncertainty.local_noise(bounded, scaled)
        variance = self.evaluate(partial(uncertainty.doubt_variance, self.network), bounded)
        if (limits := self.preprocessor.trend_range) is not None:
            variance += self.evaluate(partial(drift_variance, self.network, limits), bounded)
        if is_unknown.any():
            # Unknown columns may be correlated. Together they can hide no more than everything.
            each = self.unknowns.deviations
            hidden = np.minimum(is_unknown @ each, np.maximum(each.max(0), np.hypot.reduce(each)))
            variance += torch.from_numpy(hidden) ** 2
        # Where the scaler levels an input off, the network can't tell how far out it is.
        z = inputs.standardize(x)
        beyond = ((z - z.clamp(inputs.low, inputs.high)) / inputs.reach).nan_to_num(0)
        beyond[:, self.preprocessor.encoder.tailed] = 0  # their second feature can tell
        distance = (beyond.abs() * (inputs.high > inputs.low)).amax(1, keepdim=True)
        doubt = variance.nan_to_num(torch.inf).sqrt().minimum(span)
        return noise if outputs.link.is_of_mean else noise.minimum(span), doubt.hypot(
            span / 20 * distance.log1p()
        )

    def _shaped(self, blocks: list[Tensor]) -> np.ndarray:
        values = (blocks[0] if len(blocks) == 1 else torch.cat(blocks)).numpy()
        return values[:, 0] if self.flat else values


def _jacobians(outputs: Tensor, z: Tensor) -> Tensor:
    """(rows, outputs, inputs), with one pass for each output or each input, whichever are fewer."""

    def by_column(values: Tensor, variable: Tensor) -> Tensor:
        totals = values.sum(0) if values.shape[1] > 1 else [values.sum()]
        passes = [torch.autograd.grad(t, variable, retain_graph=True)[0] for t in totals]
        return torch.stack(passes, 1)

    if outputs.shape[1] <= z.shape[1]:
        return by_column(outputs, z)
    # The backward pass is linear in what it starts from, so its own derivative is the Jacobian.
    start = torch.zeros_like(outputs, requires_grad=True)
    return by_column(torch.autograd.grad(outputs, z, start, create_graph=True)[0], start).mT


def _check_covariance_size(n_rows: int, n_outputs: int) -> None:
    remedy = "Pass fewer rows, or use return_std=True or sample_y, which take any number"
    if (size := n_rows**2 * n_outputs) > _LARGEST_COVARIANCE:
        raise ValueError(
            f"return_cov=True on {n_rows:,} rows would need {8 * size / 1e9:,.1f} GB of memory, "
            f"and the limit is {8 * _LARGEST_COVARIANCE / 1e9:g} GB. {remedy}."
        )
    require_memory(8 * size, f"return_cov=True on {n_rows:,} rows", remedy)
