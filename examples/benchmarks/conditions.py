"""TTNNRegressor(preset="function") on many rows, few rows and noisy rows, with all else automatic.

Noise and the worst error are in deviations of the target. A spike would show in the worst error.
"""

import numpy as np
from functions import load
from harness import combinations, command_line, run, timed

from sklearn_gtnn import TTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error

FUNCTIONS = ["gramacy_lee", "franke", "friedman"]


def measure(function: str, rows: int, noise: float) -> dict:
    X, y, X_test, y_test = load(function, rows)
    y = y + noise * y.std() * np.random.default_rng(2).standard_normal(rows)
    model = TTNNRegressor(preset="function", random_state=0)
    seconds = timed(model.fit, X, y)
    prediction = model.predict(X_test)
    return {
        "error": relative_l2_error(y_test, prediction),
        "worst": float(np.abs(prediction - y_test).max() / y_test.std()),
        "seconds": seconds,
        "n_params": model.n_params_,
    }


if __name__ == "__main__":
    tasks = combinations(function=FUNCTIONS, rows=[20_000, 200], noise=[0])
    tasks += combinations(function=FUNCTIONS, rows=[2000], noise=[0.01])
    results = run("conditions", measure, tasks, command_line(__doc__).parse_args())
    print(results.to_string(index=False, float_format="{:.2g}".format))
