"""Whether to trust a model's output. It is stored with the model, and `analysis.verdict` decides it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, get_args

Grade = Literal["good", "rough", "linear", "useless", "unknown"]


class Gain(NamedTuple):
    """An output's change at rest for each unit of an input, and the 90% interval that the log allows for it."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Verdict:
    """One output's response to each input, and its free run on rows left out."""

    grade: Grade
    headline: str
    reason: str
    split: str
    rows: int
    rmse: Mapping[str, float]
    """Of the "model", the "linear" baseline, the model with its inputs "held", and each record's "mean"."""
    fit: Mapping[str, float]
    """The same errors in percent: 100 is perfect, and 0 is the mean's."""
    coverage: float
    """The share of the rows within the 90% band."""
    gains: Mapping[str, Gain]
    """By input, about the inputs' means. It is empty where the output integrates, or the log gives no interval."""
    ranges: Mapping[str, tuple[float, float]]
    """Of each input and of this output: where the model was fitted, and so where the verdict holds."""

    @property
    def endorses(self) -> bool:
        return self.grade in ("good", "rough", "linear")

    def __str__(self) -> str:
        return f"{self.headline}. {self.reason}"

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it, with None for a number that is not finite."""
        return _finite(asdict(self) | {"gains": {name: gain._asdict() for name, gain in self.gains.items()}})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Verdict":
        """The reverse of `to_dict`. Anything else raises a `ValueError`, a `TypeError` or a `LookupError`."""
        if stored["grade"] not in get_args(Grade):
            raise ValueError(f"a grade cannot be {stored['grade']!r}")
        return cls(
            stored["grade"],
            headline=str(stored["headline"]),
            reason=str(stored["reason"]),
            split=str(stored["split"]),
            rows=int(stored["rows"]),
            rmse=_numbers(stored["rmse"]),
            fit=_numbers(stored["fit"]),
            coverage=_number(stored["coverage"]),
            gains={name: Gain(**_numbers(gain)) for name, gain in dict(stored["gains"]).items()},
            ranges={name: (float(low), float(high)) for name, (low, high) in dict(stored["ranges"]).items()},
        )


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _numbers(stored: Any) -> dict[str, float]:
    return {key: _number(value) for key, value in dict(stored).items()}
