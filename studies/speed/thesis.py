"""The thesis recipe's evaluations beside echoes' and ReservoirPy's, on the networks that its searches really try."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import peers
from measuring import stage1
from threadpoolctl import threadpool_limits

import neuroevo as ne

GENERATIONS = {"cd-arm": 15, "wall": 15, "tanks": 8, "cstr": 2}
"""Of stage 1, with the thesis' own ranges, populations and ten networks a trial."""
NETWORKS, SAMPLED = 10, 15


def processor_seconds(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - start, result


def lead(name: str, seed: int) -> float:
    data = ne.load_dataset(name)
    seconds, (_, trials) = processor_seconds(stage1, data, generations=GENERATIONS[name], seed=seed)
    ours = seconds / len(trials) / NETWORKS
    # The peers get the sizes at evenly spread ranks, so that their mean cost is that of the whole search.
    ranked = sorted((params for _, params in trials), key=lambda params: params["units"])
    sample = [ranked[int((i + 0.5) * len(ranked) / SAMPLED)] for i in range(SAMPLED)]
    work, theirs = peers.Work(data), {}
    for peer in ("echoes", "ReservoirPy"):

        def evaluate(params: dict[str, Any], index: int, peer: str = peer) -> float:
            radius, leak = params["spectral_radius"], params["leak_rate"]
            return peers.PEERS[peer](work, peers.draw(work, params["units"], params["density"], index, radius, leak))

        evaluate(sample[0], 0)  # Nobody pays for compiling.
        theirs[peer] = statistics.mean(processor_seconds(evaluate, each, i)[0] for i, each in enumerate(sample))
    times = " | ".join(f"{1e3 * each:.2f}" for each in (*theirs.values(), ours))
    units = statistics.mean(params["units"] for params in ranked)
    print(f"| {name} | {units:.0f} | {times} | {min(theirs.values()) / ours:.1f}× |", flush=True)
    return min(theirs.values()) / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    threadpool_limits(1)
    np.seterr(all="ignore")
    stage1(ne.load_dataset("tanks"), generations=1, population=2)
    print("| Data | Mean units | echoes, ms | ReservoirPy, ms | neuroevo, ms | Lead |\n|---|---|---|---|---|---|")
    print(f"Geometric mean: {statistics.geometric_mean([lead(name, seed) for name in GENERATIONS]):.1f}×")


if __name__ == "__main__":
    main()
