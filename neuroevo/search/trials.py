"""Trials, and two ways to write them into a study.

The bulk way uses Optuna's private table models, and is a hundred times faster than its public one. It serves only the
schema that it was tested on.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, distribution_to_json
from optuna.storages._rdb import models

BULK_SCHEMA = "v3.2.0.a"
Distributions = Mapping[str, BaseDistribution]


class Trial(NamedTuple):
    """What a search records: parameters, a value that is never NaN, and attributes that JSON can hold."""

    params: dict[str, Any]
    value: float
    attributes: Mapping[str, Any] = {}


class Finished(NamedTuple):
    """A trial, and when its generation ran."""

    trial: Trial
    started: datetime
    ended: datetime


def add(study: optuna.Study, finished: Sequence[Finished], distributions: Distributions) -> None:
    """Write through Optuna's public interface."""
    for (params, value, attributes), started, ended in finished:
        ranges = {name: distributions[name] for name in params}
        frozen = optuna.trial.create_trial(
            params=params, distributions=ranges, value=value, user_attrs=dict(attributes)
        )
        frozen.datetime_start, frozen.datetime_complete = (
            t.astimezone().replace(tzinfo=None) for t in (started, ended)
        )
        study.add_trial(frozen)


def insert(
    connection: sql.Connection, study_id: int, finished: Sequence[Finished], distributions: Distributions
) -> None:
    """Write the same rows as `add`, within the caller's transaction."""
    table: Any = models.TrialModel.__table__
    mine = table.c.study_id == study_id
    first = connection.execute(sql.select(sql.func.count()).where(mine)).scalar_one()
    rows = [
        {
            "study_id": study_id,
            "number": number,
            "state": optuna.trial.TrialState.COMPLETE,
            "datetime_start": started.replace(tzinfo=None),
            "datetime_complete": ended.replace(tzinfo=None),
        }
        for number, (_, started, ended) in enumerate(finished, first)
    ]
    _insert(connection, models.TrialModel, rows)
    ids = connection.scalars(
        sql.select(table.c.trial_id).where(mine, table.c.number >= first).order_by(table.c.number)
    )
    ranges = {name: distribution_to_json(distribution) for name, distribution in distributions.items()}
    values, params, attributes = [], [], []
    for trial_id, (trial, _, _) in zip(ids, finished, strict=True):
        value, kind = models.TrialValueModel.value_to_stored_repr(trial.value)
        values.append({"trial_id": trial_id, "objective": 0, "value": value, "value_type": kind})
        for name, setting in trial.params.items():
            stored = distributions[name].to_internal_repr(setting)
            params.append(
                {
                    "trial_id": trial_id,
                    "param_name": name,
                    "param_value": stored,
                    "distribution_json": ranges[name],
                }
            )
        for key, attribute in trial.attributes.items():
            attributes.append({"trial_id": trial_id, "key": key, "value_json": json.dumps(attribute)})
    _insert(connection, models.TrialValueModel, values)
    _insert(connection, models.TrialParamModel, params)
    _insert(connection, models.TrialUserAttributeModel, attributes)


def widen(connection: sql.Connection, study_id: int, distributions: Distributions) -> None:
    """Give a study's old trials today's ranges, as a larger budget needs. Optuna drops a parameter whose range varies."""
    trial, param = models.TrialModel, models.TrialParamModel
    mine = param.trial_id.in_(sql.select(trial.trial_id).where(trial.study_id == study_id))
    for name, distribution in distributions.items():
        text = distribution_to_json(distribution)
        outdated = (mine, param.param_name == name, param.distribution_json != text)
        connection.execute(sql.update(param).where(*outdated).values(distribution_json=text))


def _insert(connection: sql.Connection, model: Any, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(model.__table__.insert(), rows)
