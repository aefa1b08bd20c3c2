"""`ne.tune`, and what it gives."""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroevo.analysis import frequency
from neuroevo.analysis.figure import BLUE, FAINT, INK, Figure, Series
from neuroevo.analysis.frequency import OperatingPoint
from neuroevo.data.names import match_columns
from neuroevo.errors import InputError, real_number, unknown
from neuroevo.model.model import Model
from neuroevo.model.process import Estimate, ProcessNumbers
from neuroevo.text import number
from neuroevo.tuning import design
from neuroevo.tuning.loop import closed_loop

_PLACES = (0.05, 0.25, 0.75, 0.95)  # Shares of the input's range, beside its usual value.
_FREQUENCIES = 400
_WEAK = 0.05  # With less than this share of the usual gain, the input has no hold on the output.
_SLUGGISH = 3.0  # The ratio of gains over the range beyond which one set of settings serves badly.
_MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Tuning:
    """u = kp (e + (1 / ti) ∫ e dt + td de/dt), with e = set point - output. Times are in `time_unit`."""

    input: str
    output: str
    kp: float
    ti: float
    td: float
    gain_unit: str
    """The input's unit over the output's, if the log names both."""
    time_unit: str
    sensitivity_peak: float
    """At the usual operating point, as the margins are."""
    worst_sensitivity_peak: float
    """Over the intervals and the operating range."""
    gain_margin: float
    phase_margin: float  # degrees
    crossover: float  # radians for each `time_unit`
    cautions: tuple[str, ...]
    """Where the settings do not hold."""
    _simulate: Any = field(repr=False)

    @property
    def ki(self) -> float:
        return self.kp / self.ti

    @property
    def kd(self) -> float:
        return self.kp * self.td + 0.0

    @property
    def direction(self) -> str:
        """A reverse-acting controller lowers its output when the measurement rises."""
        return "reverse" if self.kp > 0 else "direct"

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it, with None for an infinite margin."""
        names = [name for name in vars(self) if not name.startswith("_")]
        values = {name: getattr(self, name) for name in (*names, "ki", "kd", "direction")}
        return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()}

    def __str__(self) -> str:
        unit, time = f" {self.gain_unit}".rstrip(), self.time_unit
        kp, ki, kd, ti, td = map(number, (self.kp, self.ki, self.kd, self.ti, self.td))
        moves, worst = "lowers" if self.kp > 0 else "raises", self.worst_sensitivity_peak
        lines = [
            f"{'PID' if self.td else 'PI'} settings to hold {self.output!r} by {self.input!r}, on set point - reading",
            f"Standard:  kp {kp}{unit}, ti {ti} {time}" + f", td {td} {time}" * bool(self.td),
            f"Parallel:  kp {kp}{unit}, ki {ki}{unit} / {time}" + f", kd {kd}{unit} x {time}" * bool(self.td),
            f"Direction: {self.direction} acting. It {moves} {self.input!r} when {self.output!r} rises.",
            f"Margins:   gain {self.gain_margin:.1f}, phase {self.phase_margin:.0f} degrees",
            f"Sensitivity peak: {self.sensitivity_peak:.2f}, and at most {worst:.2f} over the intervals and the range",
        ]
        if self.td:
            lines.append(f"Filter the derivative with a time constant of td / {design.FILTER:.0f}.")
        return "\n".join([*lines, *(f"Caution: {caution}" for caution in self.cautions)])

    def figures(self) -> dict[str, Figure]:
        """The "output" and the "input" of the whole model in closed loop, for a set-point step and then a load step."""
        step, run = self._simulate()
        x, label = step * np.arange(len(run.output)), f"time ({self.time_unit})"
        both = Series("set point", x, run.set_point, FAINT, "dashed"), Series(self.output, x, run.output, BLUE)
        return {
            "output": Figure("A set-point step, and halfway a load step", label, self.output, both, size=(900, 280)),
            "input": Figure(
                "The controller's output", label, self.input, (Series("", x, run.input, INK),), size=(900, 220)
            ),
        }

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Write both figures to one file, such as a .png, .pdf or .svg."""
        output, moves = self.figures().values()
        output.save(path, moves)


def tune(
    model: Model, input: str | None = None, output: str | None = None, controller: str = "pi", peak: float = 1.4
) -> Tuning:
    """PI or PID settings that hold `output` by `input`, over the model's intervals and across its operating range.

    Args:
        input, output: Names. One may be left out if the model has no other.
        controller: "pi" or "pid".
        peak: The most that the loop may magnify a disturbance. 1.2 is gentle, and 2 is aggressive.
    """
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}. Give result.model, or what ne.load_model returns.")
    if str(controller).lower() not in ("pi", "pid"):
        raise unknown("controller", controller, ["pi", "pid"])
    peak = real_number("peak", peak, 1.05, 3)
    column, row = _position("input", input, model.inputs), _position("output", output, model.outputs)
    input, output = model.inputs[column], model.outputs[row]
    numbers, step = _endorsed(model, input, output), model.sample_time or 1.0

    usual = frequency.operating_point(model, column, row)
    if not usual.gain * numbers.gain.value > 0:
        raise InputError(
            f"In the middle of its range, {input!r} does not move {output!r} the way that it does in the log as a "
            "whole, so no one direction suits the controller. Identify a narrower range."
        )
    others = [] if usual.integrates else [frequency.operating_point(model, column, row, place) for place in _PLACES]
    held = [usual, *(point for point in others if point.gain / usual.gain > _WEAK)]
    frequencies = max(held, key=lambda point: len(point.step)).frequencies(_FREQUENCIES)
    # A plant that answers within the row is read before the move, so the controller sees it a row later.
    late = np.exp(-1j * frequencies * bool(usual.step[0]))
    responses = np.sign(usual.gain) * late * np.array([point.response(frequencies) for point in held])
    # A real controller may take one more row to act.
    corners = np.vstack([np.ones(len(frequencies)), numbers.corners(frequencies / step) * np.exp(-1j * frequencies)])
    plants = np.vstack(responses[:, None] * np.vstack([corners, numbers.corners(frequencies / step)]))
    found = design.design(plants, frequencies, peak, controller.lower() == "pid")
    if found is None:
        raise InputError(
            f"No such controller keeps a sensitivity peak of {peak:g} over this model's intervals and range. "
            "Raise the peak, or identify a narrower range."
        )
    response = found.response(frequencies)
    margins = design.margins(responses[0] * response, frequencies)
    pid = found._replace(kp=float(np.sign(usual.gain) * found.kp))
    rows = int(np.clip(2 * max(8 * pid.ti, 16 / margins.crossover), 100, _MOST_ROWS))
    units = [model.units.get(name, "") for name in (input, output)]
    return Tuning(
        input,
        output,
        pid.kp,
        pid.ti * step,
        pid.td * step,
        gain_unit=" / ".join(units) if all(units) else "",
        time_unit="s" if model.sample_time else "rows",
        sensitivity_peak=margins.peak,
        worst_sensitivity_peak=float(np.abs(1 / (1 + plants * response)).max()),
        gain_margin=margins.gain,
        phase_margin=margins.phase,
        crossover=margins.crossover / step,
        cautions=tuple(_cautions(model, column, row, usual, others, held)),
        _simulate=functools.cache(lambda: (step, closed_loop(model, column, row, usual, pid, rows))),
    )


def _position(role: str, name: str | None, names: Sequence[str]) -> int:
    if name is None and len(names) > 1:
        raise InputError(f"Name the {role}, with {role}= (--{role}). The model has {', '.join(map(repr, names))}.")
    return 0 if name is None else match_columns(names, [str(name)])[0]


def _endorsed(model: Model, input: str, output: str) -> ProcessNumbers:
    """The intervals to tune over, if the verdict endorses this response."""
    verdict, numbers = model.verdicts.get(output), model.process.get((output, input), ProcessNumbers())
    if verdict is None:
        raise InputError(
            "This model carries no verdict, so nothing says that its response is right. Identify it again."
        )
    if not verdict.endorses:
        raise InputError(f"The verdict on {output!r} does not endorse this model, so it is not tuned. {verdict}")
    gain = verdict.gains.get(input, numbers.gain)
    if not gain.low * gain.high > 0:
        raise InputError(
            f"The log shows no lasting effect of {input!r} on {output!r}, so a controller cannot hold that by it. "
            "Choose another input, or step it by more."
        )
    if numbers.gain.low * numbers.gain.high > 0 and not numbers.remark.startswith("This form"):
        return numbers
    return ProcessNumbers(Estimate(*gain), Estimate(0, 0, 0), Estimate(0, 0, 0))


def _cautions(
    model: Model, column: int, row: int, usual: OperatingPoint, others: list[OperatingPoint], held: list[OperatingPoint]
) -> list[str]:
    input, output = model.inputs[column], model.outputs[row]
    cautions = [
        f"They fail near {input!r} = {number(float(point.u[column]))}, where "
        + (
            "the gain changes its sign and the loop runs away."
            if point.gain / usual.gain < -_WEAK
            else f"{output!r} hardly responds."
        )
        for point in others
        if not any(point is each for each in held)
    ]
    weakest, strongest = (pick(held, key=lambda point: abs(point.gain)) for pick in (min, max))
    if (ratio := strongest.gain / weakest.gain) > _SLUGGISH:
        cautions.append(
            f"The gain varies {ratio:.1f} times over the range. The settings suit {input!r} = "
            f"{number(float(strongest.u[column]))}, and are slow near {number(float(weakest.u[column]))}."
        )
    if len(model.inputs) > 1:
        cautions.append("The other inputs were held in the middle of their ranges. Other loops are not allowed for.")
    return cautions
