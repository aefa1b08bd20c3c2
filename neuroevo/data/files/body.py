"""The rows of a text or a sheet that lie below its header: which are data, and how they become columns."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from neuroevo.data.files.cells import COMPACT_DATE, MISSING, STAMP, is_number, proven_marks
from neuroevo.data.files.frame import Column, Frame
from neuroevo.data.limits import check_limit
from neuroevo.data.options import Options, option
from neuroevo.errors import InputError

if TYPE_CHECKING:
    from neuroevo.data.files.layout import Layout

Row = list[str]
FOOTER_ROWS = 30
MARK_ROWS = 200
"""The first rows, which tell the decimal mark."""
ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+")
SUMMARY = re.compile(r"(?i)(grand )?(total|sum|summe|gesamt|mean|average|avg|min|max|count|std):?$")


class Block(NamedTuple):
    """Some rows of the chosen columns, and their numbers in the file."""

    cells: list[pa.Array]
    rows: Sequence[int]


@dataclass
class Body:
    """The rows from `start` on, of which `first` are the first. `header` is empty if there is none."""

    layout: "Layout"
    first: list[Row]
    start: int
    header: Row
    labels: list[str]
    units: dict[int, str]
    attributes: dict[str, str]
    separator: str
    options: Options
    notes: list[str]

    def __post_init__(self) -> None:
        self.hashed = all(row[0].startswith("#") for row in self.layout.typical)
        # Runs of blanks cannot show which cell a short row lacks.
        self.shortest = self.layout.width if self.separator == " " else 0
        self.first = [row for row in self.first if self._is_data(row)]
        self.marks = proven_marks({cell: None for row in self.first[:MARK_ROWS] for cell in row})
        self.mark = self.options.decimal
        if not self.mark and len(self.marks) == 1:
            self.mark = self.marks[0]
        elif not self.mark and not self.marks and self.separator != ";":
            self.mark = "."

    def plain_type(self, position: int) -> pa.DataType | None:
        """The type that a column can be parsed as at once: numbers whose decimal mark is sure, or ISO date-times."""
        cell = "".join(self.layout.typical[0][position : position + 1])
        if self.options.time_format or re.match(COMPACT_DATE, cell):
            return None
        if ISO_STAMP.fullmatch(cell) and position + 1 not in self.layout.stamps:
            return pa.timestamp("ns")
        return pa.float64() if self.mark and position in self.layout.numeric else None

    def sift(self, rows: Sequence[Row], above: int, positions: Sequence[int], last: bool) -> Block:
        """The data among `rows`, which have `above` rows before them. The `last` ones may end in a footer."""
        stripped = ([cell.strip() for cell in row] for row in rows)
        kept = [(number, row) for number, row in enumerate(stripped, above + 1) if self._is_data(row)]
        ending = reversed(kept[-FOOTER_ROWS:] if last else [])
        footer = list(itertools.takewhile(lambda pair: self._is_footer(pair[1]), ending))
        if last and len(kept) > 1 and not footer and len(kept[-1][1]) < min(len(kept[-2][1]), self.layout.width):
            footer = kept[-1:]  # The logger stopped within this line, and perhaps within a number.
        if footer:
            self._note(f"Skipped {len(footer)} row(s) below the data, from row {footer[-1][0]}.")
            del kept[-len(footer) :]
        for number, row in kept:
            if self._misfits(row):
                raise InputError(
                    f"Row {number} does not have the {len(self.labels)} cells of the other rows. "
                    f"Mend it, or check {option('separator')}."
                )
        return Block([_text_column([row for _, row in kept], i) for i in positions], [number for number, _ in kept])

    def frame(self, blocks: Callable[[Sequence[int]], Iterable[Block]]) -> Frame:
        """The frame whose chosen columns come from `blocks`."""
        head = list(self.first)
        while head and self._is_footer(head[-1]):
            head.pop()
        return Frame(
            self.labels,
            lambda positions: self._join(blocks(positions), positions),
            lambda position: _text_column(head, position),
            self.units,
            attributes=self.attributes,
            notes=self.notes,
            separator=self.separator,
            marks=self.marks,
        )

    def of_grid(self, rows: Sequence[Row]) -> Frame:
        return self.frame(lambda positions: [self.sift(rows[self.start :], self.start, positions, last=True)])

    def _join(self, blocks: Iterable[Block], positions: Sequence[int]) -> list[Column]:
        parts: list[list[pa.Array]] = [[] for _ in positions]
        numbers, edges = [], [0]
        for block in blocks:
            if not block.rows:
                continue
            numbers.append(block.rows)
            edges.append(edges[-1] + len(block.rows))
            check_limit("rows", edges[-1], "The part read so far")
            for column, cells in zip(parts, block.cells, strict=True):
                column.append(cells)

        def row(index: int) -> int:
            block = bisect.bisect_right(edges, index) - 1
            return numbers[block][index - edges[block]]

        if numbers and (between := numbers[-1][-1] - numbers[0][0] + 1 - edges[-1]):
            self._note(f"Skipped {between:,} empty, comment or repeated header row(s) within the data.")
        return [Column(self.labels[i], cells, row) for i, cells in zip(positions, parts, strict=True)]

    def _note(self, note: str) -> None:
        if note not in self.notes:  # A table may be loaded more than once.
            self.notes.append(note)

    def _is_data(self, row: Row) -> bool:
        """False for an empty row, a comment, and the header that a logger repeats when it starts again."""
        if not any(row) or (self.header and row[:3] == self.header[:3]):
            return False
        return self.hashed or not row[0].startswith("#") or row[0].lower() in MISSING

    def _misfits(self, row: Row) -> bool:
        return any(row[len(self.labels) :]) or len(row) < self.shortest

    def _is_footer(self, row: Row) -> bool:
        """Whether a last row is a total, a remark, or a line that the logger did not finish."""
        remark = not any(row[1:]) and not is_number(row[0])
        times = [row[i] for i in self.layout.stamps if i < len(row) and row[i]]
        remark = remark or (bool(times) and not any(map(STAMP.fullmatch, times)))
        return self._misfits(row) or remark or self.layout.has_words(row[:1]) or bool(SUMMARY.match(row[0]))


def _text_column(rows: Sequence[Row], position: int) -> pa.Array:
    return pa.array([row[position] or None if position < len(row) else None for row in rows], pa.string())
