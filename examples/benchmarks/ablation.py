"""What each mechanism of preset="function" is worth: the error without it, over that with it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from ablation_functions import EXACT, FUNCTIONS, SHARP, SMOOTH
from harness import combinations, command_line, run

from sklearn_gtnn import GTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error
from sklearn_gtnn.training.gauss_newton import levenberg_marquardt
from sklearn_gtnn.training.greedy import (
    allowance,
    grower,
    heats,
    placement,
    race,
    sampling,
    terrain,
)
from sklearn_gtnn.training.greedy.verdict import judge
from sklearn_gtnn.training.solvers import growth

WORK = 3.5
# Below this, errors are rounding.
FLOOR = 1e-8
RELU = {"activation": "relu", "max_params": 2000}
SETUPS = {
    "default": {"neuron": "trigonometric", "max_params": 2000},
    "deep ReLU": RELU | {"neuron": "quadratic", "depth": 3},
    "ReLU sines": RELU | {"neuron": "trigonometric", "depth": 2},
    "ReLU cubics": RELU | {"neuron": "cubic", "depth": 2},
    "exact": {"neuron": "quadratic"},
}


def nothing(*arguments):
    return None


def unwaived(network, rows, validation, n_untuned):
    verdict = judge(network, rows, validation, n_untuned)
    crowding = min((network.architecture.n_params - n_untuned) / rows.y.numel(), 1)
    score = verdict.held_out_loss + verdict.loss * np.exp(4 * crowding)
    noise = min((verdict.held_out_loss + verdict.loss * (1 + 4 * crowding)) / 2, 1)
    return replace(verdict, score=score, prior=crowding**2 * noise / len(rows))


def unmutated(prior, steepest, rng, placer=placement.Placer.offer):
    return placer(replace(prior, generations=0), steepest, rng)


# Each mechanism: the setups where it applies, and what to replace to switch it off.
MECHANISMS: dict[str, tuple[list[str], list[tuple[object, str, Callable | float | None]]]] = {
    "geodesic corrections": (["default"], [(levenberg_marquardt, "_CORRECTIONS", 0)]),
    "gentle rounds": (["default"], [(placement, "_GENTLE", np.inf)]),
    "fresh starts": (["default"], [(heats, "_MOST_FRESH_STARTS", 0)]),
    "ReLU handicap": (["default"], [(heats, "_KINK_HANDICAP", 1)]),
    "waived penalty": (["default"], [(grower, "judge", unwaived)]),
    "axes start": (["default", "deep ReLU"], [(race, "axes_start", nothing)]),
    "readouts": (["default", "deep ReLU"], [(terrain, "_readouts", lambda *_: [])]),
    "widening": (
        ["default", "deep ReLU"],
        [(growth, "room_to_widen", lambda _: 0), (growth, "widen", lambda _: [])],
    ),
    "random features": (["default"], [(race, "can_spread", nothing)]),
    "mutation": (["default"], [(placement.Placer, "offer", unmutated)]),
    "adaptive sample size": (["default"], [(sampling.Sampler, "adapt", nothing)]),
    "inner kink bonus": (["deep ReLU"], [(placement, "_INNER_KINK_BONUS", 1)]),
    "mirrored start": (["ReLU sines"], [(race, "can_mirror", nothing)]),
    "cubed start": (["ReLU cubics"], [(race, "can_cube", nothing)]),
    "smooth before exact ReLU": (["exact"], [(race, "_smooth_if_possible", lambda won, _: won)]),
    "tidying": (["exact"], [(growth, "tidy", nothing)]),
}


def measure(setup: str, without: str, function: str, seed: int) -> dict:
    target, n_inputs = FUNCTIONS[function]
    rng = np.random.default_rng(seed)
    n_rows = 200 if setup == "exact" else 2500
    X, X_test = (rng.uniform(-1, 1, (n, n_inputs)) for n in (n_rows, 10_000))
    model = GTNNRegressor(preset="function", random_state=seed, **SETUPS[setup])
    short = (allowance.Allowance, "for_rows", lambda _, clock: allowance.Allowance(WORK, clock))
    with ExitStack() as patches:
        for replacement in [short, *(MECHANISMS[without][1] if without else [])]:
            patches.enter_context(patch.object(*replacement))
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
    pairs = [(setup, name) for name in arguments.mechanisms for setup in MECHANISMS[name][0]]
    tasks = [
        task
        for seed in range(arguments.seeds)
        for setup, name in [*dict.fromkeys((setup, "") for setup, _ in pairs), *pairs]
        for task in combinations(
            setup=[setup],
            without=[name],
            function=EXACT if setup == "exact" else SMOOTH | SHARP,
            seed=[seed],
        )
    ]
    print(summary(run("ablation", measure, tasks, arguments)).to_string())


if __name__ == "__main__":
    main()
