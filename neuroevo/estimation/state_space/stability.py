"""Keep a state-space network's poles, and those of its observer, within the unit circle."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from neuroevo.arrays import Array
from neuroevo.estimation.state_space.network import StateSpace
from neuroevo.numerics.spectrum import spectral_radius

_DISCOUNT = 0.999  # An integrator that the outputs do not show would leave the Riccati equation without a solution.
_SLOWEST_OBSERVER = 0.9995


def stable(network: StateSpace) -> StateSpace:
    """With the poles of A pulled back to the unit circle. The tanh units are bounded, so all of it then is."""
    block = np.s_[: network.order, network.units : network.units + network.order]
    if not spectral_radius(network.system[block]) > 1:
        return network
    poles, modes = np.linalg.eig(network.system[block])
    pulled = poles / np.maximum(np.abs(poles), 1)
    system = network.system.copy()
    system[block] = (modes * pulled @ np.linalg.pinv(modes)).real
    return replace(network, system=system)


def with_kalman_gain(network: StateSpace, noise_ratio: float) -> StateSpace:
    """With the steady Kalman gain at the origin, for process noise I and measurement noise R = `noise_ratio` I.

        K = A P C' (C P C' + R)^-1,  where P solves the Riccati equation  P = A P A' - K C P A' + I

    The gain that the subspace residuals suggest is huge on clean records, and often unstable.
    """
    a, c = _at_origin(network)
    r = noise_ratio * np.eye(len(c))
    try:
        p = scipy.linalg.solve_discrete_are(_DISCOUNT * a.T, c.T, np.eye(len(a)), r)
    except ValueError as error:  # SciPy's word for weights that are not finite, or a pencil that it cannot reorder.
        raise np.linalg.LinAlgError(error) from error
    return replace(network, gain=a @ p @ c.T @ np.linalg.inv(c @ p @ c.T + r))


def with_stable_observer(network: StateSpace, noise_ratio: float) -> StateSpace:
    """With the Kalman gain again if training made A - K C unstable, which only a long history would show."""
    a, c = _at_origin(network)
    unstable = spectral_radius(a - network.gain @ c) > _SLOWEST_OBSERVER
    return with_kalman_gain(network, noise_ratio) if unstable else network


def _at_origin(network: StateSpace) -> list[Array]:
    """A and C of the network's linearization there."""
    order, units = network.order, network.units
    slopes = 1 - np.tanh(network.hidden[-1]) ** 2
    through_units = network.system[:, :units] * slopes @ network.hidden[:order].T
    return np.vsplit(network.system[:, units : units + order] + through_units, [order])
