"""90% intervals on the future, with and without the variance of drift.

Each table is cut at three dates, and tested on the next fifth of its rows. The interval score
(Gneiting and Raftery, 2007) is the width, plus 20 times the distance by which a row falls outside.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import combinations, command_line, geometric_mean, run
from tables import days_of, read_table

from sklearn_gtnn import QTNNRegressor
from sklearn_gtnn.model import fitted


def measure(path: Path, share: float) -> dict:
    X, y = read_table(path)
    order = np.argsort(days_of(X).iloc[:, 0].to_numpy(), kind="stable")
    cut = int(share * len(y))
    past, future = order[:cut], order[cut : cut + len(y) // 5]
    model = QTNNRegressor(random_state=0).fit(X.iloc[past], y.iloc[past])

    def judged() -> tuple[float, float]:
        prediction, deviation = model.predict(X.iloc[future], return_std=True)
        beyond = np.abs(prediction - y.iloc[future]) - 1.645 * deviation
        return np.mean(beyond < 0), np.mean(2 * 1.645 * deviation + 20 * beyond.clip(0))

    coverage, score = judged()
    with patch.object(fitted, "drift_variance", lambda network, limits, z: 0 * z[:, :1]):
        without, score_without = judged()
    return {"coverage": coverage, "without": without, "score_ratio": score / score_without}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("tables", nargs="+", type=Path, help="each with a column of dates")
    arguments = parser.parse_args()
    paths = {path.name.split(".")[0]: path for path in arguments.tables}
    tasks = combinations(table=paths, share=[0.5, 0.65, 0.8])
    results = run("forecasts", lambda table, share: measure(paths[table], share), tasks, arguments)
    summary = {"coverage": "mean", "without": "mean", "score_ratio": geometric_mean}
    for groups in (results.table, lambda _: "all"):
        print(results.groupby(groups).agg(summary).round(2).to_string())
