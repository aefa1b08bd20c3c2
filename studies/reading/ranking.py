"""How often `neuroevo inspect` ranks the three true inputs first among 30 columns, and how long it takes.

    python studies/reading/ranking.py [--logs 200] [--seed 0]
    python studies/reading/ranking.py --time

Each log has 1,000 to 20,000 rows. Each true input acts through a delay and one or two lags, and in half of the logs
their sum passes a curve. The output has noise and a slow load. Of the other 27 columns, three partly move with a true
input, two follow the output, two share the day's cycle, and the rest move on their own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.signal import lfilter

from neuroevo.analysis.ranking import rank_inputs

TRUE = 3


def lag(signal: np.ndarray, rows: float) -> np.ndarray:
    pole = np.exp(-1 / rows)
    return lfilter([0, 1 - pole], [1, -pole], signal - signal[0]) + signal[0]


def standard(signal: np.ndarray) -> np.ndarray:
    return (signal - signal.mean()) / signal.std()


def excitation(rng: np.random.Generator, rows: int, slowness: float) -> np.ndarray:
    """Steps, a switch, or filtered noise."""
    kind = rng.integers(3)
    if kind == 2:
        return standard(lag(rng.normal(size=rows + 500), slowness * rng.uniform(0.3, 3))[500:])
    holds = np.ceil(slowness * rng.uniform(1, 4) * rng.uniform(0.3, 1.7, rows)).astype(int)
    levels = rng.normal(size=rows) if kind else np.arange(rows) % 2
    return standard(np.repeat(levels[: rows // holds.min() + 1], holds[: rows // holds.min() + 1])[:rows].astype(float))


def simulate(rng: np.random.Generator, rows: int, columns: int = 30) -> tuple[np.ndarray, list[np.ndarray], list[int]]:
    """The output, the other signals with the true inputs first, and those inputs' delays in rows."""
    slowness = np.exp(rng.uniform(np.log(3), np.log(rows / 100)))
    inputs = [excitation(rng, rows, slowness) for _ in range(TRUE)]
    delays = [int(rng.uniform(0, 1.5) * slowness) for _ in inputs]
    output = np.zeros(rows)
    for signal, delay in zip(inputs, delays, strict=True):
        response = lag(np.r_[np.full(delay, signal[0]), signal][:rows], slowness * rng.uniform(0.4, 1.6))
        if rng.random() < 0.5:
            response = lag(response, slowness * rng.uniform(0.1, 0.5))
        output += rng.choice([-1, 1]) * rng.uniform(0.4, 1) * response
    output = standard(np.tanh(0.6 * standard(output)) if rng.random() < 0.5 else output)
    output += rng.uniform(0, 0.2) * standard(lag(rng.normal(size=rows), 10 * slowness))

    def noise(size: float) -> np.ndarray:
        return size * rng.normal(size=rows)

    others = [0.7 * signal + 0.7 * excitation(rng, rows, slowness) for signal in inputs]
    others += [lag(output, slowness * rng.uniform(0.1, 1)) + noise(0.02) for _ in range(2)]
    others += [np.sin(np.arange(rows) * 40 / rows + rng.uniform(0, 6)) + noise(0.05) for _ in range(2)]
    others += [np.cumsum(noise(1)) for _ in range(4)] + [noise(1) for _ in range(2)]
    others += [excitation(rng, rows, slowness) for _ in range(columns - TRUE - len(others))]
    return output + noise(rng.uniform(0.01, 0.1)), inputs + others, [delay + 1 for delay in delays]


def ranking(logs: int, seed: int) -> None:
    first, exact, followers, accused, errors = 0, 0, 0, 0, []
    for number in range(logs):
        rng = np.random.default_rng([seed, number])
        rows = int(np.exp(rng.uniform(np.log(1000), np.log(20_000))))
        output, signals, delays = simulate(rng, rows)
        ranks = rank_inputs(output, signals, np.zeros(rows, int))
        first += {rank.position for rank in ranks[:TRUE]} == set(range(TRUE))
        exact += {rank.position for rank in ranks if rank.chosen} == set(range(TRUE))
        followers += sum(rank.follows for rank in ranks if rank.position in (6, 7))
        accused += sum(rank.follows for rank in ranks if rank.position < TRUE)
        errors += [abs(rank.delay - delays[rank.position]) for rank in ranks if rank.position < TRUE]
    print(f"The true inputs come first in {first} of {logs} logs, and are the only ones chosen in {exact}.")
    print(f"Marked as following: {followers} of {2 * logs} followers, and {accused} of {TRUE * logs} true inputs.")
    print(f"The delay is off by {np.median(errors):g} row(s) in the median, and {np.quantile(errors, 0.9):g} at 90%.")


def timing(rows: int = 1_000_000) -> None:
    output, signals, _ = simulate(np.random.default_rng(0), rows, 38)
    columns = {"time": np.datetime64("2024-05-14T06:00:00") + np.arange(rows), "level": output.round(3)}
    columns |= {f"tag{i}": signal.round(3) for i, signal in enumerate(signals)}
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pa.table(columns), path := Path(folder, "log.csv"))
        start = time.perf_counter()
        shown = subprocess.check_output(
            [sys.executable, "-m", "neuroevo", "inspect", path, "--output", "level", "--json"]
        )
    first = [each["name"] for each in json.loads(shown)["inputs"][:TRUE]]
    print(f"{rows:,} rows of {len(columns)} columns took {time.perf_counter() - start:.1f} s. First are {first}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time", action="store_true", help="Time the whole command on a million rows instead.")
    arguments = parser.parse_args()
    timing() if arguments.time else ranking(arguments.logs, arguments.seed)
