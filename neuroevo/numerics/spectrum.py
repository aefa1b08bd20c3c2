"""The spectral radius of a reservoir, without computing all of its eigenvalues."""

import numpy as np

from neuroevo.arrays import Array
from neuroevo.numerics.simd import LANES, copy_row, dot, inner, kernel, multiply, zeros

_BASIS = 24  # Arnoldi vectors
_SQUARINGS = 50  # Gelfand's formula at the power 2**50 is exact to rounding.
_RESIDUAL = 1e-11


def spectral_radius(matrix: Array) -> float:
    """The largest modulus of a square matrix's eigenvalues, to about 1e-11 of itself."""
    return leading_radius(np.array(matrix, float, order="C").reshape(len(matrix), len(matrix)))


@inner
def _normalise(matrix: Array) -> float:
    """Scale to a Frobenius norm of one, and return the norm before."""
    squares = 0.0
    for row in range(len(matrix)):
        squares += dot(matrix, row, matrix, row)
    norm = np.sqrt(squares)
    if norm > 0:
        for row in range(len(matrix)):
            copy_row(matrix, row, matrix, row, 1 / norm)
    return norm


@inner
def _prune(matrix: Array) -> None:
    """Disconnect the units that no connection enters or leaves, until there are none. No eigenvalue changes.

    Rounding in Arnoldi's method would give a long chain of such units a radius that it does not have.
    """
    changed = True
    while changed:
        changed = False
        for i in range(len(matrix)):
            entered = left = False
            for j in range(len(matrix)):
                entered, left = entered or matrix[i, j] != 0, left or matrix[j, i] != 0
                if entered and left:
                    break
            if entered != left:
                changed = True
                for j in range(len(matrix)):
                    matrix[i, j] = matrix[j, i] = 0.0


@inner
def _gelfand(power: Array, spare: Array) -> float:
    """The radius as the limit of |A^p|^(1/p). Leaves in `power` the direction of that limit."""
    radius, root = _normalise(power), 1.0
    for _ in range(_SQUARINGS):  # An even number, so the last power lands in the caller's `power`.
        multiply(power[:, : len(power)], power, spare, 1.0, False)
        power, spare, root = spare, power, root / 2
        radius *= _normalise(power) ** root
    return radius


@inner
def _arnoldi(power: Array, repeats: int, basis: Array, small: Array) -> float:
    """Project power**repeats onto a Krylov space as `small`, and return the norm of what falls outside it."""
    size = len(power)
    for i in range(size):
        basis[0, i] = np.sin(1.0 + i * i)  # Any start will do that no eigenvector is orthogonal to.
    norm = _normalise(basis[:1])
    small[:] = 0.0
    spare = basis[_BASIS + 1 :]
    for j in range(_BASIS):
        new = basis[j + 1 : j + 2]
        copy_row(basis, j, new, 0, 1.0)
        for _ in range(repeats):
            multiply(new[:, :size], power, spare, 1.0, False)
            copy_row(spare, 0, new, 0, 1.0)
        for _ in range(2):  # Gram-Schmidt needs a second pass to keep the basis orthogonal.
            for i in range(j + 1):
                spare[0, i] = dot(basis, i, new, 0)
                small[j, i] += spare[0, i]
            multiply(spare[:, : j + 1], basis[: j + 1], new, -1.0, True)
        norm = _normalise(new)
        if norm <= 1e-15 * np.sqrt(dot(small, j, small, j)):
            return 0.0
        if j + 1 < _BASIS:
            small[j, j + 1] = norm
    return norm


@kernel
def leading_radius(matrix: Array) -> float:
    """Of the square in its first columns: square it until the largest eigenvalues stand apart, then use Arnoldi."""
    size, width = len(matrix), -(-len(matrix) // LANES) * LANES
    power, spare = zeros(size, width), zeros(size, width)
    for i in range(size):
        for j in range(size):
            power[i, j] = matrix[i, j]
    if size <= _BASIS + 8:
        return _gelfand(power, spare)
    _prune(power)
    basis, small, small_spare = zeros(_BASIS + 2, width), zeros(_BASIS, _BASIS), zeros(_BASIS, _BASIS)
    # In a large matrix, applying a power twice is cheaper than squaring it once more.
    repeats = 1 if size < 96 else 2 if size < 192 else 4
    scale, exponent = _normalise(power), 1.0
    for _ in range(_SQUARINGS):
        # A random matrix's eigenvalues fill a disc, and from this power on few are left near its rim.
        if exponent * repeats >= size / 5:
            outside = _arnoldi(power, repeats, basis, small)
            radius = _gelfand(small, small_spare)
            if outside * np.abs(small[:, -1]).sum() <= _RESIDUAL * radius * exponent:
                return scale * radius ** (1 / (exponent * repeats))
        multiply(power[:, :size], power, spare, 1.0, False)
        power, spare, exponent = spare, power, exponent * 2
        scale *= _normalise(power) ** (1 / exponent)
    return scale
