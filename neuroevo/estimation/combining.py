"""Rank trained candidates of any families, and combine them into one model."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation import parsimony, runaways, screening, stacking
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection


def losses(problem: Problem, parts: Sequence[Selection], handicaps: Mapping[str, float] = {}) -> Array:
    """(parts, outputs): their squared errors on rows left out, times the `handicaps` of their families by name."""
    errors = np.array([problem.errors(part.held_out) for part in parts])
    factors = [[handicaps.get(part.members[0].family, 1.0)] for part in parts]
    return stacking.losses(errors, problem.targets) * factors


def ranking(problem: Problem, parts: Sequence[Selection]) -> np.ndarray:
    """The positions of `parts`, best first, by their losses on rows left out."""
    return np.log(losses(problem, parts)).mean(axis=1).argsort(kind="stable")


def combined(
    problem: Problem, parts: Sequence[Selection], handicaps: Mapping[str, float], reference: Selection | None = None
) -> Selection:
    """The weighted mean of `parts`, by a few of their members, and none that goes astray.

    `handicaps` multiplies a family's loss, by its name. `reference` was fitted beside a noise model, and takes the
    place of the mean for each output on which that shows no clear lead.
    """
    parts = runaways.without_runaways(problem, parts)
    shares = stacking.shares(losses(problem, parts, handicaps), len(problem.targets))
    mixed = screening.screened(problem, parts, shares)
    return mixed if reference is None else parsimony.chosen(problem, mixed, reference)
