"""Bring uniform points to a density, so that each mode gets its share of them.

This is sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006) on p^β, as β rises from 0 to 1. Local selection
alone cannot do it: a lone individual on a far bump has no move that leads back, however little mass the bump has.
"""

from collections.abc import Callable, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.filtering.moves import Move
from neuroevo.filtering.selection import sweep
from neuroevo.filtering.weights import universal

_EFFECTIVE = 0.8  # The share of the population that each rise of β leaves in effect.
_SWEEPS = 5  # After each rise, to part the clones.
_MOST_RISES = 200
_HALVINGS = 0.5 ** np.arange(0, 60, 0.25)


def tempered(
    points: Array,
    log_p: Array,
    population: int,
    log_density: Callable[[Array], Array],
    moves: Sequence[Move],
    noise: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """A population and its log-densities, from at least as many uniform `points` with finite `log_p`."""
    beta = 0.0

    def log_target(children: Array, rows: slice) -> Array:
        return beta * log_density(children)

    for _ in range(_MOST_RISES):
        rise, weights = _longest_rise(log_p, 1 - beta, _EFFECTIVE * population)
        last = rise == 1 - beta
        beta += rise
        chosen = rng.permutation(universal(weights, population, rng))
        points, scaled = points[chosen], beta * log_p[chosen]
        for _ in range(_SWEEPS):
            sweep(points, scaled, log_target, moves, noise, rng)
        log_p = scaled / beta
        if last:
            break
    return points, log_p


def _longest_rise(log_p: Array, most: float, effective: float) -> tuple[float, Array]:
    """The rise of β, up to `most`, whose weights keep an effective sample size of `effective`; and those weights."""
    for rise in most * _HALVINGS:
        weights = np.exp(rise * (log_p - log_p.max()))
        weights /= weights.sum()
        if 1 / (weights @ weights) >= effective:
            break
    return rise, weights
