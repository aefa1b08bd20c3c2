"""Compare optimizers on a user's own objectives."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuroevo import progress
from neuroevo.analysis.plots import Figures
from neuroevo.analysis.studies import Curve, curve, searched
from neuroevo.comparison import grid, plots
from neuroevo.comparison.results import Comparison, some
from neuroevo.errors import InputError, unknown
from neuroevo.search import minimizing
from neuroevo.search.internals import failures
from neuroevo.search.minimizing import Method
from neuroevo.search.objective import Objective
from neuroevo.search.optimizer import refuse_misfiled
from neuroevo.search.store import Store
from neuroevo.text import cause

_OPTIONS = ["optimizers", "seeds", "optimizer_options", "generations", "population"]
_OPTIONS += ["storage", "workers", "executor", "progress"]


class _Outcome(NamedTuple):
    """One optimizer on one objective with one seed. The fields before `curve` are columns of `runs`."""

    objective: str
    method: str
    seed: int
    value: float = math.inf
    evaluations: int = 0
    failures: int = 0
    seconds: float = 0.0
    study: str = ""
    error: str | None = None
    curve: Curve = ((), ())


class ObjectiveComparison(Comparison):
    """The runs of optimizers on objectives. docs/minimize.md describes the columns."""

    _problem, _measure, _template = "objective", "value", "comparison/objectives.html"

    def __init__(self, outcomes: Sequence[_Outcome]) -> None:
        runs = pd.DataFrame(outcomes).astype({"error": "str"})
        self._curves = runs.pop("curve")
        self.runs = self._counted = runs

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each objective and method."""
        cells = self.runs.groupby(["objective", "method"], sort=False)
        costs = {name: (name, "mean") for name in ("evaluations", "failures", "seconds")}
        return cells.agg(**self._statistics, **costs).reset_index()

    def _cautions(self) -> Iterator[str]:
        runs = self.runs
        failed = runs["error"].notna()
        counts = runs["evaluations"].where(~failed).groupby(runs["objective"])
        for rows, what in (
            (failed, "failed, which ranks their cell last"),
            (~failed & (runs["failures"] > 0), "had evaluations that failed"),
            (~failed & (runs["evaluations"] < counts.transform("max")), "had fewer evaluations than others"),
        ):
            if rows.any():
                yield f"{rows.sum()} of the {len(runs)} runs {what}. See {some(runs['objective'][rows])}."

    def _figures(self, name: str, runs: pd.DataFrame) -> Figures:
        return plots.of_objective(name, runs, self._curves)


def listed(problems: Any) -> list[Any]:
    """The objectives among what `compare` was given: all of it, or none."""
    if _is_objective(problems):
        return [problems]
    if not isinstance(problems, list | tuple) or not any(map(_is_objective, problems)):
        return []
    if not all(map(_is_objective, problems)):
        raise InputError("Objectives and datasets have different methods. Compare each kind in a call of its own.")
    return list(problems)


def _is_objective(value: Any) -> bool:
    return callable(value[0] if isinstance(value, tuple) and value else value)


def compare(problems: Sequence[Any], options: Mapping[str, Any]) -> ObjectiveComparison:
    """Run each optimizer with each seed on each (function, space), one run at a time."""
    for name in options.keys() - _OPTIONS:
        raise unknown("option, in a comparison on objectives, called", name, _OPTIONS)
    objectives = _objectives(problems)
    methods = _methods(options, len(objectives))
    for objective, method in itertools.product(objectives, {each.optimizer: each for each in methods}.values()):
        method.build(objective.space)  # The whole grid is checked before anything runs.
    store, outcomes = Store(options.get("storage")), []
    bar = progress.bar("Searches", len(objectives) * len(methods), options.get("progress"), " [{elapsed}<{remaining}]")
    with bar, contextlib.ExitStack() as stack:
        # All are known before any runs, as they may share a counter.
        identities = [stack.enter_context(objective.identified(store)) for objective in objectives]
        for (objective, identity), method in itertools.product(zip(objectives, identities, strict=True), methods):
            outcomes.append(_run(objective, identity, method, store))
            bar.update()
    return ObjectiveComparison(outcomes)


def _objectives(problems: Sequence[Any]) -> list[Objective]:
    if not all(isinstance(each, tuple) and len(each) in (2, 3) for each in problems):
        raise InputError("An objective needs its ranges. Give each as (function, space) or (function, space, name).")
    objectives = [Objective(*each) for each in problems]
    for name in {a.name for a, b in itertools.combinations(objectives, 2) if a.name == b.name}:
        raise InputError(f"Two objectives are called {name!r}. Give each as (function, space, name).")
    return objectives


def _methods(options: Mapping[str, Any], objectives: int) -> list[Method]:
    optimizers = dict.fromkeys(grid.names("optimizers", options.get("optimizers", Method.optimizer)))
    seeds = grid.seeds_of(options.get("seeds", grid.SEEDS), objectives * len(optimizers))
    shared = {name: value for name, value in options.items() if name not in ("optimizers", "seeds", "storage")}
    runs = itertools.product(optimizers, seeds)
    methods = [Method.of(shared | {"optimizer": optimizer, "seed": seed}) for optimizer, seed in runs]
    refuse_misfiled(options.get("optimizer_options", {}), optimizers)
    return list({(each.optimizer, each.seed): replace(each, progress=False) for each in methods}.values())


def _run(objective: Objective, identity: Mapping[str, Any], method: Method, store: Store) -> _Outcome:
    run = _Outcome(objective.name, str(method.optimizer), method.seed)
    try:
        journal = minimizing.search(objective, identity, method, store)
    except (Exception, SystemExit) as error:  # A plugin may raise anything.
        return run._replace(error=cause(error))
    with store.explained():
        # The study may hold more than this comparison asks for, and an optimizer may overstep its population.
        values, seconds = searched(journal.study, method.generations * method.population)
        failed, first = failures(journal.study, len(values))
    store.rest()
    return run._replace(
        value=float(np.fmin.reduce(values, initial=math.inf)),
        evaluations=len(values),
        failures=failed,
        seconds=round(seconds, 3),
        study=journal.name,
        error=f"All evaluations failed. The first: {first}" if failed == len(values) else None,
        curve=curve(values, len(values)),
    )
