"""Learn stochastic volatility's parameters from sv.dat, in NEUROEVO_DATA_DIR.

The evolutionary filter samples their posterior under a flat prior, over the bootstrap filter's likelihood.
Beside it runs the particle Metropolis-Hastings of the `particles` package, unless --peer-iterations is 0.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from common import options, report
from matplotlib.figure import Figure

from neuroevo import NeuroevoWarning
from neuroevo.arrays import Array
from neuroevo.filtering import EvolutionaryFilter, GeneticParticleFilter, StochasticVolatility

BOUNDS = {"mu": (-3.0, 1.0), "phi": (0.8, 0.999), "sigma": (0.02, 0.5)}


def our_posterior(returns: Array, particles: int, population: int, generations: int) -> Array:
    rng = np.random.default_rng(0)

    def log_likelihood(parameters: Array) -> Array:
        # Without moves the estimate is unbiased, so its noise slows the sampler but does not mislead it.
        filters = (
            GeneticParticleFilter(StochasticVolatility(*row), particles, moves=(), seed=rng) for row in parameters
        )
        return np.array([each.run(returns).log_likelihood for each in filters])

    run = EvolutionaryFilter(log_likelihood, list(BOUNDS.values()), population, seed=rng).run(generations)
    return run.samples[generations // 3 :].reshape(-1, 3)


def peer_posterior(returns: Array, particles: int, iterations: int) -> Array:
    from particles import distributions, mcmc, state_space_models

    class Prior(distributions.StructDist):
        def logpdf(self, theta: Array) -> float:
            """The package stores an array of one number as a scalar, which NumPy 2.4 refuses."""
            return super().logpdf(theta).item()

    np.random.seed(0)  # noqa: NPY002 (the package draws from NumPy's global generator)
    names = ("mu", "rho", "sigma")
    uniforms = (distributions.Uniform(*bounds) for bounds in BOUNDS.values())
    prior = Prior(dict(zip(names, uniforms, strict=True)))
    model = state_space_models.StochVol
    start = np.array([tuple(model.default_params[name] for name in names)], dtype=prior.dtype)
    steps = np.diag([0.3, 0.01, 0.03]) ** 2
    sampler = mcmc.PMMH(
        niter=iterations,
        ssm_cls=model,
        prior=prior,
        data=returns,
        Nx=particles,
        theta0=start,
        adaptive=False,
        rw_cov=steps,
    )
    sampler.run()
    return np.column_stack([sampler.chain.theta[name] for name in names])[iterations // 10 :]


def main() -> None:
    args = options(__doc__, particles=400, population=24, generations=300, peer_iterations=1500)
    path = Path(os.environ.get("NEUROEVO_DATA_DIR", ".")) / "sv.dat"
    if not path.is_file():
        sys.exit(f"There is no {path}. Set NEUROEVO_DATA_DIR to a folder with the returns, one a line, in sv.dat.")
    returns = np.loadtxt(path)
    warnings.simplefilter("ignore", NeuroevoWarning)  # Poor parameters collapse the filter, and are refused.
    posteriors = {"Evolutionary filter": our_posterior(returns, args.particles, args.population, args.generations)}
    if args.peer_iterations:
        posteriors["`particles` PMMH"] = peer_posterior(returns, args.particles, args.peer_iterations)
    rows = [
        {"Posterior mean ± deviation": label}
        | {name: f"{x.mean():.3f} ± {x.std():.3f}" for name, x in zip(BOUNDS, samples.T, strict=True)}
        for label, samples in posteriors.items()
    ]
    report(args.out / "volatility.md", rows)

    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = figure.subplot_mosaic([list(BOUNDS), ["path"] * 3])
    for label, samples in posteriors.items():
        for name, values in zip(BOUNDS, samples.T, strict=True):
            panels[name].hist(values, 20, density=True, histtype="step", label=label.replace("`", ""))
            panels[name].set(xlabel=name, yticks=[])
    figure.legend(*panels["mu"].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    model = StochasticVolatility(*posteriors["Evolutionary filter"].mean(axis=0))
    run = GeneticParticleFilter(model, 2000, quantiles=(0.05, 0.5, 0.95), seed=0).run(returns)
    low, median, high = np.exp(run.quantiles[:, :, 0].T / 2)
    panels["path"].fill_between(range(len(returns)), low, high, alpha=0.3)
    panels["path"].plot(median)
    panels["path"].set(xlabel="day", ylabel="volatility, with 90% interval")
    figure.savefig(args.out / "volatility.png", dpi=90)


if __name__ == "__main__":
    main()
