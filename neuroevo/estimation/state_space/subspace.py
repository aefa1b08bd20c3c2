"""A linear state-space model by subspace identification, as in N4SID (Van Overschee and De Moor, 1994).

With p(k) the inputs and outputs of the `depth` rows before row k, and uf(k) and yf(k) those of as many from k on:

1. Regress yf(k) = L p(k) + M uf(k) + constant. L p(k) is all that the past tells of the future.
2. The state x(k) = T p(k) is the `order` strongest principal components of that, each with unit variance.
3. Regress [x(k+1); y(k)] = [A B; C D] [x(k); u(k)] + constant.
"""

from collections.abc import Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.shooting import Stretch
from neuroevo.estimation.state_space.network import StateSpace
from neuroevo.estimation.state_space.stability import stable

_MOST_WINDOWS, _MOST_REGRESSORS = 4_000, 500
_LEAST_POWER = 1e-12  # Of a component that the rows do not hold.
_SYSTEM_RIDGE = 1e-8


def subspace(stretches: Sequence[Stretch], order: int, depth: int, ridge: float) -> StateSpace:
    """A stable model without tanh units or an observer. `ridge` is the penalty of step 1, for each row."""
    inputs, outputs = stretches[0].u.shape[1], stretches[0].y.shape[1]
    depth = _depth(order, depth, inputs, outputs)
    windows = _windows(stretches, depth)
    count = len(windows)
    if count <= order:
        raise np.linalg.LinAlgError("too few rows for this order")
    past = windows[:, :depth].reshape(count, -1)
    next_past = windows[:, 1 : depth + 1].reshape(count, -1)
    future_u = windows[:, depth:, :inputs].reshape(count, -1)
    future_y = windows[:, depth:, inputs:].reshape(count, -1)
    u, y = np.hsplit(windows[:, depth], [inputs])
    ones, mean = np.ones((count, 1)), past.mean(axis=0)

    of_past = _regress(np.hstack([past, future_u, ones]), future_y, ridge)[: past.shape[1]]
    projection = (past - mean) @ of_past

    powers, directions = np.linalg.eigh(projection.T @ projection / count)
    deviations = np.sqrt(np.maximum(powers[::-1][:order], _LEAST_POWER))
    to_state = of_past @ directions[:, ::-1][:, :order] / deviations

    sources = np.hstack([(past - mean) @ to_state, u, ones])
    system = _regress(sources, np.hstack([(next_past - mean) @ to_state, y]), _SYSTEM_RIDGE).T
    return stable(StateSpace(np.zeros((sources.shape[1], 0)), system, np.zeros((order, outputs))))


def integrating(stretches: Sequence[Stretch], order: int, depth: int, ridge: float) -> StateSpace:
    """`subspace` for the outputs' changes y(k) - y(k-1), and in front of its states an exact integrator for each."""
    changes = [np.diff(stretch.y, axis=0, prepend=stretch.y[:1]) for stretch in stretches]
    increments = np.vstack(changes).std(axis=0) + _LEAST_POWER
    changed = [each._replace(y=change / increments) for each, change in zip(stretches, changes, strict=True)]
    to_state, to_change = np.vsplit(subspace(changed, order, depth, ridge).system, [order])
    outputs = len(increments)
    to_output = np.hstack([np.eye(outputs), increments[:, None] * to_change])
    system = np.vstack([to_output, np.hstack([np.zeros((order, outputs)), to_state]), to_output])
    hidden, gain = np.zeros((system.shape[1], 0)), np.zeros((outputs + order, outputs))
    return StateSpace(hidden, system, gain, increments=increments)


def work(order: int, depth: int, inputs: int, outputs: int, rows: int) -> float:
    """The multiplications of step 1, which are nearly all."""
    regressors = _depth(order, depth, inputs, outputs) * (2 * inputs + outputs)
    return (min(rows, _MOST_WINDOWS) + regressors) * float(regressors) ** 2


def _depth(order: int, depth: int, inputs: int, outputs: int) -> int:
    """Less deep with many signals, but enough for the outputs to show each state."""
    return max(min(depth, _MOST_REGRESSORS // (2 * inputs + outputs)), order // outputs + 2)


def _windows(stretches: Sequence[Stretch], depth: int) -> Array:
    """(windows, 2 depth, inputs + outputs): the rows around each training row whose future holds no row left out."""
    stride = 1 + sum(len(stretch.u) for stretch in stretches) // _MOST_WINDOWS
    windows = []
    for u, fed, y, counted in stretches:
        trained = np.flatnonzero(counted.any(axis=1))
        present = trained[(trained >= depth) & (trained + depth <= len(u))][::stride]
        left_out = (~counted & ~np.isnan(fed)).any(axis=1)  # A gap does not count either, but is not fed back.
        present = present[~left_out[present[:, None] + np.arange(depth)].any(axis=1)]
        windows.append(np.hstack([u, y])[present[:, None] + np.arange(-depth, depth)])
    return np.concatenate(windows)


def _regress(sources: Array, targets: Array, ridge: float) -> np.ndarray:
    penalty = ridge * len(sources) * np.eye(sources.shape[1])
    return np.linalg.solve(sources.T @ sources + penalty, sources.T @ targets)
