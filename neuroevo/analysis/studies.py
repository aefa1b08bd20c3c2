"""Read a study's progress."""

import numpy as np
import optuna

from neuroevo.arrays import Array
from neuroevo.search.internals import outcomes


def trial_values(study: optuna.Study) -> Array:
    """(trials,): the values of a study in a database, in order, with NaN for those that are not finite."""
    return _finite([value for value, _, _ in outcomes(study, only_own=False)])


def searched(study: optuna.Study, trials: int) -> tuple[Array, float]:
    """As `trial_values` for the search's own first `trials`, and the seconds that their generations took."""
    rows = outcomes(study, only_own=True)[:trials]
    generations = {started: ended for _, started, ended in rows}
    seconds = sum((ended - started).total_seconds() for started, ended in generations.items())
    return _finite([value for value, _, _ in rows]), seconds


def _finite(values: list[float | None]) -> Array:
    array = np.array(values, float)
    return np.where(np.isfinite(array), array, np.nan)
