"""One input, and the signals that keep its limits.

Values are whole multiples of a decimal quantum. So they are short to type, and no rounding can break a limit.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError

_STEPS_IN_RANGE, _STEPS_IN_MOVE = 200, 20  # at least
_EXACT = 10**15  # A double holds this many digits.


@dataclass(frozen=True)
class Lever:
    """`low`, `high` and `stride` count quanta."""

    name: str
    quantum: Fraction
    low: int
    high: int
    stride: int
    """The largest change from one row to the next."""
    hold: int
    """The fewest rows for which any value stays."""

    @classmethod
    def within(cls, name: str, low: float, high: float, change: float, hold: int, resolution: float | None) -> "Lever":
        """`change` is the largest in a row, and may be infinite."""
        if low == high:
            return cls(name, exact(low) or Fraction(1), int(low != 0), int(low != 0), 1, hold)
        finest = min((high - low) / _STEPS_IN_RANGE, change / _STEPS_IN_MOVE)
        quantum = exact(resolution) if resolution else Fraction(10) ** math.floor(math.log10(finest))
        first, last = math.ceil(exact(low) / quantum), math.floor(exact(high) / quantum)
        if first >= last:
            raise InputError(
                f"{name!r} cannot move between {low:g} and {high:g} in steps of {resolution:g}. "
                "Widen its limit, or give a finer resolution."
            )
        if max(max(abs(first), abs(last)) * quantum.numerator, quantum.denominator // 10**7) > _EXACT:
            raise InputError(f"The limits of {name!r} need over 15 digits. Widen them, or use another unit.")
        stride = last - first if change >= high - low else math.floor(exact(change) / quantum)
        # As doubles, two decimals may be a hair further apart than they are. Binary fractions are exact.
        if stride * quantum == exact(min(change, high - low)) and change <= high - low and quantum.denominator % 5 == 0:
            stride = stride - 1 or stride
        if stride < 1:
            raise InputError(
                f"The rate of {name!r} allows {change:g} in a row, which is less than its resolution of "
                f"{resolution:g}, so it cannot move. Raise the rate, or give a finer resolution."
            )
        return cls(name, quantum, first, last, stride, hold)

    @property
    def moves(self) -> bool:
        return self.low < self.high

    @property
    def travel(self) -> int:
        """The rows that it needs to cross its range."""
        return -(-(self.high - self.low) // self.stride) * self.hold

    @property
    def ends(self) -> Array:
        """(2,): the lowest and the highest value."""
        return self.values(np.array([self.low, self.high]))

    def values(self, quanta: np.ndarray) -> Array:
        if not self.moves:
            return np.full(np.shape(quanta), float(self.low * self.quantum))
        return quanta * float(self.quantum.numerator) / float(self.quantum.denominator)

    def nearest(self, value: float) -> int:
        return min(max(round(exact(value) / self.quantum), self.low), self.high)

    def at(self, shares: Array) -> np.ndarray:
        """The quanta at these shares of the range."""
        return self.low + np.rint(np.clip(shares, 0, 1) * (self.high - self.low)).astype(int)

    def lengths(self, weights: Array, rows: int, shortest: int = 1) -> np.ndarray:
        """`rows`, shared out among moves by their `weights`. There must be room for a hold in each."""
        least = max(self.hold, min(shortest, rows // len(weights)))
        shares = np.cumsum(weights) / np.sum(weights)
        return least + np.diff(np.rint(shares * (rows - least * len(weights))).astype(int), prepend=0)

    def signal(self, present: int, targets: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """(sum of lengths,) quanta. From `present`, it goes to each target as fast as it may, for that many rows."""
        if self.stride >= self.high - self.low:
            return np.repeat(targets, lengths)
        pieces = []
        for target, length in zip(targets.tolist(), lengths.tolist(), strict=True):
            strides = np.minimum(np.arange(length) // self.hold + 1, length // self.hold)
            pieces.append(
                present + np.sign(target - present) * np.minimum(strides * self.stride, abs(target - present))
            )
            present = int(pieces[-1][-1])
        return np.concatenate(pieces)


def exact(value: float) -> Fraction:
    """The decimal that the user typed."""
    return Fraction(repr(float(value)))
