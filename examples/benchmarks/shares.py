"""loss="log_loss" against the default, on smooth responses between 0 and 1.

The inputs are uniform on the unit cube. The error is the RMSE against the exact response, on 2,000
new points. With --trials, each target is the share of successes in so many trials.
"""

import numpy as np
from harness import combinations, command_line, geometric_mean, run, timed
from scipy import special

from sklearn_gtnn import QTNNRegressor

# The number of inputs, and the response.
RESPONSES = {
    "logistic": (3, lambda a, b, c: special.expit(8 * a - 6 * b * c + 2 * np.sin(3 * c) - 3)),
    "linear": (3, lambda a, b, c: 0.1 + 0.4 * a + 0.3 * b + 0.1 * c),
    "conversion": (2, lambda a, b: 1 - np.exp(-(0.2 + 3 * a) * np.exp(4 * b - 3))),
    "decay": (2, lambda a, b: np.exp(-6 * a * (0.5 + b))),
    "reaches_0": (2, lambda a, b: np.maximum(a + b / 2 - 0.5, 0) ** 3),
    "reaches_both": (2, lambda a, b: np.sin(np.pi / 2 * np.clip(a + b - 0.5, 0, 1)) ** 2),
    "probit": (4, lambda a, b, c, d: special.ndtr(3 * (a - b) + 2 * c * d - 0.5)),
    "waves": (2, lambda a, b: (1 + np.sin(5 * a) * np.cos(3 * b)) / 2),
}


def measure(response: str, rows: int, trials: int, seed: int, loss: str) -> dict:
    (n_inputs, function), rng = RESPONSES[response], np.random.default_rng(seed)
    X, test = rng.random((rows, n_inputs)), rng.random((2000, n_inputs))
    y = rng.binomial(trials, function(*X.T)) / trials if trials else function(*X.T)
    model = QTNNRegressor(loss=loss, random_state=seed)
    return {
        "seconds": timed(model.fit, X, y),
        "error": float(np.sqrt(np.mean((model.predict(test) - function(*test.T)) ** 2))),
        "method": "{solver} {target_transform}".format(**model.settings_),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[60, 400])
    parser.add_argument("--trials", type=int, default=0)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    options = {"rows": arguments.rows, "trials": [arguments.trials], "seed": arguments.seeds}
    tasks = combinations(response=RESPONSES, **options, loss=["log_loss", "squared_error"])
    results = run("shares", measure, tasks, arguments).set_index(["response", "rows", "seed"])
    ours, default = (part for _, part in results.groupby("loss"))
    summary = ours[["error", "method"]].assign(
        default=default.error,
        its_method=default.method,
        ratio=ours.error / default.error,
        time=ours.seconds / default.seconds,
    )
    print(summary.to_string(float_format="{:.3g}".format))
    print(summary.groupby("response").ratio.agg([geometric_mean, "max"]).round(3).to_string())
    print(summary[["ratio", "time"]].agg([geometric_mean, "median", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
