"""Read a time column: numbers in some unit, date-times in any spelling, or times of day."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from neuroevo.arrays import Array
from neuroevo.data.files import zones
from neuroevo.data.files.cells import COMPACT_DATE, MISSING, is_number, numbers, texts, unit_in_cells
from neuroevo.data.files.dates import SECOND, Times, from_stamps, parse_times
from neuroevo.data.files.frame import Column, Frame
from neuroevo.data.names import words
from neuroevo.data.options import DAY, SECONDS, Options, option
from neuroevo.data.series import FAILED
from neuroevo.errors import InputError

UNITS = {
    "ns": "ns|nanos|nanoseconds?",
    "us": "[uµμ]s|[uµμ]secs?|micros|microseconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "s": "s|secs?|sek|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
}
UNIX_TIME = (6e8, 4e9)
"""The seconds from 1970 to about 1990 and to 2096."""
DAY_NUMBERS = ((32_000, 73_000), (726_000, 767_000))
"""The same years, as Excel and MATLAB count days."""
EPOCH = np.datetime64(0, "s")
SAMPLE_CELLS = 50


@dataclass(frozen=True, eq=False)
class Clock:
    """The `seconds` (rows,) since `origin`, which is a date-time, or a number in units of `scale` seconds.

    Where `offsets` (rows,) are known, the count is in UTC, and the file's stamps are that many seconds ahead. They
    are `zoned` if the file said so. A `bare` clock gave no unit, and a `daily` one starts again at midnight.
    One that `counts` got its scale from a sample time.
    """

    label: str | None
    seconds: Array
    origin: np.datetime64 | float = 0.0
    offsets: Array | None = None
    scale: float = 1.0
    zoned: bool = False
    bare: bool = False
    daily: bool = False
    counts: bool = False

    @property
    def dated(self) -> bool:
        return isinstance(self.origin, np.datetime64)

    def take(self, rows: np.ndarray) -> "Clock":
        return replace(self, seconds=self.seconds[rows], offsets=None if self.offsets is None else self.offsets[rows])

    def counting(self, scale: float) -> "Clock":
        """This bare clock, with `scale` seconds to its unit."""
        return replace(self, seconds=scale * self.seconds, scale=scale, bare=False, counts=True)

    def stamps(self, seconds: Array) -> np.ndarray:
        """Times in the terms of the column that was read, but in UTC where that named its zone."""
        if not isinstance(self.origin, np.datetime64):
            return np.round(self.origin + seconds / self.scale, 9)
        if self.offsets is not None and not self.zoned:
            seconds = seconds + self.offsets_at(seconds)
        return self.origin + np.round(seconds * 1e6).astype("timedelta64[us]")

    def spelled(self, seconds: float) -> str:
        """One time as `seconds_at` reads it."""
        at = np.array([seconds])
        if not self.dated:
            return f"{self.stamps(at)[0]:.15g}"
        stamp = pd.Timestamp(self.stamps(at)[0])
        if self.zoned:
            zone = datetime.timezone(datetime.timedelta(seconds=self.offsets_at(at)[0]))
            stamp = stamp.tz_localize("UTC").tz_convert(zone)
        return str(stamp)

    def offsets_at(self, seconds: Array) -> Array:
        """The offset of the last row at or before each time."""
        assert self.offsets is not None
        if np.nanmin(self.offsets) == np.nanmax(self.offsets):
            return np.full(len(seconds), np.nanmin(self.offsets))
        order = np.argsort(self.seconds, kind="stable")
        before = np.searchsorted(self.seconds[order], seconds + 1e-6) - 1
        return self.offsets[order[np.maximum(before, 0)]]

    def seconds_at(self, time: Any, name: str) -> float:
        """A time that a user gave as the option `name`. One without an offset is as the file's stamps show it."""
        try:
            if not isinstance(self.origin, np.datetime64):
                if isinstance(time, str) and ":" in time:
                    return pd.Timedelta(time + ":00" * (time.count(":") == 1)).total_seconds()
                return (float(time) - self.origin) * self.scale
            stamp = pd.to_datetime(str(time), format="ISO8601")
        except (TypeError, ValueError):
            kind = "a date-time such as '2024-03-01 06:00'" if self.dated else "a number or a time such as 06:00"
            raise InputError(f"{option(name)} must be {kind}, as the log's times are, and not {time!r}.") from None
        if stamp.tz and not self.zoned:
            raise InputError(f"{option(name, time)} has an offset, and the log's times have none. Leave it out.")
        seconds = float((stamp.to_datetime64() - self.origin) / SECOND)
        if self.offsets is None or stamp.tz:
            return seconds
        return seconds - self.offsets[np.nanargmin(np.abs(self.seconds + self.offsets - seconds))]


def seconds_in(unit: str) -> float | None:
    """How long a unit of time is. It may be a multiple, as in `0.25 s`."""
    if match := re.fullmatch(r"(\d[\d.e+-]*) s", unit):
        return float(match[1])
    return next((SECONDS[name] for name, spelled in UNITS.items() if re.fullmatch(spelled, unit.lower())), None)


def read_clock(columns: Sequence[Column], unit: str, frame: Frame, options: Options) -> Clock:
    """The clock in one column, or in a date and a time of day. A row without a time gets NaN."""
    column = columns[0]
    if len(columns) == 2:
        column = _joined(*columns)
        frame.notes.append(f"Joined the columns {column.label!r} and {columns[1].label!r} as the time.")
    if pa.types.is_timestamp(column.parts[0].type):  # A text file's later rows may hold something else.
        column = replace(column, parts=column.whole().chunks)
    kind = column.parts[0].type
    sample = next(filter(None, (texts(part.drop_null()[:SAMPLE_CELLS]) for part in column.parts)), None)
    if not sample:
        raise InputError(f"The time column {column.label!r} is empty. Choose another with {option('time')}.")
    if pa.types.is_duration(kind):
        return Clock(column.label, column.whole().to_numpy() / SECOND)
    compact = not options.time_unit and all(re.match(COMPACT_DATE, cell.removesuffix(".0")) for cell in sample)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = from_stamps(column.whole())
    elif compact or options.time_format or 2 * sum(map(is_number, sample)) <= len(sample):
        times = _from_text(column, frame, options)
    else:
        return _from_numbers(column, unit or unit_in_cells(column.parts[0][:SAMPLE_CELLS]), frame, options)
    daily = isinstance(times.origin, float) and np.nanmax(times.seconds) <= DAY
    return Clock(column.label, *times, zoned=times.offsets is not None, daily=bool(daily))


def _joined(day: Column, time: Column) -> Column:
    dates = pc.utf8_trim_whitespace(day.whole().cast(pa.string()))
    dates = pc.replace_substring(dates, " 00:00:00", "")  # A spreadsheet's date comes with a midnight.
    times = pc.utf8_trim_whitespace(time.whole().cast(pa.string()))
    return Column(day.label, pc.binary_join_element_wise(dates, times, " ").chunks, day.row)


def _from_text(column: Column, frame: Frame, options: Options) -> Times:
    cells = column.whole()
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.int64(), safe=False)
    cells = cells.cast(pa.string())
    lengths = pc.min_max(pc.binary_length(cells))
    first = cells[0].as_py()
    if not cells.null_count and lengths["min"] == lengths["max"] and first == first.strip():
        return parse_times(Column(column.label, cells.chunks, column.row), options, frame.notes)
    cells = pc.utf8_trim_whitespace(cells)
    absent = pc.or_(cells.is_null(), pc.is_in(pc.ascii_lower(cells), pa.array(sorted(MISSING))))
    rows = np.flatnonzero(~absent.to_numpy())
    times = parse_times(Column(column.label, cells.chunks, column.row).take(rows), options, frame.notes)

    def in_place(values: Array) -> Array:
        everywhere = np.full(len(cells), np.nan)
        everywhere[rows] = values
        return everywhere

    return Times(in_place(times.seconds), times.origin, None if times.offsets is None else in_place(times.offsets))


def _from_numbers(column: Column, unit: str, frame: Frame, options: Options) -> Clock:
    values = numbers(column, frame, replace(options, missing=None))
    values[values == FAILED] = np.nan
    first = values[np.argmax(~np.isnan(values))]
    last_word = "".join(words(column.label)[-1:])
    scale = seconds_in(options.time_unit or unit or last_word)
    bare = False
    if scale is None:
        name = _guess_unit(values[:1000], column.label)
        scale = SECONDS[name or "s"]
        bare = name is None
        if name:
            frame.notes.append(f"Took the unit of {column.label!r} to be {name!r}; {option('time_unit')} sets another.")
    values -= first
    values *= scale
    return Clock(column.label, values, float(first), scale=scale, bare=bare)


def _guess_unit(values: Array, label: str) -> str | None:
    """The unit of Unix time, or of the day numbers of Excel or MATLAB."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return None
    for name in ("s", "ms", "us", "ns"):
        if UNIX_TIME[0] < values[0] * SECONDS[name] < UNIX_TIME[1]:
            return name
    if any(low < values[0] < high for low, high in DAY_NUMBERS):
        step = float(np.median(np.abs(np.diff(values))))
        round_in_days, round_in_seconds = (abs(x - float(f"{x:.2g}")) <= 1e-4 * x for x in (step * DAY, step))
        if (round_in_days and not round_in_seconds) or (step <= 1 and re.search(r"(?i)dat[eua]", label)):
            return "d"
    return None


def synchronise(clocks: Sequence[Clock], options: Options, notes: list[str]) -> list[Clock]:
    """The clocks of one experiment, all counting steadily from the first one's origin."""
    clocks = [_past_midnight(clock, notes) if clock.daily else clock for clock in clocks]
    local = [(c.origin, c.seconds) for c in clocks if isinstance(c.origin, np.datetime64) and not c.zoned]
    zone = options.time_zone or zones.find_rule(local)
    if local and zone:
        clocks = [_in_zone(clock, zone) if clock.dated and not clock.zoned else clock for clock in clocks]
        if not options.time_zone:
            notes.append(
                "The clock jumps by an hour where daylight saving begins or ends, and that jump was taken out; "
                f"{option('time_zone', 'UTC')} leaves it."
            )
    if 0 < len(local) < len(clocks) and not options.time_zone:
        raise InputError(
            f"Some of the time columns {[clock.label for clock in clocks]} hold local date-times, and some do not. "
            f"Give the {option('time_zone')} of the local ones, or export all in one way."
        )
    if any(clock.dated for clock in clocks):
        clocks = [clock if clock.dated else _as_dates(clock) for clock in clocks]
    return [_counting_from(clock, clocks[0]) for clock in clocks]


def _past_midnight(clock: Clock, notes: list[str]) -> Clock:
    known = ~np.isnan(clock.seconds)
    rises = np.diff(clock.seconds[known])
    direction = -1 if np.sum(rises < 0) > np.sum(rises > 0) else 1
    midnights = np.r_[0, np.cumsum(direction * rises < -DAY / 2)]
    if not midnights[-1]:
        return clock
    notes.append(f"The time of day in {clock.label!r} passes midnight {midnights[-1]} time(s).")
    seconds = clock.seconds.copy()
    seconds[known] += DAY * (midnights if direction > 0 else midnights[-1] - midnights)
    return replace(clock, seconds=seconds)


def _in_zone(clock: Clock, zone: str) -> Clock:
    assert isinstance(clock.origin, np.datetime64)
    offsets = zones.local_offsets(clock.origin, clock.seconds, zone)
    if (skipped := np.isnan(offsets) & ~np.isnan(clock.seconds)).any():
        raise InputError(
            f"The time {clock.stamps(clock.seconds[skipped])[0]} falls in the hour that daylight saving skips. "
            f"Give the log's {option('time_zone')}, or 'UTC' if it has no daylight saving."
        )
    return replace(clock, seconds=clock.seconds - offsets, offsets=offsets)


def _as_dates(clock: Clock) -> Clock:
    start = float(clock.origin) * clock.scale
    if not UNIX_TIME[0] < start < UNIX_TIME[1]:
        raise InputError(
            f"The times in {clock.label!r} have no date, and the others have, so they cannot be lined up. "
            "Export all in one way."
        )
    return Clock(clock.label, clock.seconds + start, EPOCH, np.zeros(len(clock.seconds)), zoned=True)


def _counting_from(clock: Clock, first: Clock) -> Clock:
    if isinstance(clock.origin, np.datetime64) and isinstance(first.origin, np.datetime64):
        shift = float((clock.origin - first.origin) / SECOND)
    else:
        shift = float(clock.origin) * clock.scale - float(first.origin) * first.scale
    if not shift and clock.scale == first.scale:
        return clock
    return replace(clock, seconds=clock.seconds + shift, origin=first.origin, scale=first.scale)
