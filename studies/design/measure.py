"""How much less error a designed experiment leaves than random steps of the same length and limits.

python -m studies.design.measure

Each plant's first model is kept in the output folder.
"""

import argparse
import time
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal

import neuroevo as ne
from studies.accuracy.running import markdown
from studies.trust.logs import CURVES, Plant, random_plant
from studies.trust.measure import BUDGETS

FIRST_ROWS, ROWS, USE_ROWS, NOISE = 300, 600, 6_000, 0.05
FIRST_LOGS = ("one step", "a narrow range", "inputs together")
LOW, HIGH = 20.0, 80.0
QUIET = {"workers": 1, "progress": False}
DRAWS = 20  # of random steps, for the bound


@dataclass(frozen=True)
class Site:
    """A plant with a path from each input, which has the same limits as all others."""

    first_log: str
    curved: bool
    paths: list[Plant]

    @classmethod
    def of(cls, seed: int) -> "Site":
        rng, first_log, curved = np.random.default_rng([19, seed]), FIRST_LOGS[seed % 3], bool(seed // 3 % 2)
        paths = []
        for _ in range(2 if first_log == "inputs together" else 1):
            straight = {"valve": CURVES["straight"], "sensor": CURVES["straight"]}
            curve = {rng.choice([*straight]): CURVES[rng.choice([*CURVES][1:])]} if curved else {}
            gain = rng.choice([-1, 1]) * rng.uniform(1, 2)
            paths.append(replace(random_plant(rng, 2 * ROWS), gain=gain, **straight | curve))
        return cls(first_log, curved, paths)

    @property
    def lag(self) -> float:
        return max(path.time_constant + path.dead_time for path in self.paths)

    def respond(self, u: np.ndarray) -> np.ndarray:
        return 50 + 10 * sum(path.respond((each - 50) / 30) for path, each in zip(self.paths, u.T, strict=True))

    def measure(self, u: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.respond(u) + NOISE * 10 * rng.standard_normal(len(u))

    def random_steps(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """Levels anywhere within the limits, each held for one to three of the true time constants."""
        holds = np.ceil(self.lag * rng.uniform(1, 3, (len(self.paths), rows))).astype(int)
        return np.column_stack([np.repeat(rng.uniform(LOW, HIGH, rows), each)[:rows] for each in holds])

    def first(self, rng: np.random.Generator) -> np.ndarray:
        if self.first_log == "one step":
            return rng.uniform(35, 55) + 12.0 * (np.arange(FIRST_ROWS) >= 50)[:, None]
        narrow = rng.uniform(40, 60) + 0.3 * (self.random_steps(rng, FIRST_ROWS)[:, :1] - 50)
        return narrow.repeat(len(self.paths), axis=1)

    def slopes(self, u: np.ndarray) -> np.ndarray:
        """(rows, parameters): of the true structure, in which a curve is any cubic."""
        columns = [np.ones(len(u))]
        for path, x in zip(self.paths, (u.T - 50) / 30, strict=True):

            def lagged(values: np.ndarray, numerator: Any = path.numerator, path: Plant = path) -> np.ndarray:
                moved = signal.lfilter(numerator, path.denominator, values - values[0])
                return moved + values[0] * np.sum(numerator) / path.denominator.sum()

            inner = lagged(path.valve(x))
            slope = (path.sensor(inner + 1e-6) - path.sensor(inner)) / 1e-6
            changes = np.diff(inner, prepend=inner[0])
            columns += [slope * changes, slope * lagged(changes, [1.0]), path.sensor(inner)]
            if len(path.denominator) > 2:
                columns.append(slope * lagged(changes, [0.0, 1.0]))
            if path.valve is not path.sensor:
                columns += [inner**n if path.valve is CURVES["straight"] else lagged(x**n) for n in (2, 3)]
        return np.column_stack(columns)


def first_model(seed: int, folder: Path) -> tuple[Site, np.ndarray, np.ndarray, ne.Model]:
    site, rng, path = Site.of(seed), np.random.default_rng([1, seed]), folder / f"{seed}.npz"
    u = site.first(rng)
    y = site.measure(u, rng)
    if not path.exists():
        ne.identify(ne.Dataset.from_arrays(u, y), family="process", **QUIET).model.save(path)
    return site, u, y, ne.load_model(path)


def run(seed: int, folder: Path, budget: str) -> dict[str, Any]:
    site, u, y, model = first_model(seed, folder)
    rng, limits = np.random.default_rng([2, seed]), dict.fromkeys(model.inputs, (LOW, HIGH))
    use = site.random_steps(rng, USE_ROWS)
    designed = ne.design(model, limits=limits, rows=ROWS, seed=seed).table.to_numpy()
    plain = ne.design(limits=limits, rows=ROWS, time_constant=site.lag, seed=seed).table.to_numpy()
    randoms = [site.random_steps(rng, ROWS) for _ in range(DRAWS)]
    used = site.slopes(use)

    def bound(second: np.ndarray) -> float:
        """The logarithm of Cramér and Rao's, on the error in use."""
        slopes = np.vstack([site.slopes(u), site.slopes(second)])
        return np.log(np.trace(np.linalg.pinv(slopes.T @ slopes) @ used.T @ used)) / 2

    def error(second: np.ndarray) -> float:
        measured = site.measure(second, np.random.default_rng([3, seed]))
        data = ne.Dataset.from_arrays([u, second], [y, measured], test=0)
        refitted = ne.identify(data, **QUIET, **BUDGETS[budget]).model
        return np.log(np.mean((refitted.simulate(use)[:, 0] - site.respond(use)) ** 2)) / 2

    usual = np.mean([bound(each) for each in randoms])
    found = {"seed": seed, "First log": site.first_log, "Plant": "curved" if site.curved else "linear"}
    found |= {"Bound": bound(designed) - usual, "Bound, without a model": bound(plain) - usual}
    return found | ({"Refit": error(designed) - error(randoms[0])} if budget != "none" else {})


def table(found: pd.DataFrame) -> str:
    groups = [("all", found), *found.groupby("Plant", sort=False), *found.groupby("First log", sort=False)]
    lines = []
    for name, own in groups:
        ratios = own.drop(columns=["seed", "First log", "Plant"])
        cells = {key: f"{np.exp(v.mean()):.2f} ± {np.exp(v.mean()) * v.sem():.2f}" for key, v in ratios.items()}
        lines.append({"Plants": name, "Count": str(len(own))} | cells)
    return markdown(lines)


def safety(seeds: range, folder: Path) -> str:
    """The output may go 70% as far from its level at the middle as the inputs' limits could take it."""
    beyond, refused = [], 0
    for seed in seeds:
        site, _, _, model = first_model(seed, folder)
        if site.first_log == "inputs together":
            continue
        rests = np.array([site.respond(np.array([[u]]))[0] for u in (LOW, 50, HIGH)])
        low, high = np.sort(rests[1] + 0.7 * (rests[::2] - rests[1]))
        limits = {model.inputs[0]: (LOW, HIGH), model.outputs[0]: (low, high)}
        try:
            y = site.respond(ne.design(model, limits=limits, rows=ROWS, seed=seed, generations=15).table.to_numpy())
        except ne.InputError:
            refused += 1
            continue
        beyond.append(max(low - y.min(), y.max() - high) / (high - low))
    broken = f"{np.sum(np.array(beyond) > 0)} of {len(beyond)} designs, and {refused} more were refused"
    return f"The true output left its limits in {broken}. The least room was {-max(beyond):.0%} of their width."


def cost(folder: Path) -> str:
    lines = []
    for seed, rows in [(0, ROWS), *((seed, rows) for seed in (0, 2) for rows in (ROWS, 1_000_000))]:
        site, _, _, model = first_model(seed, folder)
        limits, times = dict.fromkeys(model.inputs, (LOW, HIGH)), [time.process_time()]
        for options in ({"model": model}, {"time_constant": site.lag}):
            ne.design(limits=limits, rows=rows, **options).save(folder / "design.csv")
            times.append(time.process_time())
        seconds = dict(zip(("With a model, s", "Without, s"), np.diff(times), strict=True))
        lines.append({"Rows": f"{rows:,}", "Inputs": str(len(limits))} | {k: f"{v:.2f}" for k, v in seconds.items()})
    return markdown(lines[1:])  # The first loads the kernels.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=24)
    parser.add_argument("--first", type=int, default=0, help="The method was tuned on the seeds from 1002.")
    parser.add_argument("--budget", choices=[*BUDGETS, "none"], default="short", help="Of the refits.")
    parser.add_argument("--safety", action="store_true", help="Try limits on the output instead.")
    parser.add_argument("--cost", action="store_true", help="Time the design instead.")
    parser.add_argument("--out", type=Path, default=Path("neuroevo-out/design"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    seeds = range(options.first, options.first + options.plants)
    if options.cost or options.safety:
        print(cost(options.out) if options.cost else safety(seeds, options.out))
        return
    found = pd.DataFrame([run(seed, options.out, options.budget) for seed in seeds])
    found.to_csv(options.out / "runs.csv", index=False)
    print(table(found))


if __name__ == "__main__":
    main()
