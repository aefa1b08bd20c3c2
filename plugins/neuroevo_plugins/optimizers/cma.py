"""CMA-ES in the unit cube, on the `cmaes` package.

The package has no public way to save a state or to draw from a given generator, so this module reads and
sets its private fields. The dependency is pinned to one minor version, and the tests compare the two.
"""

import functools
import math

import cmaes
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

import neuroevo as ne

FULL_COVARIANCE_GENES = 200  # Above this, a full covariance costs more than the evaluations.
NARROWEST = 1e-10  # Shorter steps are lost when they are added to the mean. The longest is the cube's side.
CONDITION = 1e14  # The widest ratio of eigenvalues that float64 resolves.
WIDENING = 1.2  # Of σ, after a generation of equal values.
PENALTY = 20  # In shares of the ranking, for each unit of squared distance from the cube.
STATE = ("mean", "sigma", "C", "p_sigma", "pc", "g")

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

    def __init__(self, genes: int, population: int, *, sigma: float = 0.3, start: ArrayLike | None = None) -> None:
        genes, population = ne.whole_number("genes", genes), ne.whole_number("The population of CMA-ES", population, 2)
        sigma = ne.real_number("sigma", sigma, NARROWEST, 1)
        self.has_mean = start is not None
        mean = np.zeros(genes) if start is None else _point(start, genes)
        kind = cmaes.CMA if genes <= FULL_COVARIANCE_GENES else cmaes.SepCMA
        # With one parent, the package divides by a learning rate of zero and then discards the result.
        with np.errstate(divide="ignore"):
            self.strategy: cmaes.CMA | cmaes.SepCMA = kind(mean, sigma, population_size=population)

    def ask(self, rng: np.random.Generator) -> np.ndarray:
        es = self.strategy
        if not self.has_mean:
            es._mean, self.has_mean = rng.random(es.dim), True
        self.noise = standard_normal(rng, es.population_size, es.dim)
        shortest, longest = (NARROWEST / es._sigma) ** 2, es._sigma**-2
        if isinstance(es, cmaes.SepCMA):
            es._C.clip(shortest, longest, out=es._C)
            deviations = es._sigma * np.sqrt(es._C)
            candidates = np.empty(self.noise.shape)
            for candidate, noise in zip(candidates, self.noise, strict=True):
                np.multiply(noise, deviations, out=candidate)
                candidate += es._mean
                _mirror(candidate)
            return candidates
        with _thread_pools().limit(limits=1):  # LAPACK rounds differently for each number of threads.
            variances, axes = np.linalg.eigh(es._C)
            variances = variances.clip(max(shortest, variances[-1] / CONDITION), longest)
            es._B, es._D, es._C = axes, np.sqrt(variances), (axes * variances) @ axes.T
            self.points = es._mean + es._sigma * (self.noise * es._D) @ axes.T
        return _mirror(self.points.copy())

    def tell(self, candidates: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> None:
        es = self.strategy
        if values.min() == values.max():  # A plateau, or nothing but failures: the ranking would be noise.
            es._sigma *= WIDENING
        elif isinstance(es, cmaes.SepCMA):
            _update_separable(es, self.noise[np.argsort(values, kind="stable")[: es._mu]])
        else:
            with _thread_pools().limit(limits=1):
                es.tell(list(zip(self.points, _penalised(values, self.points), strict=True)))
        es._sigma = min(max(float(es._sigma), NARROWEST), 1.0)

    def get_state(self) -> dict[str, np.ndarray]:
        state = {name: np.array(getattr(self.strategy, f"_{name}")) for name in STATE}
        return state | {"has_mean": np.array(self.has_mean)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.has_mean = bool(state["has_mean"])
        for name in STATE:
            setattr(self.strategy, f"_{name}", state[name].copy() if state[name].ndim else state[name].item())


def _point(start: ArrayLike, genes: int) -> np.ndarray:
    point = np.array(start, dtype=object)
    if point.shape != (genes,):
        raise ne.InputError(f"start must hold one number for each of the {genes} genes, not shape {point.shape}.")
    return np.array([ne.real_number("Each gene of start", gene, 0, 1) for gene in point])


def _mirror(points: np.ndarray) -> np.ndarray:
    """Fold `points` into [0, 1], in place: each becomes its distance to the nearest even number."""
    even = points * 0.5
    np.rint(even, out=even)
    even *= 2
    points -= even
    return np.abs(points, out=points)


def _penalised(values: np.ndarray, points: np.ndarray) -> list[float]:
    """The ranks of `values`, worse for points outside the cube.

    Mirrors alone give each optimum images, and a wide search stalls between them. Ranks free the penalty from
    the cost's scale, and the root keeps its spread alike for any number of genes.
    """
    ranks = np.searchsorted(np.sort(values), values) / len(values)
    outside = np.square(points - points.clip(0, 1)).sum(axis=1)
    return (ranks + PENALTY * outside / math.sqrt(points.shape[1])).tolist()


def standard_normal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Normal float32 draws by the Box-Muller transform, which vectorises where NumPy's ziggurat does not."""
    noise = np.empty((rows, 2, (columns + 1) // 2), np.float32)
    # Blocks of rows that fit in the cache.
    for block in np.array_split(noise, min(rows, 1 + noise.size // 50_000)):
        rng.random(dtype=np.float32, out=block)
        radius = np.sqrt(-2 * np.log(1 - block[:, 0]))
        angle = block[:, 1] * math.tau
        np.multiply(radius, np.cos(angle), out=block[:, 0])
        np.multiply(radius, np.sin(angle), out=block[:, 1])
    return noise.reshape(rows, -1)[:, :columns]


def _update_separable(es: cmaes.SepCMA, parents: np.ndarray) -> None:
    """What `es.tell` computes, from the parents' standard normal draws alone: (parents, genes), best first.

    `es.tell` makes several copies of the whole population, and its norm depends on the BLAS threads.
    """
    shift, scatter = np.zeros(es.dim), np.zeros(es.dim)
    for weight, draws in zip(es._weights, parents, strict=True):
        weighted = weight * draws
        shift += weighted
        weighted *= draws
        scatter += weighted
    step = np.sqrt(es._C) * shift
    es._g += 1
    es._mean += es._sigma * step

    def path(old: np.ndarray, rate: float, move: np.ndarray) -> np.ndarray:
        return (1 - rate) * old + math.sqrt(rate * (2 - rate) * es._mu_eff) * move

    es._p_sigma = path(es._p_sigma, es._c_sigma, shift)
    length = math.sqrt(np.square(es._p_sigma).sum()) / es._chi_n  # 1 under random selection.
    es._sigma *= math.exp(es._c_sigma / es._d_sigma * (length - 1))

    # While σ is far too small, the covariance's path rests, and C is paid back the variance that it loses.
    warmed_up = math.sqrt(1 - (1 - es._c_sigma) ** (2 * es._g + 2))
    rests = length >= warmed_up * (1.4 + 2 / (es.dim + 1))
    es._pc = path(es._pc, es._cc, step * (not rests))
    es._C *= 1 - es._c1 * (1 - rests * es._cc * (2 - es._cc)) + es._cmu * (scatter - 1)
    es._C += es._c1 * np.square(es._pc)
