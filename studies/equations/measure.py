"""Measure the fitting of equations. README.md has the results.

python studies/equations/measure.py records | simulated | speed
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cases import PLANTS, Case, case, simulate
from scipy.optimize import differential_evolution

import neuroevo as ne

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
    found = result.parameters["value"], result.initial_states.iloc[0]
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


def speed(patience: float = 60) -> None:
    """SciPy stops as soon as its error is as low as the true parameters', or after `patience` seconds."""
    for each in map(case, range(len(PLANTS))):
        _, ours, squares = identified(each)
        count, goal = len(each.ranges), each.noise @ each.noise
        started = time.process_time()

        def cost(genes, each=each, count=count):
            return np.sum((simulate(each.plant, np.exp(genes[:count]), genes[count:], each.u, rtol=1e-4) - each.y) ** 2)

        def done(intermediate_result, goal=goal, started=started):
            return intermediate_result.fun <= goal or time.process_time() - started > patience

        bounds = [*np.log(list(each.ranges.values())), *each.plant.states.values()]
        peer = differential_evolution(cost, bounds, callback=done, polish=False, tol=0, rng=0)
        theirs = time.process_time() - started
        print(
            f"{each.name}: {ours:.2f} s for {squares / goal:.3f} of the true parameters' error; "
            f"SciPy {theirs:.0f} s for {peer.fun / goal:.3f}; {theirs / ours:.0f} times"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    identified(case(0), generations=1)  # Loading the kernels is no part of any figure.
    {"records": records, "simulated": simulated, "speed": speed}[sys.argv[1]](*map(int, sys.argv[2:]))
