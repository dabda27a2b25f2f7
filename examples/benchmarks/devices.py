"""Each preset's fit time and error on the CPU and, where there is one, on CUDA."""

import torch
from functions import load
from harness import combinations, command_line, run, timed
from sklearn.datasets import make_friedman1

from sklearn_gtnn import QTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error

OPTIONS = {
    "paper": {"max_params": 500, "max_iter": 1000},
    "function": {"max_params": 2000},
    "table": {},
}


def measure(preset: str, device: str, rows: int) -> dict:
    X, y, X_test, y_test = load("3.2", rows)
    if preset == "table":
        (X, y), (X_test, y_test) = (make_friedman1(rows, noise=1, random_state=s) for s in (0, 1))
    QTNNRegressor(preset="paper", max_iter=1, device=device).fit(X, y)  # imports, and CUDA's start
    model = QTNNRegressor(preset=preset, device=device, random_state=0, **OPTIONS[preset])
    return {
        "seconds": timed(model.fit, X, y),
        "error": relative_l2_error(y_test, model.predict(X_test)),
    }


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    arguments = parser.parse_args()
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    tasks = combinations(preset=OPTIONS, device=devices, rows=[arguments.rows])
    results = run("devices", measure, tasks, arguments, threads=torch.get_num_threads())
    print(results.pivot(index="preset", columns="device", values=["seconds", "error"]))
    if devices == ["cpu"]:
        print("There is no CUDA device here, so only the CPU was measured.")
