"""From a point of the ranges to the optimum nearest it, with an integrator that is accurate there.

The error of a long free run has many optima, as a wrong frequency or drift soon puts it out of step. So the first
steps see only the start of each record, and later ones more and more of it.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.equations.fit import Fit, Rows, Simulator
from neuroevo.model.equations.integration import MAX_STEPS, METHODS, Scheme

_SEARCHED_ROWS, _SEARCHED_RECORDS = 4_000, 4
_SHOWN = 0.5  # The searched rows must hold this share of each output's range.
_SHARES, _STEPS = (0.2, 1.0), 12  # Of the searched rows, and the steps on each.
_ROUGH, _ROUGH_STEPS = 1e-2, 8  # The search's tolerance, and its most steps in a row.
_GROWTH, _FINAL_STEPS, _POLISHING_STEPS = 3, 40, 3
_ROUNDS, _SETTLED = 6, 0.01  # Rounds of final steps end when one gains less than this share of the squared error.
_BESIDE_THE_FIT = 0.03  # The integrator's error until the last steps, as a share of the fit's.
_DETOUR = 0.95
BOLD = 10.0
"""A first damping that holds back only what the log says nothing of. Near an optimum, more would stall in a valley."""
_MOST_WORK = 1e8  # Instructions of one run, which bound the steps in a row on a long log.


def integrated(fit: Fit, tolerance: float, most_steps: int) -> tuple[Fit, float]:
    """With the cheapest scheme that holds the `tolerance`, or else the most accurate one; and its error.

    That is the RMS over the rows as a share of each output's deviation, and is taken as twice the change that halving
    the step makes. It is a bound for any order of convergence from 1 up, which is what jumps leave.
    """
    if fit.simulator.system.equations.discrete:
        return fit, 0.0
    run = functools.cache(lambda scheme: replace(fit, scheme=scheme).simulated())
    schemes = [Scheme(method, 2**power) for method in METHODS for power in range(most_steps.bit_length())]
    errors = {}
    for scheme in sorted(schemes, key=fit.simulator.cost):
        if not np.isfinite(run(scheme)[-1]).all():
            continue
        change = run(scheme) - run(scheme._replace(steps=2 * scheme.steps))
        errors[scheme] = np.nan_to_num(2 * np.sqrt(np.mean(change**2, axis=0).max()), nan=np.inf, posinf=np.inf)
        if errors[scheme] <= tolerance:
            break
    best = min(errors, key=errors.__getitem__, default=fit.scheme)
    return fit if best == fit.scheme else replace(fit, scheme=best), float(errors.get(best, np.inf))


def searched(simulator: Simulator, records: Sequence[Rows], shared: Array, rng: np.random.Generator) -> Fit:
    """A few steps from the weights `shared` and a random initial state, on the first rows of the first records."""
    records = [rows.first(_searched_rows(rows, len(records))) for rows in records[:_SEARCHED_RECORDS]]
    fit = Fit(simulator, records, np.concatenate([shared, np.tile(rng.random(simulator.order), len(records))]))
    for share in _SHARES:
        fit = replace(fit, records=[rows.first(int(np.ceil(share * len(rows.u)))) for rows in records])
        fit = integrated(fit, _ROUGH, _ROUGH_STEPS)[0].improved(_STEPS)
    # The steps may have led to where the integrator's own error helps the fit.
    checked = integrated(fit, _ROUGH, _ROUGH_STEPS)[0]
    return checked.improved(_STEPS) if checked.scheme != fit.scheme else fit


def finished(fit: Fit, records: Sequence[Rows]) -> Fit:
    """The optimum on all of `records` from a `searched` fit, with an integrator that is accurate beside it."""
    rows = max(len(each.u) for each in fit.records)
    starts = [_start(fit, each.first(rows)) for each in records[len(fit.records) :]]
    fit = replace(fit, weights=np.concatenate([fit.weights, *starts]))
    while (rows := _GROWTH * rows) < max(len(each.u) for each in records):
        fit = replace(fit, records=[each.first(rows) for each in records]).improved(_STEPS)
    fit = replace(fit, records=records).improved(_STEPS)
    for _ in range(_ROUNDS):
        before = fit.loss()
        if not np.isfinite(before):
            raise np.linalg.LinAlgError("the equations blow up")
        tolerance = max(_BESIDE_THE_FIT * np.sqrt(fit.mean_squares().min()), fit.simulator.system.equations.tolerance)
        fit = integrated(fit, tolerance, _affordable_steps(fit))[0]
        # The error of the outputs' changes has other local optima, so a detour by it may lead out of one.
        detour = fit.improved(_STEPS, whitening=_DETOUR, damping=BOLD)
        fit = min((each.improved(_FINAL_STEPS, damping=BOLD) for each in (fit, detour)), key=Fit.loss)
        if fit.loss() > before - _SETTLED:
            break
    return fit


def polished(fit: Fit) -> tuple[Fit, float]:
    """A `finished` fit with an integrator that holds the equations' own tolerance, and that integrator's error."""
    accurate, error = integrated(fit, fit.simulator.system.equations.tolerance, _affordable_steps(fit))
    return fit if accurate.scheme == fit.scheme else accurate.improved(_POLISHING_STEPS, damping=BOLD), error


def _affordable_steps(fit: Fit) -> int:
    work = fit.simulator.cost(Scheme()) * sum(len(each.u) for each in fit.records)
    return int(np.clip(_MOST_WORK / work, _ROUGH_STEPS, MAX_STEPS))


def _start(fit: Fit, rows: Rows) -> Array:
    """Another record's initial state: the best of many, under the weights that the others share."""
    simulator = fit.simulator
    points = np.tile(fit.weights[fit.positions(0)], (64, 1))
    points[1:, simulator.shared :] = np.random.default_rng(0).random((len(points) - 1, simulator.order))
    errors = (simulator.run(points, rows.u, fit.scheme) - rows.y[:, :, None])[rows.counted]
    return points[np.nan_to_num(np.sum(errors**2, axis=0), nan=np.inf).argmin(), simulator.shared :]


def _searched_rows(rows: Rows, records: int) -> int:
    """A record's share of them, or more if it starts with a long rest."""
    fewest = _SEARCHED_ROWS // min(records, _SEARCHED_RECORDS)
    if len(rows.u) <= fewest:
        return len(rows.u)
    y = np.where(rows.counted, rows.y, np.nan)
    spans = np.nan_to_num(np.fmax.accumulate(y) - np.fmin.accumulate(y))
    return max(fewest, 2 * int(np.all(spans >= _SHOWN * spans[-1], axis=1).argmax()))
