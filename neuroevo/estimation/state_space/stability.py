"""Keep a state-space network's poles, and those of its observer, within the unit circle."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from neuroevo.arrays import Array
from neuroevo.estimation import shooting
from neuroevo.estimation.shooting import Stretch
from neuroevo.estimation.state_space.network import StateSpace
from neuroevo.model import activations
from neuroevo.numerics.spectrum import spectral_radius

_DOUBLINGS, _FORGOTTEN = 24, 1e-8
_DISCOUNT = 0.9999  # An integrator that the outputs do not show would leave the Riccati equation without a solution.
_SLOWEST_OBSERVER, _WEAKER = 0.9995, 100
_COLD = 10.0  # A run from a short history may have so many times the variance of the others.


def stable(network: StateSpace, radius: float = 1.0) -> StateSpace:
    """With the poles of A pulled back within `radius`. Under bounded units, all of it is then bounded."""
    integrators = len(network.increments)  # Nothing reads them, so they leave the other poles alone.
    block = np.s_[integrators : network.order, network.units + integrators : network.units + network.order]
    a = network.system[block]
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError("the weights are not finite")
    real, imaginary = lapack.dgeev(a, compute_vl=False, compute_vr=False)[:2]  # NumPy's checks take longer than this.
    if np.hypot(real, imaginary).max() <= radius:
        return network
    poles, modes = np.linalg.eig(a)
    pulled = poles / np.maximum(np.abs(poles) / radius, 1)
    system = network.system.copy()
    system[block] = np.linalg.solve(modes.T, (modes * pulled).T).T.real
    return replace(network, system=system)


def with_kalman_gain(network: StateSpace, noise_ratio: float) -> StateSpace:
    """With the steady Kalman gain at the origin, for process noise I and measurement noise `noise_ratio` I.

    The gain that the subspace residuals suggest is huge on clean records, and often unstable. Integrators and their
    outputs are measured in their increments.
    """
    a, c = _at_origin(network)
    of_state = np.r_[network.increments, np.ones(len(a) - len(network.increments))]
    of_output = network.increments if len(network.increments) else np.ones(len(c))
    a, c = a * of_state / of_state[:, None], c * of_state / of_output[:, None]
    gain = kalman_gain(a, c, np.eye(len(a)), noise_ratio)
    return replace(network, gain=gain * of_state[:, None] / of_output)


def kalman_gain(a: Array, c: Array, q: Array, r: float) -> Array:
    """K = A P C' (C P C' + r I)^-1, where P solves the Riccati equation  P = A P A' - K C P A' + Q.

    Each turn of the doubling algorithm (Anderson, 1978) takes the filter twice as far. Unlike the Schur method, it does
    not fail where poles nearly coincide.
    """
    transition, information, p = _DISCOUNT * a.T, c.T @ c / r, q
    for _ in range(_DOUBLINGS):
        passed, gained = np.hsplit(
            np.linalg.solve(np.eye(len(a)) + information @ p, np.hstack([transition, information])), 2
        )
        p = p + transition.T @ p @ passed
        information = information + transition @ gained @ transition.T
        transition = transition @ passed
        if not np.abs(transition).max() > _FORGOTTEN:
            break
    if not np.isfinite(p).all():
        raise np.linalg.LinAlgError("the Riccati equation has no solution")
    return a @ p @ c.T @ np.linalg.inv(c @ p @ c.T + r * np.eye(len(c)))


def with_stable_observer(network: StateSpace, stretches: Sequence[Stretch], noise_ratio: float) -> StateSpace:
    """With another gain if training, which feeds back a few rows at a time, left one that other histories upset.

    A long history shows that in unstable poles of A - K C, or in predictions that are worse than a free run. A short
    one shows it in the free run that follows.
    """
    trials = [stretches, [each._replace(fed=each.y) for each in stretches], shooting.cold_starts(stretches)]

    def variances(network: StateSpace) -> Array:
        errors = [[(y - network.run(u, fed))[counted] for u, fed, y, counted in trial] for trial in trials]
        return np.array([np.mean(np.concatenate(each) ** 2) for each in errors])

    a, c = _at_origin(network)
    unstable = spectral_radius(a - network.gain @ c) > _SLOWEST_OBSERVER
    free, fed_back, cold = variances(network)
    if not unstable and fed_back <= free and cold <= _COLD * free:
        return network
    others = [with_kalman_gain(network, noise_ratio * weaker) for weaker in (1, _WEAKER)]
    others += [replace(network, gain=0 * network.gain)] + [network] * (not unstable)
    return min(others, key=lambda other: variances(other) @ [1, 1, 1 / _COLD])


def _at_origin(network: StateSpace) -> list[Array]:
    """A and C of the network's linearization there."""
    order, units = network.order, network.units
    slopes = activations.slopes(network.curve, network.hidden[-1])
    through_units = network.system[:, :units] * slopes @ network.hidden[:order].T
    return np.vsplit(network.system[:, units : units + order] + through_units, [order])
