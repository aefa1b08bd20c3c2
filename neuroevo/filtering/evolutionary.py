"""The evolutionary filter: the genetic particle filter's loop on a density that stands still."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neuroevo.arrays import Array
from neuroevo.errors import InputError, unknown, whole_number
from neuroevo.filtering.checks import Seed, floats, generator, one_each
from neuroevo.filtering.moves import DEFAULT_MOVES, SAMPLING_MOVES, Move, checked_moves
from neuroevo.filtering.selection import LEAST_NOISE, breed, survivors, sweep, tuned_noise
from neuroevo.filtering.tempering import tempered
from neuroevo.filtering.vectormath import compiled
from neuroevo.filtering.weights import Indices, resampler

_SELECTIONS = ("local", "global")
_LEAST_DRAWS, _MOST_DRAWS = 20, 1000  # Populations of uniform points to pick the start from.


@dataclass(frozen=True)
class EvolutionRun:
    """The population after each generation. The first ones still remember the start: drop them as burn-in."""

    samples: Array  # (generations, population, genes)
    log_densities: Array  # (generations, population)
    best: Array  # (genes,): the sample of the highest density.
    best_log_density: float
    acceptance: float  # The share of children that local selection accepted; NaN under global selection.


class EvolutionaryFilter:
    """Sample a density within bounds, or find its mode. For a cost h, the log-density is -h.

    Args:
        log_density: From (n, genes) to (n,), up to a constant, and -inf where the density is zero. It is
            called only within the bounds, and once for an individual, so the density may be an unbiased
            estimate.
        bounds: (genes, 2), each row a low and a high.
        moves: By default `Differential` and `Mutation`, and under local selection also `Imitation`, if the
            population is large enough to learn a covariance from.
        selection: "local" samples the density (eq. 77). "global" (eq. 80-82) resamples parents and children
            together and keeps the best: it gathers at the mode, and its samples do not follow the density.
        resampling: For global selection: "universal", "multinomial" or "roulette".
    """

    def __init__(
        self,
        log_density: Callable[[Array], Array],
        bounds: ArrayLike,
        population: int = 100,
        *,
        moves: Iterable[Move] | None = None,
        selection: str = "local",
        resampling: str = "universal",
        seed: Seed = None,
    ) -> None:
        if not callable(log_density):
            raise InputError(f"log_density must be a function from (n, genes) to (n,), not {log_density!r}.")
        if selection not in _SELECTIONS:
            raise unknown("selection", selection, _SELECTIONS)
        self.log_density, self.selection, self.seed = log_density, selection, seed
        self.bounds = _checked_bounds(bounds)
        self.population = whole_number("population", population, 4)
        if moves is None:
            genes = len(self.bounds)
            can_imitate = selection == "local" and self.population >= genes * max(genes, 8)
            moves = SAMPLING_MOVES if can_imitate else DEFAULT_MOVES
        self.moves = checked_moves(moves)
        if not self.moves:
            raise InputError("Without a move the population cannot change. Give one with a rate above zero.")
        self._resampler = resampler(resampling)

    def run(self, generations: int, start: ArrayLike | None = None) -> EvolutionRun:
        """Evolve `start`, (population, genes), or else a population picked from random points."""
        generations = whole_number("generations", generations, 1)
        rng = generator(self.seed)
        ranges = np.ptp(self.bounds, axis=1)
        noise = ranges * (LEAST_NOISE if self.selection == "local" else 0.01)
        current, log_p = self._draw_start(noise, rng) if start is None else self._checked_start(start)
        samples = np.empty((generations, *current.shape))
        log_densities = np.empty((generations, self.population))
        accepted = 0 if self.selection == "local" else math.nan
        for generation in range(generations):
            if self.selection == "local":
                accepted += sweep(current, log_p, self._evaluate, self.moves, noise, rng)
            else:
                children = breed(current, self.moves, noise, rng)
                child_log_p = self._evaluate(children)
                noise = ranges * tuned_noise(noise / ranges, child_log_p > log_p)
                pooled_log_p = np.concatenate([log_p, child_log_p])
                chosen = survivors(pooled_log_p, self.population, rng, self._resampler)
                current, log_p = np.concatenate([current, children])[chosen], pooled_log_p[chosen]
            samples[generation], log_densities[generation] = current, log_p
        best = np.unravel_index(log_densities.argmax(), log_densities.shape)
        acceptance = accepted / log_densities.size
        return EvolutionRun(samples, log_densities, samples[best].copy(), float(log_densities[best]), acceptance)

    def _evaluate(self, points: Array, rows: slice | None = None) -> Array:
        """The log-density, which is the same whichever `rows` of the population the points descend from."""
        inside, indices = _within(points, self.bounds)
        values = one_each("log_density", self.log_density(inside), len(inside)) if len(inside) else np.empty(0)
        log_p, faulty = _scatter(values, indices, len(points))
        if faulty >= 0:
            raise InputError(
                f"log_density returned {log_p[faulty]} at {points[faulty]}. Return -inf where the density is "
                "zero, or narrow the bounds."
            )
        return log_p

    def _draw_start(self, noise: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """A population from many uniform points. A plain uniform one leaves stragglers that come in very slowly."""
        points, log_p = self._uniform_points(rng)
        if self.selection == "local":
            return tempered(points, log_p, self.population, self._evaluate, self.moves, noise, rng)
        # Global selection needs variety more than right shares: sample by density, without replacement.
        keys = log_p + rng.gumbel(size=len(log_p))
        chosen = rng.permutation(np.argsort(keys)[-self.population :])
        return points[chosen], log_p[chosen]

    def _uniform_points(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """At least a population of points whose log-densities are finite, and those."""
        shape = (self.population, len(self.bounds))
        points, log_p = np.empty((0, shape[1])), np.empty(0)
        for draws in range(1, _MOST_DRAWS + 1):
            drawn = rng.uniform(self.bounds[:, 0], self.bounds[:, 1], shape)
            drawn_log_p = self._evaluate(drawn)
            possible = np.isfinite(drawn_log_p)
            points = np.concatenate([points, drawn[possible]])
            log_p = np.concatenate([log_p, drawn_log_p[possible]])
            if draws >= _LEAST_DRAWS and len(points) >= self.population:
                return points, log_p
        raise InputError(
            f"log_density is finite at only {len(points)} of {_MOST_DRAWS * self.population:,} "
            "random points, too few for a population. Narrow the bounds, or pass one to run() as start=."
        )

    def _checked_start(self, start: ArrayLike) -> tuple[Array, Array]:
        points, shape = floats("start", start), (self.population, len(self.bounds))
        if points.shape != shape:
            raise InputError(f"start has shape {points.shape}. Give (population, genes), which is {shape}.")
        log_p = self._evaluate(points)
        if np.isinf(log_p).any():
            raise InputError(
                f"Row {log_p.argmin()} of start is out of bounds or has density zero. Move it to where "
                "log_density is finite."
            )
        return points, log_p


def _checked_bounds(value: ArrayLike) -> Array:
    bounds = floats("bounds", value)
    if bounds.ndim != 2 or bounds.shape[1] != 2 or not bounds.size:
        raise InputError(f"bounds has shape {bounds.shape}. Give a (low, high) for each gene: [(0, 1), (-5, 5)].")
    usable = np.isfinite(bounds).all(axis=1) & (bounds[:, 0] < bounds[:, 1])
    if not usable.all():
        gene = usable.argmin()
        raise InputError(f"The bounds of gene {gene} are {bounds[gene]}. Give finite ones, the lower first.")
    return bounds


@compiled
def _within(points: Array, bounds: Array) -> tuple[Array, Indices]:
    """A copy of the points that are within the bounds, and their indices."""
    kept, indices, count = np.empty(points.shape), np.empty(len(points), np.intp), 0
    for i in range(len(points)):
        inside = True
        for g in range(len(bounds)):
            kept[count, g] = points[i, g]
            inside &= (bounds[g, 0] <= points[i, g]) & (points[i, g] <= bounds[g, 1])
        indices[count] = i
        count += inside
    return kept[:count], indices[:count]


@compiled
def _scatter(values: Array, indices: Indices, count: int) -> tuple[Array, int]:
    """`values` at `indices` and -inf elsewhere, and the index of one that is NaN or +inf, or else -1."""
    log_p, faulty = np.full(count, -np.inf), -1
    for i in range(len(indices)):
        log_p[indices[i]] = values[i]
        if not values[i] < np.inf:
            faulty = indices[i]
    return log_p, faulty
