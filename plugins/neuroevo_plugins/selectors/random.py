"""The thesis' Random selector (section 5.2.2.1)."""

import functools

import neuroevo as ne

CANDIDATES = 10


def select(context: ne.SelectorContext, candidates: int = CANDIDATES) -> ne.Selection:
    """Of some random networks, keep the one with the lowest validation error."""
    members = drawn(context, candidates)
    measures = context.compare(members, functools.partial(_measure, context.problem))
    return context.problem.train(members[measures["rmse"].argmin()])


def check(candidates: int = CANDIDATES) -> None:
    ne.whole_number("candidates", candidates, 1, 1_000)


vars(select).update(check=check, evolves=False, ignores=("stage2_generations", "stage2_population"))


def drawn(context: ne.SelectorContext, candidates: int) -> list[ne.Member]:
    return [context.draw(index) for index in range(candidates)]


def _measure(problem: ne.Problem, member: ne.Member) -> dict[str, float]:
    return {"rmse": problem.score(member)}
