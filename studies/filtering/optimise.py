"""Minimise Rastrigin's, Ackley's and Rosenbrock's functions by the evolutionary filter and by CMA-ES."""

from collections.abc import Callable
from functools import partial

import numpy as np
from common import options, report
from matplotlib.figure import Figure

from neuroevo.arrays import Array
from neuroevo.filtering import EvolutionaryFilter
from neuroevo_plugins.optimizers.cma import CMAES
from neuroevo_plugins.optimizers.evolutionary_filter import EvolutionaryOptimizer

Cost = Callable[[Array], Array]


def rastrigin(x: Array) -> Array:
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def ackley(x: Array) -> Array:
    bowl = np.exp(-0.2 * np.sqrt((x**2).mean(axis=1)))
    return 20 * (1 - bowl) + np.e - np.exp(np.cos(2 * np.pi * x).mean(axis=1))


def rosenbrock(x: Array) -> Array:
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


# The boxes are off centre, as crossover pulls toward the middle and would find a minimum there for free.
PROBLEMS = {"Rastrigin": (rastrigin, -3, 7), "Ackley": (ackley, -20, 45), "Rosenbrock": (rosenbrock, -5, 10)}


def by_filter(selection: str, cost: Cost, genes: int, population: int, generations: int, seed: int) -> Array:
    """The lowest cost in each generation."""
    bounds = [(0, 1)] * genes
    sampler = EvolutionaryFilter(lambda x: -cost(x), bounds, population, selection=selection, seed=seed)
    return -sampler.run(generations).log_densities.max(axis=1)


def by_optimizer(kind: type, cost: Cost, genes: int, population: int, generations: int, seed: int) -> Array:
    optimizer, rng, lowest = kind(genes, population), np.random.default_rng(seed), []
    for _ in range(generations):
        candidates = optimizer.ask(rng)
        values = cost(candidates)
        optimizer.tell(candidates, values, rng)
        lowest.append(values.min())
    return np.array(lowest)


METHODS = {
    "Filter, local": partial(by_filter, "local"),
    "Filter, global": partial(by_filter, "global"),
    "`evolutionary-filter`": partial(by_optimizer, EvolutionaryOptimizer),
    "`cmaes`": partial(by_optimizer, CMAES),
}


def on_unit_cube(function: Cost, low: float, high: float) -> Cost:
    return lambda x: function(low + (high - low) * x)


def main() -> None:
    args = options(__doc__, genes=10, population=100, generations=400, seeds=9)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    rows = []
    for axes, (name, problem) in zip(figure.subplots(1, 3), PROBLEMS.items(), strict=True):
        rows.append({"Function": name})
        for label, method in METHODS.items():
            budget = (on_unit_cube(*problem), args.genes, args.population, args.generations)
            best = np.minimum.accumulate([method(*budget, seed) for seed in range(args.seeds)], axis=1)
            median = np.median(best, axis=0)
            rows[-1][label] = f"{median[-1]:.2g}"
            axes.semilogy(median.clip(1e-10), label=label.strip("`"))
        axes.set(title=f"{name}, {args.genes} genes", xlabel="generation")
    figure.axes[0].set_ylabel("lowest cost so far (median)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(args.out / "optimise.png", dpi=90)
    report(args.out / "optimise.md", rows)


if __name__ == "__main__":
    main()
