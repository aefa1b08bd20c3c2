"""What an identification gives."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optuna
import pandas as pd
from threadpoolctl import threadpool_limits

from neuroevo.analysis import baseline, equations, plots, process_plots, report, verdict
from neuroevo.analysis.arx import Arx, fit_arx
from neuroevo.analysis.first_order import process_numbers
from neuroevo.analysis.metrics import Scores, score
from neuroevo.analysis.runs import FreeRun, free_runs, judged_split
from neuroevo.analysis.studies import trial_values
from neuroevo.arrays import Array
from neuroevo.checking.usual import with_usual_errors
from neuroevo.data.dataset import Dataset
from neuroevo.data.names import Names, as_names, match_columns
from neuroevo.data.record import Record
from neuroevo.errors import InputError
from neuroevo.estimation.paths import ProcessForm
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.runs import Signals, estimation_records
from neuroevo.estimation.selection import Selection
from neuroevo.estimation.shrinking import weights_in
from neuroevo.estimation.state_space.training import StateSpaceTraining
from neuroevo.files import replacing
from neuroevo.identification import families, recipes
from neuroevo.identification.settings import OPTIONS, Settings, ignored
from neuroevo.model.bands import residual_quantiles
from neuroevo.model.equations.dynamics import FittedEquations, equations_of
from neuroevo.model.model import Model
from neuroevo.model.prediction import load_rate
from neuroevo.model.process import Estimate, ProcessNumbers
from neuroevo.model.verdict import Verdict
from neuroevo.text import number

_BLACK_BOX_UNITS, _BLACK_BOX_STEPS, _BLACK_BOX_WORK = 8, 40, 1e10
_DRAWN = 5
"""The outputs, and the inputs, that get figures unless others are asked for."""


@dataclass(frozen=True, eq=False)
class Result:
    """The model, its scores, and the studies that found it."""

    _model: Model
    data: Dataset
    settings: Settings
    hyperparameters: dict[str, Any]
    stage1: optuna.Study
    stage2: optuna.Study
    held_out: Array | None
    """The free run on the validation rows, end to end, by members that were not trained on them."""
    full: "Result | None" = None
    """Where `max_weights` took a smaller model, the result with the one that the search found."""

    @functools.cached_property
    def model(self) -> Model:
        """The simulator, with its verdicts."""
        return with_usual_errors(
            replace(self._model, verdicts=self.verdicts, process=self.process), self._estimation_records
        )

    @functools.cached_property
    def process(self) -> dict[tuple[str, str], ProcessNumbers]:
        """Each pair's gain, time constant and dead time, with their 90% intervals, by output and then by input."""
        form = next(filter(None, (each.family.process_form for each in self.settings.families)), ProcessForm())
        with threadpool_limits(1):
            return {
                (output, input): numbers
                for i, (output, verdict) in enumerate(self.verdicts.items())
                for input, numbers in zip(self.data.inputs, process_numbers(self.data, i, verdict, form), strict=True)
            }

    @property
    def parameters(self) -> pd.DataFrame:
        """The equations' fitted parameters by name: `value`, and the 90% interval's `low` and `high`."""
        return equations.parameter_table(equations_of(self._model.members))

    @property
    def initial_states(self) -> pd.DataFrame:
        """The equations' states at the first row of each record that was fitted."""
        member = self._equations
        return pd.DataFrame(member.findings.initial_states, columns=list(member.system.equations.states))

    @property
    def remarks(self) -> list[str]:
        """Sentences on the `parameters`: those at a bound, those that the log cannot tell apart, and other doubts."""
        member = equations_of(self._model.members)
        return equations.remarks(member, self.verdicts, bool(self.data.sample_time)) if member else []

    @functools.cached_property
    def posterior(self) -> pd.DataFrame:
        """Samples of the `parameters`, a row each, by the evolutionary filter."""
        from neuroevo.identification import posterior  # It loads the filters' kernels.

        member, problem = self._equations, Problem(self.data, self.settings.recipe.scoring)
        with threadpool_limits(1):
            return pd.DataFrame(posterior.sample(member, problem, self.settings.seed), columns=list(member.parameters))

    @property
    def _equations(self) -> FittedEquations:
        if member := equations_of(self._model.members):
            return member
        raise InputError("Only a model from your own equations has states and parameters. Identify with equations.")

    @functools.cached_property
    def runs(self) -> dict[str, list[FreeRun]]:
        """The free runs behind `scores`, by split."""
        return free_runs(self._model, self.data, self.held_out)

    @functools.cached_property
    def scores(self) -> dict[str, Scores]:
        """Free-run measures for "train", "validation" and, if the data has one, "test"."""
        return {
            name: score(
                np.vstack([r.measured for r in runs]), np.vstack([r.simulated for r in runs]), self.data.outputs
            )
            for name, runs in self.runs.items()
        }

    @functools.cached_property
    def baselines(self) -> dict[str, Arx]:
        """For each output, a linear ARX model that was fitted on the same rows as the model."""
        refit = self._refitted and bool(self.data.test)  # Without a test, it is judged on the validation rows.
        simulated = np.vstack([run.simulated for run in self.runs["train"]])
        with threadpool_limits(1):  # On such small matrices, BLAS's threads only wait for each other.
            return {name: fit_arx(self.data, i, refit, simulated[:, i]) for i, name in enumerate(self.data.outputs)}

    @functools.cached_property
    def linear_model(self) -> Model:
        """Those baselines as one small model: the linear one that a verdict may advise."""
        model = baseline.as_model(list(self.baselines.values()), self.data, self._model)
        return with_usual_errors(model, self._estimation_records)

    @functools.cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """For each output, whether to trust the model."""
        judge = verdict.Judge(self._model, self.data, self.runs)
        with threadpool_limits(1):
            verdicts = {name: judge.verdict(arx) for name, arx in self.baselines.items()}
            if not (member := equations_of(self._model.members)):
                return verdicts
            errors = _black_box_errors(self.data, member.order, judge.split)
        return {
            name: equations.beside_black_box(each, errors[name], bool(self.settings.family))
            for name, each in verdicts.items()
        }

    @property
    def cautions(self) -> list[str]:
        """Sentences on what limits the verdicts."""
        return verdict.cautions(self.data, self.runs) + ([self._cost_of_size(self.full)] if self.full else [])

    def _cost_of_size(self, full: "Result") -> str:
        split = judged_split(self.data)
        small, large = (each.scores[split].rmse for each in (self, full))
        kept, found = (weights_in(each._model.members) for each in (self, full))
        return (
            f"This model has {kept:,} weights, in place of the {found:,} that the search found. Its {split} RMSE is "
            f"{number(small)}, against {number(large)} with them all: {small / max(large, 1e-300) - 1:+.0%}."
        )

    def figures(self, outputs: Names = None, inputs: Names = None) -> plots.Figures:
        """The report's figures, by keys such as ("step", "Q1", "T1"). By default, of the first five columns."""
        baselines = [self.baselines[self.data.outputs[i]] for i in _positions(outputs, self.data.outputs)]
        drawn = plots.figures(self.data, self.model, self.runs, baselines, _positions(inputs, self.data.inputs))
        drawn |= process_plots.figures(
            self.model, _positions(outputs, self.data.outputs), _positions(inputs, self.data.inputs)
        )
        for name, study in {"stage 1": self.stage1, "stage 2": self.stage2}.items():
            drawn["search", name] = plots.progress(name.capitalize(), trial_values(study))
        return drawn

    def report(self, path: str | os.PathLike[str], command: str | None = None, posterior: bool = False) -> None:
        """Write the report as one HTML file. It gives `command` as the way to reproduce it, or else a Python call.

        With `posterior`, it plots that of the equations' parameters.
        """
        facts = {"recipe": self.settings.recipe.name, "selector": self.settings.selector}
        # Stage 1's winner may have no part in the model.
        if self.settings.family or any(member.family == self.settings.recipe.family for member in self.model.members):
            facts |= {} if self.settings.equations else self.hyperparameters
        sampled = equations.posterior_figures(self.posterior, self.parameters["value"]) if posterior else {}
        page = self._rendered(
            page=True,
            figures=self.figures() | sampled,
            left_out=sum(len(names[_DRAWN:]) for names in (self.data.inputs, self.data.outputs)),
            scores=self.scores,
            baselines=self.baselines,
            refitted=self._refitted and not self.data.is_step_test,
            judged=judged_split(self.data),
            facts=facts,
            command=[command] if command else _python_call(self.settings, self.data),
            timed=self.settings.time_limit is not None,
        )
        with replacing(path) as file:
            file.write(page.encode())

    @property
    def _estimation_records(self) -> list[Record]:
        return [Record(u, y) for u, y in estimation_records(self.data)]

    @property
    def _refitted(self) -> bool:
        return self.settings.recipe.scoring.folds_for(self.data) > 1

    def _rendered(self, **content: Any) -> str:
        content["description"] = self._model.describe().splitlines()
        parameters = {name: Estimate(*row) for name, *row in self.parameters.itertuples()}
        content |= {"equations": self.settings.equations, "parameters": parameters, "remarks": self.remarks}
        return report.render(
            data=self.data, verdicts=self.verdicts, process=self.process, cautions=self.cautions, **content
        )

    def _repr_html_(self) -> str:
        first = list(self.baselines.items())[:_DRAWN]
        figures = {("close-up", name): plots.close_up(self.data, self.runs, arx) for name, arx in first}
        return self._rendered(page=False, figures=figures)

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {scores.rmse:.5g}" for name, scores in self.scores.items())
        return f"<Result for {self.data.name!r}; RMSE: {errors}>"


def _black_box_errors(data: Dataset, order: int, split: str) -> dict[str, float]:
    """Each output's RMSE by one small state-space network, with no search. It is NaN if there is none."""
    errors = dict.fromkeys(data.outputs, np.nan)
    if split not in data.splits:  # A step test has no rows to try one on.
        return errors
    problem = Problem(data, recipes.AUTO.scoring)
    training = StateSpaceTraining(order + 1, _BLACK_BOX_UNITS, steps=_BLACK_BOX_STEPS)
    try:
        with np.errstate(all="ignore"):
            selection = training.train(problem, _BLACK_BOX_WORK, np.random.default_rng(0)).selection
    except np.linalg.LinAlgError:
        return errors
    runs = free_runs(model_of(selection, problem, data), data, held_out_of(selection, problem))[split]
    scores = score(np.vstack([run.measured for run in runs]), np.vstack([run.simulated for run in runs]), data.outputs)
    return {name: each.rmse for name, each in scores.outputs.items()}


def held_out_of(selection: Selection, problem: Problem) -> Array | None:
    """What `Result.held_out` holds."""
    return None if problem.thinned else problem.output_scaling.undo(selection.held_out[problem.validation_rows])


def _positions(chosen: Names, names: Sequence[str]) -> list[int]:
    return list(range(len(names)))[:_DRAWN] if chosen is None else match_columns(names, as_names(chosen))


def _python_call(settings: Settings, data: Dataset) -> list[str]:
    """The lines of a call with every setting that decides the model. The storage may hold a password."""
    options = {name: getattr(settings, name) for name in OPTIONS}
    spelled = {name: repr(value) for name, value in options.items() if value not in (None, {}, ())}
    if settings.equations:
        spelled["equations"], usual = repr(settings.equations.text), settings.space
    else:
        usual = families.joint_space(families.each_searched(settings.family, settings.recipe, Signals.of(data), {}))
    if len({each.population for each in settings.families}) > 1:  # Each had its own.
        del spelled["population"]
    ranges = [f"{name!r}: optuna.distributions.{each}" for name, each in settings.space.items() if each != usual[name]]
    spelled |= {"recipe": repr(settings.recipe.name), "space": f"{{{', '.join(ranges)}}}"}
    if not isinstance(settings.optimizer, str):
        spelled["optimizer"] = f"{type(settings.optimizer).__name__}(...)"
    local = ("workers", "storage", "executor", "progress", *ignored(settings.selector))
    return ["ne.identify(", "    data,", *(f"    {k}={v}," for k, v in spelled.items() if k not in local), ")"]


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
        problem.settle,
        data.sample_time,
        data.time,
        dict(data.units),
        data.dropped,
        residual_quantiles((selection.held_out - problem.targets) * problem.output_scaling.span),
        load_rate=_load_rates(selection, problem),
        constants=dict(data.constants),
        delays=problem.delays,
    )
    return replace(model, usual_spread=_usual_spread(model, data)) if len(model.members) > 1 else model


def _load_rates(selection: Selection, problem: Problem) -> Array:
    missed, most = [], problem.settle + 1 + 10_000 // len(problem.runs)
    for run in problem.runs:
        u, y = run.u[:most], run.y[:most]
        each = [y - member.one_step_ahead(member.zero_state(), u, y) for member in selection.members]
        missed.append(np.einsum("mo,mro->ro", selection.shares, each)[run.pieces[0].start :].clip(-1e6, 1e6))
    return np.array([load_rate([each[:, output] for each in missed]) for output in range(problem.outputs)])


def _usual_spread(model: Model, data: Dataset) -> Array:
    spreads, most = [], 1 + 50_000 // len(data.train)  # More rows would only cost time.
    for segment in data.train:
        record = data.records[segment.record]
        history = record.u[segment.history], record.y[segment.history]
        spreads.append(model.spread(record.u[segment.rows][:most], history))
    return np.sqrt(np.mean(np.vstack(spreads) ** 2, axis=0))
