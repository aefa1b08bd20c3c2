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


def speed(plants: int = 3, patience: int = 120) -> None:
    """SciPy stops as soon as its error is as low as the true parameters', or after `patience` seconds."""
    for each in map(case, range(plants)):
        count, goal = len(each.ranges), each.noise @ each.noise
        (_, first, early), (_, whole, late) = identified(each, generations=1), identified(each)
        started = time.process_time()

        def cost(genes, each=each, count=count):
            return np.sum((simulate(each.plant, np.exp(genes[:count]), genes[count:], each.u, rtol=1e-4) - each.y) ** 2)

        def done(intermediate_result, goal=goal, started=started):
            return intermediate_result.fun <= goal or time.process_time() - started > patience

        bounds = [*np.log(list(each.ranges.values())), *each.plant.states.values()]
        peer = differential_evolution(cost, bounds, callback=done, polish=False, tol=0, rng=0)
        theirs = time.process_time() - started
        print(
            f"{each.name}, in seconds and as a share of the true parameters' squared error: one generation "
            f"{first:.2f} ({early / goal:.3f}), default {whole:.2f} ({late / goal:.3f}), "
            f"SciPy {theirs:.0f} ({peer.fun / goal:.3f})",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    identified(case(0), generations=1)  # Loading the kernels is no part of any figure.
    {"records": records, "simulated": simulated, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
