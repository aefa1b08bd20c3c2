"""The accuracy table: `auto` with default settings, against the thesis and four published tools.

python -m studies.accuracy.table

Each run is a line of runs.jsonl in the output folder, so a second call runs only what is missing. The peers' figures
are read from peers.csv, which `--peers-python` measures anew.
"""

import argparse
import functools
import json
import math
import os
import subprocess
import time
import warnings
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import joblib
import numpy as np
import pandas as pd

import neuroevo as ne
from studies.accuracy.peers import PEERS
from studies.accuracy.running import coverage, markdown

# The lowest mean test RMSE among the six submodels of Paiva (2018), table 51.
THESIS = {
    "exchanger": 0.133451,
    "dryer": 0.123333,
    "wall": 0.213938,
    "robot-arm": 0.022260,
    "cstr": 0.015463,
    "tanks": 0.214222,
    "steam-generator": 2.711008,
    "cd-arm": 0.134590,
    "silverbox": 0.354804,
}
COMPARED = (*THESIS, "cascaded-tanks", "wiener-hammerstein")
FILES = {"DATAPRBS.csv": {"delimiter": ",", "skiprows": 1, "usecols": (1, 0)}, "ballbeam.dat": {}}
"""Records that are no datasets, in NEUROEVO_DATA_DIR, and how to read their input and output. Half is the test."""
CASES = (*COMPARED, "emps", "coupled-drives", *FILES)
PEERS_FILE = Path(__file__).with_name("peers.csv")
LEAST_PEER_SECONDS, SMALL = 10, 300


def load(name: str) -> ne.Dataset:
    if name not in FILES:
        return ne.load_dataset(name)
    u, y = np.loadtxt(Path(os.environ["NEUROEVO_DATA_DIR"], name), unpack=True, **FILES[name])
    return ne.Dataset.from_arrays(u, y, test=0.5, name=name)


@functools.cache
def load_kernels() -> ne.Model:
    return ne.identify(ne.load_dataset("duffing"), time_limit=1e-6, workers=1, progress=False).model


def run(name: str, seed: int) -> dict[str, Any]:
    """The first seed also gives a small model, from the same studies."""
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    data = load(name)
    load_kernels()
    start = time.process_time()
    stage1 = ne.search_hyperparameters(data, seed=seed, workers=1, progress=False)
    result = ne.select_reservoir(stage1)
    found = {"dataset": name, "seed": seed, "rmse": result.scores["test"].rmse, "seconds": time.process_time() - start}
    found["weights"] = sum(member.structure()["weights"] for member in result.model.members)
    found |= {"with_verdicts": time.process_time() - start, "fit": result.scores["test"].fit, "band": coverage(result)}
    found["endorsed"] = all(verdict.endorses for verdict in result.verdicts.values())
    if not seed and len(data.inputs) <= 2:
        found["small"] = ne.select_reservoir(stage1, max_weights=SMALL).scores["test"].rmse / found["rmse"]
    return found


def measure_peers(python: str, seconds: pd.Series) -> None:
    """Each with at least the processor time that `auto` took."""
    lines = []
    for name in COMPARED:
        for peer in PEERS:
            budget = max(math.ceil(seconds[name]), LEAST_PEER_SECONDS)
            command = [python, "-m", "studies.accuracy.peers", peer, name, "--seconds", str(budget)]
            said = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
            lines.append({"dataset": name, "peer": peer, "seconds": budget, "rmse": said["test_rmse"]})
    pd.DataFrame(lines).to_csv(PEERS_FILE, index=False, float_format="%.3g")


def tables(runs: pd.DataFrame) -> str:
    ours, worst = runs.groupby("dataset").median(), runs.groupby("dataset").rmse.max()
    peers = pd.read_csv(PEERS_FILE).pivot(index="dataset", columns="peer", values="rmse")
    to_peers, to_thesis = (ours.rmse / peers.min(axis=1)).dropna(), (ours.rmse / pd.Series(THESIS)).dropna()
    against = [
        {
            "Record": name,
            "auto": f"{ours.rmse[name]:.3g}",
            **{peer: f"{peers[peer][name]:.3g}" for peer in PEERS},
            "Over the best peer": f"{to_peers[name]:.2f}",
            "Over the thesis": f"{to_thesis[name]:.2f}" if name in THESIS else "",
        }
        for name in COMPARED
    ]
    detail = [
        {
            "Record": name,
            "Fit, %": f"{ours.fit[name]:.1f}",
            "Worst seed over the median": f"{worst[name] / ours.rmse[name]:.2f}",
            "In the 90% band, %": f"{100 * ours.band[name]:.0f}",
            "Seconds": f"{ours.seconds[name]:.0f}",
            "With verdicts": f"{ours.with_verdicts[name]:.0f}",
            "Weights": f"{ours.weights[name]:,.0f}",
            f"RMSE at {SMALL} weights, over that": "" if np.isnan(ours.small[name]) else f"{ours.small[name]:.2f}",
        }
        for name in CASES
    ]
    others = ", ".join(f"`{name}` {ours.rmse[name]:.3g}" for name in CASES if name not in COMPARED)
    without_win = geometric_mean(to_peers.sort_values().iloc[1:])
    means = (
        f"Over the best peer: {to_peers.median():.2f} in the median, and {without_win:.2f} in geometric mean without "
        f"the largest win. Over the thesis: {geometric_mean(to_thesis):.2f} in geometric mean. "
        f"At {SMALL} weights: {geometric_mean(ours.small.dropna()):.2f}. The other records: {others}."
    )
    return "\n\n".join([markdown(against), markdown(detail), means])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", help="the Python of peers/requirements.txt")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--out", type=Path, default=Path("neuroevo-out/accuracy"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "runs.jsonl"
    log.touch()
    runs = [json.loads(line) for line in log.read_text().splitlines()]
    done = {(each["dataset"], each["seed"]) for each in runs}
    wanted = [(name, seed) for seed in range(options.seeds) for name in CASES if (name, seed) not in done]
    tasks = (joblib.delayed(run)(*key) for key in wanted)
    for each in joblib.Parallel(options.jobs, return_as="generator_unordered")(tasks):
        runs.append(each)
        with log.open("a") as file:
            print(json.dumps(each), file=file)
    table = pd.DataFrame(runs)
    if options.peers_python:
        measure_peers(options.peers_python, table.groupby("dataset").seconds.median())
    print(tables(table))


if __name__ == "__main__":
    main()
