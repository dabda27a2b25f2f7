"""A column's reader as plain values. `state.py` has the rules for changing the layout."""

from typing import Any

from sklearn_gtnn.preprocessing.format_1 import Format1Reader
from sklearn_gtnn.preprocessing.readers import Dates, Levels, Numbers, Reader


def reader_state(reader: Reader) -> dict[str, Any]:
    match reader:
        case Numbers(unit=unit, decimal=decimal, gaps=gaps):
            return {"reader": "numbers", "unit": unit, "decimal": decimal, "gaps": gaps}
        case Dates(units=units, day_first=day_first, gaps=gaps):
            return {"reader": "dates", "units": units, "day_first": day_first, "gaps": gaps}
        case Levels(levels=levels, declared=declared, expects_new=new, variants=variants):
            return {
                "reader": "levels",
                "levels": levels,
                "declared": declared,
                "expects_new": new,
                "variants": variants,
            }
        case Format1Reader(held=held, levels=levels):
            return {"reader": "format 1", "held": held, "levels": levels}
    return {"reader": "empty"}


def reader_from_state(state: dict[str, Any]) -> Reader:
    match state:
        case {"reader": "numbers", "unit": unit, "decimal": decimal, "gaps": gaps}:
            return Numbers(unit=unit, decimal=decimal, gaps=gaps)
        case {"reader": "dates", "units": units, "day_first": day_first, "gaps": gaps}:
            return Dates(units=units, day_first=day_first, gaps=gaps)
        case {"reader": "levels", "levels": levels, "declared": declared, "expects_new": new}:
            return Levels(
                levels=levels, declared=declared, expects_new=new, variants=state["variants"]
            )
        case {"reader": "format 1", "held": held, "levels": levels}:
            return Format1Reader(held=held, levels=levels)
        case {"reader": "empty"}:
            return Reader()
    raise ValueError(f"A column's reader is unknown: {state!r}.")


def reader_from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a reader that goes on reading as format 2's did."""
    return state
