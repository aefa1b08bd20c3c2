"""A small state-space network, and how its outputs change with its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.shooting import Stretch
from neuroevo.estimation.state_space import sensitivities
from neuroevo.model.activations import TANH
from neuroevo.model.member import Member
from neuroevo.numerics.readout import symmetric
from neuroevo.numerics.simd import LANES, padded

INSIDE, BEFORE, AFTER = range(3)
"""Where a unit stands: in the loop, before it on the inputs alone (Hammerstein), or after it (Wiener)."""
_NEW_BIAS, _NEW_DRIVE, _NEW_POLES = 1.5, 0.5, (0.3, 0.9)  # Of the units and the states that a network grows.
_LEAST_SHARE = 1e-4  # Of a state's variance, that counts as its own.
_STEEP = 20.0  # A tanh then turns within a twentieth of a standard deviation.
ROWS_A_WEIGHT = 8  # More rows than that hardly change the shape of J'J.


def _none() -> np.ndarray:
    return np.empty(0, int)


@dataclass(frozen=True, eq=False)
class StateSpace:
    """A linear state-space model with a layer of nonlinear units beside it, and an observer.

        h(k) = f([x(k), u(k), 1] hidden)
        [x(k+1); y(k)] = system [h(k); x(k); u(k); 1]

    It is in innovations form: where a measured output is fed back, x(k+1) also gains `gain` (measured - y(k)). It has
    far fewer weights than the `Member` that it equals, which is what gradient steps need. Without units it is linear,
    and `system` is [A B offset; C D offset].
    """

    INSIDE, BEFORE, AFTER = INSIDE, BEFORE, AFTER

    hidden: Array  # (order + inputs + 1, units)
    system: Array  # (order + outputs, units + order + inputs + 1)
    gain: Array  # (order, outputs)
    curve: np.ndarray = field(default_factory=_none)
    """(units,): each one's f, as in `Member`. By default, tanh."""
    place: np.ndarray = field(default_factory=_none)
    """(units,): INSIDE, which is the default, BEFORE or AFTER."""
    increments: Array = field(default_factory=lambda: np.empty(0))
    """(outputs,): if its first states are an exact integrator for each output, how far those move in a usual row."""

    def __post_init__(self) -> None:
        (order, outputs), (sources, units) = self.gain.shape, self.hidden.shape
        for name in ("curve", "place"):
            if len(getattr(self, name)) != units:
                object.__setattr__(self, name, np.zeros(units, int))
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
        hidden, system = weights[:a].reshape(self.hidden.shape), weights[a:b].reshape(self.system.shape)
        gain = weights[b:].reshape(self.gain.shape)
        return StateSpace(hidden, system, gain, self.curve, self.place, self.increments)

    @property
    def held(self) -> np.ndarray:
        """Which of the `weights` its structure fixes.

        Those are the ones that `place` rules out. Nothing but its output reads an integrator, and the units act on it
        through the other states alone.
        """
        integrators = len(self.increments)
        hidden, system = np.zeros(self.hidden.shape, bool), np.zeros(self.system.shape, bool)
        hidden[: self.order] = self.place == BEFORE
        system[: self.order, : self.units] = self.place == AFTER
        hidden[:integrators] = system[:, self.units : self.units + integrators] = True
        if integrators:
            system[:integrators, : self.units] = system[self.order :, : self.units] = True
        return np.concatenate([hidden.ravel(), system.ravel(), np.full(self.gain.size, integrators > 0)])

    def grown(
        self,
        order: int,
        units: int,
        rng: np.random.Generator,
        curve: Sequence[int] = (TANH,),
        place: Sequence[int] = (INSIDE,),
    ) -> "StateSpace":
        """With more states and units, which nothing reads yet, so that its outputs stay as they are.

        The new units take the values of `curve` and of `place` in turn.
        """
        # Where `np.insert` puts them: after the old states, and after the old units.
        new_states, new_units = [self.order] * (order - self.order), [self.units] * (units - self.units)
        curves, places = np.resize(curve, len(new_units)), np.sort(np.resize(place, len(new_units)))

        hidden = np.insert(self.hidden, new_states, 0.0, axis=0)
        added = rng.standard_normal((len(hidden), len(new_units)))
        added[:order, places == BEFORE] = added[: len(self.increments)] = added[-1] = 0.0
        added /= np.sqrt(np.count_nonzero(added, axis=0))
        added[-1] = rng.uniform(-_NEW_BIAS, _NEW_BIAS, len(new_units))

        system = np.insert(self.system, new_units + [self.units + at for at in new_states], 0.0, axis=1)
        places = np.r_[self.place, places]
        drive = _NEW_DRIVE * rng.standard_normal((len(new_states), system.shape[1])) / np.sqrt(system.shape[1])
        drive[:, np.flatnonzero(places == AFTER)] = drive[:, units : units + len(self.increments)] = 0.0
        drive[:, units + self.order : units + order] = np.diag(rng.uniform(*_NEW_POLES, len(new_states)))
        return replace(
            self,
            hidden=np.hstack([hidden, added]),
            system=np.insert(system, new_states, drive, axis=0),
            gain=np.insert(self.gain, new_states, 0.0, axis=0),
            curve=np.r_[self.curve, curves],
            place=places,
        )

    def with_friction(self) -> "StateSpace":
        """With its last unit, which nothing may read yet, as the sign of the first state that is no integrator."""
        hidden = self.hidden.copy()
        hidden[:, -1] = _STEEP * (np.arange(len(hidden)) == len(self.increments))
        return replace(self, hidden=hidden, curve=np.r_[self.curve[:-1], TANH])

    def standardised(self, stretches: Sequence[Stretch]) -> "StateSpace":
        """The same network in other coordinates, x = T z + mean, where z is white on free runs of these inputs."""
        order, states = self.order, slice(self.units, self.units + self.order)
        showing = np.vstack([self.system[:order], np.eye(self.system.shape[1])[states]])
        probe = replace(self, system=showing, gain=np.zeros((order, order)))
        x = np.vstack([probe.run(each.u, np.full((len(each.u), order), np.nan)) for each in stretches])
        mean, covariance = x.mean(axis=0), np.atleast_2d(np.cov(x.T))
        t = np.linalg.cholesky(covariance + _LEAST_SHARE * np.diag(covariance.diagonal() + 1e-12))

        sources = np.eye(len(self.hidden))  # [x; u; 1] = sources [z; u; 1]
        sources[:order, :order], sources[:order, -1] = t, mean
        system = np.hstack([self.system[:, : self.units], self.system[:, self.units :] @ sources])
        system[:order, -1] -= mean
        system[:order] = np.linalg.solve(t, system[:order])
        return replace(self, hidden=sources.T @ self.hidden, system=system, gain=np.linalg.solve(t, self.gain))

    def run(self, u: Array, fed: Array) -> Array:
        """The outputs (rows, outputs) from the zero state. `fed` holds the measured ones, or NaN to run free."""
        return self._run(u, fed, fed, fed, 0.0, 1.0, np.empty((0, 0)))

    def normal_equations(self, u: Array, fed: Array, y: Array, counts: Array, whitening: float) -> Array:
        """[J, e]' [J, e], where e is how far `run` falls short of `y`, and J its derivative by `weights`.

        Each e(k) and J(k) first lose `whitening` times those of the row before, if that row counts. Then they count
        `counts` times. On a long stretch an even sample of the rows stands for all in J'J, which only shapes a step.
        J'e, which decides where the steps end, is always exact.
        """
        size = self.hidden.size + self.system.size + self.gain.size + 1
        gram = padded(-(-size // LANES) * LANES, size)
        share = min(ROWS_A_WEIGHT * size / max(int(np.count_nonzero(counts)), 1), 1.0)
        self._run(u, fed, y, counts, whitening, share, gram)
        return symmetric(gram, size)

    def _run(self, u: Array, fed: Array, y: Array, counts: Array, whitening: float, share: float, gram: Array) -> Array:
        order, outputs = self.gain.shape
        if u.shape[1:] != (len(self.hidden) - order - 1,) or {fed.shape, y.shape, counts.shape} != {(len(u), outputs)}:
            raise ValueError("u, fed, y and counts must have this network's widths, and one length")
        arrays = [np.ascontiguousarray(a, float) for a in (self.hidden, self.system, self.gain, u, fed, y, counts)]
        return sensitivities.run(self.curve, *arrays, float(whitening), share, gram)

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
        if units and (self.place != INSIDE).all():
            family = "hammerstein-wiener"
        linear, curve = np.arange(size) >= units, np.r_[self.curve, np.zeros(size - units, int)]
        return Member(weights, np.ones(size), linear, readout, clamp, family=family, order=order, curve=curve)
