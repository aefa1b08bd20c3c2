"""CMA-ES in the unit cube, on the `cmaes` package."""

import functools
import math
from typing import Any

import cmaes
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

import neuroevo as ne
from neuroevo_plugins.optimizers.cube import NARROWEST, WIDENING, mirror

FULL_COVARIANCE_GENES = 200  # Above this, a full covariance costs more than the evaluations.
PENALTY = 20  # In shares of the ranking, for each unit of squared distance from the cube.

_thread_pools = functools.cache(ThreadpoolController)


class CMAES:
    """The covariance matrix adaptation evolution strategy, CMA-ES; separable above 200 genes.

    The strategy moves in unbounded space, which mirrors at the cube's faces fold into the cube. So no sample
    is redrawn or repaired, and the update sees the distribution that it assumes. With a full covariance, a
    penalty also keeps the search near the cube.

    Args:
        sigma: The first standard deviation, as a share of each range.
        start: The first mean: (genes,), in the unit cube. Uniformly random by default.
    """

    __version__ = "2"  # Part of a study's identity: raise it when the same seed would give other candidates.

    def __init__(self, genes: int, population: int, *, sigma: float = 0.3, start: ArrayLike | None = None) -> None:
        self.genes = ne.whole_number("genes", genes)
        self.population = ne.whole_number("The population of CMA-ES", population, 2)
        self.sigma = ne.real_number("sigma", sigma, NARROWEST, 1)
        self.strategy = None if start is None else self._started(_point(start, self.genes))

    def _started(self, mean: np.ndarray) -> Any:
        if self.genes <= FULL_COVARIANCE_GENES:
            return _FullCMA(mean, self.sigma, self.population)
        from neuroevo_plugins.optimizers.separable_cma import SeparableCMA  # It loads the filters' kernels.

        return SeparableCMA(mean, self.sigma, self.population)

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        self.strategy = self.strategy or self._started(rng.random(self.genes))
        return self.strategy.ask(rng)

    def tell(self, candidates: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        assert self.strategy, "ask comes first"
        self.strategy.tell(values)

    def get_state(self) -> dict[str, np.ndarray]:
        return self.strategy.get_state() if self.strategy else {}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        if state:
            self.strategy = self._started(np.zeros(self.genes))
            self.strategy.set_state(state)


class _FullCMA:
    """`cmaes.CMA`, by its ask and tell. Its state is what it gives to pickle, as arrays."""

    def __init__(self, mean: np.ndarray, sigma: float, population: int) -> None:
        self.population = population
        self._restart(mean, sigma)

    def _restart(self, mean: np.ndarray, sigma: float) -> None:
        # With one parent, the package divides by a learning rate of zero and then discards the result.
        with np.errstate(divide="ignore"):
            self.es = cmaes.CMA(mean, min(max(sigma, NARROWEST), 1.0), population_size=self.population)
        # It leaves this array unset, and whatever the memory held must not reach a checkpoint.
        self.es.__getstate__()["_funhist_values"].fill(0)

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        self.es.reseed_rng(int(rng.integers(2**32)))
        with _thread_pools().limit(limits=1):  # LAPACK rounds differently for each number of threads.
            self.points = np.array([self.es.ask() for _ in range(self.population)])
        return mirror(self.points.copy())

    def tell(self, values: np.ndarray) -> None:
        # The package shows no σ, but the points do.
        spread = math.sqrt(np.square(self.points - self.es.mean).mean())
        if values.min() == values.max():  # A plateau, or nothing but failures: the ranking would be noise.
            self._restart(self.es.mean, WIDENING * spread)
            return
        with _thread_pools().limit(limits=1):
            self.es.tell(list(zip(self.points, _penalised(values, self.points), strict=True)))
            state = self.get_state()
            if self.es.should_stop():  # Its covariance has collapsed or run off, and rounding would take over.
                self._restart(self.es.mean, spread)
            else:  # A state holds half of the covariance, so an unbroken search goes on from the same half.
                self.set_state(state)

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.array(value) for name, value in self.es.__getstate__().items() if value is not None}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        names = self.es.__getstate__().keys()
        saved = {name: array.copy() if array.ndim else array.item() for name, array in state.items()}
        self.es.__setstate__({name: saved.get(name) for name in names})


def _point(start: ArrayLike, genes: int) -> np.ndarray:
    point = np.array(start, dtype=object)
    if point.shape != (genes,):
        raise ne.InputError(f"start must hold one number for each of the {genes} genes, not shape {point.shape}.")
    return np.array([ne.real_number("Each gene of start", gene, 0, 1) for gene in point])


def _penalised(values: np.ndarray, points: np.ndarray) -> list[float]:
    """The ranks of `values`, worse for points outside the cube.

    Mirrors alone give each optimum images, and a wide search stalls between them. Ranks free the penalty from
    the cost's scale, and the root keeps its spread alike for any number of genes.
    """
    ranks = np.searchsorted(np.sort(values), values) / len(values)
    outside = np.square(points - points.clip(0, 1)).sum(axis=1)
    return (ranks + PENALTY * outside / math.sqrt(points.shape[1])).tolist()
