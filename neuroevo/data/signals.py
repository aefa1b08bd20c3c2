"""Turn arrays, lists, Series and DataFrames into matrices of floats, without importing pandas."""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.limits import MIN_RECORD_ROWS, check_limit
from neuroevo.data.names import find_column, match_columns
from neuroevo.errors import InputError

NOT_REAL = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "durations"}


def as_matrix(values: Any, what: str) -> Array:
    """`values` as a writable, C-ordered (rows, columns) float64 array. Masked and null entries become NaN."""
    if hasattr(values, "isna"):
        plain = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in np.atleast_1d(values.dtypes))
        values = values.to_numpy() if plain else values.astype(object).to_numpy(na_value=np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {what} differ in length. Give every row all of its columns.") from None
    if array.ndim not in (1, 2):
        raise InputError(
            f"{what} has shape {array.shape}. Give it as (rows,) or (rows, columns), "
            "and several experiments as a list of those."
        )
    check_limit("rows", len(array), what)
    kinds = {array.dtype.kind}
    if array.dtype == object:
        kinds = {np.dtype(kind).kind for kind in set(map(type, array.flat))}
    for kind in kinds & NOT_REAL.keys():
        raise InputError(f"{what} holds {NOT_REAL[kind]}. Convert it to real numbers, or leave that column out.")
    try:
        matrix = np.require(array, np.float64, ["C", "W"])
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} holds more than numbers ({error}). Convert it to real numbers.") from None
    if np.ma.is_masked(values):
        matrix = np.where(values.mask, np.nan, matrix)
    return matrix[:, None] if matrix.ndim == 1 else matrix


def experiments(values: Any) -> list[Any]:
    """The experiments in `values`: its items if it is a list of them, or else itself alone."""
    if not isinstance(values, list | tuple) or not values or not all(map(_is_series, values)):
        return [values]
    first = values[0]
    width = len(first)
    if getattr(first, "ndim", 1) > 1 or (isinstance(first, list | tuple) and width and _is_series(first[0])):
        return list(values)
    # A list of flat items is a list of rows, unless the items are long enough to be experiments.
    longest = max(map(len, values))
    rows = longest < MIN_RECORD_ROWS or (
        isinstance(first, list | tuple) and len(values) > width and all(len(row) == width for row in values)
    )
    return [values] if rows else list(values)


def _is_series(item: object) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str) and getattr(item, "ndim", 1) > 0


def signals(values: Any, names: Sequence[str], symbol: str) -> tuple[list[Array], tuple[str, ...]]:
    """A fresh matrix for each experiment in `values`, and the names of its columns.

    `names` choose among a DataFrame's columns where it has them, and otherwise name the columns in order.
    """
    parts = experiments(values)
    labels = _labels(parts[0])
    chosen = list(names) if any(find_column(name, labels) is not None for name in names) else labels
    matrices = []
    for part in parts:
        if chosen and hasattr(part, "columns") and _labels(part) != chosen:
            part = part.iloc[:, match_columns(part.columns, chosen)]
        matrix = as_matrix(part, symbol)
        if matrix.shape[1] > len(matrix) > 0:
            raise InputError(
                f"{symbol} has {len(matrix):,} rows and {matrix.shape[1]:,} columns, so it looks transposed. "
                f"Give one row per sample, as in {symbol}.T."
            )
        matrices.append(matrix.copy())
    width = matrices[0].shape[1]
    numbered = [symbol] if width == 1 else [f"{symbol}{i + 1}" for i in range(width)]
    return matrices, tuple(names or labels or numbered)


def _labels(values: Any) -> list[str]:
    labels = list(getattr(values, "columns", [getattr(values, "name", None)]))
    return labels if all(isinstance(label, str) for label in labels) else []
