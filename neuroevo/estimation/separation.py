"""The separation ratio graph (the thesis' sections 3.7.4 and 5.2.2.2)."""

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.problem import Problem
from neuroevo.model.member import Member

_BLOCK = 4_096


class Separation:
    """Each training pattern [u(k), 1, y(k-1)], or `most` of them at even steps, paired with the nearest other."""

    def __init__(self, problem: Problem, most: int | None = None) -> None:
        from scipy.spatial import KDTree  # A run that needs no graph should not pay for this import.

        self.problem = problem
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
        index = index[:: -(-len(index) // most) if most else 1]
        nearest, single = index.copy(), counts[index] == 1
        nearest[single] = KDTree(unique).query(unique[index[single]], k=[2])[1][:, 0]
        self.pairs = unique[[index, nearest]]
        """(2, patterns, inputs + 1 + outputs)"""

    def distances(self, member: Member) -> tuple[Array, Array]:
        """How far apart each pair is, and how far apart its states are one step after the washout."""
        run, state, pairs = self.problem.runs[0], member.zero_state(), self.pairs
        washout = run.pieces[0].start
        member.run(state, run.u[:washout], run.fed[:washout])
        recurrent, external = np.hsplit(member.weights, [member.units])
        drive = recurrent @ state[0, : member.units]
        distances = []
        for start in range(0, pairs.shape[1], _BLOCK):
            sums = pairs[:, start : start + _BLOCK] @ external.T + drive
            first, second = member.leak * member.activation(sums)
            distances.append(np.linalg.norm(first - second, axis=1))
        return np.linalg.norm(pairs[0] - pairs[1], axis=1), np.concatenate(distances)
