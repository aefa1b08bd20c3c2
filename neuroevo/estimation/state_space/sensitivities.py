"""The compiled run of a state-space network, and of its derivatives by the weights."""

from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.activations import CUBE, CUBE_LIMIT, CURVES, HYPERBOLA, TANH, cube, hyperbola
from neuroevo.numerics.readout import add_gram
from neuroevo.numerics.simd import LANES, inner, kernel, load, maximum, minimum, multiply, splat, store, tanh, zeros

_BLOCK = 128  # rows of J
_STATE_LIMIT = 1e9
_CURVES = len(CURVES)


@inner
def _add_row(target: Array, i: int, column: int, source: Array, j: int, scale: Any) -> None:
    """target[i, column:] += scale * source[j], whose padding is zero."""
    for c in range(0, source.shape[1], LANES):
        store(target, i, column + c, load(target, i, column + c) + load(source, j, c) * scale)


@inner
def _product(vector: Array, i: int, first: int, count: int, matrix: Array, row: int, column: int) -> Any:
    """One vector of vector[i, first : first + count] @ matrix[row : row + count], in two sums that overlap in time."""
    even = odd = splat(0.0)
    for j in range(0, count - 1, 2):
        even += load(matrix, row + j, column) * vector[i, first + j]
        odd += load(matrix, row + j + 1, column) * vector[i, first + j + 1]
    if count % 2:
        even += load(matrix, row + count - 1, column) * vector[i, first + count - 1]
    return even + odd


@inner
def _activate(drive: Any, has: Array, j: int, values: Array) -> None:
    """Put a vector of units' values in values[0, j:], and their slopes in values[1, j:]. `has` marks each's curve."""
    level, bend = tanh(drive), hyperbola(drive)
    bounded = maximum(minimum(drive, CUBE_LIMIT), -CUBE_LIMIT)
    of_tanh, of_hyperbola, of_cube = load(has, TANH, j), load(has, HYPERBOLA, j), load(has, CUBE, j)
    store(values, 0, j, of_tanh * level + of_hyperbola * bend + of_cube * cube(drive))
    unclipped = maximum(1.0 - 1e30 * (drive - bounded) * (drive - bounded), 0.0)  # 1 or 0
    slope = of_tanh * (1.0 - level * level) + of_hyperbola * drive / (bend + 1.0)
    store(values, 1, j, slope + of_cube * unclipped * 3.0 * bounded * bounded)


@kernel
def _padded(matrix: Array) -> Array:
    copy = zeros(len(matrix), -(-matrix.shape[1] // LANES) * LANES)
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            copy[i, j] = matrix[i, j]
    return copy


@kernel
def run(
    curve: np.ndarray,
    hidden: Array,
    system: Array,
    gain: Array,
    u: Array,
    fed: Array,
    y: Array,
    counts: Array,
    whitening: float,
    share: float,
    gram: Array,
) -> Array:
    """Run the network. If `gram` has rows, carry the state's derivatives along, and add the outputs' rows to it.

    With F = d[x(k+1); y(k)] / dx(k), the sensitivities S(k) = dx(k) / dweights follow the recurrence

        d[x(k+1); y(k)] / dweights = F S(k) + the weights' direct effect

    from which the observer takes `gain` times the rows of y(k), where that is fed back. The column of the error takes
    every row, and the others an even `share` of them.
    """
    (order, outputs), (sources, units), (height, length) = gain.shape, hidden.shape, system.shape
    to_hidden, to_next = _padded(hidden[:, :]), _padded(system.T)
    of_hidden, of_state = _padded(system[:, :units]), _padded(system[:, units : units + order])
    hidden_of_state, has = _padded(hidden[:order].T), zeros(_CURVES, to_hidden.shape[1])
    for j in range(units):
        has[curve[j], j] = 1.0
    source, activity = zeros(1, -(-sources // LANES) * LANES), zeros(2, to_hidden.shape[1])
    following, by_drive = zeros(1, to_next.shape[1]), zeros(height, to_hidden.shape[1])
    by_state, active_gain = zeros(height, of_state.shape[1]), zeros(order, outputs)
    # A spare vector at the end of each row takes the padding that `_add_row` adds.
    width, error = len(gram), hidden.size + system.size + gain.size
    old, new = zeros(height, width + LANES), zeros(height, width + LANES)
    jacobian, gradient, filled, due = zeros(_BLOCK + outputs, width), zeros(1, width), 0, np.zeros(outputs)
    predicted, innovation = np.empty((len(u), outputs)), np.zeros(outputs)
    source[0, sources - 1] = 1.0
    for i in range(outputs):
        due[i] = (i + 0.5) / outputs
    for k in range(len(u)):
        for i in range(u.shape[1]):
            source[0, order + i] = u[k, i]
        for j in range(0, units, LANES):
            _activate(_product(source, 0, 0, sources, to_hidden, 0, j), has, j, activity)
        for j in range(0, height, LANES):
            linear = _product(source, 0, 0, sources, to_next, units, j)
            store(following, 0, j, linear + _product(activity, 0, 0, units, to_next, 0, j))
        any_fed = False
        for i in range(outputs):
            predicted[k, i] = following[0, order + i]
            seen = not np.isnan(fed[k, i])
            innovation[i] = fed[k, i] - predicted[k, i] if seen else 0.0
            any_fed = any_fed or seen

        if width:
            for r in range(height):
                for j in range(0, units, LANES):
                    store(by_drive, r, j, load(of_hidden, r, j) * load(activity, 1, j))
            for r in range(height):
                for j in range(0, order, LANES):
                    store(by_state, r, j, load(of_state, r, j) + _product(by_drive, r, 0, units, hidden_of_state, 0, j))
            multiply(by_state[:, :order], old[:order], new[:, :width], 1.0, False)
            # Sums that overlap in memory would wait on each other, so the rows take turns.
            for j in range(sources):
                for r in range(height):
                    _add_row(new, r, j * units, by_drive, r, source[0, j])
            for r in range(height):
                _add_row(new, r, hidden.size + r * length, activity, 0, 1.0)
            for r in range(height):
                _add_row(new, r, hidden.size + r * length + units, source, 0, 1.0)
            if any_fed:
                for r in range(order):
                    for i in range(outputs):
                        active_gain[r, i] = 0.0 if np.isnan(fed[k, i]) else gain[r, i]
                        new[r, hidden.size + system.size + r * outputs + i] += innovation[i]
                multiply(active_gain, new[order:], new[:order, :width], -1.0, True)
            for i in range(outputs):
                new[order + i, error] = y[k, i] - predicted[k, i]
                if counts[k, i] > 0:
                    carried = whitening if k and counts[k - 1, i] > 0 else 0.0
                    pull = counts[k, i] * (new[order + i, error] - carried * old[order + i, error])
                    scale = np.sqrt(counts[k, i] / share)
                    for j in range(0, width, LANES):
                        row = load(new, order + i, j) - carried * load(old, order + i, j)
                        store(gradient, 0, j, load(gradient, 0, j) + pull * row)
                        store(jacobian, filled, j, scale * row)
                    due[i] += share
                    if due[i] >= 1:
                        due[i] -= 1
                        filled += 1
            if filled >= _BLOCK or k == len(u) - 1:
                add_gram(gram, jacobian[:filled])
                filled = 0
            old, new = new, old

        for r in range(order):
            value = following[0, r]
            if any_fed:
                for i in range(outputs):
                    value += gain[r, i] * innovation[i]
            source[0, r] = min(max(value, -_STATE_LIMIT), _STATE_LIMIT)
    for j in range(min(error + 1, width)):
        gram[j, error] = gradient[0, j]
    return predicted
