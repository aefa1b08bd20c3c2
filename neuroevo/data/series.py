"""One signal as its own series of times and values: how fast it was logged, and for which times it speaks."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array

FAILED = np.inf
"""Stands for a reading that the file calls bad. NaN stands for none at all."""
GAP_STEPS = 10
"""A silence of more than this many of a signal's steps is a gap."""
STEADY_STEPS = 3
"""This many long steps in a row are a slower rate, and no gaps."""
JITTER = 0.25
"""How far from a whole number of steps two stamps may be apart, as a share of a step."""
MOST = 0.9
SAMPLE = 100_000
"""The steps by which a long series is judged."""
FEW = 10


class Pace(NamedTuple):
    """The `step` between stamps. They are `regular` if they keep to it but for jitter and gaps, and `even` if fully."""

    step: float
    regular: bool
    even: bool


@dataclass(frozen=True, eq=False)
class Series:
    """`values` (readings,) at rising times `t`. `rows` are the times of the file's rows, some of which have none."""

    name: str
    t: Array
    values: Array
    rows: Array

    @classmethod
    def of_rows(cls, name: str, rows: Array, values: Array) -> "Series":
        absent = np.isnan(values)
        return cls(name, rows[~absent], values[~absent], rows) if absent.any() else cls(name, rows, values, rows)

    def within(self, start: float, stop: float) -> "Series":
        """The readings in a range of times, and the one on each side."""
        kept = slice(max(0, int(np.searchsorted(self.t, start, "right")) - 1), np.searchsorted(self.t, stop) + 1)
        rows = slice(np.searchsorted(self.rows, start), np.searchsorted(self.rows, stop, "right"))
        return Series(self.name, self.t[kept], self.values[kept], self.rows[rows])

    @functools.cached_property
    def _changes(self) -> tuple[Array, Array]:
        """The seconds and the size of each change between the first good readings."""
        good = self.values[:SAMPLE] != FAILED
        return np.diff(self.t[:SAMPLE][good]), np.abs(np.diff(self.values[:SAMPLE][good]))

    @property
    def quick_repeats(self) -> int:
        """How often a value comes again after a short time. After a long one, that is only a sign of life."""
        rises, changes = self._changes
        return int(np.sum(changes[rises <= np.median(rises)] == 0)) if len(rises) else 0

    @property
    def has_deadband(self) -> bool:
        """Whether many changes are of one least size, and next to none is zero, as a logger on change writes them.

        At a fixed rate, a signal that often moves by one count would as often not move.
        """
        changes = self._changes[1]
        moves = changes[changes > 0]
        least = np.sum(moves <= 1.5 * moves.min(initial=np.inf))
        return bool(least >= max(FEW, (1 - MOST) * len(moves)) and self.quick_repeats <= least / 20)

    def is_seldom(self, step: float) -> bool:
        """Whether it is written only when it changes, far less often than every `step`, as a set point is."""
        rises = self._changes[0]
        if not len(rises):
            return True
        usual = np.median(rises)
        by_the_clock = len(rises) >= FEW and np.mean(np.abs(rises - usual) < JITTER * step) >= MOST
        return bool(
            np.mean(rises) >= STEADY_STEPS * step and not by_the_clock and self.quick_repeats <= len(rises) / 20
        )


def find_pace(rises: Array) -> Pace:
    """The pace of stamps that lie `rises` apart. Where the rate changes, it is the fastest that is much used."""
    low, high = rises.min(), rises.max()
    if high - low <= 1e-6 * high:
        step = float(rises.mean())
        return Pace(shortest_decimal(step, max((high - low) / len(rises), 1e-9 * step)), True, True)
    sample = rises[:: len(rises) // SAMPLE | 1]
    fast, usual = np.quantile(sample, [1 - MOST, 0.5], method="lower")
    pace = _pace_near(float(fast), rises, sample)
    return pace if pace.regular else _pace_near(float(usual), rises, sample)


def _pace_near(typical: float, rises: Array, sample: Array) -> Pace:
    # A quantile alone is off where stamps are rounded, as 33, 33, 34 ms are.
    for _ in range(2):
        typical = float(np.mean(sample[np.abs(sample - typical) < 0.5 * typical]))
    counts = np.rint(rises / typical)
    near = counts <= GAP_STEPS
    step = rises[near].sum() / counts[near].sum()
    errors = (rises - counts * step)[near]
    regular = bool(counts.min() >= 1 and np.mean(np.abs(errors) < JITTER * step) >= MOST)
    doubt = 3 * errors.std() * np.sqrt(1 + np.sum(~near)) / len(errors) if regular else 0.01 * step
    return Pace(shortest_decimal(step, max(doubt, 1e-9 * step)), regular, False)


def shortest_decimal(step: float, doubt: float) -> float:
    """The shortest decimal that the stamps cannot tell from their mean step, so that 0.1 stays 0.1."""
    rounded = (float(f"{step:.{digits}e}") for digits in range(17))
    return next(value for value in rounded if abs(value - step) <= doubt)


def steady_level(values: np.ndarray, run: int = STEADY_STEPS) -> np.ndarray:
    """For each value, the highest level that a `run` of values around it keeps: the morphological opening."""
    if len(values) < run:
        return np.full(len(values), values.min() if len(values) else 0)
    count = len(values) - run + 1
    lows = functools.reduce(np.minimum, (values[i : i + count] for i in range(run)))
    padded = np.pad(lows, run - 1)
    return functools.reduce(np.maximum, (padded[i : i + len(values)] for i in range(run)))
