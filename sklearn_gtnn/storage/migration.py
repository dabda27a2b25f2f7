"""Bringing a stored state up to the present format.

Each released format has a file here, with the step from it to the next one. A change to the keys
of a released state, or to what a stored number means, raises `FORMAT_VERSION` and adds such a file.
"""

from typing import Any

from sklearn_gtnn.storage import format_1, format_2, format_3

FORMAT_VERSION = 4


def check_version(version: Any) -> None:
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"The model has format version {version!r}, and this sklearn_gtnn reads up to "
            f"{FORMAT_VERSION}. Upgrade sklearn_gtnn to open a newer model."
        )


def migrated(state: dict[str, Any], version: int) -> dict[str, Any]:
    for step in [format_1.upgraded, format_2.upgraded, format_3.upgraded][version - 1 :]:
        state = step(state)
    return state
