"""A model's run on a log, and the signals by which each kind of change would show in its errors.

To first order, a change of the plant adds to the error a multiple of a signal that the model can compute. This is the
local approach of Basseville and Nikiforov (Detection of Abrupt Changes, 1993). The signals here need only runs of the
model, so they serve every family.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from neuroevo.analysis.pace import pace_of
from neuroevo.arrays import Array
from neuroevo.checking.start import Start, first_row
from neuroevo.data.record import Record
from neuroevo.data.sensor import runs_of
from neuroevo.errors import NeuroevoWarning
from neuroevo.model.model import Model

MARGIN = 0.05  # of an input's range, as in the model's own warning
_HAIR = 0.005  # Of that range. The plant is only judged where the inputs are outside by less.
_MOST_GAINS = 8  # Weaker inputs share one.
_LAGS = np.array([0.25, 1.0])  # rise times
_LARGEST = 1e20  # A run that diverges must leave its sixth power finite.


@dataclass(frozen=True)
class Errors:
    """Of one output, on the rows that can be judged."""

    rows: np.ndarray  # Their positions in the log, with its records end to end.
    records: np.ndarray  # Each one's record.
    values: Array  # measured minus simulated
    driven: Array  # The part of the simulation that the inputs cause, but for a constant.
    gains: Array  # (rows, any): the part of each of `inputs`, and perhaps that of all the others
    delays: Array  # (rows, lags): what one more row of lag adds
    inputs: tuple[int, ...]
    rise: int  # in measured rows, as is
    settling: int
    integrates: bool


class Replay:
    """Arrays are (rows, outputs), with the records end to end.

    An output that settles is run free. One that integrates would drift off under any load, so it is predicted one row
    ahead, as `Model.predict` does.
    """

    def __init__(self, model: Model, records: Sequence[Record], strange: np.ndarray | None = None) -> None:
        """`strange` (rows, any) marks the rows in which further inputs are not where the model knows them."""
        self.model, self.records, self.pace = model, records, pace_of(model)
        self.firsts = np.cumsum([0, *(len(record.u) for record in records[:-1])])
        self.u, self.measured = np.vstack([each.u for each in records]), np.vstack([each.y for each in records])
        low, high = model.input_range
        excess = np.maximum(low - self.u, self.u - high) / (high - low + 1e-300)
        self.excess = excess if strange is None else np.column_stack([excess, strange])
        """(rows, any): by what share of its range each input is outside that."""
        self.outside = self.excess > MARGIN

        effects = self.pace.peaks / (self.pace.peaks.max(axis=0) + 1e-300)
        effects = effects.max(axis=1) * np.ptp(self.u, axis=0) / (high - low + 1e-300)
        self.inputs = tuple(sorted(np.argsort(-effects, kind="stable")[:_MOST_GAINS].tolist()))
        with warnings.catch_warnings(action="ignore", category=NeuroevoWarning):  # The finding says all that.
            self.simulated = self._run(())
            held = [self._run(range(len(model.inputs)))] if self.pace.integrates.any() else []
            self.driven = self.simulated - held[0] * self.pace.integrates if held else self.simulated
            self.parts = [self.simulated - self._run([i]) for i in self.inputs] if model.inputs[1:] else [self.driven]

    def _run(self, held: Sequence[int]) -> Array:
        """With the inputs `held` at their first values."""
        runs = []
        for record in self.records:
            u = record.u.copy()
            u[:, held] = u[0, held]
            history = first_row(record)
            run = self.model.free_run(u, history)[0]
            if self.pace.integrates.any():
                run = np.where(self.pace.integrates, self.model.predict(u, record.y, 1, history), run)
            runs.append(run)
        return np.nan_to_num(np.vstack(runs), nan=_LARGEST).clip(-_LARGEST, _LARGEST)

    def beyond(self, output: int, margin: float = _HAIR) -> np.ndarray:
        """(rows,): where an input is outside its range by this share of it, or the output has not settled since."""
        excess = self.excess.max(axis=1)
        marked = excess > margin
        starts, stops = runs_of(marked).T
        # A slight or a brief excursion is soon forgotten. In the settling time, its effect falls a hundredfold.
        sizes = np.maximum.reduceat(excess, starts) * np.minimum((stops - starts) / self.pace.rise(output), 1)
        wakes = (self.pace.settling[output] * np.log(sizes.clip(_HAIR, 1) / _HAIR) / np.log(100)).astype(int)
        edges = np.zeros(len(marked) + 1, int)
        np.add.at(edges, starts, 1)
        np.add.at(edges, np.minimum(stops + wakes, len(marked)), -1)
        return np.cumsum(edges[:-1]) > 0

    def errors(self, output: int) -> tuple[Errors, Array]:
        """Those within the valid range, and (rows,) all of them, with NaN where a run has only just started."""
        driven, rise = self.driven[:, output], self.pace.rise(output)
        gains = np.column_stack([part[:, output] for part in self.parts])
        others = driven - gains.sum(axis=1)
        if others.std() > 0.01 * driven.std():
            gains = np.column_stack([gains, others])
        delays = np.vstack([_delays(each, rise) for each in np.split(driven, self.firsts[1:])])
        table = np.column_stack([self.measured[:, output] - self.simulated[:, output], driven, gains, delays])
        table[:, 1:] -= table[:, 1:].mean(axis=0)
        start, beyond = Start(self.model, self.pace, self.inputs, output), self.beyond(output)
        for record, first in zip(self.records, self.firsts, strict=True):
            own = slice(first, first + len(record.u))
            start.forget(record, table[own], beyond[own])

        values = table[:, 0]
        measured = ~np.isnan(values)
        rows = np.flatnonzero(measured & ~beyond)
        density = np.mean(~np.isnan(self.measured[:, output]))
        rise, settling = (int(np.ceil(density * each)) for each in (rise, self.pace.settling[output]))
        records = np.searchsorted(self.firsts, rows, side="right")
        columns = values[rows], table[rows, 1], table[rows, 2 : -len(_LAGS)], table[rows, -len(_LAGS) :]
        return Errors(rows, records, *columns, self.inputs, rise, settling, bool(self.pace.integrates[output])), values


def _delays(driven: Array, rise: int) -> Array:
    """(rows, lags): the change of `driven` for each row of an added first-order lag, a short one and a long one."""
    moved = driven - driven[0]
    lags = np.maximum(rise * _LAGS, [0.3, 1.0])
    return np.column_stack([(lfilter([1], [1 + lag, -lag], moved) - moved) / lag for lag in lags])
