"""TTNNRegressor(random_state=0) against Gaussian processes, on Latin hypercubes.

The error is the RMSE over the target's deviation. scikit-learn's process is credited with the
better test error of two kernels, each with a length for every input and 2 restarts, and is
charged the time of one. "kriging" is SMT's KRG.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from harness import combinations, command_line, geometric_mean, run, timed
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from surrogate_functions import FUNCTIONS, KEPT_ASIDE, design

from sklearn_gtnn import TTNNRegressor

KERNELS = {"GP squared exponential": np.inf, "GP Matérn": 2.5}


class Kriging:
    """SMT's models, in scikit-learn's manner."""

    def fit(self, X: np.ndarray, y: np.ndarray, y_gradient: np.ndarray | None = None) -> "Kriging":
        from smt.surrogate_models import GEKPLS, KRG

        if y_gradient is None:
            self.model = KRG(print_global=False)
        else:
            box = np.c_[X.min(0), X.max(0)]
            self.model = GEKPLS(
                print_global=False, xlimits=box, n_comp=2, extra_points=2, theta0=[1e-2]
            )
            for column, slopes in enumerate(y_gradient.T):
                self.model.set_training_derivatives(X, slopes, column)
        self.model.set_training_values(X, y)
        self.model.train()
        return self

    def predict(self, X: np.ndarray, return_std: bool = False) -> Any:
        mean = self.model.predict_values(X)[:, 0]
        return (mean, np.sqrt(self.model.predict_variances(X)[:, 0])) if return_std else mean


def make_model(name: str, n_inputs: int) -> Any:
    if name not in KERNELS:
        return Kriging() if name == "kriging" else TTNNRegressor(random_state=0)
    lengths = np.full(n_inputs, 2.0), (1e-2, 1e3)
    shape = kernels.RBF(*lengths) if KERNELS[name] == np.inf else kernels.Matern(*lengths, nu=2.5)
    kernel = kernels.ConstantKernel(1, (1e-2, 1e6)) * shape + kernels.WhiteKernel(1e-4, (1e-12, 1))
    process = GaussianProcessRegressor(
        kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0
    )
    return make_pipeline(StandardScaler(), process)


def measure(model: str, function: str, rows: int, seed: int) -> dict:
    X, y, X_test, y_test = design(function, rows, seed)
    estimator = make_model(model, X.shape[1])
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(estimator.fit, X, y)
        prediction, deviation = estimator.predict(X_test, return_std=True)
    settings = getattr(estimator, "settings_", {})
    return {
        "network": " ".join(str(settings.get(k)) for k in ("preset", "target_transform", "width")),
        "error": float(np.sqrt(np.mean((prediction - y_test) ** 2)) / y_test.std()),
        "seconds": seconds,
        "coverage": float(np.mean(np.abs(prediction - y_test) < 1.645 * deviation)),
    }


def report(results: pd.DataFrame) -> None:
    errors = results.pivot(index=["function", "rows", "seed"], columns="model", values="error")
    errors["GP"] = errors[list(KERNELS)].min(axis=1)
    errors["ratio"] = errors.TTNN / errors.GP
    if "kriging" in errors:
        best = errors.TTNN / errors[["GP", "kriging"]].min(axis=1)
        print(f"Over the better of the GP and kriging: {geometric_mean(best):.2f}")
    print(f"The worst single design: {errors.ratio.max():.2f}")
    errors = errors.groupby(["function", "rows"]).agg(geometric_mean)
    print(errors.to_string(float_format="{:.2g}".format))
    ratios = errors.ratio
    aside = ratios[ratios.index.isin(KEPT_ASIDE, level=0)]
    print(f"Over the GP: {geometric_mean(ratios):.2f}; worst {ratios.max():.2f}")
    print(f"On the functions that were kept aside: {geometric_mean(aside):.2f}")
    by_model = results.assign(covers=results.coverage.between(0.8, 0.98)).groupby("model")
    print(
        by_model.agg(
            seconds=("seconds", "sum"), covers=("covers", "mean"), least=("coverage", "min")
        )
    )


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--models", nargs="+", default=[*KERNELS, "kriging", "TTNN"])
    parser.add_argument("--functions", nargs="+", default=list(FUNCTIONS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    tasks = combinations(
        model=arguments.models, seed=arguments.seeds, function=arguments.functions, rows=[10, 30]
    )
    report(run("surrogates", measure, tasks, arguments))


if __name__ == "__main__":
    main()
