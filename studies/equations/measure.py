"""Measure the fitting of equations. README.md has the results.

python -m studies.equations.measure records | simulated | speed
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution

import neuroevo as ne
from studies.equations.cases import Case, case, simulate

EXAMPLES = Path(__file__).parents[2] / "examples"


def timed(data: ne.Dataset, **options) -> tuple[ne.Result, float]:
    started = time.process_time()
    result = ne.identify(data, workers=1, progress=False, **options)
    return result, time.process_time() - started


def identified(each: Case, **options) -> tuple[ne.Result, float, float]:
    """The result, its processor seconds, and its squared error on the log, as `solve_ivp` finds it."""
    names = {"inputs": "u", "outputs": "y", "sample_time": each.plant.period}
    data = ne.Dataset.from_arrays(each.u, each.y, test=0, keep_readings=True, **names)
    result, seconds = timed(data, equations=each.text, **options)
    found = result.parameters["value"].tolist(), result.initial_states.iloc[0].tolist()
    return result, seconds, float(np.sum((simulate(each.plant, *found, each.u, rtol=1e-8, atol=1e-10) - each.y) ** 2))


def records() -> None:
    for name, file, family in [
        ("cascaded-tanks", "tanks", None),
        ("emps", "emps", None),
        ("emps", "emps", "state-space"),
        ("silverbox", "silverbox", None),
    ]:
        result, seconds = timed(ne.load_dataset(name), equations=EXAMPLES / f"{file}.toml", family=family)
        print(f"{result} {family or ''} in {seconds:.1f} s\n{result.parameters}\n")


def simulated(count: int = 100) -> None:
    """A fit has found the true optimum if its error is no larger than that of the true parameters."""
    rows = []
    for each in map(case, range(count)):
        result, seconds, squares = identified(each)
        table, true = result.parameters, pd.Series(each.true)
        held = table["low"].le(true) & table["high"].ge(true)
        found = squares <= each.noise @ each.noise
        rows.append((each.name, "correlated" if each.coloured else "white", 1, found, held.sum(), len(held), seconds))
    table = pd.DataFrame(rows, columns=["plant", "noise", "cases", "found", "held", "intervals", "seconds"])
    for key in ("plant", "noise"):
        print(table.groupby(key).sum(numeric_only=True), "\n")
    print(table.sum(numeric_only=True))


def by_scipy(each: Case, patience: float) -> tuple[float, float]:
    """Its seconds and squared error. It stops once that is as low as the true parameters', or after `patience`."""
    count, started = len(each.ranges), time.process_time()

    def cost(genes):
        return np.sum((simulate(each.plant, np.exp(genes[:count]), genes[count:], each.u, rtol=1e-4) - each.y) ** 2)

    def done(intermediate_result):
        return intermediate_result.fun <= each.noise @ each.noise or time.process_time() - started > patience

    bounds = [*np.log(list(each.ranges.values())), *each.plant.states.values()]
    squares = differential_evolution(cost, bounds, callback=done, polish=False, tol=0, rng=0).fun
    return time.process_time() - started, squares


def speed(plants: int = 1, patience: int = 75) -> None:
    for each in map(case, range(plants)):
        for name, (seconds, squares) in {
            "one generation": identified(each, generations=1)[1:],
            "default": identified(each)[1:],
            "SciPy": by_scipy(each, patience),
        }.items():
            share = squares / (each.noise @ each.noise)
            print(f"{each.name}, {name}: {seconds:.2f} s, for {share:.3f} of the true parameters' squared error")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    identified(case(0), generations=1)  # Loading the kernels is no part of any figure.
    {"records": records, "simulated": simulated, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
