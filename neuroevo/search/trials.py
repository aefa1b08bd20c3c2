"""What a search records, and how it is written through Optuna's public interface."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import TrialState

from neuroevo.errors import InputError

MARK = "neuroevo:searched"
"""The system attribute that tells a search's own trials from those that a user adds to its study."""
Distributions = Mapping[str, BaseDistribution]


class Trial(NamedTuple):
    """What a search records: parameters, a value to minimise, and attributes that JSON can hold."""

    params: dict[str, Any]
    value: float
    attributes: Mapping[str, Any] = {}


class Failure(Trial):
    """A trial that the study holds as failed, and without a value."""


class Pruned(Trial):
    """A trial that was given up part way. It is never the study's best."""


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
            if not _within(setting, distributions[name]):
                raise ValueError(f"{name} is outside its range")
        plain = json.loads(json.dumps(dict(attributes), default=lambda item: np.generic.item(item)))
        kind = type(trial) if isinstance(trial, Failure | Pruned) else Trial
        return kind(params, float(value) if math.isfinite(value) else math.inf, plain)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"The search cannot record {trial!r}: {error!r}. A stepper's tell must return Trials with "
            "parameters from its distributions, a number, and attributes that JSON can hold."
        ) from None


def _within(setting: Any, distribution: Any) -> bool:
    value = distribution.to_internal_repr(setting)  # It refuses an unknown category.
    if isinstance(distribution, CategoricalDistribution):
        return True
    steps = (value - distribution.low) / distribution.step if distribution.step else 0
    return distribution.low <= value <= distribution.high and math.isclose(steps, round(steps), abs_tol=1e-8)


def state_of(trial: Trial) -> TrialState:
    if isinstance(trial, Pruned):
        return TrialState.PRUNED
    return TrialState.FAIL if isinstance(trial, Failure) else TrialState.COMPLETE


def own(study: optuna.Study) -> list[optuna.trial.FrozenTrial]:
    return [trial for trial in study.get_trials(deepcopy=False) if MARK in trial.system_attrs]


def add(study: optuna.Study, finished: Sequence[Finished], distributions: Distributions) -> None:
    for trial, started, ended in finished:
        frozen = optuna.trial.create_trial(
            state=state_of(trial),
            params=trial.params,
            distributions={name: distributions[name] for name in trial.params},
            value=None if isinstance(trial, Failure) else trial.value,
            user_attrs=dict(trial.attributes),
            system_attrs={MARK: True},
        )
        frozen.datetime_start, frozen.datetime_complete = (
            t.astimezone().replace(tzinfo=None) for t in (started, ended)
        )
        study.add_trial(frozen)
