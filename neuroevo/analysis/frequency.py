"""A model's small-signal response to one input, at rest at several places in that input's range.

It is measured on the model as on a plant, by small steps, so it needs nothing of a model but its runs.
"""

from dataclasses import dataclass

import numpy as np

from neuroevo.analysis.steps import balanced, free_run_from
from neuroevo.arrays import Array
from neuroevo.model.model import Model

_STEP = 0.04  # of the input's range, to either side
_FIRST_ROWS, _LONGEST = 256, 16_384
_SETTLED = 0.005  # of the largest change
_LOWEST = 0.3, 0.003  # Frequencies times the rows of a step response, for a lag and for an integrator.


@dataclass(frozen=True)
class OperatingPoint:
    """The rest under `u` (inputs,), and the response (rows,) there for each unit of a step in one input."""

    u: Array
    step: Array
    integrates: bool

    @property
    def gain(self) -> float:
        """At rest, or for an integrator each row."""
        return float(self.step[-1] - self.step[-2] if self.integrates else self.step[-1])

    def response(self, frequencies: Array) -> np.ndarray:
        """At `frequencies` in radians a row."""
        impulse = np.diff(self.step, prepend=0.0)
        shift = np.exp(-1j * frequencies)
        response = np.polyval(impulse[::-1], shift)
        return response + impulse[-1] * shift ** len(impulse) / (1 - shift) if self.integrates else response

    def frequencies(self, count: int) -> Array:
        """In radians a row: from well below the response's own time to the highest that the rows can show."""
        return np.geomspace(_LOWEST[self.integrates] / len(self.step), np.pi, count)


def operating_point(model: Model, column: int, output: int, place: float = 0.5) -> OperatingPoint:
    """With the input at the share `place` of its range, or where it balances an integrator. The others are midway."""
    low, high = model.input_range[:, column]
    u = model.input_range.mean(axis=0)
    u[column] = low + place * (high - low)
    name = model.outputs[output]
    numbers, verdict = model.process.get((name, model.inputs[column])), model.verdicts.get(name)
    ramps = bool(verdict and verdict.endorses and not verdict.gains)  # A slow lag does too, within the log's length.
    integrates = numbers.integrates if numbers and numbers.structure else ramps
    if integrates:
        u = balanced(model, u, column, output)
    change = _STEP * (high - low) * np.eye(len(u))[column]
    run = free_run_from(model, u, integrates)
    rows = _FIRST_ROWS
    while True:
        step = (run(u + change, rows) - run(u - change, rows))[:, output] / (2 * change[column])
        settling = np.diff(step) if integrates else step
        if rows >= _LONGEST or (step.any() and np.ptp(settling[rows // 2 :]) <= _SETTLED * np.abs(settling).max()):
            return OperatingPoint(u, step, integrates)
        if integrates and np.abs(step).max() * change[column] > model.output_scaling.span[output]:
            return OperatingPoint(u, step, integrates)  # It would soon reach its clamp.
        rows *= 2


def steady_states(model: Model, column: int, count: int) -> tuple[Array, Array]:
    """Values (count,) over an input's range, and the outputs at rest there (count, outputs)."""
    held = np.tile(model.input_range.mean(axis=0), (count, 1))
    held[:, column] = np.linspace(model.input_range[0, column], model.input_range[1, column], count)
    return held[:, column], np.array([np.sum(model.shares * model.rests(u), axis=0) for u in held])
