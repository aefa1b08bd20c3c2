"""How wrong a model was from the start, which is no change of the plant."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from neuroevo.arrays import Array
from neuroevo.checking.parts import FEWEST_ROWS, Part
from neuroevo.checking.replay import Errors, Replay
from neuroevo.data.record import Record
from neuroevo.model.model import Model

_BLOCKS, _RISES = 4, 6  # The log is cut into this many blocks, if each then has this many rise times.
_SLOW_BLOCKS = 12
_GOES_ON = 2.0
_MOST_ROWS, _MOST_RECORDS = 40_000, 20
_MORE_WANDER = 2.0
_NEGLIGIBLE = 0.01  # of the output's movement
_FINEST = 0.1  # of the usual error
_LEAST_MISFIT = 0.4  # of the error of a model that stores no misfit
_OF_INTEGRATOR = 0.06  # of its response


class Usual(NamedTuple):
    """Root mean squares, in the output's units."""

    error: float
    misfit: float
    """The part of it that the inputs explain. The rest is noise and load."""
    wander: float
    """How far its slow part goes."""


def with_usual_errors(model: Model, records: Sequence[Record]) -> Model:
    """`model`, with what a check finds in the records that it came from. It stays as it is if those are too short."""
    longest = sorted(records, key=lambda record: -len(record.u))[:_MOST_RECORDS]
    rows = _MOST_ROWS // len(longest)
    found = []
    with threadpool_limits(1):
        replay = Replay(model, [Record(record.u[:rows], record.y[:rows]) for record in longest])
        for output in range(len(model.outputs)):
            errors = replay.errors(output)[0]
            if len(errors.values) < FEWEST_ROWS:
                return model
            found.append(_measured(errors))
    return replace(model, usual_errors=np.array(found).T)


def _measured(errors: Errors) -> Usual:
    """A misfit differs from place to place, so each block of rows has a regression of its own."""
    rows, error = len(errors.values), _root_mean_square(errors.values)
    blocks = int(np.clip(rows // max(2 * FEWEST_ROWS, _RISES * errors.rise), 1, _BLOCKS))
    bounds = itertools.pairwise(np.linspace(0, rows, blocks + 1).astype(int).tolist())
    effects = [Part(errors, start, stop, finest(error, errors)).effect(1.0) for start, stop in bounds]
    overall = Part(errors, 0, rows, finest(error, errors)).effect()
    return Usual(error, max(overall, _root_mean_square(np.array(effects))), _wander(errors.values))


def finest(error: float, errors: Errors) -> float:
    """The size of error below which nothing counts."""
    return _FINEST * max(error, _NEGLIGIBLE * float(errors.driven.std())) + 1e-50


def usual_of(model: Model, output: int, errors: Errors) -> tuple[Usual, Part]:
    """What to hold these new `errors` against, and their regression as a whole.

    An older model has only its error. What of that is not in the new log's noise and load may then be misfit.
    """
    verdict = model.verdicts.get(model.outputs[output])
    held_out = float(np.fmax(model.residual_scale[output], verdict.rmse["model"] if verdict else 0))
    error, misfit, wander = model.usual_errors[:, output] if np.size(model.usual_errors) else (held_out, np.nan, np.nan)
    if errors.integrates and np.isnan(misfit):  # Its stored error is that of a free run.
        error, misfit = _root_mean_square(errors.values), _OF_INTEGRATOR * errors.driven.std()
    elif not errors.integrates:
        error = max(error, held_out)
    whole = Part(errors, 0, len(errors.values), finest(error, errors))
    if np.isnan(misfit):
        misfit = np.sqrt(max(error**2 - whole.unexplained.var(), (_LEAST_MISFIT * error) ** 2))
    # One log says little of how far a load wanders, so the new one has a say, within limits.
    most = _MORE_WANDER * (error if np.isnan(wander) else wander)
    wander = np.fmax(wander, min(_wander(whole.unexplained), most))
    return Usual(float(max(error, _NEGLIGIBLE * whole.movement)), float(misfit), float(wander)), whole


def _wander(errors: Array) -> float:
    """The standard deviation of their slow part, and more where that seems to go on beyond the log.

    Neighbouring blocks of a random walk are alike, and a later log finds it two or three of its deviations away.
    """
    means = np.array([block.mean() for block in np.array_split(errors, _SLOW_BLOCKS)])
    means -= means.mean()
    likeness = 1 - np.mean(np.diff(means) ** 2) / (2 * means.var() + 1e-300)  # after von Neumann (1941)
    return float(means.std() * (1 + _GOES_ON * max(likeness, 0)))


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
