"""Reproduce the results of Paiva's thesis (PUC-Rio, 2018), and compare its optimizer with four others.

    python studies/reproduction/reproduce.py            runs what is missing, and writes the tables
    python studies/reproduction/reproduce.py --plan     shows the seeds, the budgets and the time that they take
    python studies/reproduction/reproduce.py --tables   writes the tables from what the databases hold

The cheapest cases go first, and the same command goes on after an interruption. The plan follows from the
seconds in costs.csv, which costs.py measures.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import pandas as pd
from tabulating import tables

import neuroevo as ne

HERE = Path(__file__).parent
CORES, NETWORKS = 2, 10
FEWEST_SEEDS, SEEDS = 3, 10
SHARES = {"submodels": 0.8, "optimizers": 0.2}
"""Of the time. Each part has its own database, as a study cannot be at two budgets at once."""
ENGINES = ["qiea", "cmaes", "evolutionary-filter", "random"]
GRIDS = {
    "submodels": [(["qiea", "cmaes"], ["random", "srg", "optimize"])],
    # `random` shows what stage 1 alone is worth. A sampler cannot drive stage 2.
    "optimizers": [(ENGINES, ["random", "optimize"]), (["tpe"], ["random"])],
}
CASES = {"submodels": 9, "optimizers": 7}
"""The cheapest. On the two others the optimizers would get too few generations to differ from random search."""
MOST_TRIALS = 1_000
"""Of stage 1, among the optimizers. TPE slows down with each trial, and its cost is measured up to here."""


def budget(case: Any, share: float) -> dict[str, int]:
    return {name: max(math.floor(share * getattr(case, name)), 1) for name in ("generations", "stage2_generations")}


def seconds(part: str, case: Any, share: float) -> float:
    """Of one core, for one seed."""
    generations, stage2_generations = budget(case, share).values()
    trials, total = generations * case.population, 0.0
    for optimizers, selectors in GRIDS[part]:
        for optimizer in optimizers:
            # Each selector measures ten networks or so, and trains and runs the one that it keeps.
            total += (trials * NETWORKS + 15 * len(selectors)) * case.network + trials * case.tpe * (optimizer == "tpe")
            if "optimize" in selectors:
                each = getattr(case, optimizer, max(case.qiea, case.cmaes))
                total += stage2_generations * case.stage2_population * each
    return total


def plan(costs: pd.DataFrame, hours: float) -> pd.DataFrame:
    """Each case gets an equal part of the time that is left, and saves first on seeds and then on the budget."""
    rows = []
    for part, of_time in SHARES.items():
        left = of_time * hours * 3600 * CORES
        cases = sorted(costs.itertuples(), key=lambda case: seconds(part, case, 1))[: CASES[part]]
        for i, case in enumerate(cases):
            allowed = left / (len(cases) - i)
            most = 1 if part == "submodels" else min(MOST_TRIALS / (case.generations * case.population), 1)
            seeds = min(max(int(allowed / seconds(part, case, most)), FEWEST_SEEDS), SEEDS)
            shares = [percent / 100 for percent in range(math.floor(100 * most), 0, -1)]
            share = next((each for each in shares if seeds * seconds(part, case, each) <= allowed), shares[-1])
            spent = seeds * seconds(part, case, share)
            left -= spent
            row = {"part": part, "dataset": case.dataset, "seeds": seeds, "share": share, **budget(case, share)}
            rows.append(row | {"minutes": round(spent / CORES / 60, 1), "order": seconds("submodels", case, 1)})
    return pd.DataFrame(rows).sort_values("order", kind="stable", ignore_index=True).drop(columns="order")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--plan", action="store_true", help="only show the plan")
    parser.add_argument("--tables", action="store_true", help="only write the tables")
    parser.add_argument("--hours", type=float, default=4, help=f"to plan for, on {CORES} cores (default 4)")
    parser.add_argument("--case", action="append", help="run only this case of the plan; repeatable")
    parser.add_argument("--workers", type=int, help="by default, all cores")
    parser.add_argument("--out", type=Path, default=HERE / "neuroevo-out", help="for the databases and the pages")
    parser.add_argument("--results", type=Path, default=HERE / "results", help="for the small tables")
    options = parser.parse_args()
    steps = plan(pd.read_csv(HERE / "costs.csv"), options.hours)
    if unknown := set(options.case or ()) - set(steps["dataset"]):
        parser.error(f"There is no case {unknown.pop()!r}. Choose from: {', '.join(steps['dataset'].unique())}.")
    steps = steps[steps["dataset"].isin(options.case or steps["dataset"])]
    if options.tables:
        return print(tables(options.out, options.results))
    print(steps.to_string(index=False), f"\nIn all, {steps['minutes'].sum() / 60:.1f} hours on {CORES} cores.")
    for step in () if options.plan else steps.itertuples():
        print(f"{step.dataset}: {step.part}", flush=True)
        for optimizers, selectors in GRIDS[step.part]:
            ne.compare(
                step.dataset,
                recipes="thesis",
                optimizers=optimizers,
                selectors=selectors,
                seeds=step.seeds,
                generations=step.generations,
                stage2_generations=step.stage2_generations if "optimize" in selectors else None,
                storage=options.out / f"{step.part}.db",
                workers=options.workers,
            )
        tables(options.out, options.results)


if __name__ == "__main__":
    main()
