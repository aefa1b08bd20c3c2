"""Local selection (a child against its parent) and global selection (everyone against everyone)."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from neuroevo.arrays import Array
from neuroevo.filtering.moves import Move, Proposal
from neuroevo.filtering.vectormath import compiled, log, stream, uniform
from neuroevo.filtering.weights import Indices, Resampler, Weights, universal

LEAST_NOISE = 1e-12


def accept(
    parents: Array, log_p: Array, proposal: Proposal, child_log_p: Array, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """The Metropolis-Hastings step: children replace `parents` and their `log_p` in place. Returns which did.

    The chance is p(child) q(parent | child) / (p(parent) q(child | parent)); eq. 52-64 and 77 print q's part
    upside down.
    """
    children, log_ratio, partners = proposal
    return _accept(parents, log_p, children, child_log_p, log_ratio, partners, stream(rng))


@compiled
def _accept(
    parents: Array,
    log_p: Array,
    children: Array,
    child_log_p: Array,
    log_ratio: Array | None,
    partners: Indices | None,
    key: int,
) -> NDArray[np.bool_]:
    gains = np.empty(len(parents))
    for i in range(len(parents)):
        gains[i] = child_log_p[i] - log_p[i]
        if log_ratio is not None:
            gains[i] += log_ratio[i]
    accepted = np.empty(len(parents), np.bool_)
    for i in range(len(parents)):
        partner = i if partners is None else partners[i]
        gain = gains[i] if partner == i else gains[i] + gains[partner]
        accepted[i] = log(1 - uniform(key, min(i, partner))) <= gain
    for i in range(len(parents)):
        if accepted[i]:
            log_p[i] = child_log_p[i]
            for g in range(parents.shape[1]):
                parents[i, g] = children[i, g]
    return accepted


def sweep(
    population: Array,
    log_p: Array,
    log_target: Callable[[Array, slice], Array],
    moves: Sequence[Move],
    noise: Array,
    rng: np.random.Generator,
) -> int:
    """Offer each individual one child, by local selection, in place. Returns how many were accepted.

    `log_target(children, rows)` scores the children of `population[rows]`. One half moves at a time and
    learns only from the other: a move that depended on what it changes would not keep the target stationary.
    """
    middle = len(population) // 2
    low, high = slice(middle), slice(middle, None)
    accepted = 0
    for rows, rest in (low, high), (high, low):
        parents = population[rows]
        proposal = _draw(moves, rng).propose(parents, population[rest], noise, rng)
        child_log_p = log_target(proposal.children, rows)
        accepted += int(np.count_nonzero(accept(parents, log_p[rows], proposal, child_log_p, rng)))
    return accepted


def _draw(moves: Sequence[Move], rng: np.random.Generator) -> Move:
    spin = rng.random() * sum([move.rate for move in moves])
    for move in moves:
        spin -= move.rate
        if spin < 0:
            break
    return move


def breed(population: Array, moves: Sequence[Move], noise: Array, rng: np.random.Generator) -> Array:
    """Children for global selection: each move in turn changes a share `rate` of them (eq. 66-67, 81-82)."""
    children = population.copy()
    for move in moves:
        chosen = rng.random(len(children)) < move.rate
        if chosen.any():
            children[chosen] = move.propose(children[chosen], population, noise, rng).children
    return children


def tuned_noise(noise: Array, improved: NDArray[np.bool_]) -> Array:
    """The next generation's `noise` for `breed`, as a share of each gene's range.

    Resampling leaves clones, whose spread is no guide to a step. So the noise grows while more than 30% of
    the children improve on their parents, and shrinks otherwise.
    """
    return np.clip(noise * np.exp(improved.mean() - 0.3), LEAST_NOISE, 0.3)


def survivors(log_p: Array, count: int, rng: np.random.Generator, resample: Resampler = universal) -> Indices:
    """Global selection: `count` indices drawn in proportion to exp(`log_p`), always including the best."""
    weights = Weights(len(log_p))
    weights.multiply(log_p)
    chosen, best = resample(weights.values, count, rng), log_p.argmax()
    if best not in chosen:
        chosen[log_p[chosen].argmin()] = best
    return chosen
