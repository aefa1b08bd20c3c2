"""A model's free runs over a dataset's splits."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import Segment
from neuroevo.errors import NeuroevoWarning
from neuroevo.estimation.runs import cut
from neuroevo.model.bands import half_width
from neuroevo.model.model import Model

LEVEL = 0.9
_MEMORY = 200_000  # Rows of history. Under measured feedback a member forgets older ones, which only cost time.
_HELD_ROWS = 20_000  # Under held inputs, a model has little more to show after these.


class FreeRun(NamedTuple):
    """A segment's outputs, each (rows, outputs). The 90% band is `simulated` plus and minus `margin`."""

    segment: Segment
    measured: Array
    simulated: Array
    margin: Array
    warnings: tuple[str, ...] = ()
    """What `simulate` would warn of on these rows."""

    def of(self, output: int) -> Array:
        """(3, rows): one output's measured and simulated values, and its margin."""
        return np.array([values[:, output] for values in (self.measured, self.simulated, self.margin)])


def free_runs(model: Model, data: Dataset, held_out: Array | None) -> dict[str, list[FreeRun]]:
    """By split. The validation runs are cut from any `held_out`, as `model` may have been refitted on those rows."""
    runs: dict[str, list[FreeRun]] = {}
    usual = half_width(model.residual_quantiles, model.usual_spread, model.usual_spread, LEVEL)
    for name, segments in data.splits.items():
        runs[name] = []
        for segment in sorted(segments):
            if name == "validation" and held_out is not None:
                measured = data.records[segment.record].y[segment.rows]
                simulated, held_out = np.split(held_out, [len(measured)])
                runs[name].append(FreeRun(segment, measured, simulated, np.broadcast_to(usual, measured.shape)))
            else:
                runs[name].append(_run(model, data, segment))
    return runs


def _run(model: Model, data: Dataset, segment: Segment) -> FreeRun:
    record = data.records[segment.record]
    history = record.u[segment.history][-_MEMORY:], record.y[segment.history][-_MEMORY:]
    with warnings.catch_warnings(record=True, action="always") as caught:
        simulated, _, high = model.bands(record.u[segment.rows], history, LEVEL)
        high -= simulated
    said = tuple(str(warning.message) for warning in caught if warning.category is NeuroevoWarning)
    return FreeRun(segment, record.y[segment.rows], simulated, high, said)


def whole_runs(model: Model, data: Dataset) -> list[FreeRun]:
    """One run over all the estimation rows of each record."""
    runs = cut(data.train, data.validation, 1)
    wholes = [
        Segment(record, first + each[0].start, first + each[-1].stop, each[0].start)
        for (record, first), each in runs.items()
    ]
    return [_run(model, data, segment) for segment in wholes]


def held_run(model: Model, data: Dataset, segment: Segment, held: Array) -> Array:
    """(rows, outputs): the free run on a segment if the inputs stood at `held` (inputs,) instead."""
    record, rows = data.records[segment.record], segment.stop - segment.start
    history = record.u[segment.history][-_HELD_ROWS:], record.y[segment.history][-_HELD_ROWS:]
    run = model.free_run(np.tile(held, (min(rows, _HELD_ROWS), 1)), history)[0]
    return np.pad(run, ((0, rows - len(run)), (0, 0)), mode="edge")


def inputs_of(data: Dataset, segments: Sequence[Segment]) -> Array:
    """(rows, inputs): the segments end to end, in the order of their runs."""
    return np.vstack([data.records[segment.record].u[segment.rows] for segment in sorted(segments)])


def judged_split(data: Dataset) -> str:
    """The split that best shows how a model does on new data."""
    return "test" if data.test else "validation"
