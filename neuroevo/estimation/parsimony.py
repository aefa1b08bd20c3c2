"""Choose, for each output, between the ensemble and a process model that was fitted beside a noise model.

A network that is trained on its free run also fits unmeasured loads: as slow responses that the plant does not have,
and under feedback as the controller's inverse. Both lower its error on rows left out. So where the two disagree, the
ensemble must show a lead that a load cannot fake, as in Hausman's (1978) test of an efficient estimate.
"""

import numpy as np

from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection

_AGREE = 0.12  # Gains that differ by less than this share of the largest.
_CLOSE = 0.75  # Where they agree, and the ensemble has over this share of the free run's variance, both are averaged.
_LONGEST = 2_000  # rows
_ONE_STEP = 0.8  # An ensemble that knows more of the plant has at most this share of the one-step error variance,
_FREE_RUN = 0.5  # or this share of the free run's,
_FAKED = 4  # times this power of the share of an input that is no echo.


def chosen(problem: Problem, ensemble: Selection, process: Selection) -> Selection:
    if problem.is_step_test:
        return process
    free_run, one_step = problem.variances(ensemble.held_out) / problem.variances(process.held_out)
    leads = (one_step < _ONE_STEP) | (free_run < _FREE_RUN * (1 - problem.echo) ** _FAKED)
    if leads.all():
        return ensemble
    gains = _gains(problem, process)
    disagree = np.abs(_gains(problem, ensemble) - gains).max(axis=0) > _AGREE * np.abs(gains).max(axis=0)
    replaced = disagree | (problem.echo > 0) | (free_run >= 1)
    share = np.select([leads, replaced, free_run > _CLOSE], [0.0, 1.0, 0.5], 0.0)
    return Selection.mix([ensemble, process], np.array([1 - share, share]))


def _gains(problem: Problem, selection: Selection) -> np.ndarray:
    """(inputs, outputs), scaled: between where a step of each input to either side of its mean has led."""
    sources = np.array([source for source, _ in problem.delays])
    rows = min(len(problem.targets), _LONGEST)
    gains = np.zeros((sources.max() + 1, problem.outputs))
    for member, share in zip(selection.members, selection.shares, strict=True):
        rest = member.rest(np.zeros((1, len(sources))), problem.settle)[0]
        for source, gain in enumerate(gains):
            step = np.tile(1.0 * (sources == source), (rows, 1))
            above, below = (member.run(rest.copy(), sign * step)[rows // 2 :].mean(axis=0) for sign in (1, -1))
            gain += share * (above - below) / 2
    return gains
