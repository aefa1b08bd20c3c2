"""A small state-space network, and how its outputs change with its weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.member import Member
from neuroevo.numerics.readout import add_gram, symmetric
from neuroevo.numerics.simd import LANES, copy_row, inner, kernel, load, multiply, padded, store, tanh, zeros

_BLOCK = 128
_STATE_LIMIT = 1e9
_NEW_BIAS, _NEW_DRIVE, _NEW_POLES = 1.5, 0.5, (0.3, 0.9)  # Of the units and the states that a network grows.


@dataclass(frozen=True, eq=False)
class StateSpace:
    """A linear state-space model with a layer of tanh units beside it, and an observer.

        h(k) = tanh([x(k), u(k), 1] hidden)
        [x(k+1); y(k)] = system [h(k); x(k); u(k); 1]

    It is in innovations form: where a measured output is fed back, x(k+1) also gains `gain` (measured - y(k)). It has
    far fewer weights than the `Member` that it equals, which is what gradient steps need. Without tanh units it is
    linear, and `system` is [A B offset; C D offset].
    """

    hidden: Array  # (order + inputs + 1, units)
    system: Array  # (order + outputs, units + order + inputs + 1)
    gain: Array  # (order, outputs)

    def __post_init__(self) -> None:
        (order, outputs), (sources, units) = self.gain.shape, self.hidden.shape
        if self.system.shape != (order + outputs, units + sources) or sources <= order:
            raise ValueError("the shapes of hidden, system and gain do not fit each other")

    @property
    def order(self) -> int:
        return len(self.gain)

    @property
    def units(self) -> int:
        return self.hidden.shape[1]

    @property
    def weights(self) -> Array:
        """All of them, as one vector."""
        return np.concatenate([self.hidden.ravel(), self.system.ravel(), self.gain.ravel()])

    def with_weights(self, weights: Array) -> "StateSpace":
        a, b = self.hidden.size, self.hidden.size + self.system.size
        parts = (weights[:a], self.hidden), (weights[a:b], self.system), (weights[b:], self.gain)
        return StateSpace(*(values.reshape(old.shape) for values, old in parts))

    def grown(self, order: int, units: int, rng: np.random.Generator) -> "StateSpace":
        """With more states and tanh units, which nothing reads yet, so that its outputs stay as they are."""
        # Where `np.insert` puts them: after the old states, and after the old units.
        new_states, new_units = [self.order] * (order - self.order), [self.units] * (units - self.units)

        hidden = np.insert(self.hidden, new_states, 0.0, axis=0)
        added = rng.standard_normal((len(hidden), len(new_units))) / np.sqrt(len(hidden) - 1)
        added[-1] = rng.uniform(-_NEW_BIAS, _NEW_BIAS, len(new_units))

        system = np.insert(self.system, new_units + [self.units + at for at in new_states], 0.0, axis=1)
        drive = _NEW_DRIVE * rng.standard_normal((len(new_states), system.shape[1])) / np.sqrt(system.shape[1])
        drive[:, units + self.order : units + order] = np.diag(rng.uniform(*_NEW_POLES, len(new_states)))
        system = np.insert(system, new_states, drive, axis=0)
        return StateSpace(np.hstack([hidden, added]), system, np.insert(self.gain, new_states, 0.0, axis=0))

    def run(self, u: Array, fed: Array) -> Array:
        """The outputs (rows, outputs) from the zero state. `fed` holds the measured ones, or NaN to run free."""
        return self._run(u, fed, fed, fed, 0.0, np.empty((0, 0)))

    def normal_equations(self, u: Array, fed: Array, y: Array, counts: Array, whitening: float) -> Array:
        """[J, e]' [J, e], where e is how far `run` falls short of `y`, and J its derivative by `weights`.

        Each e(k) and J(k) first lose `whitening` times those of the row before, if that row counts. Then they count
        `counts` times.
        """
        size = self.hidden.size + self.system.size + self.gain.size + 1
        gram = padded(-(-size // LANES) * LANES, size)
        self._run(u, fed, y, counts, whitening, gram)
        return symmetric(gram, size)

    def _run(self, u: Array, fed: Array, y: Array, counts: Array, whitening: float, gram: Array) -> Array:
        order, outputs = self.gain.shape
        if u.shape[1:] != (len(self.hidden) - order - 1,) or {fed.shape, y.shape, counts.shape} != {(len(u), outputs)}:
            raise ValueError("u, fed, y and counts must have this network's widths, and one length")
        arrays = (np.ascontiguousarray(a, float) for a in (self.hidden, self.system, self.gain, u, fed, y, counts))
        return _run(*arrays, float(whitening), gram)

    def member(self, clamp: Array) -> Member:
        """The same network as a member, whose units are h(k), x(k) and u(k).

        Its zero state is one step earlier than this network's, a difference that the observer takes away.
        """
        (order, outputs), (sources, units) = self.gain.shape, self.hidden.shape
        size = units + sources - 1
        inputs = size - units - order
        to_state, to_output = self.system[:order], self.system[order:]
        observed = to_state - self.gain @ to_output
        weights = np.zeros((size, size + inputs + 1 + outputs))
        state = weights[units : units + order]
        state[:, :size], state[:, size + inputs], state[:, -outputs:] = observed[:, :-1], observed[:, -1], self.gain
        weights[units + order :, size : size + inputs] = np.eye(inputs)
        weights[:units] = self.hidden[:-1].T @ weights[units:]
        weights[:units, size + inputs] += self.hidden[-1]
        readout = np.hstack([to_output[:, :-1], np.zeros((outputs, inputs)), to_output[:, -1:]])
        family = "state-space" if units else "linear"
        return Member(weights, np.ones(size), np.arange(size) >= units, readout, clamp, family=family, order=order)


@inner
def _add_row(target: Array, i: int, column: int, source: Array, j: int, scale: Any) -> None:
    """target[i, column:] += scale * source[j], whose padding is zero."""
    for c in range(0, source.shape[1], LANES):
        store(target, i, column + c, load(target, i, column + c) + load(source, j, c) * scale)


@kernel
def _padded(matrix: Array) -> Array:
    copy = zeros(len(matrix), -(-matrix.shape[1] // LANES) * LANES)
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            copy[i, j] = matrix[i, j]
    return copy


@kernel
def _run(
    hidden: Array,
    system: Array,
    gain: Array,
    u: Array,
    fed: Array,
    y: Array,
    counts: Array,
    whitening: float,
    gram: Array,
) -> Array:
    """Run the network. If `gram` has rows, carry the state's derivatives along and add each output's row to it.

    With F = d[x(k+1); y(k)] / dx(k), the sensitivities S(k) = dx(k) / dweights follow the recurrence

        d[x(k+1); y(k)] / dweights = F S(k) + the weights' direct effect

    from which the observer takes `gain` times the rows of y(k), where that is fed back.
    """
    (order, outputs), (sources, units), (height, length) = gain.shape, hidden.shape, system.shape
    to_hidden, to_next = _padded(hidden[:, :]), _padded(system.T)
    of_hidden, of_state = _padded(system[:, :units]), _padded(system[:, units : units + order])
    hidden_of_state = _padded(hidden[:order].T)
    source, drive = zeros(1, -(-length // LANES) * LANES), zeros(1, to_hidden.shape[1])
    following, by_drive = zeros(1, to_next.shape[1]), zeros(height, to_hidden.shape[1])
    by_state, active_gain = zeros(height, of_state.shape[1]), zeros(order, outputs)
    # A spare vector at the end of each row takes the padding that `_add_row` adds.
    width, error = len(gram), hidden.size + system.size + gain.size
    old, new = zeros(height, width + LANES), zeros(height, width + LANES)
    jacobian, filled = zeros(_BLOCK + outputs, width), 0
    predicted, innovation = np.empty((len(u), outputs)), np.zeros(outputs)
    source[0, length - 1] = 1.0
    for k in range(len(u)):
        for i in range(u.shape[1]):
            source[0, units + order + i] = u[k, i]
        multiply(source[:, units:length], to_hidden, drive, 1.0, False)
        for j in range(0, units, LANES):
            store(drive, 0, j, tanh(load(drive, 0, j)))
        for j in range(units):
            source[0, j] = drive[0, j]
        multiply(source[:, :length], to_next, following, 1.0, False)
        any_fed = False
        for i in range(outputs):
            predicted[k, i] = following[0, order + i]
            seen = not np.isnan(fed[k, i])
            innovation[i] = fed[k, i] - predicted[k, i] if seen else 0.0
            any_fed = any_fed or seen

        if width:
            for r in range(height):
                for j in range(0, units, LANES):
                    h = load(drive, 0, j)
                    store(by_drive, r, j, load(of_hidden, r, j) * (1.0 - h * h))
                copy_row(of_state, r, by_state, r, 1.0)
            multiply(by_drive[:, :units], hidden_of_state, by_state, 1.0, True)
            multiply(by_state[:, :order], old[:order], new[:, :width], 1.0, False)
            for r in range(height):
                for j in range(sources):
                    _add_row(new, r, j * units, by_drive, r, source[0, units + j])
                _add_row(new, r, hidden.size + r * length, source, 0, 1.0)
            if any_fed:
                for r in range(order):
                    for i in range(outputs):
                        active_gain[r, i] = 0.0 if np.isnan(fed[k, i]) else gain[r, i]
                        new[r, hidden.size + system.size + r * outputs + i] += innovation[i]
                multiply(active_gain, new[order:], new[:order, :width], -1.0, True)
            for i in range(outputs):
                new[order + i, error] = y[k, i] - predicted[k, i]
                if counts[k, i] > 0:
                    scale = np.sqrt(counts[k, i])
                    carried = whitening if k and counts[k - 1, i] > 0 else 0.0
                    for j in range(0, width, LANES):
                        row = load(new, order + i, j) - carried * load(old, order + i, j)
                        store(jacobian, filled, j, scale * row)
                    filled += 1
            if filled >= _BLOCK or k == len(u) - 1:
                add_gram(gram, jacobian[:filled])
                filled = 0
            old, new = new, old

        for r in range(order):
            value = following[0, r]
            for i in range(outputs):
                value += gain[r, i] * innovation[i]
            source[0, units + r] = min(max(value, -_STATE_LIMIT), _STATE_LIMIT)
    return predicted
