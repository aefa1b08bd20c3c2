"""How well one step gives the plant's numbers, and how the settings tuned on them do on the true plant.

python -m studies.process.measure
"""

import argparse
import contextlib
import time
import warnings
from typing import Any

import joblib
import numpy as np
import pandas as pd

import neuroevo as ne
from neuroevo_plugins.datasets import simulated
from studies.accuracy.running import markdown
from studies.process.step_tests import StepTest, random_step_test

NAMES = ("gain", "time_constant", "dead_time")
FOUND_AS = {
    "first order": "first order",
    "second order": "second order",
    "underdamped": "second order, underdamped",
    "with a zero": "with a zero",
    "integrator": "integrating",
}
PEAK = 1.7
QUICK = {"workers": 1, "progress": False}


def true_numbers(test: StepTest) -> tuple[float, float, float]:
    """As the numbers are defined: by the times at which the true step response passes 35.3% and 85.3%."""
    if test.structure == "integrator":
        return test.gain, test.denominator[0], test.dead_time
    times = np.linspace(0, len(test.u), 40_000)
    shares = np.maximum.accumulate(test.step_response(times) / test.gain)
    first, second = times[np.searchsorted(shares, [0.353, 0.853])]
    time_constant = (second - first) / np.log(0.647 / 0.147)
    return test.gain, time_constant, max(first + np.log(0.647) * time_constant, 0)


def loop_on(response: np.ndarray, frequencies: np.ndarray, tuning: ne.Tuning) -> tuple[bool, float]:
    """Whether the loop on this frequency response is stable, by Nyquist's criterion, and its sensitivity peak."""
    s = 1j * frequencies
    difference = 1 + response * tuning.kp * (1 + 1 / (tuning.ti * s) + tuning.td * s / (1 + tuning.td * s / 10))
    phase = np.unwrap(np.angle(difference))
    opposes = np.sign(response[0].real - response[0].imag) == np.sign(tuning.kp)  # For a lag or an integrator.
    stable = opposes and abs(phase[-1] - 2 * np.pi * (phase[0] > np.pi / 2)) < np.pi
    return bool(stable), float(np.abs(1 / difference).max())


def run(seed: int) -> dict[str, Any]:
    warnings.simplefilter("ignore", ne.NeuroevoWarning)
    test = random_step_test(seed)
    result = ne.identify(ne.Dataset.from_arrays(test.u, test.y, sample_time=1.0), **QUICK)
    numbers, endorsed = result.process["y", "u"], result.verdicts["y"].endorses
    wanted = FOUND_AS[test.structure]
    row = {
        "seed": seed,
        "noise": "drifting" if test.drifts else "white",
        "endorsed": endorsed,
        "headline": result.verdicts["y"].headline,
    }
    row["structure"] = numbers.structure == wanted or ("order" not in wanted and numbers.structure.endswith(wanted))
    if numbers.structure:
        pairs = zip(NAMES, true_numbers(test), strict=True)
        row |= {name: getattr(numbers, name).low <= truth <= getattr(numbers, name).high for name, truth in pairs}
    frequencies = np.geomspace(1e-5, np.pi, 4_000)
    # The controller holds its output for a row, which delays it by half of one.
    response = test.frequency_response(frequencies) * np.exp(-0.5j * frequencies)
    with contextlib.suppress(ne.InputError):  # A refusal shows in the count of those tuned.
        for controller in ("pi", "pid"):
            tuning = ne.tune(result.model, controller=controller)
            row[f"{controller} stable"], row[f"{controller} peak"] = loop_on(response, frequencies, tuning)
    return row


def step_tests(first: int, count: int, jobs: int) -> str:
    runs = pd.DataFrame(joblib.Parallel(jobs)(joblib.delayed(run)(seed) for seed in range(first, first + count)))
    lines = []
    for noise, each in [*runs.groupby("noise"), ("all", runs)]:
        line = {"Noise": str(noise), "Logs": str(len(each)), "Endorsed": str(each.endorsed.sum())}
        line["Tuned"] = str(each["pi stable"].count())
        line["Structure right"] = f"{each.structure.mean():.0%}"
        line |= {f"Holds the {name.replace('_', ' ')}": f"{each[name].dropna().mean():.0%}" for name in NAMES}
        for controller in ("pi", "pid"):
            stable, peaks = each[f"{controller} stable"].dropna(), each[f"{controller} peak"].dropna()
            line[f"{controller.upper()}: stable, peak under {PEAK}"] = (
                f"{stable.mean():.0%}, {(peaks < PEAK).mean():.0%}"
            )
        lines.append(line)
    return markdown(lines)


def _reactor(u: np.ndarray) -> np.ndarray:
    return simulated.integrate(simulated.reactor, (0.93, 317), u, 0.1, 2)[:, 1]


def _spring(u: np.ndarray) -> np.ndarray:
    return simulated.integrate(simulated._oscillator, (0, 0), u, 0.25, 2)[:, 0]


def _pipe(u: np.ndarray) -> np.ndarray:
    supply = np.pad(17.5 + 50 * 20 ** (u / 100 - 1), (8, 0), mode="edge")[:-8]
    return simulated.integrate(simulated._pipe, (supply[0], supply[0]), supply, 2.0, 2)[:, 1]


PLANTS = {
    "stirred-tank": ("coolant", "temperature", _reactor),
    "duffing": ("force", "position", _spring),
    "heated-pipe": ("valve", "outlet", _pipe),
}


def nonlinear_plants() -> str:
    """Each plant's own equations are linearized, by a tiny step, at nine places in the input's range."""
    lines, per_row = [], np.geomspace(1e-4, np.pi, 2_000)
    for name, (input, output, plant) in PLANTS.items():
        model = ne.identify(ne.load_dataset(name), progress=False).model
        responses = []
        for level in np.linspace(*model.verdicts[output].ranges[input], 11)[1:-1]:
            impulse = np.diff(plant(level + 1e-4 * (np.arange(2_000) >= 1_000))[999:]) / 1e-4
            responses.append(np.polyval(impulse[::-1], np.exp(-1j * per_row)))
        for controller in ("pi", "pid"):
            tuning = ne.tune(model, input, output, controller)
            stable, peaks = zip(
                *(loop_on(each, per_row / model.sample_time, tuning) for each in responses), strict=True
            )
            figures = {"Stable everywhere": "yes" if all(stable) else "no", "Highest true peak": f"{max(peaks):.2f}"}
            lines.append({"Plant": name, "Controller": controller.upper()} | figures)
    return markdown(lines)


def speed() -> str:
    """Processor seconds for the model, the verdict and the numbers, on 2,000 rows."""
    lines = []
    for size in (1, 1, 5):  # The first loads the kernels.
        rng = np.random.default_rng(0)
        u = np.repeat(rng.uniform(-1, 1, (2_000, size)), 40, axis=0)[:2_000]
        lagged = [
            pd.DataFrame(u).ewm(alpha=alpha).mean().shift(3, fill_value=0.0) for alpha in np.linspace(0.05, 0.2, size)
        ]
        y = np.column_stack([each @ rng.uniform(0.5, 2, size) for each in lagged]) + rng.normal(0, 0.05, (2_000, size))
        start = time.process_time()
        result = ne.identify(ne.Dataset.from_arrays(u, y), family="process", **QUICK)
        fitted = time.process_time() - start
        _ = result.model
        seconds = {"The fit, s": fitted, "With the verdicts and the numbers, s": time.process_time() - start}
        lines.append({"Inputs by outputs": f"{size} by {size}"} | {k: f"{v:.2f}" for k, v in seconds.items()})
    return markdown(lines[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["steps", "plants", "speed"], help="steps, plants or speed")
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="Limits were chosen on the seeds from 1000.")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    parts = {
        "steps": lambda: step_tests(options.first, options.logs, options.jobs),
        "plants": nonlinear_plants,
        "speed": speed,
    }
    for part in options.parts:
        print(parts[part](), end="\n\n")


if __name__ == "__main__":
    main()
