"""Draws error against time as `effort` varies, from the results of two other scripts:

tables.py FOLDERS --splits 0 --models QTNN QTNN/effort-{0.2,0.5,2,5}
standard_functions.py --models RBF TTNN TTNN/{0.2,0.5,2,5}
"""

import json
from pathlib import Path

import pandas as pd
from harness import command_line, geometric_mean
from matplotlib import pyplot


def read(path: Path) -> pd.DataFrame:
    lines = map(json.loads, path.read_text().splitlines())
    return pd.DataFrame([line["task"] | line["result"] for line in lines])


def curve(results: pd.DataFrame, problem: str, network: str, peer: str) -> pd.DataFrame:
    """By effort: the mean seconds, and the error over the peer's, capped at 1,000 either way."""
    errors = results.pivot(index=problem, columns="model", values="error")
    ratios = errors.div(errors[peer], axis=0).clip(1e-3, 1e3).agg(geometric_mean)
    points = pd.DataFrame({"error": ratios, "seconds": results.groupby("model").seconds.mean()})
    points = points.filter(regex=rf"^{network}(/(effort-)?[\d.]+)?$", axis=0)
    efforts = points.index.str.extract(r"([\d.]+)$", expand=False).fillna("1").astype(float)
    return points.set_axis(efforts).sort_index()


if __name__ == "__main__":
    folder = command_line(__doc__).parse_args().results
    tables, functions = read(folder / "tables.jsonl"), read(folder / "standard_functions.jsonl")
    curves = {
        ("Tables", "CatBoost"): curve(tables[tables.split == 0], "table", "QTNN", "CatBoost"),
        ("Standard functions", "the best RBF"): curve(functions, "function", "TTNN", "RBF"),
    }
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    for ax, ((title, peer), points) in zip(axes, curves.items(), strict=True):
        print(title, points.round(3).to_string(), sep="\n")
        ax.plot(points.seconds, points.error, "o-")
        for effort, point in points.iterrows():
            label, place = f"effort={effort:g}", (point.seconds, point.error)
            ax.annotate(label, place, xytext=(5, 5), textcoords="offset points", fontsize="small")
        ax.set(title=title, xlabel="seconds for a fit", ylabel=f"error over {peer}'s")
        ax.margins(0.15)
        ax.set_xlim(0, 1.25 * points.seconds.max())
    axes[1].set_yscale("log")
    figure.savefig(folder / "effort.png", dpi=100)
