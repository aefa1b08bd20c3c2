"""Tell one sensor's faults from what its plant does.

A bad reading leaves the forecast at once and comes back at once. Whatever the plant does, explained by an input or
not, it takes time to come back from. Sizes are in spans of the readings' middle.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.forecast import ORDER, REACH, Forecast, Readings, following

_BACK = 0.35  # A burst ends when a reading has at most this share of its least departure.
_BRIEF, _BOLD = 3, 0.25  # A burst of more rows than the first must begin or end with a jump of the second.
_UNEVEN = 5  # Nor may it fade by this factor, as a plant's answer to a knock does.
_ALONE, _BESIDE = 7.0, 12  # A jump is this many times the usual error in so many rows on either side.
_CROWD, _CROWD_GAP = 3, 4  # So many outliers, each within so many rows of the next, are one burst.
_FROZEN_ROWS, _FROZEN_RATIO = 10, 3  # A frozen run is this long, and this many times the usual one.
_FROZEN_MISS = 0.2  # What the inputs would have moved the output by.
_NEAR, _WILD = 0.1, 3.0
_DIGITS = 2.5  # A sensor shows nothing in fewer of its own steps.


def runs_of(marked: np.ndarray) -> np.ndarray:
    """(runs, 2): the start and the stop of each run of marks."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def _marked(rows: int, runs: Iterable[Sequence[int]]) -> np.ndarray:
    marked = np.zeros(rows, bool)
    for start, stop in runs:
        marked[start:stop] = True
    return marked


class Sensor:
    """How one output's readings usually go, learnt from the `known` ones."""

    def __init__(self, known: Sequence[Readings]) -> None:
        values = np.concatenate([each.y for each in known])
        lengths = np.diff(np.flatnonzero(np.r_[True, np.diff(values) != 0, True]))
        usual_run = int(np.median(np.repeat(lengths, lengths)))
        self.long_run = max(_FROZEN_ROWS, _FROZEN_RATIO * usual_run)
        moves = np.abs(np.diff(values[np.cumsum(lengths) - 1]))
        coarse = usual_run > 2 and len(moves)  # It rounds heavily, or holds each reading for some rows.
        self.resolution = _DIGITS * (np.quantile(moves, 0.75) if coarse else moves.min(initial=1.0))
        self.limits = self._limits(values)
        suspect = [_marked(len(each.y), self._long_runs(each.y)) for each in known]
        self.forecast = Forecast(known, suspect)
        # Many bad readings make errors look usual, so those that stand out are taken away for a second look.
        outliers = [self.faults(each, np.zeros(len(each.y), bool))[0] for each in known]
        if any(each.any() for each in outliers):
            spoilt = [following(each, ORDER + 1) | runs for each, runs in zip(outliers, suspect, strict=True)]
            self.forecast = Forecast(known, spoilt)

    def faults(self, readings: Readings, excused: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the measured rows: the outliers, the frozen ones, and the other surprises. No outlier is `excused`."""
        errors, alarms, stepped = self.forecast.errors(readings)
        alarms = np.maximum(alarms, self.resolution)
        surprises = np.abs(errors) > alarms
        runs = [run for run in self._long_runs(readings.y) if self._is_frozen(readings, surprises, *run)]
        frozen = _marked(len(errors), runs)
        excused = excused | np.isin(readings.y, [value for value, visits in self.limits.items() if visits > 1])
        bursts = []
        for start in np.flatnonzero(following(surprises, ORDER + 1) & ~frozen & ~excused).tolist():
            if abs(errors[start]) > alarms[start] and (
                length := self._take_burst(readings.y, errors, alarms, stepped, start)
            ):
                bursts.append((start, start + length))
        outliers = _marked(len(errors), [*bursts, *_crowds(bursts)]) | _wild(readings.y, excused, self.forecast.alarm)
        return outliers, frozen, np.abs(errors) > alarms

    def _take_burst(self, y: Array, errors: Array, alarms: Array, stepped: np.ndarray, start: int) -> int:
        """The length of the burst that begins at `start`, or zero. `errors` go on as if the forecast had been read."""
        departure = self.forecast.departure(errors[start : start + REACH])
        sizes = np.abs(departure)
        least = np.minimum.accumulate(sizes)
        back = np.flatnonzero(sizes[1:] < np.maximum(_BACK * least[:-1], alarms[start + 1 : start + REACH] / 2))
        cut_short = len(sizes) <= _BRIEF and least[-1] > 1  # The log ends before they could come back.
        if not len(back) and not cut_short:
            return 0
        length = int(back[0]) + 1 if len(back) else len(sizes)
        stop, first, last = start + length, sizes[0], sizes[length - 1]
        wake = np.convolve(departure[:length], self.forecast.a)[: len(y) - start]
        after = errors[stop : stop + _BESIDE].copy()
        after[:ORDER] -= wake[length:]
        usual = np.quantile(np.abs(np.r_[errors[max(start - _BESIDE, 0) : start], after]), 1 / 3)
        alone = min(first, last) > max(_ALONE * usual, alarms[start] / 2)
        bold = length <= _BRIEF or max(_BOLD, 2 * alarms[start]) < max(first, last) < _UNEVEN * min(first, last)
        # The readings themselves must jump: a forecast that jumps by mistake departs from them too.
        leaves = not start or abs(y[start] - y[start - 1]) > first / 2
        returns = not len(back) or abs(y[stop] - y[stop - 1]) > max(last / 2, sizes[length])
        # A forecast that is merely poor departs by more each row, and swings back through the readings.
        sudden = length == 1 or sizes[1] < 1.5 * first or first > _BOLD
        switched = length > _BRIEF and stepped[start] and stepped[stop] and first < _WILD
        if switched or not (alone and bold and leaves and returns and sudden):
            return 0
        errors[start : start + len(wake)] -= wake
        return length

    def _long_runs(self, y: Array) -> np.ndarray:
        repeats = runs_of(np.diff(y) == 0) + np.array([0, 1])
        return repeats[repeats[:, 1] - repeats[:, 0] >= self.long_run]

    def _limits(self, y: Array) -> dict[float, int]:
        """The values at which the plant itself can stay, as a full tank or a stopped drive does, and how often it did.

        Each is an extreme or holds most long runs, and other readings lead up to it, unlike a dead sensor's zero.
        """
        held, counts = np.unique(y[self._long_runs(y)[:, 0]], return_counts=True)
        ordinary = y[np.abs(y) < 2]
        likely = (held <= ordinary.min()) | (held >= ordinary.max()) | (counts > max(counts.sum() / 2, 1))
        pairs = zip(held[likely], counts[likely], strict=True)
        return {value: count for value, count in pairs if np.any((y != value) & (np.abs(y - value) < _NEAR))}

    def _is_frozen(self, readings: Readings, surprises: np.ndarray, start: int, stop: int) -> bool:
        """Whether a long run of one value silences the noise, ends in a jump, or ignores the inputs."""
        u, rows, y = readings
        visits = self.limits.get(y[start], 0)
        for edge, beyond in ((start, y[max(start - 3, 0) : start]), (stop, y[stop : stop + 3])):
            jump = abs(np.median(beyond) - y[start]) if len(beyond) and surprises[edge] else 0.0
            if visits < 2 and jump > max(_BOLD if visits else _NEAR, self.resolution):
                return True
        if visits:
            return False
        moves = np.diff(y[max(start - _BESIDE, 0) : start + 1])
        moves = moves[np.abs(moves) > self.resolution]
        if np.sum(moves[1:] * moves[:-1] < 0) >= _BESIDE / 3:
            return True
        first = rows[start]
        drive = self.forecast.drive(u[first : rows[stop - 1] + 1] - u[first], rows[start:stop] - first)
        response = np.convolve(drive, self.forecast.impulse)[: len(drive)]
        return bool(np.abs(response).max() > _FROZEN_MISS + self.resolution)


def _wild(y: Array, excused: np.ndarray, alarm: float) -> np.ndarray:
    """The readings that are so far from those beside them that no forecast is needed.

    A rare input excuses one, unless it is a controller's answer to it. The output then goes the other way.
    """
    wild = np.abs(y) > _WILD
    rows = np.flatnonzero(wild)
    before, after = (y[(rows[:, None] + side * np.arange(1, _BESIDE // 2)) % len(y)] for side in (-1, 1))
    lone = (np.abs(before[:, :2]).min(axis=1) < _WILD / 2) & (np.abs(after[:, 0] - before[:, 0]) < np.abs(y[rows]) / 2)
    lone &= np.abs(before[:, 0]) < np.abs(y[rows]) / 2
    opposed = np.sign(y[rows]) * (after.mean(axis=1) - before[:, 0]) < -alarm
    wild[rows] = lone & (~excused[rows] | opposed)
    return wild


def _crowds(bursts: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Where bursts crowd, the readings between and beside them are bad too, and lie near the forecast by chance."""
    groups: list[list[tuple[int, int]]] = []
    for burst in bursts:
        if not groups or burst[0] - groups[-1][-1][1] > _CROWD_GAP:
            groups.append([])
        groups[-1].append(burst)
    return [(max(group[0][0] - 2, 0), group[-1][1] + 2) for group in groups if len(group) >= _CROWD]
