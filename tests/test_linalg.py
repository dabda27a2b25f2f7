"""The closed forms, against brute force."""

import numpy as np
import pytest
import torch
from helpers import random_rows
from scipy.stats import multivariate_normal

from sklearn_gtnn import linalg


def squares_left(columns, target):
    return float((target - columns @ torch.linalg.lstsq(columns, target).solution).square().sum())


@pytest.mark.parametrize("threads", [1, 2])
def test_both_libraries_give_the_cholesky_factor(threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    columns = random_rows(300, n_inputs=200).x
    gram = linalg.gram_of(columns)
    torch.testing.assert_close(linalg.cholesky(gram), torch.linalg.cholesky(columns.T @ columns))
    assert linalg.cholesky(-gram) is None


@pytest.mark.parametrize(
    "codes", [range(12), [0, 0, 0, 1, 2, 2, 3, 3, 3, 4, 4, 1], [0] * 7 + [1] * 5]
)
@pytest.mark.parametrize("width", [4, 40])
def test_leave_one_out_errors_equal_refits(width, codes):
    rows, groups = random_rows(12, n_outputs=2, n_inputs=width), torch.tensor(codes)
    for fit in linalg.ridge_path(rows.x, rows.y, [1e-3, 2.0], groups):
        covariance = rows.x @ rows.x.T / fit.alpha + torch.eye(12)
        for row in range(12):
            others = groups != groups[row]
            gain = torch.linalg.solve(covariance[others][:, others], covariance[others, row])
            variance = covariance[row, row] - gain @ covariance[others, row]
            torch.testing.assert_close(fit.errors[row], rows.y[row] - gain @ rows.y[others])
            torch.testing.assert_close(fit.variances[row, 0], variance)
        weights = rows.x.T @ torch.linalg.solve(covariance, rows.y) / fit.alpha
        torch.testing.assert_close(fit.weights, weights)
        torch.testing.assert_close(fit.residuals, rows.y - rows.x @ weights)


def test_orthogonal_least_squares_picks_the_best_column_each_time():
    rows = random_rows(40, n_outputs=2, n_inputs=12)
    known, candidates = rows.x[:, :3], rows.x[:, 3:] + rows.x[:, :1]
    picks, gains = linalg.orthogonal_least_squares(known, candidates, rows.y, 4)
    for pick, gain in zip(picks, gains, strict=True):
        left = [squares_left(torch.cat([known, c[:, None]], 1), rows.y) for c in candidates.T]
        assert pick == np.argmin(left)
        assert float(gain) == pytest.approx(squares_left(known, rows.y) - min(left))
        known = torch.cat([known, candidates[:, pick, None]], 1)


@pytest.mark.parametrize("n_fixed", [0, 4])
def test_pruning_equals_a_refit(n_fixed):
    rows = random_rows(40, n_outputs=2, n_inputs=8)
    weights, gram = torch.linalg.lstsq(rows.x, rows.y).solution.T, rows.x.T @ rows.x
    dropped, rises, weights = linalg.prune_by_saliency(
        gram[None], weights, 3, 0.0, 1.0 * (torch.arange(8) < 8 - n_fixed)
    )
    kept = [column for column in range(8) if column not in dropped]
    assert dropped.max() < 8 - n_fixed
    torch.testing.assert_close(
        weights[:, kept].T, torch.linalg.lstsq(rows.x[:, kept], rows.y).solution
    )
    assert float(rises.sum()) == pytest.approx(
        squares_left(rows.x[:, kept], rows.y) - squares_left(rows.x, rows.y)
    )


@pytest.mark.parametrize("is_signal_known", [False, True])
def test_the_marginal_likelihood_is_scipys_and_has_its_gradient(is_signal_known):
    rows = random_rows(10, n_outputs=2)

    def cost(x, signal):
        covariance = x @ x.T + torch.eye(10)
        return linalg.negative_log_likelihood(
            covariance, rows.y, signal if is_signal_known else None
        )

    covariance, expected = (rows.x @ rows.x.T).numpy() + np.eye(10), 0
    for y in rows.y.T.numpy():
        signal = 0.7 if is_signal_known else y @ np.linalg.solve(covariance, y) / 10
        expected -= multivariate_normal(cov=signal * covariance).logpdf(y) + 5 * np.log(2 * np.pi)
    arguments = rows.x.requires_grad_(), rows.x.new_tensor(0.7).requires_grad_()
    assert cost(*arguments).item() == pytest.approx(expected)
    assert torch.autograd.gradcheck(cost, arguments)


def test_pruning_counts_the_parameters_that_a_column_frees():
    gram, weights = torch.eye(3)[None], torch.tensor([[1.0, 1.5, 3]])
    dropped, _, _ = linalg.prune_by_saliency(gram, weights, 4, 0.0, torch.tensor([1, 4, 1]))
    assert dropped.tolist() == [1]  # 2.25 for four parameters is less than 1 for one.
