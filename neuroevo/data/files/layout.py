"""Find the table among the titles, units, comments and totals that people save around it."""

import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.data.files.cells import MISSING, is_number
from neuroevo.data.files.table import Table, numbered
from neuroevo.data.limits import check_limit
from neuroevo.data.names import UNIT, candidates
from neuroevo.data.options import Options, option
from neuroevo.errors import InputError

Row = list[str]
Blocks = Callable[[int, int], Iterable[list[pa.ChunkedArray]]]
"""From the first row of data and a number of columns to those columns as text, some rows at a time."""

HEAD_ROWS = 1000
FOOTER_ROWS = 30
STAMP = re.compile(r"\d:\d\d|\d[-./]\w+[-./]\d")
SUMMARY = re.compile(r"(?i)(grand )?(total|sum|summe|gesamt|mean|average|avg|min|max|count|std):?$")


class Layout:
    """What the rows of data look like, judged by the later half of the first rows."""

    def __init__(self, rows: list[Row]) -> None:
        filled = [row for row in rows if any(map(is_number, row))]
        if not filled:
            raise InputError(
                "There are no rows of numbers. Check that the export finished, and that this is a table; "
                f"{option('separator')} and {option('encoding')} say how to read an unusual one."
            )
        self.typical = filled[len(filled) // 2 :][:50]
        self.width = statistics.mode(max(i + 1 for i, cell in enumerate(row) if cell) for row in self.typical)
        self.numeric, self.stamps = self._columns(is_number), self._columns(STAMP.search)

    def _columns(self, test: Callable[[str], object]) -> set[int]:
        votes: dict[int, int] = {}
        for row in self.typical:
            for i, cell in enumerate(row):
                if cell.lower() not in MISSING:
                    votes[i] = votes.get(i, 0) + (1 if test(cell) else -1)
        return {i for i, vote in votes.items() if vote > 0}

    def has_words(self, row: Row) -> bool:
        """Whether the row has words where the data has numbers or times."""
        return any(
            (i in self.numeric and not is_number(cell)) or (i in self.stamps and not re.search(r"\d", cell))
            for i, cell in enumerate(row)
            if cell.lower() not in MISSING
        )

    def count_numbers(self, row: Row) -> int:
        return sum(i in self.numeric and is_number(cell) for i, cell in enumerate(row))

    def is_units(self, row: Row) -> bool:
        """Whether a row under the header has no measurement. The unit of a ratio is 1."""
        worded = self.has_words(row)
        return not self.count_numbers(["" if worded and cell == "1" else cell for cell in row]) and (
            worded or not any(map(STAMP.search, row))
        )

    def find_header(self, rows: list[Row], wanted: Sequence[str]) -> int | None:
        """The row with most of the `wanted` names, or else the fullest row of words above the data."""
        counted = list(filter(None, rows[0]))
        if counted == [str(i) for i in range(len(counted))] and (len(counted) > 2 or "0" in wanted):
            return 0  # How pandas saves columns that have no names.
        first = self.first_data(rows)
        names = [name for name in wanted if not name.isdecimal()]

        def score(i: int) -> tuple[int, bool, int]:
            labels, filled = _labels(rows[i]), sum(map(bool, rows[i]))
            named = sum(bool(candidates(name, labels)) for name in names)
            return named, i < first and 2 * filled > self.width, filled

        best = max((i for i, row in enumerate(rows) if self.has_words(row)), key=score, default=None)
        return best if best is not None and any(score(best)[:2]) else None

    def is_data(self, row: Row) -> bool:
        """Whether a row is data, if with a bad cell. A heading has more words, or begins with one."""
        found = self.count_numbers(row) + sum(i in self.stamps and bool(STAMP.search(c)) for i, c in enumerate(row))
        expected = len(self.numeric | self.stamps)
        if self.has_words(row):
            return 2 * found > expected and not self.has_words(row[:1])
        return 2 * found >= expected and self.count_numbers(row) > 0

    def first_data(self, rows: list[Row]) -> int:
        return next((i for i, row in enumerate(rows) if self.is_data(row)), 0)


def _labels(header: Row) -> Row:
    return [header[0].lstrip("#% "), *header[1:]]


def _spaced_labels(header: Row, layout: Layout) -> Row:
    """Blanks also stand after a comment sign, before a unit, and between a date and its time of day."""
    labels: Row = []
    for cell in filter(None, header):
        if labels and UNIT.fullmatch(cell):
            labels[-1] += f" {cell}"
        else:
            labels.append(cell)
    pair = next((i for i in sorted(layout.stamps) if i + 1 in layout.stamps), None)
    if pair is not None and len(labels) == layout.width - 1:
        labels.insert(pair + 1, "")
    return labels


def tabulate(rows: list[Row], blocks: Blocks, wanted: Sequence[str], options: Options, separator: str = "") -> Table:
    """The table in a grid of text that starts with `rows`."""
    width = max(map(len, rows), default=0)
    check_limit("columns", width, "The table")
    rows = [[cell.strip() for cell in row] for row in rows]
    layout = Layout(rows)
    header = layout.find_header(rows, wanted) if options.header is None else options.header - 1
    if header is not None and header >= len(rows) - 1:
        raise InputError(f"There is no data below row {header + 1}. Check {option('header')}.")
    labels, units, notes = numbered(width), {}, []
    if header is None or header < 0:
        header, start = None, layout.first_data(rows)
    else:
        start = next((i for i in range(header + 1, len(rows)) if not layout.is_units(rows[i])), len(rows))
        names = _labels(rows[header] or [""])
        if separator == " ":
            names = _spaced_labels(names, layout)
        if len(names) == layout.width or (len(names) > layout.width and separator != " "):
            labels = [name or f"column {i + 1}" for i, name in enumerate(names)]
            below = rows[header + 1] if start > header + 1 and len(rows[header + 1]) == len(names) else []
            units = {i: cell.strip("[]() ") for i, cell in enumerate(below) if cell.lower() not in MISSING}
        elif not all(name.isdecimal() for name in wanted):
            raise InputError(
                f"Row {header + 1} has {len(names)} name(s), but the rows below have {layout.width} cells. "
                f"Mend it, choose columns by number, or give {option('header')} or {option('separator')}."
            )
    if skipped := [i + 1 for i in range(start) if i != header and any(rows[i])]:
        notes.append(f"Skipped {len(skipped)} row(s) of titles or units above the data, from row {skipped[0]}.")
    body = Body(blocks, layout, start, width, len(labels), [] if header is None else rows[header], separator, notes)
    return Table(labels, body.load, [row for row in rows[start:] if any(row)][:200], units, notes, separator)


@dataclass(frozen=True)
class Body:
    """The rows from `start` on. The first rows have up to `width` cells, of which `named` belong to columns."""

    blocks: Blocks
    layout: Layout
    start: int
    width: int
    named: int
    header: Row
    separator: str
    notes: list[str]

    def load(self, positions: Sequence[int]) -> tuple[list[pa.ChunkedArray], np.ndarray]:
        parts, stop = [], self.start
        # One column more than the first rows have shows up any later row that is too long.
        for block in self.blocks(self.start, self.width + 1):
            block = [pc.utf8_trim_whitespace(cells) for cells in block]
            numbers = np.arange(stop, stop := stop + len(block[0])) + 1
            check_limit("rows", stop - self.start, "The part read so far")
            filled = np.array([pc.binary_length(cells).to_numpy() > 0 for cells in block])
            misfit = filled[self.named :].any(axis=0)
            if self.separator == " ":  # Runs of blanks cannot show which cell a short row lacks.
                misfit |= ~filled[self.layout.width - 1]
            part = {"row": numbers, "misfit": misfit, "alone": ~filled[1:].any(axis=0), "first": block[0]}
            part |= {str(i): block[i] for i in positions}
            parts.append(pa.table(part).filter(filled.any(axis=0) & ~self._is_comment(block)))
        body = pa.concat_tables(parts)
        last = reversed(body[-FOOTER_ROWS:].to_pylist())
        if footer := list(itertools.takewhile(self._is_footer, last)):
            self.notes.append(f"Skipped {len(footer)} row(s) below the data, from row {footer[-1]['row']}.")
            body = body[: len(body) - len(footer)]
        rows = body["row"].to_numpy()
        if (bad := pc.index(body["misfit"], True).as_py()) >= 0:
            raise InputError(
                f"Row {rows[bad]} does not have the {self.named} cells of the other rows. "
                f"Mend it, or check {option('separator')}."
            )
        if len(rows) and (between := rows[-1] - rows[0] + 1 - len(rows)):
            self.notes.append(f"Skipped {between:,} empty, comment or repeated header row(s) within the data.")
        return [body[str(i)] for i in positions], rows

    def _is_comment(self, block: list[pa.ChunkedArray]) -> np.ndarray:
        """(rows,): true for a comment, and for the header that a logger repeats when it starts again."""
        hashed = pc.starts_with(block[0], "#").to_numpy()
        if hashed.any():
            hashed = hashed & ~pc.is_in(pc.utf8_lower(block[0]), pa.array(list(MISSING))).to_numpy()
            hashed &= not all(row[0].startswith("#") for row in self.layout.typical)
        repeats = [pc.equal(cells, name).to_numpy() for cells, name in zip(block[:3], self.header, strict=False)]
        return hashed | np.all(repeats, axis=0) if repeats else hashed

    def _is_footer(self, row: dict[str, Any]) -> bool:
        """Whether a last row is a total, a remark, or a line that the logger did not finish."""
        first = row["first"]
        remark = row["alone"] and not is_number(first)
        return row["misfit"] or remark or self.layout.has_words([first]) or bool(SUMMARY.match(first))
