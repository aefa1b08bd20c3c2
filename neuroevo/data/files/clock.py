"""Read a time column: numbers in some unit, date-times in any spelling, or times of day."""

import contextlib
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data.files.cells import is_number, is_text, numbers, without_missing
from neuroevo.data.files.dates import parse_times
from neuroevo.data.files.table import Column, Table
from neuroevo.data.options import DAY, SECONDS, Options, option
from neuroevo.errors import InputError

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
    return next((i for i, label in enumerate(table.labels) if i not in taken and TIME_NAME.fullmatch(label)), None)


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
    stated = options.time_unit or next((u for u in UNITS if re.fullmatch(UNITS[u], word, re.IGNORECASE)), None)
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
    return Clock(*parse_times(column, table, options))
