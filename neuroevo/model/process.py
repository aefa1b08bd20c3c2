"""The numbers by which process engineers know a path from an input to an output. They are stored with the model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array

NUMBERS = ("gain", "time_constant", "dead_time")


class Estimate(NamedTuple):
    """A value and its 90% interval. All are NaN where the log cannot tell."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "–"
        # As many digits as it takes to tell the ends apart.
        width = (self.high - self.low) / max(abs(self.value), 1e-300)
        digits = int(np.clip(2 - np.floor(np.log10(max(width, 1e-9))) - 1, 3, 5))
        value, low, high = (np.format_float_positional(each, digits, fractional=False, trim="-") for each in self)
        return f"{value} ({low} to {high})"

    def to_dict(self) -> dict[str, float | None]:
        return {key: number if math.isfinite(number) else None for key, number in self._asdict().items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Estimate":
        return cls(*(math.nan if stored[key] is None else float(stored[key]) for key in cls._fields))


_UNKNOWN = Estimate()


@dataclass(frozen=True)
class ProcessNumbers:
    """First order with dead time: gain exp(-dead_time s) / (1 + time_constant s), and over s if it `integrates`.

    Times are in seconds, or in rows where the sample time is not known.
    """

    gain: Estimate = _UNKNOWN
    time_constant: Estimate = _UNKNOWN
    dead_time: Estimate = _UNKNOWN
    integrates: bool = False
    structure: str = ""
    """The form that fits the log best, such as "second order"."""
    formula: str = ""
    """Its transfer function."""
    remark: str = ""
    """Why the three numbers describe the plant badly, or why there are none."""

    def words(self) -> str:
        """What there is to say beside the three numbers."""
        better = self.structure not in ("", "first order") and f"Best form, {self.structure}: {self.formula}."
        return " ".join(filter(None, ["The gain is a rate of change." * self.integrates, better or "", self.remark]))

    def corners(self, frequencies: Array) -> np.ndarray:
        """(8, frequencies): the factors by which the response changes at the intervals' ends. Those are in rad/s."""
        s = 1j * frequencies
        return np.array(
            [
                gain / self.gain.value
                * (1 + self.time_constant.value * s) / (1 + time_constant * s)
                * np.exp((self.dead_time.value - dead_time) * s)
                for gain in self.gain[1:]
                for time_constant in self.time_constant[1:]
                for dead_time in self.dead_time[1:]
            ]
        )  # fmt: skip

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {name: getattr(self, name).to_dict() for name in NUMBERS}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "ProcessNumbers":
        gain, time_constant, dead_time = (Estimate.from_dict(stored[name]) for name in NUMBERS)
        structure, formula, remark = (str(stored[name]) for name in ("structure", "formula", "remark"))
        return cls(gain, time_constant, dead_time, bool(stored["integrates"]), structure, formula, remark)


def to_dict(pairs: Mapping[tuple[str, str], ProcessNumbers]) -> dict[str, dict[str, Any]]:
    """As JSON can hold them: by output, and then by input."""
    nested: dict[str, dict[str, Any]] = {}
    for (output, input), numbers in pairs.items():
        nested.setdefault(output, {})[input] = numbers.to_dict()
    return nested


def from_dict(nested: Mapping[str, Any]) -> dict[tuple[str, str], ProcessNumbers]:
    pairs = {(output, input): each for output, own in nested.items() for input, each in dict(own).items()}
    return {pair: ProcessNumbers.from_dict(each) for pair, each in pairs.items()}
