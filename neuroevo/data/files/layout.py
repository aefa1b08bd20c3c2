"""Find the table among the titles, units and export details that people save above it."""

import re
import statistics
from collections.abc import Callable, Sequence

from neuroevo.data import units
from neuroevo.data.files.body import Body, Row
from neuroevo.data.files.cells import STAMP, STATUS, is_missing, is_number
from neuroevo.data.files.frame import numbered
from neuroevo.data.limits import check_limit
from neuroevo.data.names import UNIT, candidates
from neuroevo.data.options import Options, option
from neuroevo.errors import InputError

LONGEST_UNIT = 12
"""In letters. A longer cell under a name describes it."""


class Layout:
    """What the rows of data look like, judged by the later half of the first rows."""

    def __init__(self, rows: list[Row]) -> None:
        filled = [row for row in rows if any(is_number(cell) or STAMP.fullmatch(cell) for cell in row)]
        if not filled:
            raise InputError(
                "There are no rows of numbers. Check that the export finished, and that this is a table; "
                f"{option('separator')} and {option('encoding')} say how to read an unusual one."
            )
        self.typical = filled[len(filled) // 2 :][:50]
        self.width = statistics.mode(max(i + 1 for i, cell in enumerate(row) if cell) for row in self.typical)
        self.numeric, self.stamps = self._columns(is_number), self._columns(STAMP.fullmatch)

    def _columns(self, test: Callable[[str], object]) -> set[int]:
        votes: dict[int, int] = {}
        for row in self.typical:
            for i, cell in enumerate(row):
                if not is_missing(cell):
                    votes[i] = votes.get(i, 0) + (1 if test(cell) else -1)
        return {i for i, vote in votes.items() if vote > 0}

    def has_words(self, row: Row) -> bool:
        """Whether the row has words where the data has numbers or times."""
        found = [
            cell
            for i, cell in enumerate(row)
            if (i in self.numeric and not is_number(cell)) or (i in self.stamps and not re.search(r"\d", cell))
        ]
        return any(not is_missing(cell) and not (STATUS.match(cell) and self._is_timed(row)) for cell in found)

    def count_numbers(self, row: Row) -> int:
        return sum(i in self.numeric and is_number(cell) for i, cell in enumerate(row))

    def is_units(self, row: Row) -> bool:
        """Whether a row under the header has no measurement. The unit of a ratio is 1."""
        worded = self.has_words(row)
        numbers = self.count_numbers(["" if worded and cell == "1" else cell for cell in row])
        return not numbers and not self._is_timed(row)

    def find_header(self, rows: list[Row], wanted: Sequence[str]) -> int | None:
        """The row with most of the `wanted` names, or else the fullest row of words above the data."""
        counted = list(filter(None, rows[0]))
        if counted == [str(i) for i in range(len(counted))] and (len(counted) > 2 or "0" in wanted):
            return 0  # How pandas saves columns that have no names.
        first = self.first_data(rows)
        names = [name for name in wanted if not name.isdecimal()]

        def score(i: int) -> tuple[int, bool, bool, int]:
            labels, filled = _labels(rows[i]), sum(map(bool, rows[i]))
            named = sum(bool(candidates(name, labels)) for name in names)
            is_comment = rows[i][0].startswith("#")
            return named, i < first and 2 * filled > self.width, not is_comment, filled

        # A row with a time is a reading, however many words it has, unless the very first has a monitor's stamp.
        worded = [i for i, row in enumerate(rows) if self.has_words(row)]
        untimed = [i for i in worded if not self._is_timed(rows[i])]
        best = max(untimed or [i for i in worded if i < first], key=score, default=None)
        return best if best is not None and any(score(best)[:2]) else None

    def is_data(self, row: Row) -> bool:
        """Whether a row is data, if with a bad cell. A heading has more words, or begins with one."""
        found = self.count_numbers(row) + sum(i in self.stamps and bool(STAMP.fullmatch(c)) for i, c in enumerate(row))
        expected = len(self.numeric | self.stamps)
        if self.has_words(row):
            return 2 * found > expected and not self.has_words(row[:1])
        # A row of a sparse log has its time, and few of the numbers.
        has_values = self.count_numbers(row) > 0 or (found > 0 and not self.numeric)
        return has_values and (2 * found >= expected or self._is_timed(row))

    def _is_timed(self, row: Row) -> bool:
        return any(STAMP.fullmatch(row[i]) for i in self.stamps if i < len(row))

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


def find_table(cells: Sequence[Row], wanted: Sequence[str], options: Options, separator: str = "") -> Body:
    """The table in a grid of text that starts with these rows."""
    width = max(map(len, cells), default=0)
    check_limit("columns", width, "The table")
    rows = [[cell.strip() for cell in row] for row in cells]
    layout = Layout(rows)
    header = layout.find_header(rows, wanted) if options.header is None else options.header - 1
    if header is not None and header >= len(rows) - 1:
        raise InputError(f"There is no data below row {header + 1}. Check {option('header')}.")
    labels, stated = numbered(width), {}
    if header is None or header < 0:
        header, start = None, layout.first_data(rows)
    else:
        start = next((i for i in range(header + 1, len(rows)) if not layout.is_units(rows[i])), len(rows))
        names = _labels(rows[header] or [""])
        if separator == " ":
            names = _spaced_labels(names, layout)
        if len(names) == layout.width or (len(names) > layout.width and separator != " "):
            labels = _name_all(names, layout)
            stated = _units(rows[header + 1 : start], len(names), separator)
        elif not wanted or not all(name.isdecimal() for name in wanted):
            raise InputError(
                f"Row {header + 1} has {len(names)} name(s), but the rows below have {layout.width} cells. "
                f"Mend it, choose columns by number, or give {option('header')} or {option('separator')}."
            )
    notes = []
    if skipped := [i + 1 for i in range(start) if i != header and any(rows[i])]:
        notes.append(f"Skipped {len(skipped)} row(s) of titles or units above the data, from row {skipped[0]}.")
    names = [] if header is None else rows[header]
    attributes = _attributes(rows, header, start, layout, separator)
    return Body(layout, rows[start:], start, names, labels, stated, attributes, separator, options, notes)


def _name_all(names: Row, layout: Layout) -> Row:
    """Some historians write each tag's name above its times, and nothing above its values."""
    names = list(names)
    tags = [i for i in layout.stamps if i + 1 in layout.numeric and names[i + 1 : i + 2] == [""] and names[i]]
    for i in tags if len(tags) > 1 else ():
        names[i : i + 2] = f"{names[i]} time", names[i]
    return [name or f"column {i + 1}" for i, name in enumerate(names)]


def _units(rows: list[Row], width: int, separator: str) -> dict[int, str]:
    """The units among the rows under a header, of which others may describe the columns."""
    best: dict[int, str] = {}
    most = -1
    for row in rows:
        cells = {i: cell.strip("[]() ") for i, cell in enumerate(row) if not is_missing(cell)}
        known = sum(map(units.is_known, cells.values()))
        brief = all(len(cell) <= LONGEST_UNIT and " " not in cell for cell in cells.values())
        aligned = len(row) == width or separator != " "
        if cells and aligned and (known or brief) and known > most:
            best, most = cells, known
    return best


def _attributes(rows: list[Row], header: int | None, start: int, layout: Layout, separator: str) -> dict[str, str]:
    """The single values that the file states, by name."""
    found = {}
    for i, row in enumerate(rows[:start]):
        cells = [cell for cell in row if cell] if i != header else []
        if separator == " ":
            cells = [" ".join(cells)]
        for k, cell in enumerate(cells):
            # `Interval: 5 min` in one cell, or `Rate,10,Hz` in three.
            name, *value = re.split("[:=]", cell, maxsplit=1)
            found[name.strip("#% ")] = "".join(value).strip() or " ".join(cells[k + 1 : k + 3])
    if header is not None:
        # A column that is filled only in the row under its name.
        below, *later = rows[header + 1 :]
        for i, (name, cell) in enumerate(zip(rows[header], below, strict=False)):
            if cell and later and i not in layout.numeric and not any(any(row[i : i + 1]) for row in later):
                found[name] = cell
    return found
