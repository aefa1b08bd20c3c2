"""Where a state-space network starts: a linear subspace estimate, to which tanh units are added."""

import dataclasses

import numpy as np
import scipy.linalg

import neuroevo as ne
from neuroevo_plugins.selectors.refine.rows import Rows

_MOST_WINDOWS = 4_000


def subspace(stretches: list[Rows], order: int, depth: int, ridge: float) -> ne.StateSpace:
    """The states are the parts of the last `depth` rows that best predict the next ones, as in N4SID."""
    inputs, outputs = stretches[0].u.shape[1], stretches[0].y.shape[1]
    depth = max(depth, order // outputs + 2)
    stride = 1 + sum(len(rows.u) for rows in stretches) // _MOST_WINDOWS
    windows = []
    for u, _, y, counted in stretches:
        trained = np.flatnonzero(counted.any(axis=1))
        present = trained[(trained >= depth) & (trained + depth <= len(u))][::stride] if len(trained) else trained
        windows.append(np.hstack([u, y])[present[:, None] + np.arange(-depth, depth)])
    window = np.concatenate(windows)
    if len(window) <= order:
        raise np.linalg.LinAlgError("too few rows for this order")
    past, later = (window[:, shift : depth + shift].reshape(len(window), -1) for shift in (0, 1))
    future_u, future_y = (part.reshape(len(window), -1) for part in np.split(window[:, depth:], [inputs], axis=2))
    ones, mean = np.ones((len(window), 1)), past.mean(axis=0)
    memory = _regress(np.hstack([past, future_u, ones]), future_y, ridge)[: past.shape[1]]
    foreseen = (past - mean) @ memory
    powers, directions = np.linalg.eigh(foreseen.T @ foreseen / len(window))
    to_state = memory @ directions[:, ::-1][:, :order] / np.sqrt(np.maximum(powers[::-1][:order], 1e-12))
    sources = np.hstack([(past - mean) @ to_state, window[:, depth, :inputs], ones])
    system = _regress(sources, np.hstack([(later - mean) @ to_state, window[:, depth, inputs:]]), 1e-8).T
    return stable(ne.StateSpace(np.zeros((sources.shape[1], 0)), system, np.zeros((order, outputs))))


def _regress(sources: np.ndarray, targets: np.ndarray, ridge: float) -> np.ndarray:
    return np.linalg.solve(sources.T @ sources + ridge * len(sources) * np.eye(sources.shape[1]), sources.T @ targets)


def stable(network: ne.StateSpace) -> ne.StateSpace:
    """With the linear part's poles pulled back to the unit circle. The tanh units are bounded, so all of it then is."""
    order, units = len(network.gain), network.hidden.shape[1]
    dynamics = network.system[:order, units : units + order]
    if not ne.spectral_radius(dynamics) > 1:
        return network
    poles, modes = np.linalg.eig(dynamics)
    system = network.system.copy()
    system[:order, units : units + order] = (
        modes * (poles / np.maximum(np.abs(poles), 1)) @ np.linalg.pinv(modes)
    ).real
    return dataclasses.replace(network, system=system)


def observed(network: ne.StateSpace, doubt: float) -> ne.StateSpace:
    """With the Kalman gain of the network at the origin, for measurements `doubt` times as noisy as the states.

    The gain that the subspace residuals suggest is huge on clean records, and often unstable.
    """
    (order, outputs), (dynamics, reading) = network.gain.shape, _tangent(network)
    noise = doubt * np.eye(outputs)
    try:
        covariance = scipy.linalg.solve_discrete_are(0.999 * dynamics.T, reading.T, np.eye(order), noise)
    except ValueError as error:  # SciPy's word for weights that are not finite, or a pencil that it cannot reorder.
        raise np.linalg.LinAlgError(error) from error
    gain = dynamics @ covariance @ reading.T @ np.linalg.inv(reading @ covariance @ reading.T + noise)
    return dataclasses.replace(network, gain=gain)


def forgetful(network: ne.StateSpace, doubt: float) -> ne.StateSpace:
    """With the Kalman gain again if training made the observer unstable, which only a long history would show."""
    dynamics, reading = _tangent(network)
    return observed(network, doubt) if ne.spectral_radius(dynamics - network.gain @ reading) > 0.9995 else network


def _tangent(network: ne.StateSpace) -> list[np.ndarray]:
    """How the next state and the outputs change with the state, at the origin."""
    order, units = len(network.gain), network.hidden.shape[1]
    through_units = network.system[:, :units] * (1 - np.tanh(network.hidden[-1]) ** 2) @ network.hidden[:order].T
    return np.vsplit(network.system[:, units : units + order] + through_units, [order])


def grown(network: ne.StateSpace, order: int, units: int, rng: np.random.Generator) -> ne.StateSpace:
    """With more states and tanh units, which nothing reads yet, so that its outputs stay as they are."""
    old_order, old_units = len(network.gain), network.hidden.shape[1]
    states, more = [old_order] * (order - old_order), units - old_units
    hidden = np.insert(network.hidden, states, 0.0, axis=0)
    added = rng.standard_normal((len(hidden), more)) / np.sqrt(len(hidden) - 1)
    added[-1] = rng.uniform(-1.5, 1.5, more)
    system = np.insert(network.system, [old_units] * more + [old_units + old_order] * len(states), 0.0, axis=1)
    drive = 0.5 * rng.standard_normal((len(states), system.shape[1])) / np.sqrt(system.shape[1])
    drive[:, units + old_order : units + order] = np.diag(rng.uniform(0.3, 0.9, len(states)))
    system = np.insert(system, states, drive, axis=0)
    return ne.StateSpace(np.hstack([hidden, added]), system, np.insert(network.gain, states, 0.0, axis=0))
