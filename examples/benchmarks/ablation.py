"""What each mechanism of greedy growth is worth: the error without it, over that with it."""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from ablation_functions import EXACT, FUNCTIONS, ROUND, SHARP, SMOOTH
from harness import combinations, command_line, run

from sklearn_gtnn import GTNNRegressor
from sklearn_gtnn.methods.greedy import halving, placement, proposals, search
from sklearn_gtnn.metrics import relative_l2_error
from sklearn_gtnn.training.gauss_newton import levenberg_marquardt

# Below this, errors are rounding.
FLOOR = 1e-8
VARIED = SMOOTH | SHARP
RELU = {"activation": "relu", "max_params": 2000, "effort": 0.35}
# Each setup: the estimator's parameters, the functions, and the rows.
SETUPS: dict[str, tuple[dict, dict, int]] = {
    "growth": ({"neuron": "trigonometric", "max_params": 900, "effort": 0.7}, VARIED, 2500),
    "many rows": ({"neuron": "trigonometric", "max_params": 2000}, VARIED, 20_000),
    "round": (RELU | {"neuron": "quadratic", "depth": 3}, ROUND, 2500),
    "ReLU sines": (RELU | {"neuron": "trigonometric", "depth": 2, "max_params": 900}, VARIED, 2500),
    "ReLU cubics": (RELU | {"neuron": "cubic", "depth": 2, "max_params": 900}, VARIED, 2500),
    "exact": (
        {"neuron": "affine", "activation": "relu", "depth": 2, "max_params": 200},
        EXACT,
        200,
    ),
}


def nothing(*arguments: object) -> None:
    return None


# Each mechanism: the setup where it applies, and what to replace to switch it off.
MECHANISMS: dict[str, tuple[str, tuple[object, str, object]]] = {
    "geodesic corrections": ("many rows", (levenberg_marquardt, "_CORRECTIONS", 0)),
    "ReLU handicap": ("growth", (halving, "_KINK_HANDICAP", 1)),
    "axes start": ("round", (search, "has_axes_start", nothing)),
    "readouts": ("round", (proposals, "_readouts", lambda *_: [])),
    "mutation": ("ReLU sines", (placement, "_GENERATIONS", 0)),
    "mirrored start": ("ReLU sines", (search, "can_mirror", nothing)),
    "cubed start": ("ReLU cubics", (search, "can_cube", nothing)),
    "tidying": ("exact", (search, "tidy", nothing)),
}


def measure(setup: str, without: str, function: str, seed: int) -> dict:
    (target, n_inputs), (options, _, n_rows) = FUNCTIONS[function], SETUPS[setup]
    rng = np.random.default_rng(seed)
    X, X_test = (rng.uniform(-1, 1, (n, n_inputs)) for n in (n_rows, 10_000))
    model = GTNNRegressor(preset="function", solver="lm", target_transform=None, **options)
    model.set_params(random_state=seed)
    switch = patch.object(*MECHANISMS[without][1]) if without else nullcontext()
    with switch, warnings.catch_warnings(action="ignore"):
        model.fit(X, target(*X.T))
    return {
        "error": relative_l2_error(target(*X_test.T), model.predict(X_test)),
        "network": f"{model.settings_['activation']} {model.width_}",
    }


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """The geometric mean of the ratios, with the factor of one standard error."""
    logs = results.assign(log=np.log(results.error.clip(lower=FLOOR)))
    whole = logs[logs.without == ""][["setup", "function", "seed", "log"]]
    pairs = logs[logs.without != ""].merge(whole, on=["setup", "function", "seed"])
    pairs["rise"] = pairs.log_x - pairs.log_y
    keys = ["without", "setup"]
    table = pairs.groupby(keys).rise.agg(worth="mean", standard_error="sem")
    for name, functions in {"smooth": SMOOTH, "sharp": SHARP}.items():
        table[name] = pairs[pairs.function.isin(functions)].groupby(keys).rise.mean()
    return np.exp(table).round(2)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--mechanisms", nargs="+", default=list(MECHANISMS))
    arguments = parser.parse_args()
    pairs = [(MECHANISMS[name][0], name) for name in arguments.mechanisms]
    tasks = [
        task
        for seed in range(arguments.seeds)
        for setup, name in [*dict.fromkeys((setup, "") for setup, _ in pairs), *pairs]
        for task in combinations(
            setup=[setup],
            without=[name],
            function=SETUPS[setup][1],
            seed=[seed],
        )
    ]
    print(summary(run("ablation", measure, tasks, arguments)).to_string())


if __name__ == "__main__":
    main()
