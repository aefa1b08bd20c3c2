"""The state of rest of a system that is too slow to be run until it stops.

It is the fixed point of G, the map from a state to the state `STRETCH` steps later under a held input. Fast modes die
within a stretch, so G's Jacobian J has only a few eigenvalues that matter. Arnoldi's iteration finds them from runs
alone, as in a Newton-Krylov method, and Newton's step from z is

    (I - J)^-1 (G(z) - z) = (I + J + J^2 + ...) (G(z) - z)

Summing the series, instead of solving, follows the linearized run: it never leads to an unstable equilibrium, and it
carries an integrator away. No matrix of the state's size is needed, so the exported C does the same on a small stack.
"""

from collections.abc import Callable

import numpy as np

from neuroevo.arrays import Array

STRETCH = 256  # steps
_NEWTON_STEPS = 40
_CONVERGED = 1e-8  # The length of the last Newton step.
_FIRST_RADIUS, _LAST_RADIUS = 0.5, 0.005  # How far one Newton step may move a scaled output.
_DIRECTIONS = 8
_NUDGE = 1e-6  # For finite differences, whose error is of the same order.
_DOUBLINGS = 20  # They sum 2^20 stretches.
_DIVERGED = 1e6


def fixed_point(stretch: Callable[[Array], Array], state: Array, outputs: slice) -> tuple[Array, bool]:
    """Follow the map `stretch` from `state` (width,): where that ended, and whether it is a fixed point."""
    radius = _FIRST_RADIUS
    previous = np.zeros_like(state)
    for _ in range(_NEWTON_STEPS):
        step = _newton_step(stretch, state)
        reach = np.abs(step[outputs]).max()
        if reach > radius and step[outputs] @ previous[outputs] < 0:
            radius /= 2  # The step before went too far, or the system oscillates by itself.
        if radius < _LAST_RADIUS:
            break
        state = stretch(state + step * radius / max(reach, radius))  # The fast modes catch up.
        if np.linalg.norm(step) < _CONVERGED:
            return state, True
        previous = step
    return state, False


def _newton_step(stretch: Callable[[Array], Array], state: Array) -> Array:
    """The sum of the series, or a long step along it if it diverges."""
    following = stretch(state)
    drift = following - state
    length = np.linalg.norm(drift)
    if not length:
        return drift
    basis, power = _arnoldi(lambda way: (stretch(state + _NUDGE * way) - following) / _NUDGE, drift / length)
    total = length * np.eye(_DIRECTIONS)[0]
    for _ in range(_DOUBLINGS):
        total = total + power @ total
        if np.linalg.norm(total) > _DIVERGED:
            break
        power = power @ power
    return total @ basis


def _arnoldi(jacobian_times: Callable[[Array], Array], first: Array) -> tuple[Array, Array]:
    """Orthonormal rows V that span first, J first, J^2 first and so on, and V J V'. Rows not needed are zero."""
    basis = np.zeros((_DIRECTIONS, len(first)))
    projected = np.zeros((_DIRECTIONS, _DIRECTIONS))
    basis[0] = first
    for j in range(_DIRECTIONS):
        image = jacobian_times(basis[j])
        for i in range(j + 1):
            projected[i, j] = basis[i] @ image
            image -= projected[i, j] * basis[i]
        remainder = np.linalg.norm(image)
        if j + 1 == _DIRECTIONS or remainder < _NUDGE:
            break
        projected[j + 1, j] = remainder
        basis[j + 1] = image / remainder
    return basis, projected
