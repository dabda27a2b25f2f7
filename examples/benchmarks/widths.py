"""What an explicit width is worth under greedy growth, with no random features.

tripling  the test error at three times the width, over that at the width
neurons   the test error of quadratic and cubic neurons, over that of as many affine ones
"""

import time
import warnings

import numpy as np
import pandas as pd
from harness import combinations, command_line, geometric_mean, run
from shaped_functions import FUNCTIONS

from sklearn_gtnn import GTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error

# Smooth ones first, then sharp ones. No choice in the method rests on those kept aside.
DEVELOPMENT = ["bessel", "peaks", "steps", "cones"]
KEPT_ASIDE = ["corner_peak", "ripples", "creases", "halo"]
FORMS = {
    "depth 2": ({"depth": 2}, (8, 24, 72)),
    "depth 3": ({"depth": 3}, (3, 9, 27)),
    "branched": ({"architecture": "branched"}, (3, 9)),
}


def measure(function: str, form: str, neuron: str, width: int, rows: int, effort: float) -> dict:
    (target, n_inputs), rng = FUNCTIONS[function], np.random.default_rng(0)
    X, X_test = (rng.uniform(-1, 1, (n, n_inputs)) for n in (rows, 10_000))
    model = GTNNRegressor(preset="function", neuron=neuron, width=width, **FORMS[form][0])
    model.set_params(solver="lm", effort=effort, target_transform=None, random_state=0)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, target(*X.T))
    return {
        "seconds": time.process_time() - start,
        "error": relative_l2_error(target(*X_test.T), model.predict(X_test)),
        "idle": int((model.module_.output.weight == 0).sum()),
    }


def report(results: pd.DataFrame, varied: str, ratios: pd.Series) -> None:
    table = results.pivot(index=["form", "function"], columns=varied, values="error")
    print(table.to_string(float_format="{:.1e}".format, na_rep=""))
    for form, each in ratios.dropna().groupby(results.form):
        print(
            f"{form}: ratio {geometric_mean(each):.2f} in geometric mean, {each.max():.2f} at "
            f"worst, and under 1 in {(each < 1).sum()} of {len(each)}"
        )
    print(results.groupby(["form", varied]).agg({"seconds": "mean", "idle": "sum"}).round(1))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("command", choices=["tripling", "neurons"])
    parser.add_argument("--kept-aside", action="store_true", help="the other four functions")
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--effort", type=float, default=1.0)
    arguments = parser.parse_args()
    common = {
        "function": KEPT_ASIDE if arguments.kept_aside else DEVELOPMENT,
        "rows": [arguments.rows],
        "effort": [arguments.effort],
    }
    if arguments.command == "tripling":
        tasks = [
            task
            for form, (_, widths) in FORMS.items()
            for task in combinations(form=[form], neuron=["quadratic"], width=widths, **common)
        ]
        results = run("widths", measure, tasks, arguments)
        report(
            results, "width", results.error / results.groupby(["form", "function"]).error.shift()
        )
    else:
        neurons = ["affine", "quadratic", "cubic"]
        tasks = combinations(form=["depth 2"], neuron=neurons, width=[24], **common)
        results = run("widths", measure, tasks, arguments)
        ratios = results.error / results.groupby("function").error.transform("first")
        report(results, "neuron", ratios[results.neuron != "affine"])


if __name__ == "__main__":
    main()
