"""Least squares on a member's rows, a block at a time, so that a long record is never in memory whole."""

import functools
from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array
from neuroevo.numerics.simd import (
    LANES,
    TILE_VECTORS,
    brief,
    copy_row,
    inner,
    kernel,
    load,
    multiply,
    splat,
    store,
    zeros,
)

_BLOCK = 128  # rows that stay in cache together
_STRIP = TILE_VECTORS * LANES
CUTOFF = 1e-15
"""Singular values below this share of the largest are rounding noise, as in `numpy.linalg.pinv`."""


@kernel
def add_gram(gram: Array, rows: Array) -> None:
    """gram += rows.T @ rows, on and above the diagonal."""
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for left in range(0, len(gram), _STRIP):
            right = left + _STRIP
            multiply(block[:, :right].T, block[:, left:right], gram[:right, left:right], 1.0, True)


@kernel
def symmetric(gram: Array, size: int) -> Array:
    """The whole of the first `size` rows and columns of a matrix that `add_gram` made."""
    whole = np.empty((size, size))
    for top in range(0, size, LANES):  # A few rows at a time, so that their mirror image fills whole cache lines.
        for j in range(top, size):
            for i in range(top, min(top + LANES, j + 1)):
                whole[i, j] = whole[j, i] = gram[i, j]
    return whole


@inner
def _reflect_panel(factor: Array, first: int, panel: Array, mix: Array, work: Array) -> None:
    """Fold LANES columns into `factor` by Householder reflections.

    Leaves their vectors in `panel` (rows, LANES), and in `mix` the triangle T of the block reflector I - V T V'.
    """
    for j in range(LANES):
        column = first + j
        # One pass gives this column's norm, and its products with the earlier vectors and the later columns.
        a = b = c = d = splat(0.0)
        for i in range(0, len(panel), 4):
            a += load(panel, i, 0) * panel[i, j]
            b += load(panel, i + 1, 0) * panel[i + 1, j]
            c += load(panel, i + 2, 0) * panel[i + 2, j]
            d += load(panel, i + 3, 0) * panel[i + 3, j]
        store(work, 0, 0, (a + b) + (c + d))
        pivot, tau, shrink = factor[column, column], 0.0, 0.0
        if work[0, j] > 1e-280:
            norm = -np.copysign(np.sqrt(pivot * pivot + work[0, j]), pivot)
            tau, shrink, factor[column, column] = (norm - pivot) / norm, 1 / (pivot - norm), norm
        for k in range(LANES):
            mix[k, j] = tau * (k == j)
            for earlier in range(k, j):
                mix[k, j] -= tau * shrink * mix[k, earlier] * work[0, earlier]
            change = tau * (factor[column, first + k] + shrink * work[0, k]) if k > j else 0.0
            factor[column, first + k] -= change
            work[1, k], work[2, k] = k != j, shrink if k == j else -shrink * change
        keep, weights = load(work, 1, 0), load(work, 2, 0)
        for i in range(len(panel)):
            store(panel, i, 0, weights * panel[i, j] + keep * load(panel, i, 0))


@kernel
def add_qr(factor: Array, rows: Array) -> None:
    """Update the upper triangle R (width, width) so that R'R gains rows.T @ rows. Overwrites `rows`."""
    width = len(factor)
    height = -(-len(rows) // -(-len(rows) // _BLOCK)) if len(rows) else 1
    panel, mix, work = zeros(-(-height // 4) * 4, LANES), zeros(LANES, LANES), zeros(3, LANES)
    sums, mixed = zeros(LANES, _STRIP), zeros(LANES, _STRIP)
    for start in range(0, len(rows), height):
        block = rows[start : start + height]
        vectors = panel[: len(block)]
        panel[len(block) :] = 0.0
        for first in range(0, width, LANES):
            for i in range(len(block)):
                store(panel, i, 0, load(block, i, first))
            _reflect_panel(factor, first, panel, mix, work)
            for left in range(first + LANES, width, _STRIP):
                top, strip = (factor[first : first + LANES, left : left + _STRIP], block[:, left : left + _STRIP])
                product, change = sums[:, : top.shape[1]], mixed[:, : top.shape[1]]
                for i in range(LANES):
                    copy_row(top, i, product, i, 1.0)
                multiply(vectors.T, strip, product, 1.0, True)
                multiply(mix.T, product, change, 1.0, False)
                multiply(vectors, change, strip, -1.0, True)
                for i in range(LANES):
                    for j in range(0, top.shape[1], LANES):
                        store(top, i, j, load(top, i, j) - load(change, i, j))


@kernel
def _back_substitute(triangle: Array, targets: Array) -> tuple[Array, float]:
    """Solve the triangle, and estimate its condition number from one more right-hand side."""
    features, outputs = targets.shape
    weights, squares = np.zeros((outputs + 1, features)), 0.0
    for i in range(features - 1, -1, -1):
        for j in range(i, features):
            squares += triangle[i, j] ** 2
        for k in range(outputs + 1):
            rest = targets[i, k] if k < outputs else 0.0
            for j in range(i + 1, features):
                rest -= triangle[i, j] * weights[k, j]
            if k == outputs:
                rest += np.copysign(1.0, rest)
            weights[k, i] = rest / triangle[i, i]
    return weights[:outputs], np.sqrt(squares * np.sum(weights[outputs] ** 2) / features)


@brief
def _count(factor: Array, constant: int) -> float:
    """The rows in `factor`, which the squares of its constant count."""
    rows = 0.0
    for i in range(constant + 1):
        rows += factor[i, constant] ** 2
    return rows


@kernel
def substituted(factor: Array, features: int, outputs: int) -> tuple[bool, Array]:
    """Whether the triangle has full rank, and if so the weights (outputs, features) of the columns that follow it."""
    used = features - 1  # The constant is the last feature, so the triangle before it never saw it.
    solution, condition = _back_substitute(factor[:used, :used], factor[:used, features : features + outputs].copy())
    weights = np.zeros((outputs, features))
    for i, j in np.ndindex(outputs, used):
        weights[i, j] = solution[i, j]
    return _count(factor, used) > used - 0.5 and condition < 1 / CUTOFF, weights


class Pseudoinverse:
    """The thesis' readout, which has no constant term. QR keeps the digits that its ill-conditioning needs."""

    add = staticmethod(add_qr)

    def solve(self, factors: list[Array], targets: slice) -> Array:
        """The weights (outputs, features) over the rows of all `factors`."""
        factor = factors[0]
        if len(factors) > 1:
            factor = factor.copy()
            add_qr(factor, np.vstack(factors[1:]))
        solved, weights = substituted(factor, targets.start, targets.stop - targets.start)
        if solved:
            return weights
        used = targets.start - 1
        triangle, right, rows = factor[:used, :used], factor[:used, targets], round(_count(factor, used))
        if rows < used:
            # So few rows have as few singular values. The triangle's others are noise that may pass CUTOFF.
            u, values, v = np.linalg.svd(triangle)
            rank = min(rows, int(np.sum(values > CUTOFF * values[0])))
            weights[:, :used] = (right.T @ u[:, :rank] / values[:rank]) @ v[:rank]
        else:
            weights[:, :used] = np.linalg.lstsq(triangle, right, CUTOFF)[0].T
        return weights


@dataclass(frozen=True)
class Ridge:
    """A readout that minimises the mean squared error plus `penalty` (features,) times each squared weight."""

    penalty: Array
    add = staticmethod(add_gram)

    def solve(self, grams: list[Array], targets: slice) -> Array:
        gram, features = functools.reduce(np.add, grams), targets.start
        rows = gram[features - 1, features - 1]
        normal = symmetric(gram, features)
        # The floor covers what forming the Gram matrix lost to rounding.
        normal.flat[:: features + 1] += self.penalty * rows + 1e-14 * normal.diagonal() + 1e-300
        return np.linalg.solve(normal, gram[:features, targets]).T.astype(float)
