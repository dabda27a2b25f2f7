"""Resumable runs: each finished task is a line of JSON, and is skipped the next time."""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from concurrent.futures import as_completed
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

RESULTS = Path(__file__).parent / "results"


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1, help="tasks at a time")
    parser.add_argument("--results", type=Path, default=RESULTS, help="where results are kept")
    return parser


def combinations(**options: Iterable) -> list[dict]:
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def run(
    name: str,
    measure: Callable[..., dict],
    tasks: list[dict],
    arguments: argparse.Namespace,
    threads: int = 1,
) -> pd.DataFrame:
    """Call `measure(**task)` for each task that has no result yet; return all tasks' results."""
    path = arguments.results / f"{name}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    lines = map(json.loads, path.read_text().splitlines())
    done = {json.dumps(line["task"]): line["result"] for line in lines}
    pending = [task for task in tasks if json.dumps(task) not in done]
    # BLAS and torch read their thread counts once, at import, so every task runs in a worker.
    limits = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "MKL", "OPENBLAS")}
    with ProcessPoolExecutor(arguments.jobs, env=limits) as workers:
        futures = {workers.submit(measure, **task): task for task in pending}
        for future in as_completed(futures):
            line = {"task": futures[future], "result": future.result()}
            done[json.dumps(line["task"])] = line["result"]
            with path.open("a") as file:
                print(json.dumps(line), file=file)
            print(*line["task"].values(), line["result"], flush=True)
    return pd.DataFrame([task | done[json.dumps(task)] for task in tasks])


def timed(action: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    action(*args)
    return time.perf_counter() - start


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))
