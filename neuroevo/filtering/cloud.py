"""The bootstrap filter on copies of an identified model, to whose outputs a drift adds.

That drift is linear and Gaussian, so each particle tracks it exactly. A sharp sensor therefore needs no more particles
than a noisy one.
"""

from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.filtering import drift
from neuroevo.filtering.weights import multiply_weights, spun
from neuroevo.model import kernels
from neuroevo.numerics.simd import kernel

_ROWS = 1_000  # At a time, since compiled code does not hear Ctrl-C.


class Cloud(NamedTuple):
    """Copies of a model, whose fed-back outputs get standard normal noise times `mixing` (outputs, outputs)."""

    model: tuple[Array, np.ndarray, Array, Array]  # `Model.compiled`
    states: Array  # (particles, members, width). With no particle, one follows `free`, which is then exact.
    u: Array
    free: Array  # (rows, outputs): the free run
    mixing: Array


class Run(NamedTuple):
    mean: Array  # (rows, outputs)
    variance: Array  # (rows, outputs), without a reading's noise
    log_likelihood: Array  # (rows,): of each reading


@kernel
def step(cloud: Cloud, row: int, rng: np.random.Generator) -> Array:
    """Move the particles on, and return their outputs (particles, outputs)."""
    count, outputs = len(cloud.states), len(cloud.mixing)
    if not count:
        return cloud.free[row : row + 1].copy()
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
    return kernels.step(*cloud.model, cloud.states, cloud.u[row : row + 1], disturbance)


def filtered(cloud: Cloud, y: Array, variance: Array, fitted: drift.Drift, rng: np.random.Generator) -> Run:
    """Filter the readings `y`, where the drift has this `variance` (rows, outputs)."""
    count, outputs = max(len(cloud.states), 1), y.shape[1]
    sizes, memory, noise = np.sqrt(np.vstack([np.ones(outputs), variance])), fitted.memory.copy(), fitted.noise.copy()
    carried = np.zeros(count), np.ones(count), np.zeros((count, outputs)), np.ones(outputs)
    run = Run(np.zeros(y.shape), np.zeros(y.shape), np.zeros(len(y)))
    for start in range(0, len(y), _ROWS):
        _filter(cloud, y, sizes, memory, noise, *carried, run, start, rng)
    return run


@kernel
def _filter(
    cloud: Cloud,
    y: Array,
    sizes: Array,
    memory: Array,
    noise: Array,
    logs: Array,
    weights: Array,
    drifts: Array,
    variances: Array,
    run: Run,
    start: int,
    rng: np.random.Generator,
) -> None:
    count, factors = len(weights), np.empty(len(weights))
    for row in range(start, min(start + _ROWS, len(y))):
        if weights.sum() ** 2 < count / 2 * np.sum(weights * weights):
            survivors = spun(weights, count, rng.random())
            _keep(cloud.states.reshape(count, -1), survivors)
            _keep(drifts, survivors)
            logs[:], weights[:] = 0.0, 1.0
        outputs, measured, factors[:] = step(cloud, row, rng), False, 0.0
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
