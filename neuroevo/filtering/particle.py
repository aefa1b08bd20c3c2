"""The genetic particle filter: a bootstrap filter whose particles also undergo genetic moves."""

import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from neuroevo.arrays import Array
from neuroevo.errors import InputError, NeuroevoWarning, real_number, unknown, whole_number
from neuroevo.filtering.checks import Seed, floats, generator, one_each
from neuroevo.filtering.models import DensityModel, StateSpaceModel, columns
from neuroevo.filtering.moves import DEFAULT_MOVES, Crossover, Move, Mutation, checked_moves
from neuroevo.filtering.selection import breed, sweep
from neuroevo.filtering.weights import Indices, Weights, moments, resampler, weighted_quantiles

_SELECTIONS = ("posterior", "predictive", "global")
_COLLAPSED_ESS = 2.0
_GLOBAL_MOVES = (
    Crossover(),
    Mutation(),
)  # With no acceptance step, `Differential` would spread unseen states ever wider.


class CollapseError(InputError):
    """The observation at `step` is impossible for every particle."""

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return (
            f"The filter collapsed at step {self.step}: every particle has likelihood zero. Mark that "
            "observation as missing (NaN), widen the model's observation noise, or use more particles."
        )


@dataclass(frozen=True)
class Estimate:
    """What is known after one observation."""

    mean: Array  # (states,)
    variance: Array  # (states,)
    quantiles: Array  # (levels, states)
    ess: float  # The effective sample size, before any resampling.
    log_likelihood: float  # Of this observation, given the earlier ones.


@dataclass(frozen=True)
class FilterRun:
    """The estimates after each observation of a series."""

    mean: Array  # (steps, states)
    variance: Array  # (steps, states)
    quantiles: Array  # (steps, levels, states)
    ess: Array  # (steps,)
    log_likelihoods: Array  # (steps,): of each observation given the earlier ones, and 0 for a missing one.
    acceptance: float  # The share of children that local selection accepted, or NaN if none was proposed.

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    @property
    def collapses(self) -> Indices:
        """The steps at which fewer than two particles carried the weight."""
        return np.flatnonzero(self.ess < _COLLAPSED_ESS)


class GeneticParticleFilter:
    """Estimate a model's hidden state from its observations, all at once (`run`) or as they come (`step`).

    Args:
        moves: `()` makes this the bootstrap filter. The default is `DEFAULT_MOVES`, or none if local
            selection cannot judge them because the model has no density. Global selection's is the chapter's
            `Crossover` and `Mutation`.
        selection: "posterior" moves after each resampling (eq. 57-61), and "predictive" before each weighting
            (eq. 62-64). "global" (eq. 66-67) weighs by the likelihood twice, so its variance is biased.
        sweeps: How many children local selection offers each particle each time.
        resampling: "universal", "multinomial" or "roulette".
        resample_below: Resample when the effective sample size is under this share of the particles.
        quantiles: Levels in [0, 1] to estimate at each step.
        summary: From the states to the (particles, quantities) to estimate in their place.
    """

    def __init__(
        self,
        model: StateSpaceModel,
        particles: int = 1000,
        *,
        moves: Iterable[Move] | None = None,
        selection: str = "posterior",
        sweeps: int = 1,
        resampling: str = "universal",
        resample_below: float = 0.5,
        quantiles: ArrayLike = (),
        summary: Callable[[Array], Array] | None = None,
        seed: Seed = None,
    ) -> None:
        if selection not in _SELECTIONS:
            raise unknown("selection", selection, _SELECTIONS)
        self.model, self.selection, self.summary, self.seed = model, selection, summary, seed
        self.particles = whole_number("particles", particles, 4)
        self.moves = _moves_for(model, moves, local=selection != "global")
        self.sweeps = whole_number("sweeps", sweeps, 1)
        self.resample_below = real_number("resample_below", resample_below, 0, 1)
        self.levels = [real_number("A quantile", q, 0, 1) for q in floats("quantiles", quantiles).flat]
        self._resampler = resampler(resampling)
        self.reset()

    def reset(self) -> None:
        """Go back to before the first observation, and to the seed."""
        self.t = self._accepted = self._proposed = 0
        self._rng = generator(self.seed)
        self._weights = Weights(self.particles)
        self.states = self._rows("initial", self.model.initial(self.particles, self._rng))
        self._previous = self.states
        self._width = self._quantities().shape[1]

    @property
    def weights(self) -> Array:
        """The weights of `states`, which add up to one."""
        return self._weights.values / self._weights.total

    def run(self, observations: ArrayLike) -> FilterRun:
        """Filter a series from its start: (steps,) or (steps, observed), with NaN for a missing value."""
        if self.t:
            self.reset()
        return self._filter(floats("The observations", observations))

    def step(self, observation: ArrayLike | None) -> Estimate:
        """Take in the next observation: a number or (observed,), with NaN or None where it is missing."""
        if observation is None:
            observation = np.full(getattr(self.model, "observed", 1), np.nan)
        run = self._filter(floats("The observation", observation)[None])
        return Estimate(run.mean[0], run.variance[0], run.quantiles[0], float(run.ess[0]), run.log_likelihood)

    def _filter(self, series: Array) -> FilterRun:
        series = self._checked(series)
        first, steps = self.t, len(series)
        mean, variance = np.empty((2, steps, self._width))
        quantiles = np.empty((steps, len(self.levels), self._width))
        ess, log_likelihoods = np.empty((2, steps))
        for i, missing in enumerate(np.ravel(np.isnan(series).all(axis=1)).tolist()):
            self._predict()
            log_likelihoods[i], ess[i] = (0.0, self._weights.ess) if missing else self._update(series[i])
            values, weights = self._quantities(), self._weights
            moments(columns(values), weights.values, weights.total, mean[i], variance[i])
            if self.levels:
                quantiles[i] = weighted_quantiles(values, weights.values, self.levels)
            self.t += 1
        acceptance = self._accepted / self._proposed if self._proposed else math.nan
        run = FilterRun(mean, variance, quantiles, ess, log_likelihoods, acceptance)
        if len(collapses := run.collapses):
            later = f" and at {len(collapses) - 1} later ones" if len(collapses) > 1 else ""
            warnings.warn(
                f"The filter collapsed onto one particle at step {first + collapses[0]}{later}, so its "
                "estimates there are unreliable. Look for an outlier, widen the noise, or add particles.",
                NeuroevoWarning,
                stacklevel=3,
            )
        return run

    def _predict(self) -> None:
        if not self.t:
            return
        # Resampling only adds noise to an estimate, so it waits until the last one has been taken.
        if self._depleted():
            self._resample()
        # The moves need the previous states, which a model might change in place.
        self._previous, given = self.states, self.states.copy("K") if self.moves else self.states
        self.states = self._rows("transition", self.model.transition(given, self.t, self._rng))
        if self.states.shape != self._previous.shape:
            raise InputError(
                f"transition turned states of shape {self._previous.shape} into {self.states.shape}. It must "
                "keep their shape: check that the noise is (particles, states)."
            )

    def _update(self, y: Array) -> tuple[float, float]:
        """Take in `y`. Returns its log-likelihood and the effective sample size that it leaves."""
        if self.moves and self.selection == "predictive":
            self._move_locally(self._previous, None, self._spacing())
        log_likelihood, ess = self._weigh(y), self._weights.ess
        if self.moves and self.selection == "posterior" and self._depleted():
            noise = self._spacing()
            self._move_locally(_take(self._previous, self._resample()), y, noise)
        elif self.moves and self.selection == "global":
            noise = self._spacing()
            self._resample()
            self.states = breed(self.states, self.moves, noise, self._rng)
            self._weigh(y)
            self._resample()
        return log_likelihood, ess

    def _weigh(self, y: Array) -> float:
        log_likelihood = self._weights.multiply(self._log_likelihood(self.states, y))
        if math.isfinite(log_likelihood):
            return log_likelihood
        # The step counts as one without an observation, so that a caller who catches the error can go on.
        step, self.t = self.t, self.t + 1
        if log_likelihood < 0:
            raise CollapseError(step)
        raise InputError(
            f"log_likelihood returned NaN or +inf at step {step}, for the observation {y}. Leave missing "
            "values out of its sum, and return -inf for a state that is impossible or has diverged."
        )

    def _log_likelihood(self, states: Array, y: Array) -> Array:
        return one_each("log_likelihood", self.model.log_likelihood(states, y, self.t), len(states))

    def _depleted(self) -> bool:
        return self._weights.ess < self.resample_below * self.particles

    def _resample(self) -> Indices:
        ancestors = self._resampler(self._weights.values, self.particles, self._rng)
        self.states = _take(self.states, ancestors)
        self._weights.level()
        return ancestors

    def _spacing(self) -> Array:
        """About how far apart neighbouring particles lie. Noise of that size spreads clones out."""
        size = self.states.shape[1]
        mean, variance = np.empty((2, size))
        alive = np.isfinite(self._weights.logs).astype(float)
        moments(columns(self.states), alive, alive.sum(), mean, variance)
        return np.sqrt(variance) / (size * self.particles ** (1 / size)) + np.finfo(float).tiny

    def _move_locally(self, previous: Array, y: Array | None, noise: Array) -> None:
        """Each particle keeps its past, so its target is p(state | its previous one), times p(y | state)."""
        model = cast(DensityModel, self.model)

        def log_target(states: Array, rows: slice) -> Array:
            if self.t:
                prior = one_each("log_transition", model.log_transition(states, previous[rows], self.t), len(states))
            else:
                prior = one_each("log_initial", model.log_initial(states), len(states))
            if y is None:
                return prior
            # A child outside the model's support may have no likelihood at all; NaN is never accepted.
            with np.errstate(invalid="ignore", divide="ignore"):
                return prior + self._log_likelihood(states, y)

        self.states = np.array(self.states, order="C")
        log_p = log_target(self.states, slice(None)).copy()
        for _ in range(self.sweeps):
            self._accepted += sweep(self.states, log_p, log_target, self.moves, noise, self._rng)
            self._proposed += self.particles

    def _quantities(self) -> Array:
        return self.states if self.summary is None else self._rows("summary", self.summary(self.states))

    def _rows(self, name: str, returned: ArrayLike) -> Array:
        values = np.asarray(returned, dtype=float)
        if values.ndim != 2 or len(values) != self.particles:
            raise InputError(
                f"{name} returned shape {values.shape}. It must return a row for each particle: "
                f"({self.particles}, 1) for one quantity, ({self.particles}, 2) for two, and so on."
            )
        return values

    def _checked(self, series: Array) -> Array:
        if series.ndim not in (1, 2) or not series.size:
            raise InputError(f"The observations have shape {series.shape}. Give (steps,) or (steps, observed).")
        series = series.reshape(len(series), -1)
        observed = getattr(self.model, "observed", series.shape[1])
        if series.shape[1] != observed:
            raise InputError(
                f"The model observes {observed} value(s) a step, but got {series.shape[1]}. Give one row "
                "a step, with NaN for a missing value."
            )
        if np.isinf(series).any():
            step = self.t + np.isinf(series).any(axis=1).argmax()
            raise InputError(f"The observation at step {step} is infinite. Mark it as missing with NaN.")
        return series


def _take(states: Array, rows: Indices) -> Array:
    """states[rows], in the memory order that the model chose."""
    if states.flags.c_contiguous:
        return states.take(rows, axis=0)
    return states.T.take(rows, axis=1).T


def _moves_for(model: StateSpaceModel, moves: Iterable[Move] | None, local: bool) -> tuple[Move, ...]:
    lacking = [name for name in ("initial", "transition", "log_likelihood") if not hasattr(model, name)]
    if lacking or isinstance(model, type):
        raise InputError(
            f"{model!r} is not a state-space model. Give an instance with the methods initial, transition "
            "and log_likelihood, such as StochasticVolatility(-1, 0.97, 0.17)."
        )
    chosen = (DEFAULT_MOVES if local else _GLOBAL_MOVES) if moves is None else checked_moves(moves)
    has_methods = hasattr(model, "log_initial") and hasattr(model, "log_transition")
    if not local or (has_methods and getattr(model, "has_density", True)):
        return chosen
    if chosen and (moves is not None or (hasattr(model, "log_transition") and not has_methods)):
        cause = "its noise is singular" if has_methods else "it needs both log_initial and log_transition"
        raise InputError(
            f"Local selection cannot judge moves, as the model has no density: {cause}. Mend that, or pass "
            "moves=() for the bootstrap filter."
        )
    return ()
