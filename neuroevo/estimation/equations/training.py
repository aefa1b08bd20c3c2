"""From the search's best point to a model: the optimum, its intervals, its observer, and its runs on rows left out."""

import contextlib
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
from neuroevo.model.equations.dynamics import Findings, FittedEquations, signature

_REFIT_STEPS = 8
_RIVALS, _NEAR = 10, 0.1  # Random starts, and the share of the squared error by which the best may be worse.
_WORTH_IT = 0.9  # A network must leave less than this share of an error on rows left out, and add to none.


def fitted_records(problem: Problem) -> list[Rows]:
    """Those of the final fit. A single fold is the validation rows, which are never trained on."""
    return records_of(problem, None if problem.folds > 1 else 0)


def train(problem: Problem, start: Fit, size: NetworkSize | None, rng: np.random.Generator) -> Selection:
    """From a fit that `descent.searched` gave. It raises `LinAlgError` if the equations blow up on the other rows."""
    rough = descent.finished(start, fitted_records(problem))
    uncertainty = Uncertainty(rough)
    if rival := _rival(start, uncertainty, rng):
        rough, rival = sorted([rough, rival], key=Fit.loss)
    fit, error = descent.polished(rough)
    uncertainty = uncertainty if uncertainty.fit is fit else Uncertainty(fit)
    remarks = (*uncertainty.of_rival(rival), *uncertainty.remarks(), *_inaccuracy(fit, error))
    initial = np.array([fit.values(i)[fit.simulator.shared :] for i in range(len(fit.records))])
    first_rows = np.array([signature(run.u[:1], run.y[:1])[0] for run in problem.runs])
    findings = Findings(uncertainty.intervals(), uncertainty.of_states(), initial, first_rows, remarks)
    member = _member(problem, fit, findings)

    fits = [rough]
    if problem.folds > 1:
        fits = [replace(rough, records=records_of(problem, fold)) for fold in range(problem.folds)]
        fits = [each.improved(_REFIT_STEPS, damping=descent.BOLD) for each in fits]
    by_fold = [replace(member, values=each.values()[: len(member.values)], scheme=each.scheme) for each in fits]
    alone = Selection((member,), np.ones((1, problem.outputs)), problem.free_run(by_fold))
    return _with_network(problem, alone, fits, by_fold, size, rng) if size else alone


def _rival(start: Fit, optimum: Uncertainty, rng: np.random.Generator) -> Fit | None:
    """Another optimum that may be as good, as where two time constants can change places. No slope would show it."""
    simulator, records = start.simulator, optimum.fit.records
    others = [descent.searched(simulator, records, rng.random(simulator.shared), rng) for _ in range(_RIVALS)]
    apart = [each for each in others if optimum.apart(each).any()]
    best = min(apart, key=Fit.loss, default=None)
    with contextlib.suppress(np.linalg.LinAlgError):
        if best and best.loss() < start.loss() + _NEAR:
            return descent.finished(best, records)
    return None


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
    plan = min(tried, key=lambda plan: np.prod(_errors(problem, problem.free_run([*by_fold[:-1], tried[plan]]))))
    members = [*(trained(fold, plan) for fold in range(problem.folds - 1)), tried[plan]]
    held_out = problem.free_run(members)

    (member,) = alone.members
    assert isinstance(member, FittedEquations)
    shares = _errors(problem, held_out) / _errors(problem, alone.held_out)
    if shares.min() < _WORTH_IT and shares.max() < 1:
        member = replace(member, network=learning.mean_of([each.network for each in members if each.network]))
        said = (
            f"A network beside the equations was kept. On rows left out, it takes {1 - shares[0]:.0%} off the outputs' "
            f"error, and {1 - shares[1]:.0%} off that of their changes."
        )
    else:
        held_out, said = (
            alone.held_out,
            "A network beside the equations gains too little on rows left out, and was dropped.",
        )
    findings = member.findings._replace(remarks=(*member.findings.remarks, said))
    return Selection((replace(member, findings=findings),), alone.shares, held_out)


def _errors(problem: Problem, held_out: Array) -> Array:
    """The RMS error of a run, and the mean one of its changes. An integrator's drift swamps all else in the first."""
    errors = [column[~np.isnan(column)] for column in (held_out - problem.targets).T]
    changes = [np.diff(each) for each in errors]
    # A few large changes are only where one fold's run ends and the next one starts.
    sizes = [
        np.mean([np.sqrt(np.mean(each**2)) for each in errors]),
        np.mean([np.abs(each).mean() for each in changes]),
    ]
    return np.array(sizes) + 1e-300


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
