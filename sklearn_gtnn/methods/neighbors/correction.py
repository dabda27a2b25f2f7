"""Fitting the neighbours of a trained ensemble, if held-out rows show that they help."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.neighbors.directions import Directions, directions_of
from sklearn_gtnn.methods.neighbors.store import Store
from sklearn_gtnn.methods.neighbors.tuning import Trial, Tuning, first_tunings, tuned
from sklearn_gtnn.model.tree_search import TreeSearch
from sklearn_gtnn.nn import Neighbors, Network
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import encode
from sklearn_gtnn.preprocessing.repeats import replicate_codes
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers import Solver

# Each half is tuned on so many held-out rows at effort=1, and on fewer if they have many outputs.
_TUNING_ROWS, _TUNING_TARGETS = 3000, 20_000
# The stored rows make a model far larger, so they must cut the held-out loss to this share.
_WORTHWHILE = 0.99
# The gain must be this many standard errors too. One that rests on a single row is about one.
_STANDARD_ERRORS = 1.5
# Fewer held-out rows than this can show a gain by chance.
_FEWEST_HELD_OUT = 100


@dataclass(frozen=True)
class Correction:
    module: Neighbors
    #: (members, rows, outputs): what neighbours add to each team's outputs on its held-out rows.
    shifts: Tensor
    #: What they leave of the held-out loss, and of each output's mean squared error.
    share: float
    remaining: np.ndarray


@torch.no_grad()
def fit_correction(plan: Plan, solver: Solver, data: Data) -> Correction | None:
    """For the network that `solver` has finished. The work is done on the CPU.

    The held-out rows are halved. Each half tunes the scales that the other is judged with, so no
    row has a say in its own correction. The result takes the mean of the two tunings.
    """
    wanted, train, held = plan.settings.neighbors, solver.split.train, solver.split.validation
    if wanted is None or held is None:
        return None
    n_held = int(held.weight.count_nonzero()) // held.team
    if wanted.is_optional and (n_held < _FEWEST_HELD_OUT or solver.clock.left <= 0):
        return None
    directions = directions_of(solver.network, plan.preprocessor, train.x)
    members = train.outputs_of(solver.network).cpu().float()
    trials = _trials(solver, members, _points(train.x.cpu(), directions))
    if (fewest := min(len(trial.store.x) for trial in trials)) < 2:
        return None
    starts = first_tunings(directions, min(wanted.count, fewest - 1), trials[0].store)
    rng = torch.Generator().manual_seed(0)
    orders = [torch.randperm(len(trial.rows), generator=rng) for trial in trials]
    size = min(_TUNING_ROWS * solver.options.effort**0.5, _TUNING_TARGETS / members.shape[2])
    pairs, most = list(zip(trials, orders, strict=True)), 1 + int(size) // len(trials)
    halves = ([trial.take(order[half::2][:most]) for trial, order in pairs] for half in range(2))
    tunings, own_shares = zip(*(tuned(starts, half, solver.clock) for half in halves), strict=True)
    # On the rows that they were tuned on, the gain is if anything overstated.
    if wanted.is_optional and not np.mean(own_shares) < _WORTHWHILE:
        return None
    shifts = torch.stack([_shifts(trial, order, tunings) for trial, order in pairs])
    after, before = _losses(trials, shifts), _losses(trials, 0 * shifts)
    if wanted.is_optional and not _is_worthwhile(after.sum(1), before.sum(1), np.mean(own_shares)):
        return None
    tuning = replace(tunings[0], vector=(tunings[0].vector + tunings[1].vector) / 2)
    module = tuning.module(_whole_store(plan, solver.network, data, members.mean(0), directions))
    shifts = shifts.repeat_interleave(held.team, 0)
    share, remaining = float(after.sum() / before.sum()), after.sum(0) / before.sum(0)
    return Correction(module.to(train.x), shifts.to(train.x), share, remaining)


@torch.no_grad()
def corrections(network: Network, x: Tensor) -> Tensor:
    """What its neighbours add at these inputs. A stream teaches the members the rest."""
    chunks = x.to(network.any_weight).split(network.chunk_rows)
    added = [network(part) - network.member_outputs(part).mean(0) for part in chunks]
    return torch.cat(added).to(x)


def _on_cpu(rows: Rows, member: int) -> Rows:
    """One member's rows, all of them, with weights whose mean is 1."""
    x, y = (values[member] if values.ndim == 3 else values for values in (rows.x, rows.y))
    weight = rows.weight[member : member + 1] * len(rows)
    return Rows(x.cpu().float(), y.cpu().float(), weight.cpu().float())


def _points(x: Tensor, directions: Directions) -> Tensor:
    return torch.from_numpy(replicate_codes(x[:, directions.basis.any(1)].numpy()))


def _whole_store(
    plan: Plan, network: Network, data: Data, outputs: Tensor, directions: Directions
) -> Store:
    """Of all rows, given the network's `outputs` for them in training."""
    preprocessor, like = plan.preprocessor, network.any_weight
    # In training, a row's effects came from other rows, but `predict` takes them from all.
    has_effects = bool(preprocessor.encoder.effects)
    samples = encode(preprocessor.encoder, data) if has_effects else plan.samples
    rows = preprocessor.rows(samples, 1, like.dtype, str(like.device))
    outputs = rows.outputs_of(network)[0].cpu().float() if has_effects else outputs
    return Store.of(_on_cpu(rows, 0), outputs, _points(rows.x.cpu(), directions))


def _trials(solver: Solver, members: Tensor, point_of_row: Tensor) -> list[Trial]:
    """One for each team. `members` are the outputs of each on all rows."""
    held_outputs, held = solver.validation_outputs()
    trials = []
    for first in range(0, len(members), held.team):
        outputs = members[first : first + held.team].mean(0)
        store = Store.of(_on_cpu(solver.split.train, first), outputs, point_of_row)
        trials.append(Trial(_on_cpu(held, first), held_outputs[first].cpu().float(), store))
    return trials


def _shifts(trial: Trial, order: Tensor, tunings: tuple[Tuning, ...]) -> Tensor:
    shifts = torch.zeros_like(trial.outputs)
    for rows, tuning in zip((order[1::2], order[::2]), tunings, strict=True):
        module = tuning.module(trial.store)
        shifts[rows] = module(trial.rows.x[rows], trial.outputs[rows], TreeSearch(module.points))
    return shifts


def _losses(trials: list[Trial], shifts: Tensor) -> np.ndarray:
    """(rows, outputs): weighted squared errors, which are never 0."""
    errors = [t.outputs + shift - t.rows.y for t, shift in zip(trials, shifts, strict=True)]
    weight = torch.cat([trial.rows.weight[0] for trial in trials])
    return (weight * torch.cat(errors).double().square()).numpy() + 1e-30


def _is_worthwhile(after: np.ndarray, before: np.ndarray, own_share: np.floating) -> bool:
    """From each row's loss with the other half's tuning and without any correction."""
    # If a half's overfitting lowers its own loss by v, it raises the other's by v, and the mean of
    # the two tunings has a loss that is higher by v / 2.
    share = (3 * after.sum() / before.sum() + own_share) / 4
    standard_error = (after - before).std() * len(after) ** 0.5 / before.sum()
    return bool(share < min(_WORTHWHILE, 1 - _STANDARD_ERRORS * standard_error))
