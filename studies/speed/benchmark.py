"""Measure neuroevo's speed against its peers and its targets. README.md describes the method."""

import argparse
import itertools
import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import against_peers
import numpy as np
import overheads
from measuring import Row, plant, stage1
from threadpoolctl import threadpool_info, threadpool_limits

PARTS = {
    part.__name__: part
    for part in (
        against_peers.evaluations,
        against_peers.agreement,
        overheads.storage,
        overheads.optimizer,
        overheads.workers,
        against_peers.simulate,
        overheads.rows,
        overheads.genes,
        overheads.start,
        overheads.tasks,
    )
}
PACKAGES = ("numpy", "numba", "optuna", "reservoirpy", "echoes", "distributed")


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    libraries = {
        f"{pool['internal_api']} {pool['version']} with kernel {pool.get('architecture', 'unknown')}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    forced = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("OPENBLAS_")]
    return (
        f"{processor[0]}, {len(os.sched_getaffinity(0))} cores. BLAS: {', '.join([*sorted(libraries), *forced])}.\n"
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in PACKAGES)}.\n"
    )


def tables(rows: list[Row]) -> str:
    """One Markdown table for each set of columns, the shortest set first."""
    text = ""
    for columns, group in itertools.groupby(sorted(rows, key=len), key=list):
        lines = [columns, ["---"] * len(columns), *(row.values() for row in group)]
        text += "\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part; may be repeated")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes and the searches")
    parser.add_argument("--out", type=Path, default="neuroevo-out/speed.md", help="default: %(default)s")
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    threadpool_limits(1)
    stage1(plant(np.random.default_rng(0), 100, 50), generations=1, population=2)  # Load the code and the kernels.
    rows = []
    for name in options.part or PARTS:
        for row in PARTS[name](options.seed):
            print(" | ".join(row.values()), file=sys.stderr)
            rows.append(row)
    report = machine() + tables(rows)
    options.out.write_text(report, encoding="utf-8")
    print(report, end="")


if __name__ == "__main__":
    main()
