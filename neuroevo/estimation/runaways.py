"""Find the members whose state runs away, from an unusual start or after a large swing, and never comes back.

Hyperbolas and cubes have no bound near the rows that they were fitted on, and an observer's gain may have the wrong
sign on the far side of a kink. One such member, at its clamp, would spoil the mean for the rest of a run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection
from neuroevo.model.dynamics import Dynamics
from neuroevo.model.member import Member

_STARTS, _HISTORY, _ROWS = 60, 20, 60
_SWINGS, _SWING_ROWS, _LARGER = 4, 300, 1.5
_FAR = 100.0  # States have about unit variance. An integrator's reaches its clamp long before this.


def without_runaways(problem: Problem, parts: Sequence[Selection]) -> list[Selection]:
    """The `parts` that have other members, with those alone. If none has, all stay as they are."""
    trials, kept = list(_trials(problem)), []
    for part in parts:
        sound = np.array([not _runs_away(member, trials) for member in part.members])
        shares = part.shares[sound]
        if shares.sum(axis=0).all():
            members = tuple(member for member, stays in zip(part.members, sound, strict=True) if stays)
            kept.append(replace(part, members=members, shares=shares / shares.sum(axis=0)))
    return kept or list(parts)


def _runs_away(member: Dynamics, trials: Sequence[tuple[Array, Array]]) -> bool:
    """Other forms than `Member` may have states of any size."""
    if not isinstance(member, Member) or not member.curve.any():
        return False
    states = (member.after(u, y)[0] for u, y in trials)
    return any(member.at_clamp(z[member.fed_back]).any() and np.abs(z[: member.units]).max() > _FAR for z in states)


def _trials(problem: Problem) -> Iterator[tuple[Array, Array]]:
    """Inputs, and the outputs that are fed back, which are NaN in the free run that follows."""
    u, y = (np.vstack([getattr(run, name)[problem.settle :] for run in problem.runs]) for name in ("u", "fed"))
    rng, free = np.random.default_rng(0), np.full((2 * _SWING_ROWS, problem.outputs), np.nan)
    # A history's first row is held, and a plant that is on the move may have any output beside its inputs.
    for of_u, of_y in rng.integers(len(u), size=(_STARTS, 2)):
        rows = np.arange(-problem.settle, _HISTORY + _ROWS).clip(0)
        fed = y[(of_y + rows[:-_ROWS]) % len(y)]
        yield u[(of_u + rows) % len(u)], np.vstack([fed, free[:_ROWS]])
    for block in np.array_split(np.arange(len(y)), _SWINGS):
        peak = block[np.abs(y[block] - y.mean(axis=0)).max(axis=1).argmax()]
        rows = (peak + np.arange(-_SWING_ROWS - _HISTORY, _SWING_ROWS)).clip(0, len(y) - 1)
        sizes = np.where(np.arange(len(rows)) < _HISTORY + 1.2 * _SWING_ROWS, _LARGER, 1.0)[:, None]
        yield u.mean(axis=0) + sizes * (u[rows] - u.mean(axis=0)), np.vstack([y[rows[:_HISTORY]], free])
