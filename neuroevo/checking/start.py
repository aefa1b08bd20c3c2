"""Take out of a record's errors what its unknown first state causes.

The rows in which that dies away are left out, unless the record is too short or its few moves come too early for that.
It is then a sum of free responses of the model, and those are projected out of every column.
"""

from collections.abc import Sequence

import numpy as np

from neuroevo.analysis.pace import Pace
from neuroevo.arrays import Array
from neuroevo.data.record import Record
from neuroevo.model.model import Model

_EARLY = 0.3  # The share of a record's rows, and of its movement, that may be left out at its start.
_BEGUN = 0.02  # of a step response's peak
_REACH = 1.1  # settling times
_SHIFTS = np.array([0.0, 0.1, 0.25, 0.5])  # settling times
_OTHER_STARTS = np.array([0.0, 0.35, 0.65, 1.0])  # shares of the inputs' ranges
_DISTINCT = 1e-3  # of the largest free response
_TOLD_APART = 0.15  # The share of a constant that the free responses must leave.


def first_row(record: Record) -> tuple[Array, Array]:
    """The history from which a record is run: its first inputs, and each output's first reading."""
    return record.u[:1], record.y[record.observed.argmax(axis=0), np.arange(record.y.shape[1])][None]


class Start:
    """For one output."""

    def __init__(self, model: Model, pace: Pace, inputs: Sequence[int], output: int) -> None:
        self.model, self.output = model, output
        self.settling, self.integrates = int(pace.settling[output]) + 1, pace.integrates[output]
        steps = pace.steps[list(inputs), :, output].T
        peaks = np.abs(steps).max(axis=0)
        begun = np.argmax(np.abs(steps) >= _BEGUN * peaks, axis=0)
        self.dead_time = int(begun[peaks >= _BEGUN * peaks.max()].max()) + 1
        ages = np.arange(int(_REACH * self.settling))[:, None] + (self.settling * _SHIFTS).astype(int)
        self.tails = (steps[-1] - steps)[ages.clip(max=len(steps) - 1)].reshape(len(ages), -1)

    def forget(self, record: Record, table: Array, beyond: np.ndarray) -> None:
        """In place. The `table` has the errors, what the inputs cause, and then other columns.

        The rows `beyond` the valid range are fitted apart, so that their errors reach no others.
        """
        movement = np.cumsum(np.abs(np.diff(table[:, 1], prepend=table[0, 1])))
        short = self.settling > _EARLY * len(table) or movement[self.settling] > _EARLY * movement[-1] > 0
        table[: self.dead_time if short else self.settling, 0] = np.nan
        if not short or self.integrates:
            return
        responses = self._free_responses(record)
        for own in (beyond, ~beyond):
            measured = np.flatnonzero(~np.isnan(table[:, 0]) & own)
            rows, later = np.split(measured, [np.searchsorted(measured, len(responses))])
            if len(rows):
                shapes, sizes, _ = np.linalg.svd(responses[rows], full_matrices=False)
                shapes = shapes[:, sizes > _DISTINCT * np.linalg.norm(responses, axis=0).max()]
                # A level stays, if these rows can tell it from a free response, or if later ones show it.
                flat = 1 - shapes @ shapes.sum(axis=0)
                level = table[later[: self.settling]].mean(axis=0) if len(later) else 0.0
                level = flat @ table[rows] / flat.sum() if flat.mean() > _TOLD_APART else level
                table[rows] -= shapes @ (shapes.T @ (table[rows] - level))

    def _free_responses(self, record: Record) -> Array:
        """(rows, any): the tails of the step responses, and how a nonlinear model's run differs from other starts."""
        model, u = self.model, record.u[: len(self.tails)]
        if all(member.is_linear for member in model.members):
            return self.tails[: len(u)]
        (low, high), (u0, y0) = model.input_range, first_row(record)
        others = [(low + share * (high - low))[None] for share in _OTHER_STARTS]
        histories = [(u0, y0), *((each, y) for each in others for y in (y0, y0 * np.nan))]
        runs = np.nan_to_num([model.free_run(u, history)[0][:, self.output] for history in histories])
        return np.column_stack([self.tails[: len(u)], (runs[1:] - runs[0]).clip(-1e20, 1e20).T])
