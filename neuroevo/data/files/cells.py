"""Read cells as numbers, exactly, however they are spelled.

An empty cell is no reading, and becomes NaN. A cell that says that the reading failed becomes `FAILED`. The two differ
for a logger that writes only on change: the first leaves the last value standing, and the second ends it.
"""

import contextlib
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data import units
from neuroevo.data.files.frame import Column, Frame
from neuroevo.data.names import as_names
from neuroevo.data.options import Options, option
from neuroevo.data.series import FAILED
from neuroevo.errors import InputError

MISSING = {"", "-", "--", "---", "–", "—", "?", "nan", "-nan", "nat", "na", "n/a", "<na>", "null", "(null)", "none"}
MISSING |= {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
STATUS = re.compile(
    r"(?i)^(?:(?:bad|uncertain|err|invalid|no good data|no data|no sample|no result|no value|not connect|\[-\d+\]).*"
    r"|.*(?:fail|failed|failure|fault|error|time[ -]?out|off-?line|not found)"
    r"|unavailable|unknown|undefined|missing|stale|doubtful|questionable|disconnected|shutdown|configure"
    r"|pt created|intf shut|scan off|out of serv(?:ice)?|(?:over|under|out of)[ _-]?(?:range|flow|load)|[+-]?over|ovf)$"
)
"""What historians and instruments write in the place of a reading."""
SWITCHES = {"true": "1", "false": "0", "on": "1", "off": "0"}
STATES = {"open": "1", "closed": "0", "running": "1", "stopped": "0", "active": "1", "inactive": "0"}
"""These count only in a column without numbers: among temperatures, `open` is a broken thermocouple."""
FAULT_CODES = (-9999, -999.9, -999, -88.8, 888.8, 999.9, 9999)
GROUPING = " '’\u00a0\u202f"
MARK_SAMPLE = 2000
FIRST_CELLS = 200
STAMP = re.compile(
    r"[^\t;|]*\d:\d\d(?:[.,:]?\d)*[^\t;|,]*"  # With a time of day.
    r"|\d{1,4}([-./])\w{1,4}\1\d{1,4}"
    r"|(?:\d\d?\.? [^\W\d]{3,}\.?|[^\W\d]{3,}\.? \d\d?,?) \d{4}"
    r"|\d{8}[T_ -]\d{6}Z?"
)
"""A cell that looks like a date or a time."""
COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ -]?([0-2]\d)([0-5]\d)([0-5]\d(?:\.\d+)?Z?))?$"
WITH_UNIT = re.compile(r"([-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?)\s*([^\d\s.,:+-]\S*)")


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{GROUPING}]\d{{3}})+"
    return rf"^[-+−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eEdD][-+−]?\d+)?$"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
NUMBER = re.compile("|".join(SPELLINGS.values()))


def is_number(cell: str) -> bool:
    return bool(NUMBER.match(cell)) or cell.lower() in SWITCHES or bool(_unit_of(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def _unit_of(cell: str) -> str:
    """The unit in a cell such as `41.2%`."""
    match = WITH_UNIT.fullmatch(cell)
    return match[2] if match and units.is_known(match[2]) else ""


def unit_in_cells(cells: pa.Array) -> str:
    """The unit that a column's first number carries, if any."""
    first = next(filter(is_number, texts(cells)), "") if cells.type == pa.string() else ""
    return _unit_of(first)


def texts(cells: pa.Array) -> list[str]:
    """The cells that hold something, as text."""
    spelled = (str(cell) for cell in cells.drop_null().to_pylist())
    return [cell for cell in spelled if not is_missing(cell)]


def proven_marks(cells: Iterable[str]) -> list[str]:
    """The decimal marks without which some cell is no number, the most needed first. 1,234 proves neither."""
    counts = dict.fromkeys(SPELLINGS, 0)
    for cell in cells:
        fits = [mark for mark, spelling in SPELLINGS.items() if re.match(spelling, cell)]
        if len(fits) == 1:
            counts[fits[0]] += 1
    return sorted(filter(counts.__getitem__, counts), key=lambda mark: -counts[mark])


def _sample(column: Column) -> dict[str, int]:
    """Some of the cells that are still text, from all along the column, with the index of each."""
    sample: dict[str, int] = {}
    start = 0
    for part in column.parts:
        if part.type == pa.string():
            first = part[: 10 * MARK_SAMPLE] if sample else part
            marked = pc.indices_nonzero(pc.or_(pc.match_substring(first, "."), pc.match_substring(first, ",")))
            indices = marked[:: len(marked) * len(column.parts) // MARK_SAMPLE + 1]
            for index, cell in zip(indices.to_pylist(), part.take(indices).to_pylist(), strict=True):
                cell = cell.strip()
                sample.setdefault(cell.removesuffix(_unit_of(cell)).strip(), start + index)
        start += len(part)
    return sample


def _decimal_mark(column: Column, frame: Frame) -> str:
    sample = _sample(column)
    if own := proven_marks(sample):
        return own[0]
    unsure = next(filter(NUMBER.match, sample), None)
    if unsure is None:
        return "."
    if len(frame.marks) == 1:
        return frame.marks[0]
    if "." in unsure and frame.separator != ";":
        return "."
    raise column.error(
        sample[unsure],
        "whose mark could be for decimals or for thousands. "
        f"Give {option('decimal', '.')} or {option('decimal', ',')}.",
    )


class _Speller:
    """Turns the text of one column into numbers. It keeps the status words that it meets."""

    def __init__(self, column: Column, frame: Frame, options: Options) -> None:
        self.column = column
        self.mark = options.decimal or _decimal_mark(column, frame)
        self.thousands = "," if self.mark == "." else "."
        self.absent = MISSING | {word.lower() for word in as_names(options.missing)}
        first = column.parts[0].drop_null()[:FIRST_CELLS]
        self.unit = unit_in_cells(first)
        self.words = SWITCHES if any(map(NUMBER.match, texts(first))) else SWITCHES | STATES
        self.statuses: set[str] = set()
        self.known: dict[str, str | None] = {}

    def parse(self, text: pa.Array, start: int) -> pa.Array:
        """Arrow rounds correctly, so a number gives the very float that Python's own parser would."""
        if len(self.known) > FIRST_CELLS:
            self.known.clear()
        with contextlib.suppress(pa.ArrowInvalid):  # The same few words come again and again.
            return self._cast(text)
        text = pc.utf8_trim_whitespace(text)
        plain = pc.match_substring_regex(text, rf"^-?\d+(?:[{self.mark}]\d+)?(?:[eE][-+]?\d+)?$")
        for cell in pc.unique(text.filter(pc.invert(plain))).to_pylist():
            self.known[cell] = self._respell(cell)
            if self.known[cell] == "":
                raise self._error(start + pc.index(text, cell).as_py(), cell)
        return self._cast(text)

    def _cast(self, text: pa.Array) -> pa.Array:
        """The numbers in cells that are plain, or whose spelling is `known`."""
        index = pc.index_in(text, pa.array(list(self.known), pa.string()))
        odd = index.is_valid()
        if self.mark == ",":  # A point is then for thousands, and must not pass.
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        values = pc.if_else(odd, None, text).cast(pa.float64())
        meanings = pa.array(list(self.known.values()), pa.string()).cast(pa.float64())
        return pc.if_else(odd, meanings.take(index), values)

    def _respell(self, cell: str) -> str | None:
        """A cell as Arrow reads numbers, None for an empty one, or an empty string if it is no number."""
        lower = cell.lower()
        if not cell:
            return None
        if lower in self.absent:
            return "nan"
        if lower in self.words:
            return self.words[lower]
        number = cell.removesuffix(self.unit).strip()
        if re.match(SPELLINGS[self.mark], number, re.ASCII):
            digits = re.sub(f"[{self.thousands}{GROUPING}]", "", number.lower())
            return digits.replace(",", ".").replace("−", "-").replace("d", "e")
        if STATUS.match(cell):
            self.statuses.add(cell)
            return "nan"
        return ""

    def _error(self, index: int, cell: str) -> InputError:
        if NUMBER.match(cell) and cell.isascii():
            problem = f"but the decimal mark is {self.mark!r}. Correct it, or give {option('decimal')}."
        elif _unit_of(cell):
            problem = "whose unit is not that of the first rows. Convert it."
        else:
            problem = f"which is no number. Correct it, or list it in {option('missing')}."
        return self.column.error(index, problem)


def _floats(cells: pa.Array, label: str) -> pa.Array:
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type) or cells.type == pa.binary():
        held = "complex numbers or objects" if cells.type == pa.binary() else cells.type
        raise InputError(f"Column {label!r} holds {held}, not real numbers. Choose another.")
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # The direct cast to float does not round correctly.
    return cells.cast(pa.float64(), safe=False)


def numbers(column: Column, frame: Frame, options: Options) -> Array:
    """(rows,): the column's values, with NaN or `FAILED` where there is none."""
    speller = _Speller(column, frame, options)
    values, start = np.empty(len(column)), 0
    for part in column.parts:
        cells = speller.parse(part, start) if part.type == pa.string() else _floats(part, column.label)
        block = values[start : start + len(part)]
        block[:] = cells.to_numpy(zero_copy_only=False)
        if not np.isfinite(block).all():
            infinite = np.isinf(block) & ~np.isin(block, _codes(options.missing))
            if infinite.any():
                problem = f"which is not finite. Correct it, or list it in {option('missing')}."
                raise column.error(start + int(infinite.argmax()), problem)
            block[np.isnan(block) & cells.is_valid().to_numpy(zero_copy_only=False)] = FAILED
        start += len(part)
    for code in _codes(options.missing):
        values[values == code] = FAILED
    if speller.statuses:
        listed = ", ".join(map(repr, sorted(speller.statuses)[:5]))
        frame.notes.append(f"Column {column.label!r} holds status words, which were read as missing: {listed}.")
    return values


def _codes(missing: Sequence[str | float] | str | float | None) -> list[float]:
    """The numbers among what the user calls missing."""
    codes = []
    for word in as_names(missing):
        with contextlib.suppress(ValueError):
            codes.append(float(word.replace(",", ".")))
    return codes


def measurements(column: Column, frame: Frame, options: Options) -> Array:
    """The numbers of an input or output, without the codes that loggers write for a failed sensor."""
    values = numbers(column, frame, options)
    if as_names(options.missing) or not len(values):
        return values
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    codes = [code for code in FAULT_CODES if lowest <= code <= highest and (values == code).any()]
    if not codes:
        return values
    others = values[np.isfinite(values) & ~np.isin(values, codes)]
    low, high = others.min(initial=np.inf), others.max(initial=-np.inf)
    for code in codes:
        # A real reading has neighbours. A signal with one other level may be a set point that steps to 999.9.
        if high > low and max(low - code, code - high) > max(high - low, abs(code) / 2):
            frame.notes.append(
                f"Column {column.label!r} holds {code:g}, far from its other values, in "
                f"{np.sum(values == code):,} row(s). Read as missing; {option('missing', '')} keeps it."
            )
            values[values == code] = FAILED
    return values
