"""The accuracy table: `auto` with default settings against the thesis and four peers, on the eleven benchmarks.

python -m studies.accuracy.table --peers-python .venv-peers/bin/python

Each run is a line of runs.jsonl in the output folder, so a second call runs only what is missing.
"""

import argparse
import json
import subprocess
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import neuroevo as ne
from studies.accuracy.running import coverage, markdown

# The lowest mean test RMSE among the six submodels of Paiva (2018), table 51. It has no figure for two of these.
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
    "cascaded-tanks": None,
    "wiener-hammerstein": None,
}
LONG = ("silverbox", "wiener-hammerstein")
PEER_SECONDS = {"reservoirpy": 30, "jax-sysid": 30, "sysidentpy": 10, "sippy": 10}
HURRIED = "auto, 3 s"
Run = dict[str, Any]


def ours(method: str, dataset: str, seed: int) -> Run:
    data, start = ne.load_dataset(dataset), time.perf_counter()
    result = ne.identify(data, seed=seed, time_limit=3 if method == HURRIED else None, progress=False)
    seconds, test = time.perf_counter() - start, result.scores["test"]
    return {"test_rmse": test.rmse, "test_fit": test.fit, "seconds": seconds, "coverage": coverage(result)}


def peer(python: str, name: str, dataset: str) -> Run:
    command = [python, "-m", "studies.accuracy.peers", name, dataset, "--seconds", str(PEER_SECONDS[name])]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def tables(runs: list[Run]) -> str:
    def of(method: str, dataset: str, key: str = "test_rmse") -> list[float]:
        return [run[key] or float("inf") for run in runs if (run["method"], run["dataset"]) == (method, dataset)]

    def rmse(method: str, dataset: str) -> float:
        return median(of(method, dataset))

    def best_peer(dataset: str) -> float:
        return min(rmse(name, dataset) for name in PEER_SECONDS)

    against = [
        {
            "Dataset": name,
            "auto": f"{rmse('auto', name):.3g}",
            "Thesis": f"{published:.3g}" if published else "",
            **{each: f"{rmse(each, name):.3g}" for each in PEER_SECONDS},
            "Over the thesis": f"{rmse('auto', name) / published:.2f}" if published else "",
            "Over the best peer": f"{rmse('auto', name) / best_peer(name):.2f}",
        }
        for name, published in THESIS.items()
    ]
    to_thesis = geometric_mean(rmse("auto", name) / published for name, published in THESIS.items() if published)
    to_peers = geometric_mean(rmse("auto", name) / best_peer(name) for name in THESIS)
    means = {
        "Dataset": "Geometric mean",
        "Over the thesis": f"{to_thesis:.2f}",
        "Over the best peer": f"{to_peers:.2f}",
    }
    detail = [
        {
            "Dataset": name,
            "Fit, %": f"{median(of('auto', name, 'test_fit')):.1f}",
            "Worst seed over the median": f"{max(of('auto', name)) / rmse('auto', name):.2f}",
            "In the 90% band, %": f"{100 * median(of('auto', name, 'coverage')):.0f}",
            "Seconds, first seed": f"{of('auto', name, 'seconds')[0]:.0f}",
            "RMSE with a 3 s limit": "" if name in LONG else f"{rmse(HURRIED, name):.3g}",
            "Seconds with it": "" if name in LONG else f"{median(of(HURRIED, name, 'seconds')):.1f}",
        }
        for name in THESIS
    ]
    short = [name for name in THESIS if name not in LONG]
    hurried = [
        f"{geometric_mean(rmse(HURRIED, name) / rmse(each, name) for name in short):.2f} of {each}'s"
        for each in ("reservoirpy", "jax-sysid")
    ]
    last = f"With a 3 s limit, the RMSE is {' and '.join(hurried)}, in geometric mean."
    return "\n\n".join([markdown([*against, dict.fromkeys(against[0], "") | means]), markdown(detail), last])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers-python", required=True, help="the Python of peers/requirements.txt")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("neuroevo-out/accuracy"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    options.out.mkdir(parents=True, exist_ok=True)
    log = options.out / "runs.jsonl"
    log.touch()
    runs = [json.loads(line) for line in log.read_text().splitlines()]
    wanted = [(name, dataset, 0) for dataset in THESIS for name in PEER_SECONDS]
    wanted += [("auto", dataset, seed) for seed in range(options.seeds) for dataset in THESIS]
    wanted += [(HURRIED, dataset, seed) for seed in range(options.seeds) for dataset in THESIS if dataset not in LONG]
    done = {(run["method"], run["dataset"], run["seed"]) for run in runs}
    for method, dataset, seed in (key for key in wanted if key not in done):
        run = peer(options.peers_python, method, dataset) if method in PEER_SECONDS else ours(method, dataset, seed)
        runs.append(run | {"method": method, "dataset": dataset, "seed": seed})
        with log.open("a") as file:
            print(json.dumps(runs[-1]), file=file)
        print(method, dataset, seed, run["test_rmse"], flush=True)
    (options.out / "accuracy.md").write_text(text := tables(runs))
    print(text)


if __name__ == "__main__":
    main()
