"""The bootstrap filter on copies of an identified model, to whose outputs a drift adds.

That drift is linear and Gaussian, so each particle tracks it exactly. A sharp sensor therefore needs no more particles
than a noisy one.
"""

from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.filtering import drift
from neuroevo.filtering.weights import multiply_weights, spun
from neuroevo.model import kernels
from neuroevo.model.ensemble import Ensemble, Networks
from neuroevo.numerics.simd import kernel

_ROWS = 1_000  # At a time, since compiled code does not hear Ctrl-C.


class Cloud(NamedTuple):
    """Copies of a model, whose fed-back outputs get standard normal noise times `mixing` (outputs, outputs)."""

    states: Array  # (particles, *Ensemble.shape). With no particle, one follows `free`, which is then exact.
    u: Array
    free: Array  # (rows, outputs): the free run
    mixing: Array


class Filtered(NamedTuple):
    mean: Array  # (rows, outputs)
    variance: Array  # (rows, outputs), without a reading's noise
    log_likelihood: Array  # (rows,): of each reading


class _Belief(NamedTuple):
    """What the filter carries from row to row, and the drift that it assumes."""

    logs: Array  # (particles,): of the weights
    weights: Array
    drifts: Array  # (particles, outputs), in units of `sizes`
    variances: Array  # (outputs,): of those
    sizes: Array  # (1 + rows, outputs)
    memory: Array  # (outputs,)
    noise: Array


def step(model: Ensemble, cloud: Cloud, row: int, rng: np.random.Generator) -> Array:
    """Move the particles on, and return their outputs (particles, outputs)."""
    if not len(cloud.states):
        return cloud.free[row : row + 1].copy()
    return model.step(cloud.states, cloud.u[row : row + 1], _disturbance(cloud, rng))


@kernel
def _disturbance(cloud: Cloud, rng: np.random.Generator) -> Array:
    count, outputs = len(cloud.states), len(cloud.mixing)
    disturbance, half = np.zeros((count, outputs)), (count + 1) // 2
    for b in range(half):
        for i in range(outputs):
            draw = rng.standard_normal()
            for j in range(outputs):
                disturbance[b, j] += draw * cloud.mixing[i, j]
    # In opposite pairs, so that chance does not move the mean between measurements.
    for b in range(half, count):
        for j in range(outputs):
            disturbance[b, j] = -disturbance[b - half, j]
    return disturbance


def filtered(
    model: Ensemble, cloud: Cloud, y: Array, variance: Array, fitted: drift.Drift, rng: np.random.Generator
) -> Filtered:
    """Filter the readings `y`, where the drift has this `variance` (rows, outputs)."""
    count, outputs = max(len(cloud.states), 1), y.shape[1]
    sizes = np.sqrt(np.vstack([np.ones(outputs), variance]))
    carried = np.zeros(count), np.ones(count), np.zeros((count, outputs)), np.ones(outputs)
    belief = _Belief(*carried, sizes, fitted.memory.copy(), fitted.noise.copy())
    run = Filtered(np.zeros(y.shape), np.zeros(y.shape), np.zeros(len(y)))
    if isinstance(model, Networks):
        for start in range(0, len(y), _ROWS):
            _filter_networks(model.compiled, cloud, y, belief, run, start, rng)
    else:
        for row in range(len(y)):
            _resample(cloud, belief, rng)
            _weigh(step(model, cloud, row, rng), y, belief, run, row)
    return run


@kernel
def _filter_networks(
    compiled: Any, cloud: Cloud, y: Array, belief: _Belief, run: Filtered, start: int, rng: np.random.Generator
) -> None:
    for row in range(start, min(start + _ROWS, len(y))):
        _resample(cloud, belief, rng)
        if len(cloud.states):
            outputs = kernels.step(*compiled, cloud.states, cloud.u[row : row + 1], _disturbance(cloud, rng))
        else:
            outputs = cloud.free[row : row + 1].copy()
        _weigh(outputs, y, belief, run, row)


@kernel
def _resample(cloud: Cloud, belief: _Belief, rng: np.random.Generator) -> None:
    """If the effective sample size has fallen below half."""
    weights, count = belief.weights, len(belief.weights)
    if weights.sum() ** 2 < count / 2 * np.sum(weights * weights):
        survivors = spun(weights, count, rng.random())
        _keep(cloud.states.reshape(count, -1), survivors)
        _keep(belief.drifts, survivors)
        belief.logs[:], weights[:] = 0.0, 1.0


@kernel
def _weigh(outputs: Array, y: Array, belief: _Belief, run: Filtered, row: int) -> None:
    """Update the drifts and the weights by a row's readings, given the particles' `outputs`, and fill in `run`."""
    logs, weights, drifts, variances, sizes, memory, noise = belief
    count, factors, measured = len(weights), np.zeros(len(weights)), False
    for i in range(y.shape[1]):
        size, seen = sizes[row + 1, i], not np.isnan(y[row, i])
        kept, variance = drift.waited(variances[i], 1 / memory[i], sizes[row, i], size)
        variances[i], measured = variance, measured or seen
        for b in range(count):
            drifts[b, i] *= kept
            if seen:
                residual = y[row, i] - outputs[b, i]
                drifts[b, i], variances[i], gained = drift.read(drifts[b, i], variance, size, noise[i], residual)
                factors[b] += gained
            outputs[b, i] += size * drifts[b, i]
        run.variance[row, i] = size**2 * variances[i]
    if measured:
        run.log_likelihood[row] = multiply_weights(logs, factors, weights, weights.sum())[0]
    total = weights.sum()
    for i in range(y.shape[1]):
        for b in range(count):
            run.mean[row, i] += weights[b] / total * outputs[b, i]
        for b in range(count):
            run.variance[row, i] += weights[b] / total * (outputs[b, i] - run.mean[row, i]) ** 2


@kernel
def _keep(rows: Array, survivors: np.ndarray) -> None:
    """rows[:] = rows[survivors], which takes Numba seconds to compile."""
    old = rows.copy()
    for b, j in np.ndindex(rows.shape):
        rows[b, j] = old[survivors[b], j]
