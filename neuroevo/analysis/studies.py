"""Read a study's progress. This is the one place that reaches into an `optuna.Study`.

`study.get_trials` builds every trial with its parameters, which would take most of a report's time.
"""

from typing import Any

import numpy as np
import optuna
import sqlalchemy as sql

from neuroevo.arrays import Array
from neuroevo.search.trials import MARK

_TRIALS = "FROM trials t LEFT JOIN trial_values v ON v.trial_id = t.trial_id WHERE t.study_id = :study"
_SEARCHED = sql.text(
    f"SELECT v.value, t.datetime_start, t.datetime_complete {_TRIALS} AND EXISTS "
    "(SELECT 1 FROM trial_system_attributes a WHERE a.trial_id = t.trial_id AND a.key = :mark) ORDER BY t.number"
).columns(datetime_start=sql.DateTime, datetime_complete=sql.DateTime)


def storage_of(study: optuna.Study) -> tuple[Any, int]:
    """The RDBStorage that holds the study, and its id there."""
    cached: Any = study._storage
    return cached._backend, study._study_id


def trial_values(study: optuna.Study) -> Array:
    """(trials,): the values of a study in a database, in order, with NaN for those that are not finite."""
    return np.array(_rows(study, sql.text(f"SELECT v.value {_TRIALS} ORDER BY t.number")), float).ravel()


def searched(study: optuna.Study, trials: int) -> tuple[Array, float]:
    """As `trial_values` for the search's own first `trials`, and the seconds that their generations took."""
    rows = _rows(study, _SEARCHED)[:trials]
    generations = {started: ended for _, started, ended in rows}
    seconds = sum((ended - started).total_seconds() for started, ended in generations.items())
    return np.array([value for value, _, _ in rows], float), seconds


def _rows(study: optuna.Study, query: Any) -> list[tuple[Any, ...]]:
    storage, study_id = storage_of(study)
    with storage.engine.connect() as connection:
        return list(map(tuple, connection.execute(query, {"study": study_id, "mark": MARK})))
