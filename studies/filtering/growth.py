"""Filter Gordon, Salmond and Smith's growth model, whose posterior often has two modes, with each scheme."""

import warnings
from typing import Any

import numpy as np
from common import options, report, simulate
from matplotlib.figure import Figure

from neuroevo import NeuroevoWarning
from neuroevo.filtering import Crossover, GeneticParticleFilter, Mutation, NonlinearGrowth

CHAPTER_MOVES = (Crossover(), Mutation())
SCHEMES: dict[str, dict[str, Any]] = {
    "Bootstrap": {"moves": ()},
    "Local on the posterior, default moves": {},
    "Local on the posterior, the chapter's moves": {"moves": CHAPTER_MOVES},
    "Local on the predictive density": {"selection": "predictive"},
    "Global, the chapter's moves": {"moves": CHAPTER_MOVES, "selection": "global"},
}


def main() -> None:
    args = options(__doc__, steps=100, particles=500, series=50)
    warnings.simplefilter("ignore", NeuroevoWarning)
    model = NonlinearGrowth()
    series = [simulate(model, args.steps, seed) for seed in range(args.series)]
    rows = []
    for name, settings in SCHEMES.items():
        errors, covered = [], []
        for seed, (x, y) in enumerate(series, start=len(series)):
            run = GeneticParticleFilter(model, args.particles, quantiles=(0.05, 0.95), seed=seed, **settings).run(y)
            errors.append(np.sqrt(np.mean((run.mean - x) ** 2)))
            covered.append((run.quantiles[:, 0] <= x) & (x <= run.quantiles[:, 1]))
        rows.append(
            {
                "Scheme": name,
                "RMSE of the state": f"{np.mean(errors):.2f} ± {np.std(errors) / len(errors) ** 0.5:.2f}",
                "Truth within the 90% interval": f"{np.mean(covered):.1%}",
            }
        )
    report(args.out / "growth.md", rows)

    x, y = series[0]
    live = GeneticParticleFilter(model, 20_000, seed=1)
    edges, densities, means = np.linspace(-30, 30, 121), [], []
    for observation in y:
        means.append(live.step(observation).mean)
        densities.append(np.histogram(live.states[:, 0], edges, weights=live.weights)[0])
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.pcolormesh(np.arange(args.steps + 1) - 0.5, edges, np.sqrt(densities).T, cmap="Blues")
    axes.plot(x, ".", color="black", label="state")
    axes.plot(means, color="tab:orange", linewidth=0.8, label="posterior mean")
    axes.set(xlabel="step", ylabel="x", title="The growth model's posterior (shaded)")
    axes.legend(loc="upper right", ncols=2)
    figure.savefig(args.out / "growth.png", dpi=90)


if __name__ == "__main__":
    main()
