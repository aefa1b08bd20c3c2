"""Time `ne.read` beside `pandas.read_csv` on the same file, and measure its peak memory.

    python studies/reading/speed.py [--rows 10000000] [--repeats 3] [LAYOUT ...]

Each reading is a process of its own, and its processor time leaves out the imports. The least of the repeats counts.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from scipy.signal import lfilter

import neuroevo as ne

LAYOUTS = {
    "wide": "An ISO date-time and five signals, of which three are read",
    "numbers": "Seconds and three signals, all of which are read",
    "european": "As wide, with semicolons and dates such as 14.05.2024 06:00:00",
    "status": "As wide, with `Bad` for one output in a thousand",
    "long": "A tag, an ISO date-time and a value, for three tags in turn",
}
NAMES = (["valve", "pump"], "level")


def write(layout: str, rows: int, path: Path) -> None:
    rng = np.random.default_rng(0)
    count = rows // 3 if layout == "long" else rows
    valve, pump = np.repeat(rng.uniform(0, 100, (2, count // 50 + 1)), 50, axis=1)[:, :count].round(2)
    level = (lfilter([0, 0.1], [1, -0.9], valve - pump / 2) + rng.normal(0, 0.1, count)).round(3)
    stamps = pa.array(np.datetime64("2024-05-14T06:00:00") + np.arange(count))
    columns = {"time": stamps, "valve": valve, "pump": pump, "level": level}
    if layout == "numbers":
        columns["time"] = np.arange(count) / 10
    elif layout == "long":
        tags = pa.array(list(columns)[1:]).take(np.tile([0, 1, 2], count))
        times = stamps.take(np.repeat(np.arange(count), 3))
        columns = {"tag": tags, "time": times, "value": np.c_[valve, pump, level].ravel()}
    else:
        columns |= {name: rng.normal(20, 1, count).round(2) for name in ("ambient", "supply")}
    if layout == "european":
        columns["time"] = pc.strftime(stamps, "%d.%m.%Y %H:%M:%S")
    if layout == "status":
        columns["level"] = pc.if_else(rng.random(count) < 1e-3, "Bad", pa.array(level).cast(pa.string()))
    options = pyarrow.csv.WriteOptions(delimiter=separator(layout), quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def separator(layout: str) -> str:
    return ";" if layout == "european" else ","


def measure(reader: str, layout: str, folder: Path) -> None:
    """Print the processor seconds and the peak gigabytes of one reading, after a small one that does the imports."""

    def read(path: Path) -> object:
        return pd.read_csv(path, sep=separator(layout)) if reader == "pandas" else ne.read(path, *NAMES)

    read(folder / "small.csv")
    start = time.process_time()
    read(folder / "log.csv")
    seconds = time.process_time() - start
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", default=list(LAYOUTS), metavar="LAYOUT", help=str(LAYOUTS))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        step, folder, layout = arguments.step[0], Path(arguments.step[1]), arguments.layouts[0]
        if step == "write":
            write(layout, 3000, folder / "small.csv")
            write(layout, arguments.rows, folder / "log.csv")
        else:
            measure(step, layout, folder)
        return
    print("| Layout | `pandas.read_csv`, s | `ne.read`, s | Ratio | Peak memory, GB |\n|---|---|---|---|---|")
    for layout in arguments.layouts:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, layout, "--rows", str(arguments.rows), "--step"]
            subprocess.run([*command, "write", folder], check=True)
            (theirs, _), (ours, memory) = (
                min(json.loads(subprocess.check_output([*command, reader, folder])) for _ in range(arguments.repeats))
                for reader in ("pandas", "neuroevo")
            )
        print(f"| {layout} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.2f} | {memory:.2f} |", flush=True)


if __name__ == "__main__":
    main()
