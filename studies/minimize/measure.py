"""Trials a second of `ne.minimize`, and of Optuna's own loop with `CmaEsSampler`, on a cheap function in SQLite."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import optuna

import neuroevo as ne

POPULATION = 20
OPTUNA_GENERATIONS = 10  # It slows down as a study grows, so a short one is to its advantage.

Space = dict[str, tuple[float, float]]


def sphere(params: dict[str, float]) -> float:
    return sum(value**2 for value in params.values())


def ours(space: Space, generations: int, file: Path) -> float:
    """The whole call, which makes the database, and reading the best trial."""
    started = time.process_time()
    study = ne.minimize(sphere, space, generations=generations, population=POPULATION, storage=file, progress=False)
    assert study.best_value == sphere(study.best_params)
    return time.process_time() - started


def theirs(space: Space, generations: int, file: Path) -> float:
    """`study.optimize` alone."""
    sampler = optuna.samplers.CmaEsSampler(popsize=POPULATION, seed=0)
    study = optuna.create_study(storage=f"sqlite:///{file}", sampler=sampler)

    def objective(trial: optuna.Trial) -> float:
        return sphere({name: trial.suggest_float(name, *bounds) for name, bounds in space.items()})

    started = time.process_time()
    study.optimize(objective, n_trials=generations * POPULATION)
    return time.process_time() - started


def rate(search: Callable[[Space, int, Path], float], parameters: int, generations: int) -> float:
    space = {f"x{i}": (-5.0, 5.0) for i in range(parameters)}
    with tempfile.TemporaryDirectory() as folder:
        return generations * POPULATION / search(space, generations, Path(folder, "studies.db"))


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    for search in (ours, theirs):  # Neither pays for its imports.
        rate(search, 2, 2)
    print("| Parameters | Optuna, 200 trials | neuroevo, 200 trials | 2,000 trials | 20,000 trials |")
    print("|---|---|---|---|---|")
    for parameters in (2, 5, 20):
        peer = rate(theirs, parameters, OPTUNA_GENERATIONS)
        rates = [rate(ours, parameters, generations) for generations in (10, 100, 1_000)]
        print(
            f"| {parameters} | {peer:.0f} | " + " | ".join(f"{each:,.0f} ({each / peer:.0f}×)" for each in rates) + " |"
        )


if __name__ == "__main__":
    main()
