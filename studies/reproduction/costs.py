"""Measure what an evaluation costs on each of the thesis' cases, and write costs.csv, from which the plan follows.

    python studies/reproduction/costs.py

New costs give a new plan, whose runs are others. So measure before a reproduction, and not in the middle of one.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import neuroevo as ne

HERE = Path(__file__).parent
ENOUGH_SECONDS = 0.4
SAMPLER_TRIALS = 1_000
QUIET: dict[str, Any] = {"recipe": "thesis", "networks": 1, "workers": 1, "progress": False}


def processor_seconds(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def each(search: Callable[[int, int], Any], population: int) -> float:
    """The seconds that one more evaluation adds to `search(generations, population)`, without what a call costs."""

    def seconds(count: int) -> float:
        size = min(count, population)
        return processor_seconds(lambda: search(count // size, size))

    def evaluations(count: int) -> int:
        return count if count < population else count // population * population

    count, base = 4, seconds(2)
    while (more := seconds(count) - base) < ENOUGH_SECONDS:
        count *= 3
    return more / (evaluations(count) - 2)


def stage1(data: ne.Dataset, generations: int, population: int, **options: Any) -> ne.Stage1:
    return ne.search_hyperparameters(data, generations=generations, population=population, **QUIET, **options)


def stage2(data: ne.Dataset, space: dict[str, Any], optimizer: str, generations: int, population: int) -> None:
    first = stage1(data, 1, 2, space=space)  # With a new database, or the search would go on from the last call's.
    ne.select_reservoir(first, stage2_optimizer=optimizer, stage2_generations=generations, stage2_population=population)


def measure(name: str) -> dict[str, Any]:
    data = ne.load_dataset(name)
    published = data.settings["thesis"]
    low, high = published["units"]
    # A search spends its time among its better networks, whose size is not known beforehand.
    space = {"units": (low + 2 * high) // 3, "density": 0.55}
    row = {"dataset": name, "units": space["units"]}
    row |= {key: published[key] for key in ("generations", "population", "stage2_generations", "stage2_population")}
    row["network"] = each(functools.partial(stage1, data, space=space), published["population"])
    for optimizer in ("qiea", "cmaes"):
        row[optimizer] = each(functools.partial(stage2, data, space, optimizer), published["stage2_population"])
    return row


if __name__ == "__main__":
    tiny = functools.partial(stage1, ne.load_dataset("dryer"), SAMPLER_TRIALS // 50, 50, space={"units": (5, 10)})
    tiny()
    stage2(ne.load_dataset("dryer"), {}, "cmaes", 1, 2)  # Imports and compiled code are no evaluation's cost.
    tpe = (processor_seconds(lambda: tiny(optimizer="tpe")) - processor_seconds(tiny)) / SAMPLER_TRIALS
    costs = pd.DataFrame(map(measure, pd.read_csv(HERE / "published.csv")["dataset"].unique())).assign(tpe=tpe)
    costs.to_csv(HERE / "costs.csv", index=False, float_format="%.3g")
    print(costs.to_string(index=False))
