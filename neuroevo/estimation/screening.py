"""Choose a few members to stand for a large mix, and none that goes astray from another start or on other inputs.

Such a member has a second resting state, often at its clamp, and would pull the mean off for the rest of a run. No
measured output is needed to see it: on probing inputs, it parts from the others. The mean of those that do not is the
consensus. Members are then picked one at a time, each the one that brings their mean nearest to that (herding; Welling,
2009).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.problem import DIVERGED, Problem
from neuroevo.estimation.runs import Run
from neuroevo.estimation.selection import Selection
from neuroevo.model.dynamics import Dynamics

_SHORT_STARTS, _HISTORY, _SHORT_ROWS = 10, 10, 300
_LONG_STARTS, _ROWS = 5, 1_000
_STAIRCASES, _LEVELS = 3, 12
_BEYOND = 1.2  # times the inputs of the record
_ASTRAY = 3.0  # times as far from the median as the usual member
_ALIKE = 0.3  # of the best error on rows left out
_PICKS, _MOST_MEMBERS = 12, 8


def screened(problem: Problem, parts: Sequence[Selection], shares: Array) -> Selection:
    """The mix of `parts` by `shares` (parts, outputs), in a few members."""
    used = shares.any(axis=1)
    runs, held_out = _finite(np.array([part.held_out for part in parts])[used]), np.empty(problem.targets.shape)
    alike = _ALIKE * np.sqrt(np.min([problem.mean_squares(run) for run in runs], axis=0)) + 1e-12
    # Each fold's members are screened as the final ones are, so that the rows left out tell of the same method.
    for rows in (problem.target_folds == fold for fold in np.unique(problem.target_folds)):
        held_out[rows] = _consensus(runs[:, rows], shares[used], alike)[0]

    mixed = Selection.mix(parts, shares)
    products = np.zeros((problem.outputs, len(mixed.members), len(mixed.members)))
    for probe in zip(*(_probes(problem, member) for member in mixed.members), strict=True):
        runs = _finite(np.array(probe))
        consensus, usual = _consensus(runs, mixed.shares, alike)
        misses = ((runs - consensus) / usual).transpose(2, 0, 1)
        products += misses @ misses.transpose(0, 2, 1) / len(consensus)
    picks = _herded(products, mixed.shares > 0)
    kept = np.flatnonzero(picks.any(axis=1))
    return Selection(tuple(mixed.members[i] for i in kept), picks[kept] / picks.sum(axis=0), held_out)


def _finite(runs: Array) -> Array:
    return np.nan_to_num(runs, nan=DIVERGED).clip(-DIVERGED, DIVERGED)


def _consensus(runs: Array, shares: Array, alike: Array) -> tuple[Array, Array]:
    """The mean of the `runs` (members, rows, outputs) that are not astray, and the usual distance (outputs,).

    That is at least `alike`, as members may be the same.
    """
    distances = np.sqrt(np.mean((runs - _median(runs, shares[:, None])) ** 2, axis=1))
    usual = np.maximum(_median(distances, shares), alike)
    kept = shares * (distances <= _ASTRAY * usual)
    return np.einsum("mo,mro->ro", kept / kept.sum(axis=0), runs), usual


def _median(values: Array, weights: Array) -> Array:
    """Along the first axis, where `weights` sum to one. NumPy's weighted quantile loops over the others in Python."""
    order = values.argsort(axis=0)
    passed = np.take_along_axis(np.broadcast_to(weights, values.shape), order, axis=0).cumsum(axis=0)
    middle = np.take_along_axis(order, (passed >= 0.5).argmax(axis=0)[None], axis=0)
    return np.take_along_axis(values, middle, axis=0)[0]


def _herded(products: Array, allowed: np.ndarray) -> Array:
    """(members, outputs): how often each is picked. `products` (outputs, members, members) are of their misses."""
    picks = np.zeros(allowed.shape)
    for _ in range(_PICKS):
        for own, own_products, may in zip(picks.T, products, allowed.T, strict=True):
            chosen = picks.any(axis=1)
            if chosen.sum() >= _MOST_MEMBERS and (may & chosen).any():
                may = may & chosen
            growth = 2 * own_products @ own + own_products.diagonal()  # of the square of the summed misses
            own[np.where(may, growth, np.inf).argmin()] += 1
    return picks


def _probes(problem: Problem, member: Dynamics) -> Iterator[Array]:
    """Free runs after short histories, after long ones on larger inputs, and from rest, also on staircases."""
    for run, start in _starts(problem, _SHORT_STARTS):
        known = min(_HISTORY, len(run.u) - start - 1)
        history = np.maximum(np.arange(-problem.settle, known), 0) + start
        yield member.run(member.after(run.u[history], run.y[history]), run.u[start + known :][:_SHORT_ROWS])
    for place, (run, start) in enumerate(_starts(problem, _LONG_STARTS)):
        u, past = run.u[problem.settle :], slice(max(start - _ROWS, 0), start + 1)
        rows = (start - problem.settle + np.arange(min(_ROWS, 2 * len(u))) * (-1) ** place) % len(u)
        larger = u.mean(axis=0) + _BEYOND * (u[rows] - u.mean(axis=0))
        taps = problem.continued(run.u[past], larger)[-len(rows) :]
        yield member.run(member.after(run.u[past], run.y[past]), taps)
    u = problem.runs[0].u[problem.settle :]
    rest = member.rest(u[:1], problem.settle)[0]
    yield member.run(rest.copy(), u[:_ROWS])
    levels = np.array([run.u[start] for run, start in _starts(problem, _STAIRCASES * _LEVELS)])
    for stairs in np.split(np.random.default_rng(0).permutation(levels), _STAIRCASES):
        yield member.run(rest.copy(), problem.continued(u[:1], stairs.repeat(_ROWS // _LEVELS, axis=0))[1:])


def _starts(problem: Problem, count: int) -> Iterator[tuple[Run, int]]:
    """Rows that are spread evenly over all runs, each with its run."""
    ends = np.cumsum([len(run.u) - problem.settle for run in problem.runs])
    for row in np.linspace(0, ends[-1], count, endpoint=False).astype(int):
        index = int(np.searchsorted(ends, row, side="right"))
        yield problem.runs[index], int(len(problem.runs[index].u) - (ends[index] - row))
