"""Time the filters against `particles` and emcee, and the genetic moves against more particles.

Every ratio is of CPU times within this run, on one thread.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from common import Model, options, report, simulate, timed

from neuroevo import NeuroevoWarning
from neuroevo.arrays import Array
from neuroevo.filtering import (
    EvolutionaryFilter,
    GeneticParticleFilter,
    LinearGaussian,
    NonlinearGrowth,
    StochasticVolatility,
)

try:
    import emcee
    import particles
    from particles import collectors, kalman, state_space_models
except ImportError as error:
    sys.exit(f"{error}. Install the peers: pip install --no-deps particles==0.4 emcee==3.1.6")

Rows = Iterator[dict[str, str]]
VOLATILITY = StochasticVolatility(-1.0, 0.97, 0.17)
LEVEL = LinearGaussian(1, 1, 0.1, 1, 0, 1)


def tracking(error: float) -> LinearGaussian:
    """Position and velocity in the plane, with the positions measured to a deviation of `error`."""
    drift, noise = np.kron([[1, 1], [0, 1]], np.eye(2)), np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2))
    return LinearGaussian(drift, np.eye(2, 4), 0.1 * noise, error**2 * np.eye(2), np.zeros(4), np.eye(4))


def peer_model(model: Model) -> Any:
    if isinstance(model, StochasticVolatility):
        return state_space_models.StochVol(mu=model.mu, rho=model.phi, sigma=model.sigma)
    if isinstance(model, NonlinearGrowth):
        return state_space_models.Gordon_etal()
    if model is LEVEL:  # The package's faster class, for one state.
        return kalman.LinearGauss(rho=1.0, sigmaX=0.1**0.5, sigmaY=1.0, sigma0=1.0)
    return kalman.MVLinearGauss(model.A, model.C, model.Q, model.R, model.mean0, model.cov0)


class UserVolatility:
    """Stochastic volatility in plain NumPy."""

    def initial(self, count: int, rng: np.random.Generator) -> Array:
        return rng.normal(-1, 0.7, (count, 1))

    def transition(self, states: Array, t: int, rng: np.random.Generator) -> Array:
        return 0.97 * states - 0.03 + 0.17 * rng.standard_normal(states.shape)

    def log_likelihood(self, states: Array, y: Array, t: int) -> Array:
        return -0.5 * (np.log(2 * np.pi) + states[:, 0] + y[0] ** 2 * np.exp(-states[:, 0]))


class PeerUserVolatility(particles.FeynmanKac):
    """The very same functions for `particles`, without the cost of its distribution objects."""

    def __init__(self, y: Array) -> None:
        super().__init__(len(y))
        self.y, self.model, self.rng = y, UserVolatility(), np.random.default_rng(0)

    def M0(self, N: int) -> Array:
        return self.model.initial(N, self.rng)

    def M(self, t: int, xp: Array) -> Array:
        return self.model.transition(xp, t, self.rng)

    def logG(self, t: int, xp: Array, x: Array) -> Array:
        return self.model.log_likelihood(x, self.y[t], t)


def our_bootstrap(model: Any, y: Array, count: int) -> float:
    return GeneticParticleFilter(model, count, moves=(), seed=1).run(y).log_likelihood


def peer_bootstrap(model: Any, y: Array, count: int, moments: bool = True) -> float:
    """Both resample alike by default, and ours always estimates means and variances."""
    if isinstance(model, UserVolatility):
        formal = PeerUserVolatility(y)
    else:
        formal = state_space_models.Bootstrap(ssm=peer_model(model), data=y)
    run = particles.SMC(fk=formal, N=count, collect=[collectors.Moments()] if moments else "off")
    run.run()
    return run.logLt


def bootstrap_speed(repeats: int) -> Rows:
    models: dict[str, Any] = {
        "Stochastic volatility": VOLATILITY,
        "Growth": NonlinearGrowth(),
        "Linear, 1 state": LEVEL,
        "Linear, 4 states": tracking(1.0),
        "A user's NumPy model": UserVolatility(),
    }
    runners = (our_bootstrap, peer_bootstrap, partial(peer_bootstrap, moments=False))
    for name, model in models.items():
        for count, steps in (1000, 1000), (100_000, 40):
            y = simulate(VOLATILITY if isinstance(model, UserVolatility) else model, steps)[1]
            runs = [[timed(run, model, y, count) for run in runners] for _ in range(repeats)]
            ours, theirs, bare = np.min(runs, axis=0)[:, 0]
            yield {
                "Model": name,
                "Particles": f"{count:,}",
                "Steps a second": f"{steps / ours:,.0f}",
                "`particles`": f"{steps / theirs:,.0f}",
                "Ratio": f"{theirs / ours:.1f}",
                "Ratio if it skips the moments": f"{bare / ours:.1f}",
                "Log-likelihoods": " / ".join(f"{value:.1f}" for value in np.mean(runs, axis=0)[:2, 1]),
            }


PRECISION = np.linalg.inv(0.9 ** np.abs(np.subtract.outer(range(10), range(10))))


def gaussian(x: Array) -> Array:
    return -0.5 * np.einsum("ij,ij->i", x @ PRECISION, x)


def banana(x: Array) -> Array:
    return -0.5 * x[:, 0] ** 2 - 2 * (x[:, 1] - x[:, 0] ** 2 + 1) ** 2


def two_modes(x: Array) -> Array:
    """Unit Gaussians at (-4, -4) and (4, 4), of weights 0.3 and 0.7."""
    lean = 4 * (x[:, 0] + x[:, 1])
    return np.logaddexp(np.log(0.3) - lean, np.log(0.7) + lean) - 0.5 * (x[:, 0] ** 2 + x[:, 1] ** 2)


# Each has a log-density, bounds, and the true means and variances.
TARGETS: dict[str, tuple[Callable[[Array], Array], list[tuple[int, int]], Any, Any]] = {
    "Gaussian, 10 correlated genes": (gaussian, [(-6, 6)] * 10, 0, 1),
    "Banana": (banana, [(-6, 6), (-5, 35)], 0, np.array([1, 2.25])),
    "Two modes": (two_modes, [(-10, 10)] * 2, 1.6, 1 + 16 - 1.6**2),
}
EMCEE_MOVES = {
    "stretch": emcee.moves.StretchMove(),
    "differential": [(emcee.moves.DEMove(), 0.9), (emcee.moves.DEMove(gamma0=1.0), 0.1)],
    "kernel density": emcee.moves.KDEMove(),
}


def our_chain(log_density: Callable[[Array], Array], bounds: Any, start: Array, generations: int) -> Array:
    return EvolutionaryFilter(log_density, bounds, len(start), seed=1).run(generations, start).samples


def peer_chain(log_density: Callable[[Array], Array], moves: Any, start: Array, generations: int) -> Array:
    sampler = emcee.EnsembleSampler(*start.shape, log_density, moves=moves, vectorize=True)
    sampler.run_mcmc(start, generations)
    return sampler.get_chain()


def effective_samples(chain: Array) -> float:
    """Of the gene that mixes worst."""
    return chain[:, :, 0].size / emcee.autocorr.integrated_time(chain, tol=0).max()


def sampling_speed(generations: int) -> Rows:
    for name, (log_density, bounds, mean, variance) in TARGETS.items():
        # All samplers go on from one population that has already been burnt in.
        start = EvolutionaryFilter(log_density, bounds, 100, seed=0).run(1000).samples[-1]
        seconds, chain = timed(our_chain, log_density, bounds, start, generations)
        ours, theirs = effective_samples(chain) / seconds, {}
        for label, moves in EMCEE_MOVES.items():
            seconds, peer = timed(peer_chain, log_density, moves, start, generations)
            theirs[label] = np.nan_to_num(effective_samples(peer) / seconds)
        flat = chain.reshape(-1, len(bounds))
        yield {
            "Target": name,
            "Effective samples a second": f"{ours:,.0f}",
            **{f"Ratio to {label}": f"{ours / rate:.1f}" for label, rate in theirs.items()},
            "Worst mean": f"{np.max(np.abs(flat.mean(axis=0) - mean) / np.sqrt(variance)):.3f}",
            "Worst variance": f"{np.max(np.abs(flat.var(axis=0) / variance - 1)):.1%}",
            "Mode weight (0.7)": f"{np.mean(flat.sum(axis=1) > 0):.3f}" if log_density is two_modes else "",
        }


def error_of_mean(model: Model, y: Array, truth: Array, seeds: int, **settings: Any) -> tuple[float, float]:
    """The least CPU time of a run, and the median RMS distance of its means from the exact ones."""
    runs = [timed(GeneticParticleFilter(model, seed=seed, **settings).run, y) for seed in range(1, seeds + 1)]
    errors = [np.sqrt(np.mean((run.mean - truth) ** 2)) for _, run in runs]
    return min(seconds for seconds, _ in runs), float(np.median(errors))


def worth_of_moves(seeds: int) -> Rows:
    models: dict[str, Model] = {
        "Stochastic volatility": VOLATILITY,
        "Growth": NonlinearGrowth(),
        "Tracking, noisy sensors": tracking(1.0),
        "Tracking, sharp sensors": tracking(0.01),
        "6 states, each measured sharply": LinearGaussian(
            *(np.eye(6) * k for k in (0.9, 1, 1, 0.01)), np.zeros(6), np.eye(6)
        ),
    }
    for name, model in models.items():
        y = simulate(model, 50)[1]
        if isinstance(model, LinearGaussian):
            exact = kalman.Kalman(ssm=peer_model(model), data=y)
            exact.filter()
            truth = np.array([np.ravel(step.mean) for step in exact.filt])
        else:
            truth = GeneticParticleFilter(model, 2_000_000, moves=(), seed=0).run(y).mean
        plain = error_of_mean(model, y, truth, seeds, particles=1000, moves=())[1]
        for sweeps in 1, 20:
            budget, moved = error_of_mean(model, y, truth, seeds, particles=1000, sweeps=sweeps)
            count = 1000
            for _ in range(4):
                count = round(count * budget / error_of_mean(model, y, truth, 3, particles=count, moves=())[0])
            matched = error_of_mean(model, y, truth, seeds, particles=count, moves=())[1]
            yield {
                "Model": name,
                "Sweeps": str(sweeps),
                "Error with moves": f"{moved:.3f}",
                "Bootstrap, same particles": f"{plain:.3f}",
                "Bootstrap, same time": f"{matched:.3f}",
                "Its particles": f"{round(count, -2):,}",
                "Gain at the same time": f"{matched / moved:.2f}",
            }


def main() -> None:
    args = options(__doc__, repeats=4, generations=6000, seeds=15)
    warnings.simplefilter("ignore", NeuroevoWarning)
    np.random.seed(0)  # noqa: NPY002 (both peers draw from NumPy's global generator)
    report(args.out / "bootstrap_speed.md", list(bootstrap_speed(args.repeats)))
    report(args.out / "sampling_speed.md", list(sampling_speed(args.generations)))
    report(args.out / "worth_of_moves.md", list(worth_of_moves(args.seeds)))


if __name__ == "__main__":
    main()
