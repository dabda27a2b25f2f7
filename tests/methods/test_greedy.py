import numpy as np
import pytest
import torch
from helpers import NEURONS, random_network, random_rows

from sklearn_gtnn.methods.greedy.candidates import Candidates
from sklearn_gtnn.methods.greedy.completion import complete
from sklearn_gtnn.methods.greedy.cubing import Cubed, untied
from sklearn_gtnn.methods.greedy.grower import Grower
from sklearn_gtnn.methods.greedy.halving import Contender, successive_halving
from sklearn_gtnn.methods.greedy.lifting import lifted
from sklearn_gtnn.methods.greedy.limits import Limits
from sklearn_gtnn.methods.greedy.mirroring import mirrored
from sklearn_gtnn.methods.greedy.proposals import propose
from sklearn_gtnn.methods.greedy.pruning import prune
from sklearn_gtnn.methods.greedy.sampling import Sampler
from sklearn_gtnn.methods.greedy.selection import Basis, eliminate
from sklearn_gtnn.methods.greedy.sites import Site
from sklearn_gtnn.methods.greedy.starts import pad
from sklearn_gtnn.neurons import Affine, Cubic, Quadratic
from sklearn_gtnn.nn import GeneralLayer
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import WorkBudget


def squares_left(columns, target):
    return float((target - columns @ torch.linalg.lstsq(columns, target).solution).square().sum())


def test_selection_equals_brute_force():
    rows = random_rows(40, n_outputs=2, n_inputs=12)
    known, candidates = rows.x[:, :3], rows.x[:, 3:] + rows.x[:, :1]
    picks, gains = Basis(known, rows.y, 0.0).select(candidates, torch.zeros(9), torch.ones(9), 4)
    for pick, gain in zip(picks, gains, strict=True):
        left = [squares_left(torch.cat([known, c[:, None]], 1), rows.y) for c in candidates.T]
        assert pick == np.argmin(left)
        assert float(gain) == pytest.approx(squares_left(known, rows.y) - min(left))
        known = torch.cat([known, candidates[:, pick, None]], 1)


def test_elimination_equals_a_refit():
    rows = random_rows(40, n_outputs=2, n_inputs=8)
    weights = torch.linalg.lstsq(rows.x, rows.y).solution.T
    dropped, rises, weights = eliminate((rows.x.T @ rows.x)[None], weights, 0.0, 3)
    kept = [column for column in range(8) if column not in dropped]
    torch.testing.assert_close(
        weights[:, kept].T, torch.linalg.lstsq(rows.x[:, kept], rows.y).solution
    )
    assert float(rises.sum()) == pytest.approx(
        squares_left(rows.x[:, kept], rows.y) - squares_left(rows.x, rows.y)
    )


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_padding_and_pruning_idle_neurons_keep_the_function(neuron):
    network, rows = random_network([neuron] * 2, (3, 2), activation="tanh"), random_rows(100)
    before = network(rows.x)
    pad(network, (5, 4), np.random.default_rng(0))
    assert network.architecture.widths == (5, 4)
    torch.testing.assert_close(network(rows.x), before)
    prune(network, rows, np.inf, [3, 2], 1e-12)
    assert network.architecture.widths == (3, 2)
    torch.testing.assert_close(network(rows.x), before)


def test_pruning_merges_a_duplicate():
    network, rows = random_network([Quadratic()], (4,), activation="tanh"), random_rows(100)
    network.layers[0].keep(torch.tensor([0, 1, 2, 1]))
    before = network(rows.x)
    prune(network, rows, network.architecture.n_params - 1, [np.inf], 1e-14)
    assert network.architecture.widths == (3,)
    torch.testing.assert_close(network(rows.x), before)


def test_candidates_take_their_described_values_at_their_centres():
    network, rng = random_network([Cubic("full")], (2,)), np.random.default_rng(0)
    pool = propose(Site(network, 0, random_rows(50)), 30, 10, rng).mutated(rng, np.ones(3))
    layer: GeneralLayer = pool.as_layer(network.layers[0])
    found = layer.transform(torch.tensor(pool.centre)[None])[0].diagonal().detach()
    assert pool.form.any()
    np.testing.assert_allclose(found, pool.values.prod(1), atol=1e-10)


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_a_neuron_is_the_same_around_any_centre(neuron):
    layer, x = random_network([neuron], (4,)).layers[0], random_rows(4).x
    copies = Candidates.from_layer(layer, np.arange(4), x.numpy()).as_layer(layer)
    torch.testing.assert_close(copies.transform(x[None] + 1), layer.transform(x[None] + 1))


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_mirrored_pairs_undo_relu(neuron):
    network = random_network([neuron], (3,), activation="identity", n_outputs=2)
    twins, x = mirrored(network), random_rows(50).x
    assert (twins.architecture.activation, twins.architecture.widths) == ("relu", (6,))
    torch.testing.assert_close(twins(x), network(x))


@pytest.mark.parametrize("n_inputs", [1, 3])
def test_cubic_neurons_hold_a_cubic_spline(n_inputs):
    spline = random_network([Cubed()], (5,), activation="relu", n_inputs=n_inputs, n_outputs=2)
    network, x = untied(spline, Cubic("full")), random_rows(50, n_inputs=n_inputs).x
    assert network.architecture.neurons[0].form == "full"
    torch.testing.assert_close(network(x), spline(x))


@pytest.mark.parametrize("neuron", [each for each in NEURONS if each.is_polynomial], ids=repr)
@pytest.mark.parametrize("branched", [False, True])
def test_polynomial_neurons_hold_an_affine_network(neuron, branched):
    n_layers, x = 2 - branched, random_rows(50).x
    affine = random_network([Affine()] * n_layers, (3, 2), activation="tanh", branched=branched)
    network = lifted(affine, (neuron,) * n_layers)
    assert network.architecture.neurons[0] == neuron
    torch.testing.assert_close(network(x), affine(x))


@pytest.mark.parametrize("form", ["shallow", "stacked", "branched"])
def test_completion_fits_what_a_narrow_network_has_left(form):
    rows, (narrow, wide) = (
        random_rows(600),
        ((2,), (40,)) if form == "shallow" else ((2, 3), (40, 3)),
    )
    neurons = [Quadratic()] * (1 + (form == "stacked"))
    network = random_network(neurons, narrow, activation="tanh", branched=form == "branched")
    rows = Rows(rows.x, network(rows.x).detach() + 0.01 * rows.x[:, :1].sin(), rows.weight)
    before = losses_on(network, rows)
    complete(network, wide, rows, Clock(), np.random.default_rng(0))
    assert network.architecture.widths == wide
    assert losses_on(network, rows) < before / 4


def test_a_part_of_a_budget_spends_from_the_whole():
    whole = WorkBudget(10, Clock())
    part = whole.part(4)
    part.spend(1)
    assert (part.left, whole.left) == (3, 9)
    whole.spend(7)
    assert part.left == 2


def test_samples_favour_large_errors_yet_estimate_the_whole_loss():
    rows = random_rows(20_000)
    errors = torch.where(rows.x[:, :1] > 2.5, 30 * rows.y, rows.y)
    sampler = Sampler(rows, np.random.default_rng(0))
    sampler.record(errors)
    sample = sampler.draw(2000)
    is_hard = sample.x[:, :1] > 2.5
    assert is_hard.double().mean() > 5 * (rows.x[:, 0] > 2.5).double().mean()
    estimate = (sample.weight[0] * torch.where(is_hard, 30 * sample.y, sample.y) ** 2).sum()
    assert float(estimate) == pytest.approx(float((rows.weight[0] * errors**2).sum()), rel=0.05)


def wave_grower(budget, activation="tanh"):
    rows = random_rows(300)
    rows = Rows(rows.x, (rows.x[:, :1] * rows.x[:, 1:2]).sin(), rows.weight)
    network = random_network([Quadratic()], (1,), activation=activation)
    return Grower(network, rows, None, Limits(max_params=80), budget, np.random.default_rng(0))


def test_the_best_state_is_a_snapshot_that_later_work_leaves_alone():
    grower = wave_grower(WorkBudget(10, Clock()))
    grower.round(1)
    best, expected = grower.best, grower.best.network(grower.rows.x)
    assert not grower.simplify(lambda network, _: network.layers[0].maps.weight.detach().zero_(), 0)
    assert grower.best is best
    for _ in range(4):
        grower.round(1)
    assert grower.score < best.assessment.score
    torch.testing.assert_close(best.network(grower.rows.x), expected)
    assert grower.best.assessment.prior > 0


def test_halving_finds_the_better_kind_and_leaves_it_most_of_the_budget():
    budget = WorkBudget(3, Clock())
    kinds = ("identity", "tanh", "identity")
    field = [Contender(lambda a=a: [wave_grower(budget, a)]) for a in kinds]
    rounds = successive_halving(field, budget)
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            next(rounds)
    assert end.value.value is field[1]
    assert budget.left > 1.5
