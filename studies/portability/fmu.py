"""Run one FMU with its Linux binary, with one that FMPy builds from its sources, and with its Windows binary.

python studies/portability/fmu.py wine PATH/python.exe

The arguments start a Python for Windows that has FMPy. The Python that runs this needs the extra `ziglang`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fmpy
import numpy as np
from fmpy.build import build_platform_binary

import neuroevo as ne

SIMULATE = """
import json, os, fmpy, numpy
signals = numpy.load("signals.npy")
found = fmpy.simulate_fmu(os.path.abspath("unit"), stop_time=6 * len(signals), output_interval=6, input=signals)
json.dump([fmpy.platform, found.tolist()[1:]], open("found.json", "w"))
"""


def compare(python: list[str], folder: Path, expected: np.ndarray, binary: str) -> None:
    subprocess.run([*python, "-c", SIMULATE], cwd=folder, input=b"", capture_output=True, check=True)
    platform, rows = json.loads((folder / "found.json").read_text())
    print(f"{platform}, {binary}: within {np.abs(np.array(rows)[:, 1:] - expected).max():.2g} of simulate.")


if __name__ == "__main__":
    data = ne.load_dataset("stirred-tank")
    model = ne.identify(data, family="state-space:order=3,tanh_units=6", generations=1, population=2, workers=1).model
    u = data.records[0].u
    expected = model.simulate(u)
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.monotonic()
        files = ne.export(model, "fmu", folder)
        print(f"Exported in {time.monotonic() - started:.1f} s.", *files.notes)
        fmpy.extract(files[0], folder / "unit")
        np.save(folder / "signals.npy", np.rec.fromarrays([6.0 * np.arange(len(u)), *u.T], names="time,coolant"))
        compare([sys.executable], folder, expected, "its own binary")
        compare(sys.argv[1:], folder, expected, "its own binary")
        shutil.rmtree(folder / "unit/binaries")
        build_platform_binary(folder / "unit")
        compare([sys.executable], folder, expected, "built from its sources")
