import pytest
import torch
from helpers import NEURONS, random_network
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from sklearn_gtnn import count_params
from sklearn_gtnn.neurons import Cubic, Neuron, Quadratic, Trigonometric
from sklearn_gtnn.nn import Architecture, Network

sizes = st.integers(1, 5)


def real_count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@given(st.lists(st.tuples(st.sampled_from(NEURONS), sizes), min_size=1, max_size=3), sizes, sizes)
def test_stacked_count_is_the_modules(layers, n_inputs, n_outputs):
    neurons, widths = zip(*layers, strict=True)
    network = random_network(neurons, widths, n_inputs=n_inputs, n_outputs=n_outputs)
    assert count_params(neurons, n_inputs, widths, n_outputs=n_outputs) == real_count(network)


@given(st.sampled_from(NEURONS), sizes, sizes, sizes, st.integers(0, 3))
def test_count_covers_branches_members_and_embeddings(
    neuron, width, n_branches, n_members, n_waves
):
    extras = {"n_members": n_members, "embedded": True, "n_periodic": 2, "n_waves": n_waves}
    network = random_network([neuron], (width, n_branches), branched=True, n_outputs=2, **extras)
    assert network.architecture.n_params == real_count(network)


@pytest.mark.parametrize(
    ("neuron", "expected"),
    [
        ("affine", 6),
        ("quadratic", 12),
        ("cubic", 37),
        ("trigonometric", 12),
        (Trigonometric(3), 30),
        ("fan", 18),
    ],
)
def test_parameters_of_one_neuron_on_five_inputs(neuron, expected):
    assert count_params(neuron, 5, 1) == expected + 2


def test_branched_sizes_are_those_of_table_4_1():
    counts = [
        count_params("quadratic", 1, m, depth=3, architecture="branched") for m in (20, 60, 80, 100)
    ]
    assert counts == [2040, 18_120, 32_160, 50_200]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"neuron": "square"}, "neuron must be"),
        ({"neuron": Neuron()}, "must define psi"),
        ({"neuron": Cubic(0)}, "rank"),
        ({"width": 0}, "width"),
        ({"width": [2, 2], "depth": 4}, "width.*depth"),
        ({"architecture": "branched"}, "branched.*depth"),
        ({"n_features": 1.5}, "n_features"),
    ],
)
def test_bad_descriptions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        count_params(**{"neuron": "affine", "n_features": 2, "width": 3, **arguments})


def test_neurons_clone_and_take_parameters():
    neuron = Cubic(rank=2)
    assert clone(neuron).set_params(rank=3) == Cubic(3) != neuron
    with pytest.raises(ValueError, match="no parameter 'order'"):
        neuron.set_params(order=1)


def test_paper_start_fills_its_range():
    shape = Architecture(n_inputs=2, neurons=(Quadratic(),), widths=(400,))
    network = Network(shape, start="paper", generator=torch.Generator().manual_seed(0))
    for parameter in (*network.layers.parameters(), network.output.weight):
        assert 0.049 < parameter.abs().max() <= 0.05


def test_a_network_takes_back_a_state_of_another_width():
    narrow, wide = (random_network([Cubic("full")] * 2, widths) for widths in ((2, 3), (5, 4)))
    wide.load_state_dict(narrow.state_dict())
    assert wide.architecture == narrow.architecture
