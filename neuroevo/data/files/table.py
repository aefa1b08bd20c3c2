"""What every file format is opened as."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from neuroevo.data.limits import check_limit
from neuroevo.data.names import UNIT, find_column
from neuroevo.errors import InputError, unknown


@dataclass(frozen=True)
class Column:
    """The cells of one column, with the number in the file of each one's row."""

    label: str
    cells: pa.ChunkedArray
    rows: np.ndarray

    def error(self, index: int, problem: str) -> InputError:
        cell = self.cells[index].as_py()
        return InputError(f"Row {self.rows[index]} of column {self.label!r} holds {cell!r}, {problem}")


@dataclass
class Table:
    """A file whose columns are known, and are loaded only once they are chosen.

    `load` gives the cells of the columns at some positions, and their row numbers. `head` is the first rows
    of data, where cells are text. `notes` collects what was done to the file.
    """

    labels: list[str]
    load: Callable[[Sequence[int]], tuple[list[pa.ChunkedArray], np.ndarray]]
    head: list[list[str]] = field(default_factory=list)
    units: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    separator: str = ""

    def __post_init__(self) -> None:
        check_limit("columns", len(self.labels), "The table")

    def find(self, name: str) -> dict[int, str]:
        """The positions that `name` stands for, with what to call each: a label, a number, or a matrix."""
        position = find_column(name, self.labels)
        if position is not None:
            return {position: name}
        if name.isdecimal() and 1 <= int(name) <= len(self.labels):
            return {int(name) - 1: self.labels[int(name) - 1]}
        part = re.compile(rf"{re.escape(name)}\.\d+", re.IGNORECASE)
        return {i: label for i, label in enumerate(self.labels) if part.fullmatch(label)}

    def require(self, name: str) -> dict[int, str]:
        if found := self.find(name):
            return found
        if self.labels == numbered(len(self.labels)):
            raise InputError(
                f"There is no column {name!r}, and no header was found. Choose columns by number, from 1 to "
                f"{len(self.labels)}, or give the row of names as header= (--header). "
                "A file with one row per signal must be transposed first."
            )
        raise unknown("column", name, self.labels)

    def unit(self, position: int) -> str:
        """The unit in a column's label or in the row below it, or else an empty string."""
        match = UNIT.search(self.labels[position])
        return self.units.get(position) or (match[1] if match else "")

    def columns(self, positions: Sequence[int]) -> dict[int, Column]:
        cells, rows = self.load(positions)
        if not len(rows):
            raise InputError("There are no rows of data. Check that the export finished.")
        return {i: Column(self.labels[i], part, rows) for i, part in zip(positions, cells, strict=True)}


def numbered(count: int) -> list[str]:
    return [str(i + 1) for i in range(count)]
