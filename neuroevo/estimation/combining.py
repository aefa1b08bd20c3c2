"""Rank trained candidates of any families, and combine them into one model."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation import parsimony, screening, stacking
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection

_LARGEST_ERROR = 1e6  # Scaled. The square of a run that diverged must stay finite.


def ranking(problem: Problem, parts: Sequence[Selection]) -> np.ndarray:
    """The positions of `parts`, best first, by their losses on rows left out."""
    losses = stacking.losses(_errors(problem, parts))
    return np.log(losses).mean(axis=1).argsort(kind="stable")


def combined(
    problem: Problem, parts: Sequence[Selection], handicaps: Mapping[str, float], reference: Selection | None = None
) -> Selection:
    """The weighted mean of `parts`, without the members that go astray.

    `handicaps` multiplies a family's loss, by its name. `reference` was fitted beside a noise model, and takes the
    place of the mean for each output on which that shows no clear lead.
    """
    families = [part.members[0].family for part in parts]
    shares = stacking.shares(_errors(problem, parts), families, handicaps)
    mixed = screening.screened(problem, parts, shares)
    return mixed if reference is None else parsimony.chosen(problem, mixed, reference)


def _errors(problem: Problem, parts: Sequence[Selection]) -> Array:
    runs = np.array([part.held_out for part in parts])
    return np.nan_to_num(runs - problem.targets).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
