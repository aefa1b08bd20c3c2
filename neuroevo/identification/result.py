"""What an identification gives."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import optuna

from neuroevo.analysis.metrics import Scores, score
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import Segment
from neuroevo.identification.settings import Settings
from neuroevo.network.bands import residual_quantiles
from neuroevo.network.model import Model
from neuroevo.network.problem import Problem, Selection


class FreeRun(NamedTuple):
    """A segment's measured and simulated outputs, each (rows, outputs)."""

    segment: Segment
    measured: Array
    simulated: Array


@dataclass(frozen=True, eq=False)
class Result:
    """The model, its scores, and the studies that found it."""

    model: Model
    data: Dataset
    settings: Settings
    hyperparameters: dict[str, Any]
    stage1: optuna.Study
    stage2: optuna.Study
    held_out: Array
    """The free run on the validation rows, end to end, by members that were not trained on them."""

    @functools.cached_property
    def runs(self) -> dict[str, list[FreeRun]]:
        """The free runs behind `scores`, by split."""
        runs: dict[str, list[FreeRun]] = {}
        for name, segments in self.data.splits.items():
            runs[name], passed = [], 0
            for segment in sorted(segments):
                record = self.data.records[segment.record]
                measured = record.y[segment.rows]
                if name == "validation":  # The model itself may have been refitted on these rows.
                    simulated = self.held_out[passed : passed + len(measured)]
                else:
                    history = record.u[segment.history], record.y[segment.history]
                    simulated = self.model.free_run(record.u[segment.rows], history)[0]
                runs[name].append(FreeRun(segment, measured, simulated))
                passed += len(measured)
        return runs

    @functools.cached_property
    def scores(self) -> dict[str, Scores]:
        """Free-run measures for "train", "validation" and, if the data has one, "test"."""
        return {
            name: score(
                np.vstack([r.measured for r in runs]),
                np.vstack([r.simulated for r in runs]),
                self.data.outputs,
            )
            for name, runs in self.runs.items()
        }

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {scores.rmse:.5g}" for name, scores in self.scores.items())
        return f"<Result for {self.data.name!r}; RMSE: {errors}>"


def model_of(selection: Selection, problem: Problem, data: Dataset) -> Model:
    residuals = np.sqrt(problem.mean_squares(selection.held_out)) * problem.output_scaling.span
    model = Model(
        selection.members,
        selection.shares,
        problem.input_scaling,
        problem.output_scaling,
        data.inputs,
        data.outputs,
        problem.input_range,
        residuals,
        problem.scoring.settle,
        data.sample_time,
        data.time,
        dict(data.units),
        data.dropped,
        residual_quantiles((selection.held_out - problem.targets) * problem.output_scaling.span),
    )
    return replace(model, usual_spread=_usual_spread(model, data)) if len(model.members) > 1 else model


def _usual_spread(model: Model, data: Dataset) -> Array:
    spreads, most = [], 1 + 50_000 // len(data.train)  # More rows would only cost time.
    for segment in data.train:
        record = data.records[segment.record]
        history = record.u[segment.history], record.y[segment.history]
        spreads.append(model.spread(record.u[segment.rows][:most], history))
    return np.sqrt(np.mean(np.vstack(spreads) ** 2, axis=0))
