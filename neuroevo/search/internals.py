"""All that reaches into Optuna's private parts.

Its public interface builds and writes each trial on its own, a hundred times slower than its tables allow. Those are
used only where `has_known_tables`. A study's storage and ids are private too, and have no public stand-in.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import optuna
import sqlalchemy as sql
from optuna.distributions import distribution_to_json
from optuna.storages._rdb import models

from neuroevo.search.trials import MARK, Distributions, Failure, Finished, own, state_of

KNOWN_SCHEMA = "v3.2.0.a"


def has_known_tables(storage: optuna.storages.RDBStorage) -> bool:
    return storage.get_current_version() == KNOWN_SCHEMA


def storage_of(study: optuna.Study) -> tuple[Any, int]:
    """The RDBStorage that holds the study, and its id there."""
    cached: Any = study._storage
    return cached._backend, study._study_id


def all_trials(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    """Under a Hyperband pruner, `study.get_trials` would show a sampler one bracket only."""
    return study._storage.get_all_trials(study._study_id, deepcopy=False)


def set_system_attribute(study: optuna.Study, trial: optuna.trial.FrozenTrial, key: str, value: Any) -> None:
    study._storage.set_trial_system_attr(trial._trial_id, key, value)


def outcomes(study: optuna.Study, only_own: bool) -> list[tuple[float | None, datetime, datetime]]:
    """Each trial's value, start and end, in order. A value that is not finite may be None."""
    storage, study_id = storage_of(study)
    if not has_known_tables(storage):
        trials: list[Any] = own(study) if only_own else study.get_trials(deepcopy=False)
        return [(trial.value, trial.datetime_start, trial.datetime_complete) for trial in trials]
    table: Any = models.TrialModel.__table__
    values: Any = models.TrialValueModel.__table__
    query = sql.select(values.c.value, table.c.datetime_start, table.c.datetime_complete)
    query = query.select_from(table.outerjoin(values)).where(table.c.study_id == study_id).order_by(table.c.number)
    if only_own:
        query = query.where(table.c.trial_id.in_(_own(study_id).correlate(None)))
    with storage.engine.connect() as connection:
        return list(map(tuple, connection.execute(query)))


def failures(study: optuna.Study, trials: int) -> tuple[int, str]:
    """How many of the search's own first `trials` failed, and the error of the first of those."""
    storage, study_id = storage_of(study)
    if has_known_tables(storage):
        table = models.TrialModel
        with storage.engine.connect() as connection:
            rows: list[Any] = list(connection.execute(_own(study_id).add_columns(table.state).order_by(table.number)))
    else:
        rows = [(trial._trial_id, trial.state) for trial in own(study)]
    failed = [trial_id for trial_id, state in rows[:trials] if state == optuna.trial.TrialState.FAIL]
    return len(failed), storage.get_trial(failed[0]).user_attrs["error"] if failed else ""


def count(connection: sql.Connection, study_id: int) -> int:
    """As `len(own(study))`, without reading them."""
    return connection.execute(sql.select(sql.func.count()).select_from(_own(study_id).subquery())).scalar_one()


def _own(study_id: int) -> sql.Select:
    trial, mark = models.TrialModel, models.TrialSystemAttributeModel
    return sql.select(trial.trial_id).join(mark).where(trial.study_id == study_id, mark.key == MARK)


def insert(
    connection: sql.Connection, study_id: int, finished: Sequence[Finished], distributions: Distributions
) -> None:
    """Write the same rows as `trials.add`, within the caller's transaction."""
    table: Any = models.TrialModel.__table__
    mine = table.c.study_id == study_id
    first = connection.execute(sql.select(sql.func.count()).where(mine)).scalar_one()
    rows = [
        {
            "study_id": study_id,
            "number": number,
            "state": state_of(trial),
            "datetime_start": started.replace(tzinfo=None),
            "datetime_complete": ended.replace(tzinfo=None),
        }
        for number, (trial, started, ended) in enumerate(finished, first)
    ]
    _insert(connection, models.TrialModel, rows)
    ids = connection.scalars(sql.select(table.c.trial_id).where(mine, table.c.number >= first).order_by(table.c.number))
    ranges = {name: distribution_to_json(distribution) for name, distribution in distributions.items()}
    values, params, attributes, marks = [], [], [], []
    for trial_id, (trial, _, _) in zip(ids, finished, strict=True):
        if not isinstance(trial, Failure):
            value, kind = models.TrialValueModel.value_to_stored_repr(trial.value)
            values.append({"trial_id": trial_id, "objective": 0, "value": value, "value_type": kind})
        marks.append({"trial_id": trial_id, "key": MARK, "value_json": "true"})
        for name, setting in trial.params.items():
            stored = distributions[name].to_internal_repr(setting)
            params.append(
                {"trial_id": trial_id, "param_name": name, "param_value": stored, "distribution_json": ranges[name]}
            )
        for key, attribute in trial.attributes.items():
            attributes.append({"trial_id": trial_id, "key": key, "value_json": json.dumps(attribute)})
    _insert(connection, models.TrialValueModel, values)
    _insert(connection, models.TrialParamModel, params)
    _insert(connection, models.TrialUserAttributeModel, attributes)
    _insert(connection, models.TrialSystemAttributeModel, marks)


def widen(connection: sql.Connection, study_id: int, distributions: Distributions) -> None:
    """Give old trials the ranges of a larger budget, as Optuna's plots drop a parameter whose range varies."""
    param = models.TrialParamModel
    mine = param.trial_id.in_(_own(study_id))
    for name, distribution in distributions.items():
        text = distribution_to_json(distribution)
        outdated = (mine, param.param_name == name, param.distribution_json != text)
        connection.execute(sql.update(param).where(*outdated).values(distribution_json=text))


def _insert(connection: sql.Connection, model: Any, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(model.__table__.insert(), rows)
