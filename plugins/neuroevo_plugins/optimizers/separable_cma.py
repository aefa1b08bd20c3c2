"""CMA-ES with a diagonal covariance (Ros and Hansen, 2008), for up to hundreds of thousands of genes.

    x = mean + σ √C z,  z ~ N(0, I)

The rates are those of `cmaes.SepCMA`, whose own update copies the population several times.
"""

import math

import numpy as np

from neuroevo.filtering import standard_normal
from neuroevo_plugins.optimizers.cube import NARROWEST, WIDENING, mirror

_STATE = ("mean", "sigma", "variances", "sigma_path", "covariance_path", "generation")


class SeparableCMA:
    def __init__(self, mean: np.ndarray, sigma: float, population: int) -> None:
        genes, parents = len(mean), population // 2
        self.population = population
        self.mean, self.sigma, self.variances = mean.copy(), sigma, np.ones(genes)
        self.sigma_path, self.covariance_path, self.generation = np.zeros(genes), np.zeros(genes), 0

        weights = np.log((parents + 1) / np.arange(1, parents + 1))
        self.weights = weights / weights.sum()
        self.mu_eff = mu_eff = 1 / np.square(self.weights).sum()
        self.c_sigma = (mu_eff + 2) / (genes + mu_eff + 3)
        self.d_sigma = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (genes + 1)) - 1) + self.c_sigma
        self.c_c = 4 / (genes + 4)
        self.c_1 = 2 / ((genes + 1.3) ** 2 + mu_eff)
        of_one = 2 / (genes + math.sqrt(2)) ** 2
        of_many = min(1, (2 * mu_eff - 1) / ((genes + 2) ** 2 + mu_eff))
        # A diagonal has fewer entries to learn than a full covariance, so it learns faster.
        self.c_mu = (genes + 2) / 3 * (of_one / mu_eff + (1 - 1 / mu_eff) * of_many)
        self.expected_norm = math.sqrt(genes) * (1 - 1 / (4 * genes) + 1 / (21 * genes**2))

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        self.variances.clip((NARROWEST / self.sigma) ** 2, self.sigma**-2, out=self.variances)
        deviations = self.sigma * np.sqrt(self.variances)
        candidates = np.empty((self.population, len(self.mean)))
        self.draws = np.empty(candidates.shape, np.float32)
        for candidate, draws in zip(candidates, self.draws, strict=True):  # A row at a time stays in the cache.
            draws[:] = standard_normal(rng, draws.shape)
            np.multiply(draws, deviations, out=candidate)
            candidate += self.mean
            mirror(candidate)
        return candidates

    def tell(self, values: np.ndarray) -> None:
        if values.min() == values.max():  # A plateau, or nothing but failures: the ranking would be noise.
            self.sigma *= WIDENING
        else:
            self._update(np.argsort(values, kind="stable")[: len(self.weights)])
        self.sigma = min(max(self.sigma, NARROWEST), 1.0)

    def _update(self, parents: np.ndarray) -> None:
        genes = len(self.mean)
        shift, scatter = np.zeros(genes), np.zeros(genes)  # The parents' weighted means of z and of z².
        for weight, parent in zip(self.weights, parents, strict=True):
            weighted = weight * self.draws[parent]
            shift += weighted
            weighted *= self.draws[parent]
            scatter += weighted
        step = np.sqrt(self.variances) * shift
        self.generation += 1
        self.mean += self.sigma * step

        self.sigma_path = self._path(self.sigma_path, self.c_sigma, shift)
        length = math.sqrt(np.square(self.sigma_path).sum()) / self.expected_norm  # 1 under random selection.
        self.sigma *= math.exp(self.c_sigma / self.d_sigma * (length - 1))

        # While σ is far too small, the covariance's path stalls, and C is paid back the variance that it loses.
        warmed_up = math.sqrt(1 - (1 - self.c_sigma) ** (2 * self.generation + 2))
        stalls = length >= warmed_up * (1.4 + 2 / (genes + 1))
        self.covariance_path = self._path(self.covariance_path, self.c_c, step * (not stalls))
        paid_back = stalls * self.c_c * (2 - self.c_c)
        self.variances *= 1 - self.c_1 * (1 - paid_back) + self.c_mu * (scatter - 1)
        self.variances += self.c_1 * np.square(self.covariance_path)

    def _path(self, old: np.ndarray, rate: float, move: np.ndarray) -> np.ndarray:
        return (1 - rate) * old + math.sqrt(rate * (2 - rate) * self.mu_eff) * move

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.array(getattr(self, name)) for name in _STATE}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name in _STATE:
            setattr(self, name, state[name].copy() if state[name].ndim else state[name].item())
