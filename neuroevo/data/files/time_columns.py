"""Find which columns tell the time, and which of them belongs to each signal."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from neuroevo.data import units
from neuroevo.data.files.cells import COMPACT_DATE, STAMP, is_number, numbers, texts
from neuroevo.data.files.clock import seconds_in
from neuroevo.data.files.frame import Column, Frame
from neuroevo.data.names import candidates, without_unit, words
from neuroevo.data.options import Options, option
from neuroevo.data.series import JITTER, MOST
from neuroevo.errors import InputError

TIME_WORDS = {"time", "times", "timestamp", "timestamps", "stamp", "datetime", "date", "elapsed", "uptime", "epoch"}
TIME_WORDS |= {"seconds", "millis", "micros", "testtime", "zeit", "zeitstempel", "datum", "uhrzeit"}
TIME_WORDS |= {"tempo", "temps", "tiempo", "tijd", "tid", "czas", "время", "时间"}
SINCE_START = {"test", "testtime", "total", "elapsed"}
"""Beside such a column, a battery cycler's plain `Time` starts again at each step."""
QUALIFIERS = SINCE_START | {"t", "relative", "rel", "absolute", "abs", "system", "sim", "simulation", "sample"}
QUALIFIERS |= {"local", "utc", "unix", "log", "in", "column"}
PLAIN_T = ("t", "tout")
"""In this case alone: Simulink's `tout` is the time, and `Tout` an outlet's temperature."""
DATE = re.compile(r"(\d{1,4}[-./]\w{1,4}[-./]\d{1,4}|\d{8})( 00:00:00)?")
TIME_OF_DAY = re.compile(r"(?i)\d\d?:\d\d(:[\d.,:]+)?( ?[ap]m)?")
SAMPLE_CELLS = 20
LEADING_COLUMNS = 2
DISORDER = 0.1
"""The share of a clock's steps that may go against the others."""


class Time(NamedTuple):
    """A time column, or a date beside a time of day.

    `owner` is the words of its name that do not speak of time: (`valve`,) for `t_valve`. `stem` is the others.
    `distinct` is the share of its first rows that have a time of their own. A `ticking` one rises evenly.
    """

    positions: tuple[int, ...]
    owner: tuple[str, ...]
    stem: tuple[str, ...]
    dated: bool
    distinct: float
    ordered: bool
    ticking: bool = False


class TimeColumns:
    """The time columns of a frame, beside those `taken` as signals. `named` is the one that the user chose."""

    def __init__(self, frame: Frame, taken: Collection[int], named: int | None, options: Options) -> None:
        self.frame, self.options = frame, options
        self.named = frame.time if named is None else named
        self.subjects = [_subject(label) for label in frame.labels]
        found = (self._as_time(i) for i in range(len(frame.labels)) if i not in taken)
        self.times = list({time.positions: time for time in found if time}.values())
        self.positions = {i for time in self.times for i in time.positions}

    def of(self, position: int) -> tuple[int, ...]:
        """The time column(s) of the signal at `position`, or none."""
        times = [time for time in self.times if time.distinct]
        own, rivals = self._own(position, times)
        if self.named is not None and not any(self.named in time.positions for time in rivals):
            return self._paired(self.named)
        time = own or _best([time for time in times if not time.owner or time.dated])
        # `Process time` is a clock where it leads the table. Elsewhere it may be an hour meter, which can stop.
        time = time or _best([time for time in times if time.ticking and time.positions[0] < LEADING_COLUMNS])
        if time and not time.ordered and self.named is None:
            label = self.frame.labels[time.positions[0]]
            raise InputError(
                f"Column {label!r} is named like a time, but its values go back and forth. Give "
                f"{option('time', label)} to sort the rows by it, or {option('time', 'none')} to take them as they are."
            )
        return time.positions if time else ()

    def of_all_rows(self) -> tuple[int, ...]:
        """The time column(s) of a file with one reading a row, whose first rows may all be of one moment."""
        if self.named is not None:
            return self._paired(self.named)
        time = _best([time._replace(ordered=True) for time in self.times])
        return time.positions if time else ()

    def _own(self, position: int, times: list[Time]) -> tuple[Time | None, list[Time]]:
        """Where signals have clocks of their own: this one's, and all of those."""
        owned = [time for time in times if time.owner and time.ordered and self._owns_any(time)]
        mine = [time for time in owned if _begins(self.subjects[position], time.owner)]
        if mine and (len(owned) > 1 or len(times) == 1 or "." in self.frame.labels[mine[0].positions[0]]):
            longest = max(len(time.owner) for time in mine)
            return _best([time for time in mine if len(time.owner) == longest]), owned
        best = _best([time for time in times if not time.owner])
        alike = [time for time in times if best and not time.owner and time.stem == best.stem]
        if len(alike) < 2 or alike[1].positions[0] - alike[0].positions[-1] < 2:
            return None, []
        # Each stands before its signals, unless the table ends with one.
        if alike[-1].positions[-1] == len(self.frame.labels) - 1:
            return next(time for time in alike if time.positions[0] > position), alike
        return next((time for time in reversed(alike) if time.positions[0] < position), alike[0]), alike

    def _owns_any(self, time: Time) -> bool:
        others = (subject for i, subject in enumerate(self.subjects) if i not in self.positions)
        return any(_begins(subject, time.owner) for subject in others)

    def _paired(self, position: int) -> tuple[int, ...]:
        """The column, or both of a pair of a date and a time of day, with the date first."""
        for other in (position + 1, position - 1):
            if 0 <= other < len(self.frame.labels):
                for day, time in ((position, other), (other, position)):
                    if DATE.fullmatch(self._first(day)) and TIME_OF_DAY.fullmatch(self._first(time)):
                        return day, time
        return (position,)

    def _first(self, position: int) -> str:
        return "".join(texts(self.frame.head(position)[:SAMPLE_CELLS])[:1])

    def _as_time(self, position: int) -> Time | None:
        label, head = self.frame.labels[position], self.frame.head(position)
        owner, stem = _split_name(label)
        unit = self.frame.unit(position)
        if position == 0 and not stem and seconds_in(unit or label):  # An oscilloscope's `x-axis`, in seconds.
            owner, stem = (), ("t",)
        named = bool(TIME_WORDS.intersection(stem)) or _is_t(label) or (position == 0 and stem == ("t",))
        if not named and (pa.types.is_floating(head.type) or pa.types.is_integer(head.type)):
            return None
        sample = texts(head.drop_null()[:SAMPLE_CELLS])
        stamps = sum(bool(STAMP.fullmatch(cell) or (named and re.match(COMPACT_DATE, cell))) for cell in sample)
        if pa.types.is_temporal(head.type) or 2 * stamps > len(sample):
            positions = self._paired(position)
            if len(positions) > 1:
                owner, stem = _split_name(self.frame.labels[positions[0]])
            rows = list(zip(*(self.frame.head(i).to_pylist() for i in positions), strict=True))
            dated = len(positions) > 1 or not any(map(TIME_OF_DAY.fullmatch, sample))
            return Time(positions, owner if named or dated else (), stem, dated, _distinct(rows), True)
        if not named or not sample or (unit and units.is_known(unit) and not seconds_in(unit)):
            return None
        if self.options.time_format or 2 * sum(map(is_number, sample)) <= len(sample):
            spelled = any(re.search(r"\d", cell) for cell in sample)
            return Time((position,), owner, stem, False, _distinct(texts(head)), True) if spelled else None
        return self._as_counter(position, owner, stem)

    def _as_counter(self, position: int, owner: tuple[str, ...], stem: tuple[str, ...]) -> Time | None:
        label = self.frame.labels[position]
        try:
            values = numbers(Column(label, [self.frame.head(position)]), self.frame, self.options)
        except InputError:  # Reading the whole column will name the cell.
            return None if owner else Time((position,), owner, stem, False, 1.0, True)
        values = values[np.isfinite(values)]
        rises = np.diff(values)
        against = min(np.sum(rises < 0), np.sum(rises > 0))
        ordered = bool(against <= max(1, DISORDER * np.count_nonzero(rises)))
        usual = np.median(rises) if len(rises) else 0.0
        ticking = bool(usual and ordered and np.mean(np.abs(rises / usual - 1) < JITTER) >= MOST)
        time = Time((position,), owner, stem, False, _distinct(values.tolist()), ordered, ticking)
        if TIME_WORDS.intersection(stem) or without_unit(label).rpartition(".")[2] in PLAIN_T:
            return time
        # `T`, `t1` and `t_out` are temperatures as often as times, so they must run like a clock.
        in_seconds = _is_t(label) and seconds_in(self.frame.unit(position))
        return time if in_seconds or ticking or (owner and usual and ordered) else None


def find_time(name: str, frame: Frame) -> int | None:
    """The column that a user names as the time. Where `t` fits `T [°C]` only loosely, it is not meant."""
    found = candidates(name, frame.labels)
    if not found and name.isdecimal() and 1 <= int(name) <= len(frame.labels):
        return int(name) - 1
    for position in found or [i for i, label in enumerate(frame.labels) if label.endswith(f".{name}")]:
        unit = frame.unit(position)
        if frame.labels[position] == name or not units.is_known(unit) or seconds_in(unit):
            return position
    return None


def _is_t(label: str) -> bool:
    return bool(re.fullmatch(r"T|t|tout|ts|t\d+|t[_ /].+|.+[_ .]t", without_unit(label)))


def _split_name(label: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The words that say whose time a column holds, and those that say that it is a time."""
    parts = words(label)
    # A letter first is a name, as in `d.time`, and not a unit.
    stem = [
        w for i, w in enumerate(parts) if w in TIME_WORDS | QUALIFIERS or w in ("ts", "tout") or (i and seconds_in(w))
    ]
    owner = [word for word in parts if word not in stem]
    if all(map(str.isdecimal, owner)):
        owner = []
    return tuple(owner), tuple(word for word in stem if not seconds_in(word) or word in TIME_WORDS)


def _subject(label: str) -> tuple[str, ...]:
    return tuple(word for word in words(label) if word not in QUALIFIERS)


def _begins(subject: tuple[str, ...], owner: tuple[str, ...]) -> bool:
    return subject[: len(owner)] == owner


def _distinct(values: list[Any]) -> float:
    """The share of rows that have a time of their own, or 0 for a column that never moves."""
    count = len(set(values))
    return count / len(values) if count > 1 else 0.0


def _best(times: list[Time]) -> Time | None:
    """The finest clock. Among equals, one that counts from the start of the test, then one with dates."""
    finest = max((time.distinct for time in times if time.ordered), default=0)

    def rank(time: Time) -> tuple[bool, ...]:
        since_start, named = (bool(known.intersection(time.stem)) for known in (SINCE_START, TIME_WORDS))
        return time.ordered, time.distinct >= 0.9 * finest, since_start, time.dated, named

    return max(times, key=rank, default=None)
