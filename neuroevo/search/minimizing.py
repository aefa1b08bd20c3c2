"""`ne.minimize`: any objective on the one loop."""

import functools
import math
import os
import time
import uuid
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any, Never

import optuna
from optuna.samplers import BaseSampler

from neuroevo import registry
from neuroevo.errors import InputError, NeuroevoWarning, unknown, whole_number
from neuroevo.search import internals, provenance, running, workers
from neuroevo.search.evaluation import Function, evaluated
from neuroevo.search.journal import Journal
from neuroevo.search.objective import Objective, ObjectiveSearch
from neuroevo.search.optimizer import Optimizer, build, options_for, refuse_misfiled
from neuroevo.search.space import Space
from neuroevo.search.steppers import parameter_search
from neuroevo.search.store import Store
from neuroevo.text import as_label

VERSION = 1
"""Raised whenever the same call would give other trials, so that those never land in an old study."""


@dataclass(frozen=True)
class Method:
    """The options of `minimize` that say how to search, with their defaults."""

    optimizer: str | BaseSampler = "cmaes"
    optimizer_options: Mapping[str, Any] | None = None
    generations: int = 100
    population: int = 20
    seed: int = 0
    time_limit: float | None = None
    workers: int = 1
    executor: Any = None
    progress: bool | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Method":
        """`options`, checked. None asks for the default."""
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise unknown("option", name, [*known, "storage"])
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & running.LIMITS:
            given[name] = whole_number(name, given[name], *running.LIMITS[name])
        running.check(given.get("time_limit"), given.get("progress"))
        if not isinstance(given.get("optimizer_options", {}), Mapping):
            raise InputError(f"optimizer_options must be a dict by name, not {given['optimizer_options']!r}.")
        if "executor" in given:
            workers.check(given["executor"])
        return cls(**given)

    @property
    def options(self) -> dict[str, Any]:
        """The optimizer's. Those in its name come first."""
        return (
            options_for(self.optimizer, self.optimizer_options or {}) | registry.parse("optimizer", self.optimizer)[1]
        )

    def build(self, space: Space) -> Optimizer | BaseSampler:
        return build(self.optimizer, len(space), self.population, self.options, self.seed)


def minimize(
    function: Function,
    space: Mapping[str, Any],
    *,
    optimizer: str | BaseSampler | None = None,
    optimizer_options: Mapping[str, Any] | None = None,
    generations: int | None = None,
    population: int | None = None,
    seed: int | None = None,
    time_limit: float | None = None,
    storage: str | os.PathLike[str] | None = None,
    name: str | None = None,
    workers: int | None = None,
    executor: Executor | Any = None,
    progress: bool | None = None,
    **misspelt: Never,
) -> optuna.Study:
    """Search `space` for the lowest value of `function`, and return the study: see its `best_params` and `best_value`.

    Args:
        function: It takes a dict of parameters, and returns a number. If it raises or returns anything else, that
            trial fails, with the cause in its user attribute "error", and the search goes on.
        space: By name: a pair `(-5.0, 5.0)`, a pair of whole numbers `(1, 8)`, a `range`, a list of choices, one fixed
            value, or an Optuna distribution.
        optimizer: A plugin's name, by default "cmaes", or an Optuna sampler.
        optimizer_options: Keyword arguments for it.
        generations, population: The budget, by default 100 and 20. Their product is the number of trials.
        seed: One seed gives the same trials, whatever the workers and however often the search is interrupted.
        time_limit: Seconds after which to stop, at a generation's end.
        storage: A database URL or a SQLite file, where the same call resumes, and a changed function starts a new
            study. By default the study is in memory.
        name: The start of the study's name. By default, the function's.
        workers: Threads that call `function` at once. By default 1.
        executor: A `concurrent.futures` executor or a Dask client, to evaluate on instead.
        progress: Whether to show a bar on stderr. By default, once the search has taken a second.
        misspelt: Any other keyword is an `InputError` that names the nearest option.
    """
    arguments = locals()
    method = Method.of({field.name: arguments[field.name] for field in fields(Method)} | misspelt)
    refuse_misfiled(method.optimizer_options or {}, [method.optimizer])
    objective = Objective(function, space, name)
    method.build(objective.space)  # A bad option shows before a database is made.
    store = Store(storage)
    with objective.identified(store) as identity:
        journal = search(objective, identity, method, store)
    with store.explained():
        failed, first = internals.failures(journal.study, journal.saved.trials)
    store.rest()
    if failed == journal.saved.trials:
        raise InputError(f"All {failed:,} evaluations of {objective.name!r} failed. The first: {first}")
    if failed:
        message = f"{failed:,} of {journal.saved.trials:,} evaluations of {objective.name!r} failed. The first: {first}"
        warnings.warn(message, NeuroevoWarning, stacklevel=2)
    return journal.study


def search(objective: Objective, identity: Mapping[str, Any], method: Method, store: Store) -> Journal:
    """Run or resume the study of `method` on an objective that is known by `identity`."""
    deadline = time.monotonic() + (method.time_limit or math.inf)
    call = uuid.uuid4().hex
    code = provenance.pinned(provenance.of_plugin("optimizer", method.optimizer), call)
    known_as = {
        **identity,
        **provenance.of_optimizer(method.optimizer, method.options, call),
        "optimizer_code": provenance.digest(code),
        "population": method.population,
        "seed": method.seed,
        "version": VERSION,
    }
    known_as = provenance.pinned(known_as, call)
    title = f"{as_label(objective.name)} minimize {known_as['optimizer']} seed{method.seed}"
    journal = Journal(store, f"{title} {provenance.digest(known_as)}", known_as)
    stepper = parameter_search(method.build(objective.space), objective.space, method.population, journal.study)
    running.search(
        ObjectiveSearch(stepper),
        functools.partial(evaluated, objective.function),
        journal,
        method,
        seed=(method.seed,),
        generations=method.generations,
        deadline=deadline,
        title="Search",
        measure="value",
    )
    return journal
