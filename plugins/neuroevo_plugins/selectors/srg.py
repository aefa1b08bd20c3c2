"""The thesis' SRG selector (section 5.2.2.2), after the separation ratio graph."""

import functools

import numpy as np
from scipy.spatial import KDTree

import neuroevo as ne
from neuroevo_plugins.selectors.random import CANDIDATES

_BLOCK = 4_096


def select(context: ne.SelectorContext) -> ne.Selection:
    """Of the same ten networks, keep the one whose states lie as far apart as their inputs do."""
    members = [context.draw(index) for index in range(CANDIDATES)]
    measures = context.compare(members, functools.partial(_measure, context.problem, neighbours(context.problem)))
    return context.problem.train(members[measures["srg"].argmin()])


def neighbours(problem: ne.Problem) -> np.ndarray:
    """(2, rows, inputs + 1 + outputs): each training pattern [u(k), 1, y(k-1)], and the nearest other one."""
    patterns = np.vstack(
        [
            np.column_stack([run.u[1:], np.ones(len(run.u) - 1), run.fed[:-1]])[
                max(piece.start - 1, 0) : piece.stop - 1
            ]
            for run in problem.runs
            for piece in run.pieces
            if not piece.validation
        ]
    )
    # A pattern that occurs twice is its own neighbour. The tree would take quadratic time to say so.
    unique, index, counts = np.unique(patterns, axis=0, return_inverse=True, return_counts=True)
    nearest = KDTree(unique).query(unique, k=[2])[1][:, 0]
    return np.array([patterns, unique[np.where(counts > 1, np.arange(len(unique)), nearest)[index]]])


def separations(problem: ne.Problem, pairs: np.ndarray, member: ne.Member) -> tuple[np.ndarray, np.ndarray]:
    """How far apart each pair is, and how far apart its states are one step after the washout."""
    run, state = problem.runs[0], member.zero_state()
    washout = run.pieces[0].start
    member.run(state, run.u[:washout], run.fed[:washout])
    recurrent, external = np.hsplit(member.weights, [member.units])
    drive = recurrent @ state[0, : member.units]
    distances = []
    for start in range(0, pairs.shape[1], _BLOCK):
        sums = pairs[:, start : start + _BLOCK] @ external.T + drive
        first, second = member.leak * np.where(member.linear, sums, np.tanh(sums))
        distances.append(np.linalg.norm(first - second, axis=1))
    return np.linalg.norm(pairs[0] - pairs[1], axis=1), np.concatenate(distances)


def _measure(problem: ne.Problem, pairs: np.ndarray, member: ne.Member) -> dict[str, float]:
    """Eq. 78. The error plays no part in the choice, and is recorded so that selectors can be compared."""
    patterns, states = separations(problem, pairs, member)
    return {"srg": float(np.abs(patterns - states).sum()), "rmse": problem.score(member)}
