"""How often the verdict endorses a wrong gain, or withholds a right one, on random plant logs.

python -m studies.trust.measure

Each run is a line of a file in the output folder, so a second call runs only what is missing.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

import neuroevo as ne
from studies.accuracy.running import markdown
from studies.trust.logs import Log, random_log

BUDGETS = {"short": {"generations": 4, "population": 16, "stage2_generations": 3}, "default": {}}
HOLD = 2_000  # rows, after which a step's gain is read
OFF, CLOSE = 0.25, 0.2


def gains(model: ne.Model, u: np.ndarray) -> list[float]:
    """As a user would find them: by simulating a step to either side of each input's mean."""
    found = []
    for step, size in zip(np.diag(u.std(axis=0)) / 2, u.std(axis=0), strict=True):
        above, below = (model.simulate(u.mean(axis=0) + np.outer(np.arange(HOLD) > 0, s))[-1, 0] for s in (step, -step))
        found.append(float((above - below) / size))
    return found


def spoilt(log: Log, fault: str, rng: np.random.Generator) -> np.ndarray:
    """With outliers of 1 to 1,000 standard deviations in 1% of the rows, or a sensor frozen for a tenth of them."""
    y, rows = log.y.copy(), len(log.y)
    if fault == "outliers":
        bad = rng.choice(rows, rows // 100, replace=False)
        y[bad] += rng.choice([-1, 1], len(bad)) * y.std() * 10 ** rng.uniform(0, 3, len(bad))
    elif fault == "frozen":
        start = rng.integers(rows // 20, rows * 6 // 10)
        y[start : start + rows // 10] = y[start]
    return y


def run(seed: int, fault: str, budget: str) -> dict[str, Any]:
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    log = random_log(seed)
    data = ne.Dataset.from_arrays(log.u, spoilt(log, fault, np.random.default_rng(seed)))
    result = ne.identify(data, workers=1, progress=False, **BUDGETS[budget])
    (verdict,), (record,) = result.verdicts.values(), data.records
    (test,) = data.test or data.validation  # A log with few moves has no test.
    simulated = result.model.simulate(log.u[test.rows], (record.u[test.history], record.y[test.history]))[:, 0]
    found, true = np.array(gains(result.model, log.u)), np.array(log.gains)
    return {
        "seed": seed,
        "fault": fault,
        "kind": log.kind,
        "excited": log.excited,
        "headline": verdict.headline,
        "endorsed": verdict.endorses,
        "off": float(np.max(np.abs(found - true) / np.maximum(np.abs(true), 1e-12))),
        "wrong_sign": bool(np.any(found * true < 0)),
        "held": [
            gain.low <= truth <= gain.high for gain, truth in zip(verdict.gains.values(), log.gains, strict=False)
        ],
        "rmse": float(np.sqrt(np.mean((simulated - log.y[test.rows]) ** 2))),
    }


def tables(runs: pd.DataFrame) -> str:
    logs = runs[runs.fault == "none"]
    wrong, withheld = logs.endorsed & (logs.off > OFF), logs.excited & ~logs.endorsed
    counts = logs.assign(wrong=wrong, close=logs.off <= CLOSE).groupby("kind", sort=False)
    kinds = [
        {
            "Kind of log": kind + " (well excited)" * bool(each.excited.all()),
            "Logs": str(len(each)),
            "Endorsed": str(each.endorsed.sum()),
            "Of those, over 25% off": str(each.wrong.sum()),
            "Gain within 20%": str(each.close.sum()),
        }
        for kind, each in counts
    ]
    moved, held = logs[logs.kind.str.contains("set point moves")], np.concatenate(logs.held[logs.endorsed].tolist())
    figures = {
        "Endorsed with a gain over 25% off": f"{wrong.sum()} of {len(logs)}",
        "Endorsed with the wrong sign": str((logs.endorsed & logs.wrong_sign).sum()),
        "Not endorsed, though well excited": f"{withheld.sum()} of {logs.excited.sum()}",
        "Gain within 20%, in loops with set-point moves": f"{(moved.off <= CLOSE).sum()} of {len(moved)}",
        "An endorsed gain's 90% interval holds the truth": f"{held.mean():.0%}",
    }
    errors = runs.pivot(index="seed", columns="fault", values="rmse").dropna()
    for fault in errors.columns.drop("none"):
        ratios = errors[fault] / errors["none"]
        mean, worse = np.exp(np.log(ratios).mean()), (ratios > 1.2).sum()
        figures[f"Test RMSE over the clean log's, {fault}"] = (
            f"{mean:.2f} in geometric mean; over 1.2 on {worse} of {len(ratios)}, at most {ratios.max():.2f}"
        )
    return markdown([{"What": key, "Measured": value} for key, value in figures.items()]) + "\n\n" + markdown(kinds)


def cost() -> str:
    """The processor time of all checks, on five inputs, beside that of a search on the same rows."""
    lines = []
    for rows in (2_500, 2_500, 10_000, 40_000):  # The first loads the kernels.
        rng = np.random.default_rng(0)
        u = np.repeat(rng.uniform(-1, 1, (rows, 5)), 20, axis=0)[:rows]
        y = pd.Series(np.tanh(u @ rng.normal(size=5) / 2)).ewm(alpha=0.1).mean().shift(1, fill_value=0.0)
        start = time.process_time()
        data = ne.Dataset.from_arrays(u, y + rng.normal(0, 0.02, rows))
        reading = time.process_time() - start
        result = ne.identify(data, workers=1, progress=False, **BUDGETS["short"])
        _ = result.baselines
        search = time.process_time() - start - reading
        _ = result.verdicts
        verdict = time.process_time() - start - reading - search
        seconds = {"Bad readings": reading, "Verdict": verdict, "A short search": search}
        lines.append({"Rows": f"{rows:,}"} | {f"{name}, s": f"{value:.2f}" for name, value in seconds.items()})
    return markdown(lines[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="Limits were chosen on the seeds from 1000.")
    parser.add_argument("--spoilt", type=int, default=20, help="Open-loop logs to run again with each fault.")
    parser.add_argument("--budget", choices=BUDGETS, default="short")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--cost", action="store_true", help="Time the checks instead.")
    parser.add_argument("--out", type=Path, default=Path("neuroevo-out/trust"))
    options = parser.parse_args()
    if options.cost:
        print(cost())
        return
    options.out.mkdir(parents=True, exist_ok=True)
    file = options.out / f"{options.budget}.jsonl"
    file.touch()
    seeds = range(options.first, options.first + options.logs)
    open_loops = [seed for seed in seeds if random_log(seed).kind == "open loop"][: options.spoilt]
    wanted = [(seed, "none") for seed in seeds] + [(s, fault) for s in open_loops for fault in ("outliers", "frozen")]
    done = {(each["seed"], each["fault"]): each for each in map(json.loads, file.read_text().splitlines())}
    tasks = (joblib.delayed(run)(*key, options.budget) for key in wanted if key not in done)
    for each in joblib.Parallel(options.jobs, return_as="generator_unordered")(tasks):
        done[each["seed"], each["fault"]] = each
        with file.open("a") as lines:
            lines.write(json.dumps(each) + "\n")
    print(tables(pd.DataFrame([done[key] for key in wanted])))


if __name__ == "__main__":
    main()
