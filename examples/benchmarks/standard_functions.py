"""TTNNRegressor(preset="function") against MLPRegressor and RBF interpolation, on 5,000 rows.

The peers get an advantage: each is credited with its best test error over its options.
"""

import numpy as np
import peers
from functions import STANDARD, load
from harness import combinations, command_line, geometric_mean, run, timed

import sklearn_gtnn
from sklearn_gtnn.metrics import relative_l2_error


def options(model: str, X: np.ndarray) -> list:
    if model == "MLP":
        return [peers.standardized(peers.MLP(32, name)) for name in ("tanh", "relu")]
    if model == "RBF":
        spacing = np.sqrt(12) * len(X) ** (-1 / X.shape[1])
        kernels = [(kernel, 1) for kernel in peers.SCALE_FREE_KERNELS]
        kernels += [(k, f / spacing) for k in peers.SHAPED_KERNELS for f in (0.05, 0.15, 0.45)]
        return [peers.standardized(peers.Radial(len(X), kernel)) for kernel in kernels]
    network, _, effort = model.partition("/")
    dial = {"effort": float(effort)} if effort else {}
    return [getattr(sklearn_gtnn, f"{network}Regressor")(preset="function", random_state=0, **dial)]


def measure(model: str, function: str) -> dict:
    X, y, X_test, y_test = load(function)
    results = []
    for estimator in options(model, X):
        try:
            seconds = timed(estimator.fit, X, y)
        except np.linalg.LinAlgError:  # too flat a kernel
            continue
        results.append((relative_l2_error(y_test, estimator.predict(X_test)), seconds))
    return dict(zip(("error", "seconds"), min(results), strict=True))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument(
        "--models", nargs="+", default=["TTNN", "MLP", "RBF"], help="TTNN/5 has effort=5"
    )
    arguments = parser.parse_args()
    tasks = combinations(model=arguments.models, function=STANDARD)
    results = run("standard_functions", measure, tasks, arguments)
    print(results.pivot(index="function", columns="model").to_string(float_format="{:.2g}".format))
    errors = results.pivot(index="function", columns="model", values="error")
    gains = errors.div(errors[arguments.models[0]], axis=0).clip(1e-3, 1e3)
    print(f"\nGain of {arguments.models[0]}, capped at 1,000\n{gains.agg(geometric_mean)}")


if __name__ == "__main__":
    main()
