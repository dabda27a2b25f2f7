"""Reading X, as people hold it, into one float64 matrix.

Numbers stay numbers, dates become seconds since 1970, missing cells become NaN, and a category
becomes its index among the column's levels.
"""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sklearn_gtnn.training.memory import require_memory

#: "numeral" is a number written as text, and "empty" a column that held nothing in training.
Kind = Literal["number", "numeral", "date", "category", "empty"]

UNSEEN = -1
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Schema:
    """The kind of each column, and the sorted levels of each category; "" is a missing cell."""

    kinds: list[Kind]
    levels: dict[int, list[str]]

    @property
    def is_numeric(self) -> bool:
        return not self.levels and "date" not in self.kinds


def as_table(X: Any) -> Any:
    """A frame, a sparse CSR matrix or a 2-D array, with at least one row and column."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c":
        return X
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        if 0 in X.shape:
            raise ValueError(f"X needs at least one row and one column, got shape {X.shape}.")
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), dtype=object)  # masked cells become None
    elif isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.asarray(X, dtype=object)  # or NumPy would turn the numbers into strings too
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")


def row_range(table: Any, start: int, stop: int) -> Any:
    if start == 0 and stop >= table.shape[0]:
        return table
    return getattr(table, "iloc", table)[start:stop]


def infer_schema(table: Any) -> Schema:
    kinds: list[Kind] = ["number"] * table.shape[1]
    levels = {}
    if not _is_numeric_matrix(table):
        for index, (cells, declared_category) in enumerate(_columns(table)):
            kinds[index] = "category" if declared_category else _infer_kind(cells)
            if kinds[index] == "category":
                levels[index] = sorted(set(_labels(cells)))
    return Schema(kinds, levels)


def read_table(table: Any, schema: Schema) -> np.ndarray:
    if _is_numeric_matrix(table) and not schema.levels:
        if sparse.issparse(table):
            remedy = "Reduce its columns first, as with TruncatedSVD"
            require_memory(8 * table.shape[0] * table.shape[1] * 4, "A dense copy of X", remedy)
            table = table.toarray()
        values = np.asarray(table, dtype=np.float64)
    else:
        values = np.empty(table.shape)
        for index, (cells, _) in enumerate(_columns(table)):
            try:
                values[:, index] = _read_column(
                    cells, schema.kinds[index], schema.levels.get(index)
                )
            except (TypeError, ValueError) as error:
                name, kind = _name(table, index), schema.kinds[index]
                raise ValueError(f"Column {name!r} of X must hold {kind}s: {error}") from error
    if np.isinf(values).any():
        name = _name(table, int(np.isinf(values).any(axis=0).argmax()))
        raise ValueError(f"Input X contains infinity in column {name!r}. Use NaN for a gap.")
    return values


def _name(table: Any, index: int) -> Any:
    return table.columns[index] if hasattr(table, "columns") else index


def _is_numeric_matrix(table: Any) -> bool:
    if hasattr(table, "columns"):
        return all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in table.dtypes)
    return table.dtype.kind in "biuf"


def _columns(table: Any) -> Iterator[tuple[np.ndarray, bool]]:
    """Each column's cells, and whether its type says that they are categories."""
    for index in range(table.shape[1]):
        column = getattr(table, "iloc", table)[:, index]
        declared = str(column.dtype).lower().startswith(("categor", "enum", "dictionary"))
        yield column.toarray()[:, 0] if sparse.issparse(column) else np.asarray(column), declared


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    # NaN and NaT differ from themselves, and pandas.NA compares to itself.
    differs = cell != cell
    return (
        cell is None
        or differs is True
        or differs is np.True_
        or (differs is cell and not isinstance(cell, bool | np.bool_))
    )


def _infer_kind(cells: np.ndarray) -> Kind:
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if cells.dtype.kind == "M":
        return "date"
    if cells.dtype.kind in "biufm":
        return "empty" if (cells != cells).all() else "number"
    present = [cell for cell in cells if not _is_missing(cell)]
    types = set(map(type, present))
    if not types:
        return "empty"
    if all(issubclass(kind, Number | np.bool_ | datetime.timedelta) for kind in types):
        return "number"
    distinct = set(map(str, present))
    n_words = sum(np.isnan(_numeral(text)) for text in distinct)
    # Among many different numbers, a word or two such as "n/a" marks the gaps.
    if n_words == 0 or (n_words <= 3 and len(distinct) > 30):
        return "numeral"
    return "date" if all(map(_is_date, present)) else "category"


def _is_date(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, datetime.date | np.datetime64)
    try:
        return bool(_ISO_DATE.match(cell) and datetime.datetime.fromisoformat(cell))
    except ValueError:
        return False


def _read_column(cells: np.ndarray, kind: Kind, levels: list[str] | None) -> Any:
    if kind == "empty":
        return np.nan
    if levels is not None:
        codes = {label: code for code, label in enumerate(levels)}
        return [codes.get(label, UNSEEN) for label in _labels(cells)]
    if cells.dtype.kind in "mM":
        origin = np.datetime64(0, "s") if cells.dtype.kind == "M" else np.timedelta64(0, "s")
        return (cells - origin) / np.timedelta64(1, "s")
    if cells.dtype.kind in "biuf":
        return cells
    convert = {"number": _number, "numeral": _numeral, "date": _timestamp}[kind]
    return [np.nan if _is_missing(cell) else convert(cell) for cell in cells]


def _number(cell: Any) -> float:
    return cell.total_seconds() if isinstance(cell, datetime.timedelta) else float(cell)


def _numeral(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def _timestamp(cell: Any) -> float:
    if not isinstance(cell, datetime.datetime):
        cell = datetime.datetime.fromisoformat(str(cell))
    return (cell if cell.tzinfo else cell.replace(tzinfo=datetime.UTC)).timestamp()


def _labels(cells: np.ndarray) -> list[str]:
    return [_label(cell) for cell in cells]


def _label(cell: Any) -> str:
    if _is_missing(cell):
        return ""
    # A gap turns a column of integers into floats; 3.0 must still be the level 3.
    return (
        str(int(cell)) if isinstance(cell, float | np.floating) and cell.is_integer() else str(cell)
    )
