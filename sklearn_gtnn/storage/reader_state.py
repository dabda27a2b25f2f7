"""A column's reader as plain values. `state.py` has the rules for changing the layout."""

from typing import Any

from sklearn_gtnn.preprocessing.readers import Dates, Levels, Numbers, Reader
from sklearn_gtnn.preprocessing.zones import Zone
from sklearn_gtnn.storage.format_1 import Format1Reader
from sklearn_gtnn.storage.format_2 import Format2Dates


def reader_state(reader: Reader) -> dict[str, Any]:
    match reader:
        case Numbers(unit=unit, decimal=decimal, gaps=gaps):
            return {"reader": "numbers", "unit": unit, "decimal": decimal, "gaps": gaps}
        case Dates(zone=zone):
            return {
                "reader": "dates",
                "units": reader.units,
                "zone": {
                    "changes": zone.changes,
                    "offsets": zone.offsets,
                    "is_inferred": zone.is_inferred,
                },
                "day_first": reader.day_first,
                "first_year": reader.first_year,
                "has_short_years": reader.has_short_years,
                "gaps": reader.gaps,
            }
        case Levels(levels=levels, declared=declared, expects_new=new, variants=variants):
            return {
                "reader": "levels",
                "levels": levels,
                "declared": declared,
                "expects_new": new,
                "variants": variants,
                "gaps": reader.gaps,
            }
        case Format2Dates(units=units, day_first=order, gaps=gaps):
            return {"reader": "format 2 dates", "units": units, "day_first": order, "gaps": gaps}
        case Format1Reader(held=held, levels=levels):
            return {"reader": "format 1", "held": held, "levels": levels}
    return {"reader": "empty"}


def reader_from_state(state: dict[str, Any]) -> Reader:
    match state:
        case {"reader": "numbers", "unit": unit, "decimal": decimal, "gaps": gaps}:
            return Numbers(unit=unit, decimal=decimal, gaps=gaps)
        case {"reader": "dates", "zone": zone}:
            return Dates(
                units=state["units"],
                zone=Zone(
                    changes=zone["changes"],
                    offsets=zone["offsets"],
                    is_inferred=zone["is_inferred"],
                ),
                day_first=state["day_first"],
                first_year=state["first_year"],
                has_short_years=state["has_short_years"],
                gaps=state["gaps"],
            )
        case {"reader": "levels", "levels": levels, "declared": declared, "expects_new": new}:
            return Levels(
                levels=levels,
                declared=declared,
                expects_new=new,
                variants=state["variants"],
                gaps=state["gaps"],
            )
        case {"reader": "format 2 dates", "units": units, "day_first": day_first, "gaps": gaps}:
            return Format2Dates(units=units, day_first=day_first, gaps=gaps)
        case {"reader": "format 1", "held": held, "levels": levels}:
            return Format1Reader(held=held, levels=levels)
        case {"reader": "empty"}:
            return Reader()
    raise ValueError(f"A column's reader is unknown: {state!r}.")


def reader_from_format_2(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a reader that goes on reading as format 2's did."""
    match state["reader"]:
        case "dates":
            return state | {"reader": "format 2 dates"}
        case "levels":
            return state | {"gaps": []}
    return state
