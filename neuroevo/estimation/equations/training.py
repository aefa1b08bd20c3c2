"""From the search's best point to a model: the optimum, its intervals, its observer, and its runs on rows left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.scaling import Scaling
from neuroevo.estimation.equations import descent, learning, observer
from neuroevo.estimation.equations.fit import Fit, Rows, records_of
from neuroevo.estimation.equations.learning import NetworkSize
from neuroevo.estimation.equations.uncertainty import Uncertainty
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection
from neuroevo.model.equations.dynamics import Findings, FittedEquations

_REFIT_STEPS = 8
_WORTH_IT = 0.9  # A network must leave less than this share of the equations' error on rows left out.


def fitted_records(problem: Problem) -> list[Rows]:
    """Those of the final fit. A single fold is the validation rows, which are never trained on."""
    return records_of(problem, None if problem.folds > 1 else 0)


def train(problem: Problem, start: Fit, size: NetworkSize | None, rng: np.random.Generator) -> Selection:
    """From a fit that `descent.searched` gave. It raises `LinAlgError` if the equations blow up on the other rows."""
    rough = descent.finished(start, fitted_records(problem))
    fit, error = descent.polished(rough)
    uncertainty = Uncertainty(fit)
    initial = np.array([fit.values(i)[fit.simulator.shared :] for i in range(len(fit.records))])
    findings = Findings(uncertainty.intervals(), initial, (*uncertainty.remarks(), *_inaccuracy(fit, error)))
    member = _member(problem, fit, findings)

    fits = [rough]
    if problem.folds > 1:
        fits = [replace(rough, records=records_of(problem, fold)) for fold in range(problem.folds)]
        fits = [each.improved(_REFIT_STEPS, damping=descent.BOLD) for each in fits]
    by_fold = [replace(member, values=each.values()[: len(member.values)], scheme=each.scheme) for each in fits]
    alone = Selection((member,), np.ones((1, problem.outputs)), problem.free_run(by_fold))
    return _with_network(problem, alone, fits, by_fold, size, rng) if size else alone


def _with_network(
    problem: Problem,
    alone: Selection,
    fits: Sequence[Fit],
    by_fold: Sequence[FittedEquations],
    size: NetworkSize,
    rng: np.random.Generator,
) -> Selection:
    """The last fold chooses how to train. The model then has the mean of the folds' networks, if they did better."""
    start = learning.untrained(fits[-1], size, rng)

    def trained(fold: int, plan: learning.Plan) -> FittedEquations:
        return replace(by_fold[fold], network=learning.trained(fits[fold], start, plan))

    tried = {plan: trained(-1, plan) for plan in learning.PLANS}
    plan = min(tried, key=lambda plan: problem.error(problem.free_run([*by_fold[:-1], tried[plan]])))
    members = [*(trained(fold, plan) for fold in range(problem.folds - 1)), tried[plan]]
    held_out = problem.free_run(members)

    (member,) = alone.members
    assert isinstance(member, FittedEquations)
    share = problem.error(held_out) / max(problem.error(alone.held_out), 1e-300)
    if share < _WORTH_IT:
        member = replace(member, network=learning.mean_of([each.network for each in members if each.network]))
        said = f"A network beside the equations takes {1 - share:.0%} off their error on rows left out, and was kept."
    else:
        held_out, said = (
            alone.held_out,
            "A network beside the equations gains too little on rows left out, and was dropped.",
        )
    findings = member.findings._replace(remarks=(*member.findings.remarks, said))
    return Selection((replace(member, findings=findings),), alone.shares, held_out)


def _inaccuracy(fit: Fit, error: float) -> list[str]:
    tolerance = fit.simulator.system.equations.tolerance
    if error <= tolerance:
        return []
    return [
        f"With {fit.scheme.steps:,} steps a row, the integrator's error is {error:.1g} of an output's deviation, and "
        f"the tolerance is {tolerance:g}. Write a jump as a steep tanh, or give a wider tolerance under [integration]."
    ]


def _member(problem: Problem, fit: Fit, findings: Findings) -> FittedEquations:
    """Its observer is tuned on the longest record."""
    simulator, states = fit.simulator, fit.simulated(states=True)
    member = FittedEquations(
        simulator.system,
        fit.values()[: simulator.shared],
        fit.scheme,
        problem.input_scaling,
        problem.output_scaling,
        Scaling(states.mean(axis=0), _spans(states)),
        problem.clamp,
        observer.blind(simulator.order, problem.outputs),
        findings,
    )
    longest = int(np.argmax([rows.counted.sum() for rows in fit.records]))
    u, y, counted = fit.records[longest]
    u, y = problem.input_scaling.apply(u), np.where(counted, y, np.nan)
    start = member.after(u[:1], np.full_like(y[:1], np.nan))
    start[0, : simulator.order] = member.state_scaling.apply(findings.initial_states[longest])
    return observer.with_observer(member, start, u[1:], y[1:])


def _spans(states: Array) -> Array:
    """Each one's standard deviation, or for one that stands still its size."""
    deviations, sizes = states.std(axis=0), np.abs(states).max(axis=0)
    return np.where(deviations > 1e-9 * sizes, deviations, np.where(sizes > 0, sizes, 1.0))
