"""How often `check` raises a false alarm, finds a fault, names its cause and dates it.

python -m studies.check.measure

Each plant's model is kept in the output folder, so a second call only checks.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import neuroevo as ne
from studies.accuracy.running import markdown
from studies.check.plants import KINDS, ROWS, Fault, Site

HALF = ROWS // 2
FAULTS = {  # Each with the grade that it should get.
    "None": (Fault(), "fits"),
    "None, in half of the range": (Fault(narrow=True), "fits"),
    "Gain 5% off": (Fault(gain=1.05), "changed"),
    "Gain 5% off, from halfway": (Fault(HALF, gain=0.95), "changed"),
    "Gain 25% off, from halfway": (Fault(HALF, gain=1.25), "changed"),
    "Slower by half a time constant, from halfway": (Fault(HALF, lag=0.5), "changed"),
    "Sensor shifted by 30%, from halfway": (Fault(HALF, shift=0.3), "shifted"),
    "Sensor drifts to 80%, from halfway": (Fault(HALF, drift=0.8), "shifted"),
    "Noise of 20%, from halfway": (Fault(HALF, noise=0.2), "disturbed"),
    "Inputs past the valve's stop, from halfway": (Fault(HALF, reach=1.6), "outside"),
}
OPEN_LOOP_ONLY = ("Slower", "Inputs past")
REPEATS = 3  # of each log without a fault


def model_of(seed: int, site: Site, folder: Path, auto: bool) -> ne.Model:
    path = folder / f"{seed}{'-auto' * auto}.npz"
    if not path.exists():
        data = ne.Dataset.from_arrays(*site.log(np.random.default_rng([1, seed]), Fault()))
        ne.identify(data, family=None if auto else "process", workers=1, progress=False).model.save(path)
    return ne.load_model(path)


def runs(seed: int, folder: Path, auto: bool, older: bool) -> list[dict[str, Any]]:
    site, rng, found = Site.of(seed), np.random.default_rng([2, seed]), []
    model = model_of(seed, site, folder, auto)
    if older:
        model = replace(model, usual_errors=np.empty((0, 0)), verdicts={}, process={})
    for name, (fault, grade) in FAULTS.items():
        if site.kind in ("feedback", "integrator") and name.startswith(OPEN_LOOP_ONLY):
            continue
        for _ in range(REPEATS if grade == "fits" else 1):
            check = ne.check(model, site.log(rng, fault))
            first = check.outputs[model.outputs[0]]
            late = abs(first.since - fault.start) if first.grade == grade and fault.start else np.nan
            right = check.fits is not False if grade == "fits" else first.grade == grade
            row = {"seed": seed, "kind": site.kind, "fault": name, "grade": first.grade}
            found.append(row | {"right": right, "alarm": check.fits is False, "late": late})
    return found


def tables(found: pd.DataFrame) -> str:
    lines = []
    for name, own in found.groupby("fault", sort=False):
        hits = own.alarm if name.startswith("None") else own.right
        by_kind = {kind: f"{hits[own.kind == kind].mean():.0%}".replace("nan%", "–") for kind in KINDS}
        late = f"{own.late.median():.0f}".replace("nan", "–")
        lines.append({"Fault": name, **by_kind, "Any alarm": f"{own.alarm.mean():.1%}", "Rows off": late})
    healthy = found[found.fault.str.startswith("None")]
    counts = f"{healthy.alarm.sum()} false alarms and {(healthy.grade == 'unknown').sum()} without an answer"
    return f"{markdown(lines)}\n\n{counts}, of {len(healthy)} logs without a fault."


def cost(folder: Path) -> str:
    """Processor seconds, on a plant with a gain that changes halfway."""
    lines = []
    for seed, rows in [(0, ROWS), *((seed, rows) for seed in (0, 5) for rows in (ROWS, 1_000_000))]:
        site = Site.of(seed)
        model = model_of(seed, site, folder, auto=False)
        u, y = site.log(np.random.default_rng(0), Fault(rows // 2, gain=1.1), rows)
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "log.csv")
            pd.DataFrame(np.c_[u, y].round(4), columns=[*model.inputs, *model.outputs]).to_csv(file, index=False)
            times = [time.process_time()]
            ne.check(model, (u, y))
            times.append(time.process_time())
            check = ne.check(model, file)
            times.append(time.process_time())
            check.report(Path(scratch, "check.html"))
            times.append(time.process_time())
        seconds = dict(zip(("Arrays, s", "A file, s", "The report, s"), np.diff(times), strict=True))
        size = {"Rows": f"{rows:,}", "Inputs and outputs": f"{len(model.inputs)} and {len(model.outputs)}"}
        lines.append(size | {name: f"{value:.2f}" for name, value in seconds.items()})
    return markdown(lines[1:])  # The first loads the kernels.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", type=int, default=105)
    parser.add_argument("--first", type=int, default=0, help="Limits were chosen on the seeds from 1001.")
    parser.add_argument("--auto", action="store_true", help="Fit with the default recipe, and not `process`.")
    parser.add_argument("--older", action="store_true", help="Keep of each model only what format 1 holds.")
    parser.add_argument("--cost", action="store_true", help="Time the check instead.")
    parser.add_argument("--out", type=Path, default=Path("neuroevo-out/check"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    if options.cost:
        print(cost(options.out))
        return
    seeds = range(options.first, options.first + options.plants)
    found = pd.DataFrame([row for seed in seeds for row in runs(seed, options.out, options.auto, options.older)])
    found.to_csv(options.out / "runs.csv", index=False)
    print(tables(found))


if __name__ == "__main__":
    main()
