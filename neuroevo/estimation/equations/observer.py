"""The gain by which readings correct the states: a steady Kalman filter for the equations' mean slopes.

How much the states stray, beside how much the sensors do, is unknown. So filters for many such ratios run on the log
side by side, with the noise on all states or on each alone, and their errors choose.
"""

import contextlib
from dataclasses import replace

import numpy as np
import scipy.linalg

from neuroevo.arrays import Array
from neuroevo.model.equations.dynamics import FittedEquations, Observer

_RATIOS = 10.0 ** np.arange(-3, 3.1, 0.5)  # Of the standard deviations of process and sensor noise, both scaled.
_POINTS, _MOST_ROWS = 24, 6_000
_FORGETTING = 1 - 1e-6  # A state that neither shows nor dies out would leave Riccati's equation no solution.
_PRICE = 2.0  # In twice the log-likelihood. The fastest filter within this of the best is taken.
_TRANSIENT = 20  # One row in so many, at the start, only shows how wrong the initial state was.
_LEAST_NOISE = 1e-6


def blind(states: int, outputs: int) -> Observer:
    return Observer(np.zeros((states, outputs)), np.zeros(states), np.ones(outputs), np.ones(outputs), np.zeros(states))


def with_observer(member: FittedEquations, start: Array, u: Array, y: Array) -> FittedEquations:
    """For a scaled record that follows the state `start` (1, width)."""
    u, y = u[:_MOST_ROWS], y[:_MOST_ROWS]
    n, outputs = member.order, member.outputs
    errors = y - member.run(start.copy(), u)
    steps = [np.diff(column[~np.isnan(column)]) for column in errors.T]
    sensors = np.maximum([np.sqrt(np.mean(each**2) / 2) if len(each) else 1.0 for each in steps], _LEAST_NOISE)

    # The filter's state is the states and then the outputs. The noise enters before a step.
    a = _mean_slopes(member, start, u) * _FORGETTING
    c, r = np.eye(n + outputs)[n:], np.diag(sensors**2)
    filters = [blind(n, outputs)._replace(sensor_noise=sensors, innovation=sensors)]
    for direction in np.unique(np.vstack([np.ones(n), np.eye(n)]), axis=0):
        for ratio in _RATIOS:
            noise = direction * ratio * sensors.min()
            entering = a[:, :n] * noise
            with contextlib.suppress(np.linalg.LinAlgError, ValueError), np.errstate(all="ignore"):
                p = scipy.linalg.solve_discrete_are(a.T, c.T, entering @ entering.T, r)
                variance = p[n:, n:] + r
                gain = np.linalg.solve(variance, p[n:, :n]).T
                left = np.abs(p[:n, :n] - gain @ p[n:, :n]).diagonal()
                filters.append(Observer(gain, noise, sensors, np.sqrt(variance.diagonal()), np.sqrt(left)))

    gains = np.array([each.gain for each in filters])
    missed = member.tracked(start.repeat(len(filters), axis=0), u[:, None], y[:, None], gains) - y[:, :, None]
    missed[: len(u) // _TRANSIENT] = np.nan
    counts = np.sum(~np.isnan(missed[:, :, 0]), axis=0)
    variances = np.nansum(missed**2, axis=0).T / np.maximum(counts, 1) + _LEAST_NOISE**2
    deviances = np.log(variances) @ counts
    speeds = np.linalg.norm(gains, axis=(1, 2))
    best = int(np.where(deviances <= deviances.min() + _PRICE, speeds, -1).argmax())
    innovation = np.where(counts, np.sqrt(variances[best]), 1.0)

    # The log seldom shows just where the noise enters, so its size is the mean over all filters, by their likelihood.
    _, process_noise, sensor_noise, expected, state_error = map(np.array, zip(*filters, strict=True))
    factors = np.sqrt(variances) / expected
    common, odds = np.median(factors, axis=1, keepdims=True), np.exp((deviances.min() - deviances) / 2)
    process_noise, sensor_noise, state_error = (
        np.sqrt(np.average(each**2, axis=0, weights=odds))
        for each in (process_noise * common, sensor_noise * factors, state_error * common)
    )
    observer = Observer(gains[best], process_noise, sensor_noise, innovation, state_error)
    return replace(member, observer=observer)


def _mean_slopes(member: FittedEquations, start: Array, u: Array) -> Array:
    """Of the next states and outputs by the present ones, along the free run."""
    kept = np.r_[: member.order, member.width - member.outputs : member.width]
    state, slopes = start.copy(), []
    for rows in np.array_split(u, min(_POINTS, len(u))):
        member.run(state, rows)
        slopes.append(member.tangent(state[0], rows[-1]).a[np.ix_(kept, kept)])
    return np.mean(slopes, axis=0)
