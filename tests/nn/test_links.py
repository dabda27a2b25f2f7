import numpy as np
import pytest
import torch

from sklearn_gtnn.nn.links import LINKS, Asinh, Link, Log, LogOfMean
from sklearn_gtnn.nn.scaling import OutputScaler

Y = np.geomspace([1e-3, 2], [50, 1e6], 30)


@pytest.mark.parametrize("name", LINKS)
def test_the_inverse_and_the_slope_belong_to_the_link(name):
    link, y = LINKS[name].fitted(Y), torch.tensor(Y / (1 + Y) if "logit" in name else Y)
    eta = link(y).clone().requires_grad_()
    torch.testing.assert_close(link.inverse(eta), y)
    torch.testing.assert_close(link.slope(y), torch.autograd.grad(link.inverse(eta).sum(), eta)[0])


def test_only_the_logarithm_of_the_targets_refuses_a_zero():
    with pytest.raises(ValueError, match="needs positive targets, and y holds 0"):
        Log()(torch.zeros(1))
    assert LogOfMean()(torch.zeros(1)) == -torch.inf


def test_the_knee_ignores_zeros_and_signs():
    y = np.c_[np.r_[np.zeros(50), -np.arange(1.0, 102)], np.zeros(151)]
    assert Asinh.fitted(y).knee.tolist() == [6, 1]


@pytest.mark.parametrize(
    ("flags", "link"),
    [
        ({}, Link),
        ({"logarithmic": False, "is_link": False}, Link),
        ({"logarithmic": True, "is_link": False}, Log),
        ({"logarithmic": True, "is_link": True}, LogOfMean),
    ],
)
def test_a_scaler_that_a_release_pickled_gets_its_link(flags, link):
    one = torch.ones(1)
    state = vars(OutputScaler(center=one, scale=one, low=-one, high=one, reach=one)) | flags
    del state["_modules"]["link"], state["_buffers"]["limits"], state["_buffers"]["steps"]
    scaler = OutputScaler.__new__(OutputScaler)
    scaler.__setstate__(state)
    assert type(scaler.link) is link
    assert scaler(one[None]).item() == pytest.approx(2 if link is Link else np.exp(2))
