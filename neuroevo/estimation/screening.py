"""Find the members that validation cannot fault, but that go astray from another start or on larger inputs.

Such a member has a second resting state, often at its clamp, and would pull the mean off for the rest of a run. No
measured output is needed to see it: it parts from the others.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection
from neuroevo.model.dynamics import Dynamics

_STARTS, _HISTORY, _ROWS = 4, 10, 300
_BEYOND = 1.25  # times the inputs of the record
_ASTRAY = 6.0  # times as far from the consensus as the usual member


def screened(problem: Problem, parts: Sequence[Selection], shares: np.ndarray) -> Selection:
    """The mix of `parts` by `shares` (parts, outputs), without the members that go astray."""
    used = [(part, share) for part, share in zip(parts, shares, strict=True) if share.any()]
    mixed = Selection.mix(parts, shares)
    strays = _strays(problem, mixed)
    # An output keeps all its members if most of its weight strays, as there is then no consensus.
    weights = mixed.shares * (~strays | (np.sum(mixed.shares * strays, axis=0) > 0.7))
    weights /= weights.sum(axis=0)
    by_part = np.split(weights, np.cumsum([len(part.members) for part, _ in used])[:-1])
    held_out = np.sum([part.held_out * own.sum(axis=0) for (part, _), own in zip(used, by_part, strict=True)], axis=0)
    kept = weights.any(axis=1)
    return Selection(tuple(itertools.compress(mixed.members, kept)), weights[kept], held_out)


def _strays(problem: Problem, ensemble: Selection) -> np.ndarray:
    """(members, outputs): whether a member goes astray in any probe."""
    worst, usual_error = np.zeros(ensemble.shares.shape), np.sqrt(problem.mean_squares(ensemble.held_out)) + 1e-12
    for probe in zip(*(_probes(problem, member) for member in ensemble.members), strict=True):
        runs = np.array(probe)
        distances = np.sqrt(np.mean((runs - _median(runs, ensemble.shares[:, None])) ** 2, axis=1))
        worst = np.maximum(worst, distances / (_median(distances, ensemble.shares) + usual_error))
    return worst > _ASTRAY


def _median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, 0.5, axis=0, weights=np.broadcast_to(weights, values.shape), method="inverted_cdf")


def _probes(problem: Problem, member: Dynamics) -> Iterator[np.ndarray]:
    """Free runs from a short history and from rest, and on inputs that are larger and reversed."""
    run = max(problem.runs, key=lambda run: len(run.u))
    u, y = run.u[problem.settle :], run.y[problem.settle :]
    for start in np.linspace(0, max(len(u) - _ROWS, len(u) // 2), _STARTS).astype(int):
        rows = u[start : start + _HISTORY + _ROWS]
        history = np.maximum(np.arange(-problem.settle, min(_HISTORY, len(rows) - 1)), 0) + start
        state = member.after(u[history], y[history])
        yield member.run(state, rows[min(_HISTORY, len(rows) - 1) :])
        larger = u.mean(axis=0) + _BEYOND * (rows[::-1] - u.mean(axis=0))
        yield member.run(state, larger)
        yield member.run(member.rest(rows[:1], problem.settle)[0], rows)
