"""The thesis' Random selector (section 5.2.2.1)."""

import functools

import neuroevo as ne

CANDIDATES = 10


def select(context: ne.SelectorContext) -> ne.Selection:
    """Of ten random networks, keep the one with the lowest validation error."""
    members = [context.draw(index) for index in range(CANDIDATES)]
    measures = context.compare(members, functools.partial(_measure, context.problem))
    return context.problem.train(members[measures["rmse"].argmin()])


def _measure(problem: ne.Problem, member: ne.Member) -> dict[str, float]:
    return {"rmse": problem.score(member)}
