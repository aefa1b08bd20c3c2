"""Trials, and two ways to write them into a study.

The bulk way uses Optuna's private table models, and is a hundred times faster than its public one. It serves
only the schema that it was tested on.
"""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import optuna
import sqlalchemy as sql
from optuna.distributions import BaseDistribution, distribution_to_json
from optuna.storages._rdb import models

from neuroevo.errors import InputError

BULK_SCHEMA = "v3.2.0.a"
MARK = "neuroevo:searched"
"""The system attribute that tells a search's own trials from those that a user adds to its study."""
Distributions = Mapping[str, BaseDistribution]


class Trial(NamedTuple):
    """What a search records: parameters, a value to minimise, and attributes that JSON can hold."""

    params: dict[str, Any]
    value: float
    attributes: Mapping[str, Any] = {}


class Finished(NamedTuple):
    """A trial, and when its generation ran."""

    trial: Trial
    started: datetime
    ended: datetime


def checked(trial: Trial, distributions: Distributions) -> Trial:
    """`trial` as it can be stored and ranked: in plain Python values, and with inf for a failure."""
    try:
        params, value, attributes = trial
        for name, setting in params.items():
            if not distributions[name]._contains(distributions[name].to_internal_repr(setting)):
                raise ValueError(f"{name} is outside its range")
        plain = json.loads(json.dumps(dict(attributes), default=lambda item: np.generic.item(item)))
        return Trial(params, float(value) if math.isfinite(value) else math.inf, plain)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The search cannot record {trial!r}: {error!r}. A stepper's tell must return Trials with "
            "parameters from its distributions, a number, and attributes that JSON can hold."
        ) from None


def own(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return [trial for trial in study.get_trials(deepcopy=False) if MARK in trial.system_attrs]


def count(connection: sql.Connection, study_id: int) -> int:
    """As `len(own(study))`, without reading them."""
    return connection.execute(sql.select(sql.func.count()).select_from(_own(study_id).subquery())).scalar_one()


def _own(study_id: int) -> sql.Select:
    trial, mark = models.TrialModel, models.TrialSystemAttributeModel
    return sql.select(trial.trial_id).join(mark).where(trial.study_id == study_id, mark.key == MARK)


def add(study: optuna.Study, finished: Sequence[Finished], distributions: Distributions) -> None:
    """Write through Optuna's public interface."""
    for (params, value, attributes), started, ended in finished:
        ranges = {name: distributions[name] for name in params}
        frozen = optuna.trial.create_trial(
            params=params, distributions=ranges, value=value, user_attrs=dict(attributes), system_attrs={MARK: True}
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
    ids = connection.scalars(sql.select(table.c.trial_id).where(mine, table.c.number >= first).order_by(table.c.number))
    ranges = {name: distribution_to_json(distribution) for name, distribution in distributions.items()}
    values, params, attributes, marks = [], [], [], []
    for trial_id, (trial, _, _) in zip(ids, finished, strict=True):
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
