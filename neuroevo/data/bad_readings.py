"""Readings that the sensor gave and the plant did not: outliers, bursts of them, and a frozen sensor.

All limits are learnt from the estimation rows, which are judged on their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.forecast import REACH, Readings, following, sampled
from neuroevo.data.record import Record
from neuroevo.data.sensor import Sensor, runs_of

_FEWEST_READINGS, _FEWEST_LEVELS = 40, 5  # Fewer cannot show what is usual. A switch does nothing but jump.
_RARE, _SPIKE, _SPIKE_ROWS = 1.5, 3.0, 3  # An input's spans beyond its usual range, and the longest spike.
_ANSWER_ROWS = 20  # within which an output answers a rare input
_LARGEST = 1e4  # spans. Rounding in a larger reading's wake would hide the next ones.
_LISTED = 10
_MOST_PAIRS, _DRIVERS, _DRIVER_ROWS = 400, 12, 5_000  # With more pairs, each output is foretold from so many inputs.


@dataclass(frozen=True)
class _Range:
    """The middle of some signals (rows, columns), which bad readings in a few of the rows do not move."""

    middle: Array
    span: Array
    """Zero for a signal that seldom moves."""
    whole: Array

    @classmethod
    def of(cls, values: Array, tail: float) -> "_Range":
        low, high = np.quantile(values[:: 1 + len(values) // 100_000], [tail, 1 - tail], axis=0)
        return cls((low + high) / 2, high - low, np.ptp(values, axis=0))

    def scaled(self, values: Array) -> Array:
        unit = np.where(self.span > 0, self.span, np.where(self.whole > 0, self.whole, 1.0))
        scaled = values - self.middle
        scaled /= unit
        return scaled.clip(-_LARGEST, _LARGEST, out=scaled)

    def beyond(self, values: Array, spans: float) -> np.ndarray:
        reach = (0.5 + spans) * self.span
        return (values > self.middle + reach) | (values < self.middle - reach)


def without_bad_readings(
    records: Sequence[Record], ends: Sequence[int], inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[list[Record], list[str]]:
    """The records with bad outputs missing and bad inputs held, and notes that name them. Test rows begin at `ends`."""
    us = [np.asfortranarray(record.u) for record in records]  # NumPy is slow along rows of a few columns.
    usual = _Range.of(np.concatenate([u[:end] for u, end in zip(us, ends, strict=True)]), 0.02)
    beyond = [usual.beyond(u, _RARE) for u in us]
    spikes = [
        _lone(usual.beyond(u, _SPIKE) & (usual.span > 0)) if marked.any() else marked
        for u, marked in zip(us, beyond, strict=True)
    ]
    calm = [usual.scaled(_held(u, marked)) for u, marked in zip(us, spikes, strict=True)]
    rare = [following(np.asarray(marked.any(axis=1)), _ANSWER_ROWS) for marked in beyond]
    cleaned, notes = [record.y for record in records], []
    wide = len(inputs) * len(outputs) > _MOST_PAIRS and len(inputs) > _DRIVERS
    drivers = _drivers(calm[0][: ends[0]], records[0].y[: ends[0]]) if wide else None
    for column, name in enumerate(outputs):
        own = calm if drivers is None else [u[:, drivers[column]] for u in calm]
        outliers, frozen, surprises = _screened(own, [y[:, column] for y in cleaned], ends, rare)
        for i, bad in enumerate(np.logical_or(a, b) for a, b in zip(outliers, frozen, strict=True)):
            if bad.any():
                cleaned[i] = np.where(bad[:, None] & (np.arange(len(outputs)) == column), np.nan, cleaned[i])
            if spikes[i].any():  # One that an output answers was real.
                spikes[i] &= ~following(surprises[i][::-1], _ANSWER_ROWS)[::-1, None]
        notes += _note(f"The output {name!r} jumps away and back", outliers, "left out as bad readings")
        notes += _note(f"The sensor of {name!r} is frozen", frozen, "left out")
    for column, name in enumerate(inputs):
        marked = [each[:, column] for each in spikes]
        notes += _note(f"The input {name!r} has spikes that no output answers", marked, "given the value before")
    if not notes:
        return list(records), notes
    return [
        Record(_held(record.u, marked), y) for record, marked, y in zip(records, spikes, cleaned, strict=True)
    ], notes


def _lone(marked: np.ndarray) -> np.ndarray:
    """`marked` (rows, columns) without its long runs."""
    for column in marked.T:
        for start, stop in runs_of(column) if column.any() else ():
            column[start:stop] = stop - start <= _SPIKE_ROWS
    return marked


def _held(u: Array, marked: np.ndarray) -> Array:
    if not marked.any():
        return u
    source = np.maximum.accumulate(np.where(marked, marked.argmin(axis=0), np.arange(len(u))[:, None]), axis=0)
    return np.take_along_axis(u, source, axis=0)


def _drivers(u: Array, y: Array) -> np.ndarray:
    """(outputs, drivers): the inputs with which each output correlates most."""
    u, y = (each[:_DRIVER_ROWS] for each in (u, y))
    sides = np.nan_to_num(
        np.sign(y - np.ma.median(np.ma.masked_invalid(y), axis=0).filled(0))
    )  # No outlier sways these.
    strengths = np.abs(sides.T @ (u - u.mean(axis=0))) / (u.std(axis=0) + 1e-300)
    return np.sort(strengths.argsort(axis=1)[:, -_DRIVERS:], axis=1)


def _screened(
    us: Sequence[Array], ys: Sequence[Array], ends: Sequence[int], rare: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], ...]:
    """For each record of one output: its outliers, its frozen rows, and the surprises that were kept."""
    found = tuple([np.zeros(len(y), bool) for y in ys] for _ in range(3))
    known = np.concatenate([y[:end] for y, end in zip(ys, ends, strict=True)])
    known = known[~np.isnan(known)]
    if len(known) < _FEWEST_READINGS or len(np.unique(known[:: 1 + len(known) // 100_000])) < _FEWEST_LEVELS:
        return found
    usual = _Range.of(known, 0.1)

    def readings(i: int, start: int, stop: int) -> Readings:
        rows = np.flatnonzero(~np.isnan(ys[i][start:stop]))
        return Readings(us[i][start:stop], rows, usual.scaled(ys[i][start:stop][rows]))

    estimation = {i: each for i, end in enumerate(ends) if len((each := readings(i, 0, end)).y)}
    sensor = Sensor(sampled(list(estimation.values())))
    for i, end in enumerate(ends):
        lead = max(end - REACH, 0)
        for start, first, part in ((0, 0, estimation.get(i)), (lead, end, readings(i, lead, len(ys[i])))):
            if part is None or not len(part.y) or first == len(ys[i]):
                continue
            for whole, marked in zip(found, sensor.faults(part, rare[i][start + part.rows]), strict=True):
                rows = start + part.rows[marked]
                whole[i][rows[rows >= first]] = True
    return found


def _note(what: str, marked: Sequence[np.ndarray], fate: str) -> list[str]:
    """A sentence that names the rows, counted from 1, if there are any."""
    count = sum(int(each.sum()) for each in marked)
    if not count:
        return []
    runs = [(record, *run) for record, each in enumerate(marked, 1) for run in runs_of(each).tolist()]
    names = [
        (f"{stop}" if stop - start == 1 else f"{start + 1}-{stop}") + (f" of record {record}" if marked[1:] else "")
        for record, start, stop in runs[:_LISTED]
    ]
    more = f" and {len(runs) - _LISTED:,} more places" if runs[_LISTED:] else ""
    return [f"{what} in row(s) {', '.join(names)}{more}. Those {count:,} reading(s) are {fate}."]
