"""How fast and how far a model's outputs move, from the model alone."""

from dataclasses import dataclass

import numpy as np

from neuroevo.analysis.response import Response
from neuroevo.analysis.steps import free_run_from
from neuroevo.arrays import Array
from neuroevo.model.model import Model

_HORIZONS = (256, 1_024, 4_096, 16_384, 65_536)  # rows
_SETTLED = 0.01  # of an output's largest step response
_WEAK = 0.1  # An input with less than this share of the largest effect has a pace that is mostly chance.


@dataclass(frozen=True)
class Pace:
    """From a step of each input over its whole range. Times are in rows."""

    steps: Array  # (inputs, rows, outputs)
    rises: np.ndarray
    """(inputs, outputs): about the slowest time constant, or the time in which an integrator goes a usual distance."""
    settling: np.ndarray  # (outputs,)
    integrates: np.ndarray  # (outputs,) of bool

    @property
    def peaks(self) -> Array:
        """(inputs, outputs)"""
        return np.abs(self.steps).max(axis=1)

    def rise(self, output: int) -> int:
        """Under the strongest input."""
        return int(self.rises[self.peaks[:, output].argmax(), output])


def pace_of(model: Model) -> Pace:
    named = {output for (output, _), numbers in model.process.items() if numbers.integrates}
    integrates = model.restless | np.array([name in named for name in model.outputs])
    for rows in _HORIZONS:
        steps = np.array([_step(model, column, rows, integrates.any()) for column in range(len(model.inputs))])
        peaks = np.abs(steps).max(axis=1)
        moving = np.abs(steps - steps[:, -1:]).max(axis=0) > _SETTLED * peaks.max(axis=0)
        settling = np.max(moving * np.arange(1, rows + 1)[:, None], axis=0)
        distance = np.minimum(np.abs(model.output_scaling.span), peaks)
        arrived = 1 + np.argmax(np.abs(steps) >= distance[:, None], axis=1)
        if np.all(np.where(integrates, arrived.min(axis=0), settling) < rows // 2):
            break
    lags = [[Response(step, 0.0, np.zeros(2), 0.0).rise for step in each.T] for each in steps]
    rises = np.where(integrates, arrived, lags)
    strongest = np.take_along_axis(rises, peaks.argmax(axis=0)[None], axis=0)
    rises = np.where(peaks > _WEAK * peaks.max(axis=0), rises, strongest)
    return Pace(steps, rises, np.where(integrates, strongest[0], settling), integrates)


def _step(model: Model, column: int, rows: int, integrates: bool) -> Array:
    """(rows, outputs), with the other inputs in the middle of their ranges."""
    low, high = np.tile(model.input_range.mean(axis=0), (2, 1))
    low[column], high[column] = model.input_range[:, column]
    run = free_run_from(model, low, integrates)
    return np.nan_to_num(run(high, rows) - run(low, rows)).clip(-1e30, 1e30)
