"""The genetic operators. A move only proposes children; `selection` decides what becomes of them.

Equation numbers are those of the chapter on evolutionary inference.
Every move is θ* = Qθ + noise (eq. 49).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError, real_number
from neuroevo.filtering.vectormath import compiled, exp, normals, standard_normal, stream, uniform
from neuroevo.filtering.weights import Indices

_MOST_MODELS = 100  # Imitation costs parents × models.
_BEST_STEP = 2.38  # The most efficient random walk on a Gaussian steps this many deviations, over √genes.


class Proposal(NamedTuple):
    children: Array
    """One for each parent: (parents, genes)."""
    log_ratio: Array | None = None
    """log q(parent | child) - log q(child | parent): (parents,). None for a symmetric move."""
    partners: Indices | None = None
    """For a move on pairs, which are accepted or refused together: each parent's partner, or itself."""


class Move(Protocol):
    @property
    def rate(self) -> float:
        """Under local selection, how often the move is drawn, relative to the others. Under global
        selection, the share of the population that undergoes it."""

    def propose(self, parents: Array, others: Array, noise: Array, rng: np.random.Generator) -> Proposal:
        """Propose a child for each of `parents`, (parents, genes).

        `others` are individuals that stand still meanwhile, so the move may learn its shape from them.
        `noise`, (genes,), is the least deviation of the noise to add, which keeps even clones moving.
        """


@dataclass(frozen=True, kw_only=True)
class Mutation:
    """A Gaussian random walk (eq. 50), of deviation `step` or else scaled to the population's spread."""

    rate: float = 0.1
    step: float | None = None

    def __post_init__(self) -> None:
        _check(self.rate, step=self.step)

    def propose(self, parents: Array, others: Array, noise: Array, rng: np.random.Generator) -> Proposal:
        children = standard_normal(rng, parents.shape)
        children *= self.step or _spread(others, _BEST_STEP, noise)
        children += parents
        return Proposal(children)


@dataclass(frozen=True, kw_only=True)
class Crossover:
    """Arithmetic crossover (eq. 51): random pairs move toward each other by a share `gamma`, plus noise.

    `gamma` is uniform in [0, 1) for each pair unless given, and `step` is as for `Mutation`. Only the noise
    can take a pair apart again, so local selection seldom accepts this move beyond a few dimensions.
    """

    rate: float = 0.5
    gamma: float | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        _check(self.rate, step=self.step)
        if self.gamma is not None:
            real_number("gamma", self.gamma, 0, 1)

    def propose(self, parents: Array, others: Array, noise: Array, rng: np.random.Generator) -> Proposal:
        count = len(parents)
        partners = np.arange(count)  # One left over is its own partner, and so merely mutates.
        left, right = rng.permutation(count)[: count // 2 * 2].reshape(2, -1)
        partners[left], partners[right] = right, left
        # Each gamma makes a valid move of its own, so the way back uses the same one.
        gamma = rng.random((count, 1)) if self.gamma is None else np.full((count, 1), self.gamma)
        gamma[right] = gamma[left]
        step = self.step or _spread(others, 1.0, noise)
        forth = standard_normal(rng, parents.shape)
        children = parents + gamma * (parents[partners] - parents) + step * forth
        back = (parents - children - gamma * (children[partners] - children)) / step
        return Proposal(children, 0.5 * (forth**2 - back**2).sum(axis=1), partners)


@dataclass(frozen=True, kw_only=True)
class Differential:
    """Differential crossover: θ + gamma (θj - θk) + noise, for two others j and k. It is symmetric.

    `gamma` is 2.38 / √(2 genes) unless given. A share `jumps` of the children take gamma = 1, which carries
    an individual from the mode of k to the mode of j.
    """

    rate: float = 0.9
    gamma: float | None = None
    jumps: float = 0.1

    def __post_init__(self) -> None:
        _check(self.rate, gamma=self.gamma)
        real_number("jumps", self.jumps, 0, 1)

    def propose(self, parents: Array, others: Array, noise: Array, rng: np.random.Generator) -> Proposal:
        gamma = self.gamma or _BEST_STEP / math.sqrt(2 * parents.shape[1])
        return Proposal(_differential(parents, others, noise, gamma, self.jumps, stream(rng)))


@compiled
def _differential(parents: Array, others: Array, noise: Array, gamma: float, jumps: float, key: int) -> Array:
    count, genes = parents.shape
    children = np.empty((count, genes))
    for i in range(count):
        draw = i * (genes + 3)
        j = int(uniform(key, draw) * len(others))
        k = (j + 1 + int(uniform(key, draw + 1) * (len(others) - 1))) % len(others)
        share = 1.0 if uniform(key, draw + 2) < jumps else gamma
        for g in range(genes):
            jitter = noise[g] * math.sqrt(12.0) * (uniform(key, draw + 3 + g) - 0.5)
            children[i, g] = parents[i, g] + share * (others[j, g] - others[k, g]) + jitter
    return children


@dataclass(frozen=True, kw_only=True)
class Imitation:
    """θj + noise: a child is a blurred copy of another individual, whatever its parent was.

    The noise has the others' covariance times `bandwidth`², and they shrink toward their mean to make up for
    it. A narrow blur follows curves and modes, but only in a few dimensions, so `bandwidth` is genes / 8
    unless given. At its most, 1, this draws from one Gaussian. An accepted child is nearly a fresh sample.
    """

    rate: float = 0.9
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        _check(self.rate, bandwidth=self.bandwidth)
        if self.bandwidth is not None:
            real_number("bandwidth", self.bandwidth, 0, 1)

    def propose(self, parents: Array, others: Array, noise: Array, rng: np.random.Generator) -> Proposal:
        models, genes = others[:: math.ceil(len(others) / _MOST_MODELS)], parents.shape[1]
        bandwidth = float(self.bandwidth or min(genes / 8, 1))
        return Proposal(*_imitation(parents, models, noise, bandwidth, stream(rng), stream(rng)))


@compiled
def _imitation(
    parents: Array, models: Array, noise: Array, bandwidth: float, key: int, noise_key: int
) -> tuple[Array, Array]:
    count, genes = parents.shape
    mean = models.sum(axis=0) / len(models)
    centres = models - mean
    covariance = centres.T @ centres * (bandwidth**2 / len(models))
    for g in range(genes):
        covariance[g, g] += 1e-10 * covariance[g, g] + noise[g] ** 2 + 1e-300  # Clones span nothing.
    root = np.linalg.cholesky(covariance)
    centres = centres * math.sqrt(1 - bandwidth**2) if bandwidth < 1 else np.zeros((1, genes))
    children = normals(noise_key, parents.size).reshape(count, genes) @ root.T
    for i in range(count):
        j = int(uniform(key, i) * len(centres))
        for g in range(genes):
            children[i, g] += mean[g] + centres[j, g]
    # The proposal ignores the parent, so its ratio is that of the blurred population's density at the two.
    white = _whitened(root, np.concatenate((parents, children)), mean)
    white_centres = _whitened(root, centres, np.zeros(genes))
    density, distances = np.zeros(2 * count), np.empty(2 * count)
    for j in range(len(centres)):
        distances.fill(0.0)
        for g in range(genes):
            row, centre = white[g], white_centres[g, j]
            for i in range(2 * count):
                distances[i] += (row[i] - centre) ** 2
        for i in range(2 * count):
            density[i] += exp(-0.5 * distances[i])
    return children, np.log(density[:count] / density[count:])


@compiled
def _whitened(root: Array, points: Array, origin: Array) -> Array:
    """root⁻¹ (point - origin) for each of `points`, as (genes, points). `root` is lower triangular."""
    white = np.empty(points.shape[::-1])
    for g in range(len(root)):
        for i in range(len(points)):
            white[g, i] = (points[i, g] - origin[g]) / root[g, g]
        for k in range(g):
            factor = root[g, k] / root[g, g]
            for i in range(len(points)):
                white[g, i] -= factor * white[k, i]
    return white


@compiled
def _spread(others: Array, length: float, noise: Array) -> Array:
    """Each gene's deviation for a step whose whole length is `length` deviations, and at least `noise`."""
    count, genes = others.shape
    sums, squares = np.zeros(genes), np.zeros(genes)
    for i in range(count):
        for g in range(genes):
            offset = others[i, g] - others[0, g]  # From a member, so that a large mean cancels no digits.
            sums[g] += offset
            squares[g] += offset * offset
    for g in range(genes):
        variance = max(squares[g] / count - (sums[g] / count) ** 2, 0.0)
        squares[g] = max(length * math.sqrt(variance / genes), noise[g])
    return squares


def _check(rate: float, **positive: float | None) -> None:
    real_number("rate", rate, 0, 1)
    for name, value in positive.items():
        if value is not None:
            real_number(name, value, 0, ends=False)


DEFAULT_MOVES: tuple[Move, ...] = (Differential(), Mutation())
SAMPLING_MOVES: tuple[Move, ...] = (Imitation(), Differential(rate=0.5), Mutation())


def checked_moves(moves: Iterable[Move]) -> tuple[Move, ...]:
    """Those of `moves` that have a rate above zero."""
    listed = tuple(moves) if isinstance(moves, Iterable) else (moves,)
    for move in listed:
        if isinstance(move, type) or not (hasattr(move, "propose") and hasattr(move, "rate")):
            raise InputError(f"{move!r} is not a move. Give a list such as moves=[Differential(), Mutation()].")
    return tuple(move for move in listed if move.rate > 0)
