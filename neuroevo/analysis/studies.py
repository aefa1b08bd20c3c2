"""Read a study's progress."""

import math
from collections.abc import Sequence

import numpy as np
import optuna

from neuroevo.arrays import Array
from neuroevo.search.internals import outcomes

Curve = tuple[Sequence[int], Sequence[float]]
"""Counts of evaluations, and the best value by then."""
_STEPS = 40


def trial_values(study: optuna.Study) -> Array:
    """(trials,): the values of a study in a database, in order, with NaN for those that are not finite."""
    return _finite([value for value, _, _ in outcomes(study, only_own=False)])


def searched(study: optuna.Study, trials: int) -> tuple[Array, float]:
    """As `trial_values` for the search's own first `trials`, and the seconds that their generations took."""
    rows = outcomes(study, only_own=True)[:trials]
    generations = {started: ended for _, started, ended in rows}
    seconds = sum((ended - started).total_seconds() for started, ended in generations.items())
    return _finite([value for value, _, _ in rows]), seconds


def curve(values: Array, evaluations: int) -> Curve:
    """How the best of the trials' `values` fell. They took so many `evaluations` in all."""
    # Dense at the start, where it falls fastest.
    counts = sorted({math.ceil(len(values) * step**2 / _STEPS**2) for step in range(_STEPS + 1)} - {0})
    best = np.fmin.accumulate(values)[np.array(counts, int) - 1]
    return [round(count * evaluations / len(values)) for count in counts], best.tolist()


def _finite(values: list[float | None]) -> Array:
    array = np.array(values, float)
    return np.where(np.isfinite(array), array, np.nan)
