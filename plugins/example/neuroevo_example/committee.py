"""A selector that returns several members."""

import numpy as np

import neuroevo as ne


def select(context: ne.SelectorContext, seats: int = 3) -> ne.Selection:
    """Of a population of random networks, average the `seats` with the lowest validation error."""
    problem = context.problem
    members = [context.draw(index) for index in range(context.settings.stage2_population)]
    errors = context.compare(members, lambda member: {"rmse": problem.score(member)})["rmse"]
    best = np.argsort(errors)[: np.clip(np.isfinite(errors).sum(), 1, seats)]  # No seat for one that diverged.
    return ne.Selection.mix([problem.train(members[index]) for index in best])
