"""The measures of a free run. All but `r2` are the thesis' (eq. 75 and 91-95)."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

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


def score(y: Array, simulated: Array, names: Sequence[str]) -> Scores:
    """Compare `simulated` with `y`, both (rows, outputs), on the rows where `y` is not NaN."""
    sums = np.array([_sums(y[:, i], simulated[:, i]) for i in range(len(names))])
    seen = sums[:, 0] > 0
    each = {name: _scores(sums[i : i + 1]) for i, name in enumerate(names)}
    return _scores(sums[seen] if seen.any() else sums, each)


def _sums(y: Array, simulated: Array) -> list[float]:
    """The measured rows, their squared error, and their squared variation about their mean."""
    seen = ~np.isnan(y)
    if not seen.any():
        return [0.0] * 3
    y, simulated = y[seen], simulated[seen]
    variation = np.sum((y - y.mean()) ** 2) if np.ptp(y) else 0.0
    return [len(y), np.sum((y - simulated) ** 2), variation]


def _ratio(a: Any, b: Any) -> Any:
    return a / np.where(b > 0, b, np.nan)


def _scores(sums: Array, outputs: Mapping[str, Scores] | None = None) -> Scores:
    rows, error, variation = sums.T
    mse = _ratio(error, rows)
    unexplained = _ratio(error, variation)
    rrmse = np.sqrt(unexplained)
    return Scores(
        rmse=float(np.sqrt(mse).mean()),
        mse=float(mse.mean()),
        fit=float(np.mean(100 * (1 - rrmse))),
        rrmse=float(rrmse.mean()),
        rrse=float(np.sqrt(_ratio(error.sum(), variation.sum()))),
        r2=float(np.mean(1 - unexplained)),
        outputs=outputs or {},
    )
