"""The network layer in plain NumPy, one row at a time, and random networks to compare the two on."""

import dataclasses

import numpy as np

import neuroevo as ne
from neuroevo.data.scaling import Scaling


def radius(matrix):
    return np.abs(np.linalg.eigvals(matrix)).max(initial=0.0)


def step(member, before, u, y=None):
    """The row [x, u, 1, y] that follows the row `before`. `y` is fed back where it is a number."""
    x, fed = before[: member.units], before[member.fed_back]
    drive = member.weights @ np.concatenate([x, u, [1.0], fed])
    curves = [np.tanh(drive), np.sqrt(1 + drive**2) - 1, np.clip(drive, -8, 8) ** 3]
    curved = np.array(curves)[member.curve, np.arange(member.units)]
    x = (1 - member.leak) * x + member.leak * np.where(member.linear, drive, curved)
    features = np.concatenate([x, u, [1.0]])
    own = np.clip(member.readout @ features, *member.clamp)
    return np.concatenate([features, own if y is None else np.where(np.isnan(y), own, y)])


def run(member, u, y=None, start=None):
    """All rows [x, u, 1, y] of a run from the row `start`, or from zero."""
    rows = [np.zeros(member.weights.shape[1]) if start is None else start]
    for k in range(len(u)):
        rows.append(step(member, rows[-1], u[k], None if y is None else y[k]))
    return np.array(rows)[1:]


def simulate(model, u, history):
    """Each member's free run after a history, in data units: (members, rows, outputs)."""
    inputs, outputs = model.input_scaling, model.output_scaling
    u_past, y_past = (np.vstack([past[:1]] * model.settle + [past]) for past in history)
    runs = []
    for member in model.members:
        start = run(member, (u_past - inputs.offset) / inputs.span, (y_past - outputs.offset) / outputs.span)
        rows = run(member, (u - inputs.offset) / inputs.span, start=start[-1])
        runs.append(rows[:, member.fed_back] * outputs.span + outputs.offset)
    return np.array(runs)


def thesis_rmse(member, u, y, washout, train):
    """The thesis' eq. 24-31, 75 and 87, from the member's raw weights alone. Rows from `train` on validate."""

    def bounds(signal):
        low, high = signal.min(axis=0), signal.max(axis=0)
        return low - 0.2 * abs(low), high + 0.2 * abs(high)

    (u_low, u_high), (y_low, y_high) = bounds(u), bounds(y)
    inputs, targets = (u - u_low) / (u_high - u_low), (y - y_low) / (y_high - y_low)
    w, w_in, _, w_back = np.hsplit(member.weights, np.cumsum([member.units, u.shape[1], 1]))
    a, x, last = member.leak[0], np.zeros(member.units), np.zeros(y.shape[1])
    collected, simulated = [], []
    for k in range(train):
        x, last = (1 - a) * x + a * np.tanh(w_in @ inputs[k] + w @ x + w_back @ last), targets[k]
        collected.append(np.concatenate([inputs[k], x]))
    w_out = (np.linalg.pinv(collected[washout:]) @ targets[washout:train]).T
    for k in range(train, len(u)):
        x = (1 - a) * x + a * np.tanh(w_in @ inputs[k] + w @ x + w_back @ last)
        last = w_out @ np.concatenate([inputs[k], x])
        simulated.append(y_low + last * (y_high - y_low))
    return np.sqrt(np.mean((y[train:] - simulated) ** 2, axis=0)).mean()


def ridge(features, targets, penalty):
    """The weights (outputs, features) that minimise the mean squared error plus penalty @ weights**2."""
    rows = np.vstack([features, np.diag(np.sqrt(len(features) * penalty))])
    return np.linalg.lstsq(rows, np.vstack([targets, np.zeros((len(penalty), targets.shape[1]))]))[0].T


def random_member(rng, units=13, inputs=2, outputs=2, linear=0, spectral_radius=0.7, leak=None, clamp=np.inf):
    """A network with a bias, weak feedback and a random readout. Its last `linear` units are linear."""
    recurrent = rng.normal(size=(units, units))
    external = rng.uniform(-1, 1, (units, inputs + 1 + outputs)) * ([1.0] * (inputs + 1) + [0.1] * outputs)
    return ne.Member(
        np.hstack([recurrent * spectral_radius / (radius(recurrent) or 1), external]),
        rng.uniform(0.3, 1, units) if leak is None else np.full(units, leak),
        np.arange(units) >= units - linear,
        rng.normal(size=(outputs, units + inputs + 1)) / (units + 2),
        np.outer([-clamp, clamp], np.ones(outputs)),
    )


def curved(member):
    """With hyperbolas and cubes among its units, and weak enough to stay stable."""
    return dataclasses.replace(member, weights=0.4 * member.weights, curve=np.arange(member.units) % 3)


def slow_member(poles, clamp=20.0):
    """Lags of gain 1 side by side, all driven by the first input. Both outputs are their mean."""
    poles = np.array(poles)
    count = len(poles)
    weights = np.hstack([np.diag(poles), np.outer(1 - poles, np.eye(5)[0])])
    readout = np.hstack([np.full((2, count), 1 / count), np.zeros((2, 3))])
    return ne.Member(weights, np.ones(count), np.ones(count, bool), readout, np.outer([-clamp, clamp], [1, 1]))


class Lag(ne.Dynamics):
    """y(k) = 0.8 y(k-1) + 0.2 tanh(gains u(k)), for three inputs and two outputs: a form that is no network."""

    family, inputs, width = "lag", 3, 2
    gains, clamp = np.array([[1.0, 0.0, -0.5], [0.3, 0.7, 0.2]]), np.outer([-3.0, 3.0], [1, 1])

    def step(self, states, u):
        return 0.8 * states + 0.2 * np.tanh(u @ self.gains.T)

    def tangent(self, memory, u):
        slopes = 1 - np.tanh(self.gains @ u) ** 2
        return ne.Tangent(self.step(memory, u), 0.8 * np.eye(2), 0.2 * slopes[:, None] * self.gains)

    def c_step(self):
        drives = [" + ".join(f"{gain} * u[{j}]" for j, gain in enumerate(row)) for row in self.gains]
        return "\n".join(f"z[{i}] = 0.8 * z[{i}] + 0.2 * tanh({drive});" for i, drive in enumerate(drives))

    def structure(self):
        return {"order": 2, "weights": self.gains.size}

    def to_arrays(self):
        return {}

    @classmethod
    def from_arrays(cls, arrays):
        return cls()

    def member(self):
        """The same as a network, whose tanh units feed a readout with the last outputs as linear units."""
        weights = np.zeros((4, 10))
        weights[:2, 4:7], weights[2:, 8:] = self.gains, np.eye(2)
        readout = np.hstack([0.2 * np.eye(2), 0.8 * np.eye(2), np.zeros((2, 4))])
        return ne.Member(weights, np.ones(4), np.arange(4) >= 2, readout, self.clamp)


def random_model(rng, **fields):
    """Two inputs to two outputs, by three members of different sizes and kinds."""
    usual = {
        "members": (
            random_member(rng, 21),
            random_member(rng, 6, linear=2, clamp=5.0),
            random_member(rng, 3, linear=3),
        ),
        "shares": np.array([[0.5, 0.2], [0.3, 0.0], [0.2, 0.8]]),
        "input_scaling": Scaling(np.array([0.5, -1.0]), np.array([2.0, 3.0])),
        "output_scaling": Scaling(np.array([100.0, -4.0]), np.array([10.0, 0.5])),
        "inputs": ("valve", "heat"),
        "outputs": ("level", "temperature"),
        "input_range": np.array([[-6.0, -6.0], [6.0, 6.0]]),
        "residual_scale": np.array([0.7, 0.1]),
        "settle": 7,
    }
    return ne.Model(**usual | fields)


def plant(rng, rows, inputs=1, outputs=1, noise=0.01):
    """(u, y) of a first-order plant with a saturating input."""
    u, y = rng.uniform(-1, 1, (rows, inputs)), np.zeros((rows, outputs))
    gains = np.cos(np.arange(outputs * inputs)).reshape(outputs, inputs)
    for k in range(1, rows):
        y[k] = 0.7 * y[k - 1] + np.tanh(gains @ u[k - 1])
    return u, (3 + y + noise * rng.normal(size=y.shape)) * np.arange(1, outputs + 1)
