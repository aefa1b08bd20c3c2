"""The evolutionary filter as an optimizer: it follows p = exp(-cost / temperature) and keeps its best."""

import math
from collections.abc import Iterable

import numpy as np

import neuroevo as ne
from neuroevo.filtering import (
    Crossover,
    Differential,
    Move,
    Proposal,
    accept,
    breed,
    checked_moves,
    survivors,
    tuned_noise,
)

MOVES = (Crossover(rate=1.0), Differential(rate=1.0, jumps=0.0))
STATE = ("members", "costs", "noise")


class EvolutionaryOptimizer:
    """Breed a child for each member, select locally between the two, and then globally among the winners.

    Args:
        moves: Applied in turn, each to a share `rate` of the children.
        temperature: As a share of the gap from the best cost to the median one. So it cools as the population
            gathers, and the cost's units do not matter.
    """

    def __init__(self, genes: int, population: int, *, moves: Iterable[Move] = MOVES, temperature: float = 0.5) -> None:
        genes, population = ne.whole_number("genes", genes), ne.whole_number("population", population)
        self.moves = checked_moves(moves)
        if not self.moves:
            raise ne.InputError("moves must hold a move with a rate above zero, or no child could differ.")
        self.temperature = ne.real_number("temperature", temperature, 0, 1)
        self.members = np.zeros((population, genes))
        self.costs = np.full(population, np.inf)
        self.noise = np.array(0.1 / math.sqrt(genes))

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        if np.isinf(self.costs).all():
            return rng.random(self.members.shape)
        children = breed(self.members, self.moves, np.full(self.members.shape[1], self.noise), rng)
        return np.clip(children, 0, 1, out=children)

    def tell(self, candidates: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        if np.isinf(self.costs).all():
            self.members, self.costs = np.array(candidates, dtype=float), np.array(values, dtype=float)
            return
        self.noise = tuned_noise(self.noise, values < self.costs)
        costs = np.array([self.costs, values])
        log_p = self._log_density(costs)
        side, family = np.unravel_index(costs.argmin(), costs.shape)
        log_p[1 - side, family] = -np.inf  # The best of all must not lose to its parent or its child.
        accepted = accept(self.members, log_p[0], Proposal(candidates), log_p[1], rng)
        chosen = survivors(log_p[0], len(accepted), rng)
        self.members, self.costs = self.members[chosen], np.where(accepted, values, self.costs)[chosen]

    def _log_density(self, costs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # A gap too wide for a float is as good as a failure.
            gaps = costs - costs.min()
            worse = gaps[np.isfinite(gaps) & (gaps > 0)]
            median = np.quantile(worse, 0.5, method="lower") if len(worse) else 1.0
            return -gaps / max(self.temperature * median, np.finfo(float).tiny)

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.array(getattr(self, name)) for name in STATE}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.members, self.costs, self.noise = (np.array(state[name]) for name in STATE)
