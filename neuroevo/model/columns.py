"""A user's arrays and tables as a model's columns, in the one layout that the kernels are compiled for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.names import find_column, match_columns
from neuroevo.data.signals import as_matrix
from neuroevo.data.units import in_units
from neuroevo.errors import InputError


def matrix_of(
    values: Any, names: Sequence[str], what: str, dropped: tuple[int, ...] = (), units: Mapping[str, str] = {}
) -> Array:
    """`values` as (rows, names). A DataFrame's columns are matched by name, and brought to the `units` of those.

    An array may still hold the constant columns at the positions `dropped`.
    """
    if hasattr(values, "columns"):
        positions = list(values.columns) == list(range(values.shape[1]))
        if not positions or all(name in map(str, values.columns) for name in names):
            values = values.iloc[:, match_columns(values.columns, names)]
            return in_units(as_matrix(values, what), values.columns, names, units)
    matrix = as_matrix(values, what)
    if dropped and matrix.shape[1] == len(names) + len(dropped):
        matrix = np.ascontiguousarray(np.delete(matrix, dropped, axis=1))
    if matrix.shape[1] != len(names):
        raise InputError(
            f"{what} has {matrix.shape[1]:,} column(s), and the model takes {len(names)}: {list(names)}. "
            "Give one row per sample, with the columns in that order."
        )
    return matrix


def rows_of(values: Any, names: Sequence[str], what: str, dropped: tuple[int, ...] = ()) -> Array:
    """As `matrix_of`, but anything flat is one row, and a dict or a Series is matched by name."""
    if hasattr(values, "keys") and not hasattr(values, "columns"):
        labels = list(values.keys())
        values = [values[labels[i]] for i in match_columns(labels, names)]
    # A control loop comes here at every step, so the usual case takes the fewest calls.
    if not hasattr(values, "columns"):
        try:
            values = np.array(values, order="C", ndmin=2, subok=True)
        except ValueError:
            return matrix_of(values, names, what)  # Raises, and says why.
        if type(values) is np.ndarray and values.dtype.kind in "fiu" and values.shape[1:] == (len(names),):
            return values.astype(float, copy=False)
    return matrix_of(values, names, what, dropped)


def constant_columns(values: Any, names: Sequence[str], dropped: tuple[int, ...], inputs: int) -> dict[str, Array]:
    """Those of the dropped inputs `names` that `values` still holds, by name or at the positions `dropped`."""
    if not names:
        return {}
    if hasattr(values, "columns"):
        labels = [str(label) for label in values.columns]
        found = {name: find_column(name, labels) for name in names}
        return {name: as_matrix(values.iloc[:, i], name) for name, i in found.items() if i is not None}
    matrix = as_matrix(values, "u")
    return dict(zip(names, matrix.T[list(dropped)], strict=True)) if matrix.shape[1] > inputs else {}


def table_like(source: Any, values: Array, names: Sequence[str]) -> Any:
    """`values` as a DataFrame on the index of `source`, if that is a DataFrame or a Series."""
    if not hasattr(source, "iloc"):
        return values
    import pandas

    return pandas.DataFrame(values, index=source.index, columns=list(names))
