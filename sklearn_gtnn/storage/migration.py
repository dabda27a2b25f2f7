"""Bringing a stored state up to the present format."""

from typing import Any

import numpy as np

from sklearn_gtnn.storage.reader_state import reader_from_format_2

FORMAT_VERSION = 3

# Format 1 doesn't say how many rows a model has learned from.
_ASSUMED_ROWS = 1000


def check_version(version: Any) -> None:
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"The model has format version {version!r}, and this sklearn_gtnn reads up to "
            f"{FORMAT_VERSION}. Upgrade sklearn_gtnn to open a newer model."
        )


def migrated(state: dict[str, Any], version: int) -> dict[str, Any]:
    for step in [_from_format_1, _from_format_2][version - 1 :]:
        state = step(state)
    return state


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    levels, record = dict(state["levels"]), state["record"]
    is_stream = record["resolved"]["max_iter"] == 1
    nothing = np.zeros((len(state["kinds"]), len(state["uncertainty"]["noise"])))
    loss = {"loss": "squared_error", "quantile": None}
    return state | {
        "columns": [
            {"reader": "format 1", "held": kind, "levels": levels.get(index, [])}
            for index, kind in enumerate(state["kinds"])
        ],
        "labels": None,
        "effects": [(column, None, 0, table) for column, table in state["means"]],
        "ignored": [],
        "trend_range": None,
        # Its gaps go on meaning what they did.
        "gapped": list(range(len(state["kinds"]))),
        "uncertainty": state["uncertainty"] | {"optimism": None, "posterior": None, "profiles": []},
        "outputs": state["outputs"] | {"logarithmic": False, "is_link": False, "ranks": ()},
        "unknowns": {"shifts": nothing, "deviations": nothing, "importances": None},
        "record": record
        | {
            "n_fitted": 0 if is_stream else _ASSUMED_ROWS,
            "n_streamed": _ASSUMED_ROWS if is_stream else 0,
            "asked": record["asked"] | {"target_transform": "auto"} | loss,
            "resolved": record["resolved"] | {"target_transform": None} | loss,
            "n_seen": 1,
            "seen": (),
            "training_state": {"solver": record["solver_state"]},
        },
    }


def _from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    outputs = state["outputs"]
    link = "log of mean" if outputs["is_link"] else "log" if outputs["logarithmic"] else "identity"
    return state | {
        "columns": list(map(reader_from_format_2, state["columns"])),
        "tailed": [],
        "has_relative_effects": False,
        "outputs": outputs | {"link": link, "link_arrays": {}, "limits": None, "steps": None},
        # Its rows' keys were made in another way. As after `load`, their number has to do.
        "record": state["record"] | {"seen": ()},
    }
