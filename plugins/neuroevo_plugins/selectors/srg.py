"""The thesis' SRG selector (section 5.2.2.2), after the separation ratio graph."""

import functools

import numpy as np

import neuroevo as ne
from neuroevo_plugins.selectors.random import CANDIDATES, check, drawn


def select(context: ne.SelectorContext, candidates: int = CANDIDATES) -> ne.Selection:
    """Of the same networks, keep the one whose states lie as far apart as their inputs do."""
    members = drawn(context, candidates)
    measures = context.compare(members, functools.partial(_measure, ne.Separation(context.problem)))
    return context.problem.train(members[measures["srg"].argmin()])


vars(select).update(check=check, evolves=False, ignores=("stage2_generations", "stage2_population"))


def _measure(separation: ne.Separation, member: ne.Member) -> dict[str, float]:
    """Eq. 78. The error plays no part in the choice, and is recorded so that selectors can be compared."""
    patterns, states = separation.distances(member)
    return {"srg": float(np.abs(patterns - states).sum()), "rmse": separation.problem.score(member)}
