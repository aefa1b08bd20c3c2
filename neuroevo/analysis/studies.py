"""Read a study's progress."""

from typing import Any

import numpy as np
import optuna
import sqlalchemy as sql

from neuroevo.arrays import Array

_VALUES = sql.text(
    "SELECT v.value FROM trials t LEFT JOIN trial_values v ON v.trial_id = t.trial_id "
    "WHERE t.study_id = :study ORDER BY t.number"
)


def trial_values(study: optuna.Study) -> Array:
    """(trials,): the values of a study in a database, in order, with NaN for those that are not finite.

    `study.get_trials` builds every trial with its parameters, which would take most of a report's time.
    """
    storage: Any = study._storage
    with storage._backend.engine.connect() as connection:
        return np.array(connection.scalars(_VALUES, {"study": study._study_id}).all(), float)
