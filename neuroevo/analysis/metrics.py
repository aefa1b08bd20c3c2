"""The measures of a free run. All but `r2` are the thesis' (eq. 75 and 91-95)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array


@dataclass(frozen=True)
class Scores:
    """Means over the outputs, except `rrse`, which pools them. A measure that the rows cannot give is NaN."""

    rmse: float
    mse: float
    fit: float  # percent: 100 (1 - rrmse)
    rrmse: float  # the error's norm over that of the output about its mean
    rrse: float
    r2: float  # the coefficient of determination: 1 - rrmse²
    outputs: Mapping[str, "Scores"] = field(default_factory=dict, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it, with None for NaN."""
        return asdict(self, dict_factory=lambda pairs: {k: None if v != v else v for k, v in pairs if v != {}})


def root_mean_square(errors: Array) -> float:
    """NaN of no rows."""
    return float(np.sqrt(np.mean(errors**2))) if len(errors) else math.nan


def fit(relative_error: float) -> float:
    """In percent, from the RMSE over that of the mean."""
    return 100 * (1 - relative_error)


def score(y: Array, simulated: Array, names: Sequence[str]) -> Scores:
    """Compare `simulated` with `y`, both (rows, outputs), on the rows where `y` is not NaN."""
    seen = ~np.isnan(y)
    parts = [_Output.of(y[rows, i], simulated[rows, i]) for i, rows in enumerate(seen.T)]
    each = {name: _scores([part]) for name, part in zip(names, parts, strict=True)}
    return _scores([part for part in parts if part.rows] or parts, each)


class _Output(NamedTuple):
    """Its measured rows, their RMSE, their squared error, and their squared variation about their mean."""

    rows: int
    rmse: float
    error: float
    variation: float

    @classmethod
    def of(cls, y: Array, simulated: Array) -> "_Output":
        variation = np.sum((y - y.mean()) ** 2) if len(y) and np.ptp(y) else 0.0
        return cls(len(y), root_mean_square(y - simulated), np.sum((y - simulated) ** 2), variation)


def _ratio(a: Any, b: Any) -> Any:
    return a / np.where(b > 0, b, np.nan)


def _scores(parts: Sequence[_Output], outputs: Mapping[str, Scores] | None = None) -> Scores:
    rows, rmse, error, variation = np.array(parts).T
    unexplained = _ratio(error, variation)
    rrmse = np.sqrt(unexplained)
    return Scores(
        rmse=float(rmse.mean()),
        mse=float(_ratio(error, rows).mean()),
        fit=float(np.mean([fit(each) for each in rrmse])),
        rrmse=float(rrmse.mean()),
        rrse=float(np.sqrt(_ratio(error.sum(), variation.sum()))),
        r2=float(np.mean(1 - unexplained)),
        outputs=outputs or {},
    )
