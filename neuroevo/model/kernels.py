"""The compiled recurrence of one member.

A member is packed in one array (see `pack`). Its state is the row [x(k), u(k), 1, y(k)], padded to whole
vectors, so a run's rows are also the readout's least-squares problem. Measured outputs `y` are fed back where they
are numbers, and the member's own where they are NaN.
"""

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.activations import STATE_LIMIT, TANH, cube, hyperbola
from neuroevo.numerics.simd import (
    LANES,
    TILE_ROWS,
    brief,
    copy_row,
    dot,
    inner,
    kernel,
    load,
    maximum,
    minimum,
    multiply,
    store,
    tanh,
    zeros,
)

# Rows of a packed member. One readout row per output follows, and then the transposed weights.
# CURVED is 1 at the start of each vector that has a hyperbola or a cube, which the others then need not work out.
KEEP, LINEAR_GAIN, TANH_GAIN, HYPERBOLA_GAIN, CUBE_GAIN, CURVED, LOW, HIGH, READOUT = range(9)
_SHORTEST_CHUNK = 250
_SEAM_STEPS = 16


@brief
def pack(weights: Array, leak: Array, linear: np.ndarray, curve: np.ndarray, readout: Array, clamp: Array) -> Array:
    (units, columns), first = weights.shape, READOUT + len(readout)
    packed = zeros(first + columns, -(-columns // LANES) * LANES)
    packed[KEEP] = 1.0
    for i in range(units):
        packed[KEEP, i], packed[LINEAR_GAIN if linear[i] else TANH_GAIN + curve[i], i] = 1 - leak[i], leak[i]
        if curve[i] != TANH:
            packed[CURVED, i - i % LANES] = 1.0
    for j in range(columns):
        for i in range(units):
            packed[first + j, i] = weights[i, j]
    for i in range(len(readout)):
        packed[LOW, i], packed[HIGH, i] = clamp[0, i], clamp[1, i]
    return repack(packed, readout)


@brief
def repack(packed: Array, readout: Array) -> Array:
    """A copy of a packed member, with this readout."""
    copy = zeros(*packed.shape)
    for i in range(len(packed)):
        copy_row(packed, i, copy, i, 1.0)
    for i, j in np.ndindex(readout.shape):
        copy[READOUT + i, j] = readout[i, j]
    return copy


@inner
def _advance(packed: Array, units: int, states: Array, sums: Array, u: Array, y: Array, backwards: bool) -> None:
    """One step of each row of `states`, with its own row of `u` and `y`. `sums` is scratch.

    Summing `backwards` at every other step starts on the weights that the step before left in the cache.
    """
    inputs, outputs = u.shape[1], y.shape[1]
    fed = units + inputs + 1
    width = -(-units // LANES) * LANES
    for b in range(len(states)):
        for i in range(inputs):
            states[b, units + i] = u[b, i]
        states[b, fed - 1] = 1.0
    sources, weights = states[:, : fed + outputs], packed[READOUT + outputs : READOUT + 2 * outputs + fed]
    way = -1 if backwards else 1
    multiply(sources[:, ::way], weights[::way], sums[: len(states), :width], 1.0, False)
    for b in range(len(states)):
        for j in range(0, width, LANES):
            drive = load(sums, b, j)
            linear = load(packed, LINEAR_GAIN, j) * maximum(minimum(drive, STATE_LIMIT), -STATE_LIMIT)
            kept = load(packed, KEEP, j) * load(states, b, j) + linear
            if packed[CURVED, j]:
                kept += load(packed, HYPERBOLA_GAIN, j) * hyperbola(drive) + load(packed, CUBE_GAIN, j) * cube(drive)
            store(states, b, j, load(packed, TANH_GAIN, j) * tanh(drive) + kept)
    for b in range(len(states)):
        for i in range(outputs):
            value = y[b, i]
            if np.isnan(value):
                value = min(max(dot(states, b, packed, READOUT + i), packed[LOW, i]), packed[HIGH, i])
            states[b, fed + i] = value


@inner
def _agree(a: Array, i: int, b: Array, j: int, units: int, tolerance: float) -> bool:
    largest = difference = 0.0
    for column in range(units):
        largest = max(largest, abs(a[i, column]))
        difference = max(difference, abs(a[i, column] - b[j, column]))
    return difference <= tolerance * largest


@inner
def _run_chunks(
    packed: Array, units: int, states: Array, sums: Array, u: Array, y: Array, rows: Array, length: int, seam: float
) -> bool:
    """Run state b through rows [b * length, (b + 1) * length).

    With `seam` above zero, stop and return true once all states are that close to what `rows` already holds.
    """
    streak = 0
    for step in range(length):
        _advance(packed, units, states, sums, u[step::length], y[step::length], len(states) == 1 and step % 2 == 1)
        # Look at two steps in a row: the readout may magnify a small difference, and feed it back.
        if seam > 0 and (streak or step % _SEAM_STEPS == 0):
            streak += 1
            for b in range(len(states)):
                if streak and not _agree(states, b, rows, b * length + step, units, seam):
                    streak = 0
        for b in range(len(states)):
            copy_row(states, b, rows, b * length + step, 1.0)
        if streak == 2:
            return True
    return False


@inner
def _rounding(packed: Array, units: int, y: Array) -> float:
    """How far apart rounding alone keeps two runs, relative to their states. A large readout amplifies it."""
    gain = 4.0
    for i in range(y.shape[1]):
        if np.isnan(y[-1, i]):
            feedback = len(packed) - y.shape[1] + i
            squares = dot(packed, READOUT + i, packed, READOUT + i) * dot(packed, feedback, packed, feedback)
            gain += 200 + 30 * np.sqrt(squares / units)
    return gain * 2.2e-16


@kernel
def run(packed: Array, units: int, state: Array, u: Array, y: Array, rows: Array) -> None:
    """Fill `rows` (steps, width) with the states that follow `state` (1, width), and leave the last in `state`.

    A reservoir forgets its start, so a long run is cut into chunks that all start at once from a guess, which turns
    matrix-vector products into matrix-matrix ones. Each chunk is then run again from the end of the one before,
    until it meets its first run. If some never do, they are mended in order, so the answer is always the plain one.
    """
    steps = len(rows)
    # Feeding back its own output, a network forgets more slowly.
    chunks = steps // (_SHORTEST_CHUNK * (3 if steps and np.isnan(y[-1, 0]) else 1))
    chunks = 2 * TILE_ROWS if chunks >= 4 * TILE_ROWS else min(chunks, TILE_ROWS) if chunks >= 3 else 0
    states, sums = zeros(max(chunks, 1), state.shape[1]), zeros(max(chunks, 1), state.shape[1])
    for b in range(len(states)):
        copy_row(state, 0, states, b, 1.0)
    done = 0
    if chunks and units:
        length, seam = steps // chunks, _rounding(packed, units, y)
        _run_chunks(packed, units, states[:], sums, u[0:], y[0:], rows[0:], length, 0.0)
        if not _run_chunks(packed, units, states[:-1], sums, u[length:], y[length:], rows[length:], length, seam):
            for start in range(2 * length, chunks * length, length):
                copy_row(rows, start - 1, states, 0, 1.0)
                _run_chunks(packed, units, states[:1], sums, u[start:], y[start:], rows[start:], length, seam)
        done = chunks * length
        copy_row(rows, done - 1, states, 0, 1.0)
    _run_chunks(packed, units, states[:1], sums, u[done:], y[done:], rows[done:], steps - done, 0.0)
    copy_row(states, 0, state, 0, 1.0)


@kernel
def delayed(taps: np.ndarray, scaling: Array, states: Array, members: int, u: Array) -> Array:
    """Push `u` (1 or batch, inputs) into the delay line of each state, and return its taps (batch, taps), scaled."""
    columns, first = np.empty((len(states), len(taps))), members * states.shape[2]
    values = states.reshape(len(states), states.shape[1] * states.shape[2])
    last = 0
    for tap in range(len(taps)):
        last = max(last, taps[tap, 2])
    for b in range(len(states)):
        # Each input's oldest value lands where the next input enters, and is overwritten there.
        for j in range(first + last, first, -1):
            values[b, j] = values[b, j - 1]
        for tap in range(len(taps)):
            i = taps[tap, 0]
            values[b, first + taps[tap, 1]] = (u[b % len(u), i] - scaling[0, i]) / scaling[1, i]
            columns[b, tap] = values[b, first + taps[tap, 2]]
    return columns


@kernel
def step(
    stack: Array,
    units: np.ndarray,
    shares: Array,
    scaling: Array,
    taps: np.ndarray,
    states: Array,
    u: Array,
    disturbance: Array,
) -> Array:
    """`Ensemble.step`, for the packed members in `stack`."""
    batch, inputs, outputs = len(states), u.shape[1], shares.shape[1]
    columns, free = delayed(taps, scaling, states, len(stack), u), np.full((batch, outputs), np.nan)
    width = stack.shape[2]
    y, sums = np.empty((batch, outputs)), zeros(batch, width)
    for b in range(batch):
        for i in range(outputs):
            y[b, i] = scaling[0, inputs + i]
    for m in range(len(stack)):
        _advance(stack[m], units[m], states[:, m, :width], sums, columns[::1], free[::1], False)
        fed = units[m] + len(taps) + 1
        for b in range(batch):
            for i in range(outputs):
                states[b, m, fed + i] += states[b, m, width + i]
                if len(disturbance):
                    states[b, m, fed + i] += disturbance[b, i] / scaling[1, inputs + i]
                y[b, i] += shares[m, i] * scaling[1, inputs + i] * states[b, m, fed + i]
    return y


@brief
def observe(loads: int, fed_back: np.ndarray, scaling: Array, rate: Array, state: Array, y: Array) -> None:
    """`Ensemble.observe`. Member m's outputs start at the column `fed_back[m]`, and its loads at `loads`."""
    inputs = scaling.shape[1] - len(y)
    for i in range(len(y)):
        if not np.isnan(y[i]):
            measured = (y[i] - scaling[0, inputs + i]) / scaling[1, inputs + i]
            for m in range(len(fed_back)):
                state[m, loads + i] += rate[i] * (measured - state[m, fed_back[m] + i])
                state[m, fed_back[m] + i] = measured


@kernel
def track(
    stack: Array,
    units: np.ndarray,
    shares: Array,
    scaling: Array,
    taps: np.ndarray,
    rate: Array,
    state: Array,
    u: Array,
    y: Array,
    states: Array,
) -> None:
    """`Ensemble.track`, into `states`."""
    no_disturbance, fed_back = np.empty((0, y.shape[1])), units + (len(taps) + 1)
    for k in range(len(u)):
        step(stack, units, shares, scaling, taps, state, u[k : k + 1], no_disturbance)
        observe(stack.shape[2], fed_back, scaling, rate, state[0], y[k])
        for row in range(state.shape[1]):
            copy_row(state[0], row, states[k], row, 1.0)
