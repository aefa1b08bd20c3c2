"""What every file is opened as: columns that are known, and that are loaded only once they are chosen."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from neuroevo.data.files.table import Table
from neuroevo.data.limits import check_limit
from neuroevo.data.names import unit_in
from neuroevo.errors import InputError

HEAD_ROWS = 1000
"""The first rows, by which a file's layout and the kinds of its columns are judged."""


@dataclass(frozen=True)
class Column:
    """The cells of one column, in `parts`. Of a text file, the parts that held only numbers are numbers already.

    `row` gives the number in the file of a cell's row.
    """

    label: str
    parts: Sequence[pa.Array]
    row: Callable[[int], int] = lambda index: index + 1

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def whole(self) -> pa.ChunkedArray:
        """All cells as one type: that of the first part if the others fit it, and else text."""
        with contextlib.suppress(pa.ArrowInvalid):
            return pa.chunked_array([part.cast(self.parts[0].type) for part in self.parts])
        return pa.chunked_array([part.cast(pa.string()) for part in self.parts])

    def take(self, indices: np.ndarray) -> "Column":
        """The cells at these rising `indices`."""
        edges = np.cumsum([0, *map(len, self.parts)])
        shares = np.split(indices, np.searchsorted(indices, edges[1:-1]))
        parts = [part.take(share - edge) for part, share, edge in zip(self.parts, shares, edges, strict=False)]
        return Column(self.label, parts, lambda index: self.row(indices[index]))

    def error(self, index: int, problem: str) -> InputError:
        cell = self.take(np.array([index])).whole().cast(pa.string())[0].as_py()
        return InputError(f"Row {self.row(index)} of column {self.label!r} holds {cell!r}, {problem}")


@dataclass
class Frame:
    """One table of a file.

    `load` gives the columns at some positions, and `head` the first rows of one. `marks` are the decimal marks
    that a text's first rows prove. `notes` collects what was done to the file. The rest is as in `Table`.
    """

    labels: list[str]
    load: Callable[[Sequence[int]], list[Column]]
    head: Callable[[int], pa.Array]
    units: Mapping[int, str] = field(default_factory=dict)
    time: int | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    start: float = 0.0
    notes: list[str] = field(default_factory=list)
    separator: str = ""
    marks: Sequence[str] = ()
    sheet: str | None = None

    def __post_init__(self) -> None:
        check_limit("columns", len(self.labels), "The table")
        self.head = functools.cache(self.head)

    def unit(self, position: int) -> str:
        """The unit in a column's label or in a row below it, or else an empty string."""
        return self.units.get(position) or unit_in(self.labels[position])

    def columns(self, positions: Sequence[int], rows: slice | None = None) -> dict[int, Column]:
        """The columns at `positions`, cut to `rows`."""
        positions = sorted(set(positions))
        columns = self.load(positions)
        count = len(columns[0])
        if not count:
            raise InputError("There are no rows of data. Check that the export finished.")
        if rows is not None:
            indices = np.arange(*rows.indices(count))
            if not len(indices):
                raise InputError(f"It has {count:,} rows of data, and none is in the range of rows= (--rows).")
            columns = [column.take(indices) for column in columns]
        return dict(zip(positions, columns, strict=True))


def numbered(count: int) -> list[str]:
    return [str(i + 1) for i in range(count)]


def from_table(table: Table) -> Frame:
    labels = list(table.columns)
    lengths = {len(values) for values in table.columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns of a Table must have one length, and these have {sorted(lengths)}")
    check_limit("rows", max(lengths, default=0), "The table")

    def load(positions: Sequence[int]) -> list[Column]:
        return [Column(labels[i], [_cells(table.columns[labels[i]])]) for i in positions]

    def head(position: int) -> pa.Array:
        return _cells(table.columns[labels[position]][:HEAD_ROWS])

    units = {i: table.units.get(label, "") for i, label in enumerate(labels)}
    time = None if table.time is None else labels.index(table.time)
    return Frame(labels, load, head, units, time, table.attributes, table.start, list(table.notes))


def _cells(values: Any) -> pa.Array:
    """NaN becomes a null, as in an empty cell. What Arrow has no type for is an error only once it is chosen."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":  # Arrow knows no unit coarser than the second.
        values = values.astype(f"{values.dtype.kind}8[ns]")
    elif isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    try:
        return plain_cells(pa.array(values, from_pandas=True))
    except (pa.ArrowException, TypeError):
        return pa.repeat(pa.scalar(b"", pa.binary()), len(values))


def plain_cells(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, with categories spelled out and text of one type."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return cells.cast(pa.string()) if pa.types.is_large_string(cells.type) else cells
