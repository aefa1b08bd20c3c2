"""Whether to trust a model's output, in plain words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from neuroevo.analysis.arx import Arx
from neuroevo.analysis.runs import LEVEL, FreeRun, inputs_of, judged_split
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import with_warmups

Grade = Literal["good", "rough", "linear", "useless", "unknown"]

MIN_ROWS = 20
STILL_INPUT, STILL_OUTPUT = 0.02, 0.1
"""A signal is still when it moves by less than this share of what it did in the training rows."""
TIE = 0.95
"""An error must be below this share of another to count as lower."""
NO_FIT, GOOD_FIT, SAME_FIT = 10, 70, 0.1
_CANNOT_TELL = "The data cannot tell"
_MORE = "Record for longer, or end the log where its measurements end."
_BLOCKS, _T = 10, 1.833  # Student's t at 95%, one-sided, for ten blocks.


@dataclass(frozen=True)
class Verdict:
    """One output's free run on rows left out, beside a linear ARX model's and those rows' mean."""

    grade: Grade
    headline: str
    reason: str
    split: str
    rows: int
    rmse: Mapping[str, float]
    """Of the "model", the "linear" baseline and the "mean"."""
    fit: Mapping[str, float]
    """The same errors in percent: 100 is perfect, and 0 is the mean's."""
    coverage: float
    """The share of the rows within the 90% band."""

    def __str__(self) -> str:
        return f"{self.headline}. {self.reason}"

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it, with None for a number that is not finite."""
        return _finite(asdict(self))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def judge(data: Dataset, runs: Mapping[str, Sequence[FreeRun]], arx: Arx) -> Verdict:
    """The verdict on the output that `arx` models."""
    split = judged_split(data)
    values = np.vstack([np.hstack([run.of(arx.output) for run in runs[split]]), arx.run(data, data.splits[split])])
    measured, simulated, margin, linear = values[:, ~np.isnan(values[0])]
    rows, nothing = len(measured), dict.fromkeys(("model", "linear", "mean"), math.nan)
    if not rows:
        return Verdict("unknown", _CANNOT_TELL, _doubt(data, split, 0), split, 0, nothing, nothing, math.nan)
    guesses = {"model": simulated, "linear": linear, "mean": measured.mean()}
    errors = {name: np.fmin(np.abs(measured - guess), 1e100) for name, guess in guesses.items()}
    rmse = {name: float(np.sqrt(np.mean(error**2))) for name, error in errors.items()}
    fit = {name: 100 * (1 - error / rmse["mean"]) for name, error in rmse.items()} if np.ptp(measured) else nothing
    coverage = float(np.mean(errors["model"] <= margin))

    grade: Grade
    if doubt := _doubt(data, split, rows):
        grade, headline, reason = "unknown", _CANNOT_TELL, doubt
    elif rmse["mean"] < STILL_OUTPUT * arx.scale[0] and not fit["model"] > NO_FIT:
        grade, headline = "unknown", _CANNOT_TELL
        reason = (
            f"This output hardly moves in the {split} rows, and the model is no better than the mean there. "
            "Test on rows in which it changes."
        )
    else:
        grade, headline, reason = _compare(split, rmse, fit, _steadily_lower(errors["model"], errors["linear"]))
    if grade in ("good", "rough", "linear") and coverage < LEVEL - 0.15:
        reason += f" The {LEVEL:.0%} band is too narrow: it holds only {coverage:.0%} of these rows."
    return Verdict(grade, headline, reason, split, rows, rmse, fit, coverage)


def _doubt(data: Dataset, split: str, rows: int) -> str:
    """Why the judged rows cannot show whether a model is good, if they cannot."""
    if rows < MIN_ROWS:
        return f"Only {rows} {split} rows have a measurement, and a verdict needs {MIN_ROWS}. {_MORE}"
    known = np.vstack(with_warmups(data.records, data.train + data.validation)[0])
    # A step in the last rows of a warm-up still shows in the rows that follow.
    led = [s._replace(start=max(s.first, s.start - (s.stop - s.start) // 20)) for s in data.splits[split]]
    if np.all(np.ptp(inputs_of(data, led), axis=0) <= STILL_INPUT * np.ptp(known, axis=0)):
        return (
            f"No input moves in the {split} rows, so they do not show how the system responds, whatever the "
            "errors are. Record a log in which the inputs go up and down several times, to its end."
        )
    return ""


def _compare(split: str, rmse: Mapping[str, float], fit: Mapping[str, float], steady: bool) -> tuple[Grade, str, str]:
    model, linear = rmse["model"], rmse["linear"]
    if not fit["model"] > NO_FIT:
        advice = (
            f"A linear model reaches a fit of {fit['linear']:.1f}%: use that, or search for longer."
            if fit["linear"] > NO_FIT
            else "A linear model fails too, so the data cannot tell how these inputs drive it, or whether they do. "
            "Look for a missing input, or move the inputs more."
        )
        flat = f"On the {split} rows, a flat line is about as close to this output as the simulation, or closer."
        return "useless", "Do not use it: no better than the mean", f"{flat} {advice}"
    reached = f"Run free on the {split} rows, the model reaches a fit of {fit['model']:.1f}%"
    rough = "" if fit["model"] >= GOOD_FIT else " Much of the movement is left unexplained."
    alike = abs(fit["model"] - fit["linear"]) <= SAME_FIT
    if linear < TIE * model and not alike:
        reason = f"{reached}, and a linear model {fit['linear']:.1f}%. Use a linear model, or search for longer."
        return "linear", "Worse than a linear model", reason + rough
    if model >= TIE * linear or alike:
        reason = f"{reached}, and a linear model does about as well. The simpler one will do."
        return "linear", "No better than a linear model", reason + rough
    lower = f"{reached}, with {min(1 - model / linear, 0.99):.0%} less error than a linear model"
    if not steady:
        reason = f"{lower}. That lead holds in only a part of the rows, and may be chance."
        return "linear", "Not clearly better than a linear model", reason + rough
    if rough:
        return "rough", "Rough, though better than a linear model", f"{lower}.{rough}"
    return "good", "Good, and better than a linear model", f"{lower}."


def _steadily_lower(errors: Array, others: Array) -> bool:
    """A paired t-test on blocks of rows, because neighbouring errors of a free run are far from independent."""
    ours, theirs = ([np.sum(b**2) + 1e-300 for b in np.array_split(e, _BLOCKS)] for e in (errors, others))
    gains = np.log(theirs) - np.log(ours)
    return bool(gains.mean() > _T * gains.std(ddof=1) / math.sqrt(_BLOCKS))


def cautions(data: Dataset, runs: Mapping[str, Sequence[FreeRun]]) -> list[str]:
    """What limits the verdicts on all outputs."""
    if not data.test:
        return [
            "There are no test rows. The verdict rests on the validation rows, which steered the search and "
            "chose the linear model, so it flatters both. Keep a test share to get a fair one."
        ]
    tests, shown = runs["test"], 5
    said = [
        f"Test stretch {number} of {len(tests)}: {message}" if tests[1:] else f"In the test: {message}"
        for number, run in enumerate(tests, 1)
        for message in run.warnings
    ]
    return said[:shown] + ([f"There are {len(said) - shown:,} more such cautions."] if said[shown:] else [])
