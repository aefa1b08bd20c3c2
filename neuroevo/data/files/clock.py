"""Read a time column: numbers in some unit, date-times in any spelling, or times of day."""

import contextlib
import datetime
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data.files.cells import is_number, is_text, numbers, without_missing
from neuroevo.data.files.table import Column, Table
from neuroevo.data.options import SECONDS, Options, option
from neuroevo.errors import InputError

DAY = 86400
TIME_NAME = re.compile(
    r"(?i)(t|(elapsed|date)?[ _]?time([ _]?stamp)?|date|stamp|seconds|zeit|datum( & uhrzeit)?|tempo|temps)"
    r"([ _](ns|us|ms|s|sec|min|h))?\s*([\[(].*)?"
)
UNITS = {
    "ns": "ns|nanoseconds?",
    "us": "[uµμ]s|microseconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "s": "s|secs?|sek|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
}
# The starts of month names in English, German, French, Spanish, Portuguese, Italian and Dutch.
MONTHS = (
    *("jan|jän|ene|gen", "f[eé][bv]", "m[aä]r|mrz|maa|mrt", "a[pbv]r", "ma[yi]|mag|mei", "jun|juin|giu"),
    *("jul|juil|lug", "aug|ao[uû]|ago", "se[pt]", "o[cktu]t", "nov", "d[eéi][cz]"),
)
CLOCK = (
    r"(?i)^(?P<date>.*?)[\sT,_-]??\s*(?P<h>\d+):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,:]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*[a-z]{0,4}\s*(?:(?P<sign>[+-])(?P<zh>\d\d):?(?P<zm>\d\d)?)?(?P<year> \d{4})?$"
)
DATE = re.compile(r"\d{1,4}[-./]\w{1,4}[-./]\d{1,4}( 00:00:00)?")
TIME_OF_DAY = re.compile(r"(?i)\d\d?:\d\d(:[\d.,]+)?( ?[ap]m)?")
COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ -]?([0-2]\d)([0-5]\d)([0-5]\d(?:\.\d+)?))?$"


class Clock(NamedTuple):
    """The `seconds` of each row since `origin`, a date-time or a number in units of `scale` seconds."""

    seconds: Array
    origin: np.datetime64 | float
    scale: float = 1.0

    def stamps(self, seconds: Array) -> np.ndarray:
        """Times in the terms of the column that was read."""
        if isinstance(self.origin, np.datetime64):
            return self.origin + np.round(seconds * 1e6).astype("timedelta64[us]")
        return np.round(self.origin + seconds / self.scale, 9)


def likely_time(table: Table, taken: list[int]) -> int | None:
    """The first column, beside those `taken`, that is named like a time."""
    return next(
        (i for i, label in enumerate(table.labels) if i not in taken and TIME_NAME.fullmatch(label)), None
    )


def time_columns(table: Table, position: int) -> list[int]:
    """The time column, or both of a pair in which a date is followed by a time of day."""
    row = table.head[0] if table.head else []
    for i in (position - 1, position):
        if 0 <= i < len(row) - 1 and DATE.fullmatch(row[i]) and TIME_OF_DAY.fullmatch(row[i + 1]):
            return [i, i + 1]
    return [position]


def read_clock(columns: list[Column], unit: str, table: Table, options: Options) -> Clock:
    """The clock in one column, or in a date and a time of day. A row without a time gets NaN."""
    column = columns[0]
    cells = without_missing(column.cells) if is_text(column.cells) else column.cells
    if len(columns) == 2:
        dates = pc.replace_substring(cells, " 00:00:00", "")  # A spreadsheet's date comes with a midnight.
        cells = pc.binary_join_element_wise(dates, without_missing(columns[1].cells), " ")
        table.notes.append(f"Joined the columns {column.label!r} and {columns[1].label!r} as the time.")
    if cells.null_count == len(cells):
        raise InputError(f"The time column {column.label!r} is empty. Choose another with {option('time')}.")
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return _from_datetimes(cells.to_numpy())
    if pa.types.is_duration(cells.type):
        return Clock(cells.to_numpy() / np.timedelta64(1, "s"), 0.0)
    sample = [str(cell) for cell in cells.drop_null()[:50].to_pylist()]
    if not options.time_unit and all(re.match(COMPACT, cell) for cell in sample):
        spelled = r"\1-\2-\3" if len(sample[0]) == 8 else r"\1-\2-\3 \4:\5:\6"
        cells = pc.replace_substring_regex(cells.cast(pa.string()), COMPACT, spelled)
    elif 2 * sum(map(is_number, sample)) > len(sample) or pa.types.is_floating(cells.type):
        return _from_numbers(numbers(column, table, options), column.label, unit, table, options)
    return _from_text(Column(column.label, cells.cast(pa.string()), column.rows), table, options)


def _from_datetimes(stamps: np.ndarray) -> Clock:
    origin = stamps[np.argmin(np.isnat(stamps))]
    return Clock((stamps - origin) / np.timedelta64(1, "s"), origin)


def _from_numbers(values: Array, label: str, unit: str, table: Table, options: Options) -> Clock:
    known = values[~np.isnan(values)]
    if not len(known):
        raise InputError(f"The time column {label!r} is empty. Choose another with {option('time')}.")
    word = unit or re.split(r"[ _/]", label)[-1]
    stated = options.time_unit or next(
        (u for u in UNITS if re.fullmatch(UNITS[u], word, re.IGNORECASE)), None
    )
    name = stated or _guess_unit(known, label)
    if not stated:
        table.notes.append(f"Took the unit of {label!r} to be {name!r}; {option('time_unit')} sets another.")
    return Clock((values - known[0]) * SECONDS[name], float(known[0]), SECONDS[name])


def _guess_unit(values: Array, label: str) -> str:
    """Seconds, unless the numbers are Unix time in a finer unit, or the day numbers of Excel or MATLAB."""
    for name in ("ms", "us", "ns"):
        if 6e8 < values[0] * SECONDS[name] < 4e9:
            return name
    if len(values) > 1 and (32_000 < values[0] < 73_000 or 726_000 < values[0] < 767_000):
        step = float(np.median(np.abs(np.diff(values[:1000]))))
        in_days, in_seconds = (abs(x - float(f"{x:.2g}")) <= 1e-4 * x for x in (step * DAY, step))
        if (in_days and not in_seconds) or (step <= 1 and re.search(r"(?i)dat[eua]", label)):
            return "d"
    return "s"


def _from_text(column: Column, table: Table, options: Options) -> Clock:
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):  # ISO 8601 takes the quick way.
            return _from_datetimes(column.cells.cast(pa.timestamp("ns", zone)).to_numpy())
    text = pc.replace_substring(column.cells, "\u202f", " ")
    text = pc.if_else(pc.match_substring(text, ":"), text, pc.binary_join_element_wise(text, "00:00", " "))
    parts = pc.extract_regex(text, CLOCK)
    if parts.null_count > text.null_count:
        raise _no_time(column, pc.index(pc.and_(parts.is_null(), text.is_valid()), True).as_py())

    def field(name: str) -> tuple[list[str], np.ndarray]:
        """A field's distinct values and each row's index into them. They are few enough for Python."""
        coded = pc.struct_field(parts, name).fill_null("").combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def value(name: str, words: dict[str, float] | None = None) -> Array:
        values, index = field(name)
        read = [words[v[:1].lower()] if words else float(re.sub("[,:]", ".", v) or 0) for v in values]
        return np.array(read)[index]

    hours, half = value("h"), value("half", {"": -1, "a": 0, "p": 12})
    zone_offset = value("sign", {"": 0, "+": 1, "-": -1}) * (3600 * value("zh") + 60 * value("zm"))
    seconds = 3600 * np.where(half < 0, hours, hours % 12 + half) + 60 * value("m") + value("s") - zone_offset
    present = text.is_valid().to_numpy()
    seconds[~present] = np.nan
    dated = pc.binary_join_element_wise(pc.struct_field(parts, "date"), pc.struct_field(parts, "year"), "")
    coded = dated.drop_null().combine_chunks().dictionary_encode()
    if coded.dictionary.to_pylist() == [""]:
        midnights = np.cumsum(np.diff(seconds[present], prepend=-DAY) < -DAY / 2)
        if midnights[-1]:
            table.notes.append(
                f"The time of day in {column.label!r} passes midnight {midnights[-1]} time(s)."
            )
        seconds[present] += DAY * midnights
        return Clock(seconds, 0.0)
    index = coded.indices.to_numpy()
    firsts = np.flatnonzero(present)[
        np.searchsorted(np.maximum.accumulate(index), np.arange(index.max() + 1))
    ]
    days = _days(coded.dictionary.to_pylist(), firsts, column, table, options.date_order)
    seconds[present] += (days - days[0])[index] / np.timedelta64(1, "s")
    return Clock(seconds, days[0])


def _days(
    dates: list[str], firsts: np.ndarray, column: Column, table: Table, order: str | None
) -> np.ndarray:
    """The distinct `dates`, which first occur at `firsts`, all read in one order of day, month and year."""
    orders = (
        [order] if order else ["dmy"] if "." in dates[0] else ["dmy", "mdy"] + ["ymd"] * ("-" in dates[0])
    )
    if not order and re.search(r"[^\W\d]{3}", dates[0]):
        orders = ["dmy"]  # The month has a name.
    readings = {order: np.array([_date(date, order) for date in dates], "datetime64[D]") for order in orders}
    fewest = min(readings.values(), key=lambda days: np.isnat(days).sum())
    if np.isnat(fewest).any():
        raise _no_time(column, int(firsts[np.isnat(fewest).argmax()]))
    valid = {order: days for order, days in readings.items() if not np.isnat(days).any()}
    if all(np.array_equal(days, fewest) for days in valid.values()):
        return fewest
    # A log runs from one day into the next, where a wrong order jumps by a month or a year.
    for order, days in valid.items():
        if np.ptp(days) < np.timedelta64(len(days), "D"):
            table.notes.append(f"Read {dates[0]!r} as {days[0]}; {option('date_order')} sets another order.")
            return valid[order]
    choices = " or ".join(option("date_order", order) for order in valid)
    raise column.error(
        int(firsts[0]), f"where the day and the month could be either way round. Give {choices}."
    )


def _date(text: str, order: str) -> datetime.date | None:
    fields = re.findall(r"\d+", text)
    if re.fullmatch(r"\d{1,5} days?", text):  # A duration, as pandas saves it.
        return datetime.date(1970, 1, 1) + datetime.timedelta(int(fields[0]))
    words = re.findall(r"[^\W\d_]{3,}", text.lower())
    named = [str(i) for word in words for i, month in enumerate(MONTHS, 1) if re.match(month, word)]
    if named and len(fields) == 2:
        # The last name is the month, as a weekday may come first: "mar. 5 nov. 2024".
        fields, order = [fields[0], named[-1], fields[1]], order.replace("mdy", "dmy")
    if len(fields) != 3:
        return None
    parts = dict(zip("ymd" if len(fields[0]) == 4 else order, map(int, fields), strict=True))
    century = 0 if parts["y"] > 99 else 1900 if parts["y"] > 68 else 2000
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.date(century + parts["y"], parts["m"], parts["d"])
    return None


def _no_time(column: Column, index: int) -> InputError:
    return column.error(
        index,
        f"which is no time. Correct it, check {option('date_order')}, or choose another {option('time')}.",
    )
