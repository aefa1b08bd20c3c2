"""The two stages, each on its own and as one call."""

import functools
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, Never

import numpy as np
import optuna
from optuna.samplers import BaseSampler
from threadpoolctl import threadpool_limits

from neuroevo.data.dataset import Dataset
from neuroevo.errors import InputError
from neuroevo.estimation import shrinking
from neuroevo.estimation.family import Candidate
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.selection import Selection
from neuroevo.identification import identity, records
from neuroevo.identification.equations import EquationsFamily
from neuroevo.identification.families import Searched
from neuroevo.identification.family_search import FamilySearch, gene_search
from neuroevo.identification.result import Result, held_out_of, model_of
from neuroevo.identification.searching import StageSearch
from neuroevo.identification.selector import SelectorContext
from neuroevo.identification.settings import OPTIONS, Settings, find_selector, refuse_unused, resolve
from neuroevo.search.journal import Checkpoint
from neuroevo.search.steppers import Task
from neuroevo.search.store import Store

_STAGE1_ONLY = (
    "recipe",
    "family",
    "equations",
    "space",
    "optimizer",
    "optimizer_options",
    "generations",
    "population",
    "networks",
    "seed",
    "storage",
)


@dataclass(frozen=True, eq=False)
class Stage1:
    """The best hyperparameters, and the study that found them. `select_reservoir` goes on from here."""

    hyperparameters: dict[str, Any]
    study: optuna.Study = field(repr=False)
    data: Dataset
    reached: Checkpoint = field(repr=False)
    _candidates: tuple[Candidate, ...] = field(repr=False)
    _options: dict[str, Any] = field(repr=False)
    _identity: dict[str, Any] = field(repr=False)
    _problem: Problem = field(repr=False)
    _store: Store = field(repr=False)


def identify(
    data: Dataset,
    *,
    recipe: str | None = None,
    family: str | Sequence[str] | None = None,
    equations: str | os.PathLike[str] | None = None,
    time_limit: float | None = None,
    max_weights: int | None = None,
    seed: int | None = None,
    storage: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Executor | Any = None,
    progress: bool | None = None,
    optimizer: str | BaseSampler | None = None,
    optimizer_options: Mapping[str, Any] | None = None,
    generations: int | None = None,
    population: int | None = None,
    networks: int | None = None,
    space: Mapping[str, Any] | None = None,
    selector: str | None = None,
    stage2_optimizer: str | None = None,
    stage2_optimizer_options: Mapping[str, Any] | None = None,
    stage2_generations: int | None = None,
    stage2_population: int | None = None,
    **misspelt: Never,
) -> Result:
    """Find a simulator for `data`: stage 1 searches genes, and stage 2 builds the model. None asks for the default.

    Args:
        recipe: "auto" or "thesis".
        family: The kinds of model to search, such as "linear" or ["state-space:order=4", "reservoir"].
        equations: Your own equations, whose parameters are to be fitted: a TOML file, or its text.
        optimizer: Stage 1's: a plugin's name, or an Optuna sampler.
        selector: How stage 2 chooses the network: a plugin's name.
        seed: One seed gives one model, whatever the workers and however often the search is interrupted.
        generations, population: Stage 1's budget.
        stage2_generations, stage2_population: Stage 2's budget.
        stage2_optimizer: For a selector that evolves. By default stage 1's, unless that is an Optuna sampler.
        optimizer_options, stage2_optimizer_options: Keyword arguments for the optimizers.
        space: Other ranges for stage 1's parameters, such as `{"units": (20, 80), "leak_rate": 1.0}`.
        networks: The random networks that each stage-1 trial averages.
        time_limit: Seconds after which to stop, at a generation's end, with the best model so far.
        max_weights: The most that the model may have. A larger one is replaced by one network that imitates it.
        storage: A database URL or a SQLite file, where the same call resumes. By default the studies are in memory.
        workers: Threads. By default, the cores that this process may use.
        executor: A `concurrent.futures` executor or a Dask client, to evaluate on instead.
        progress: Whether to show a bar on stderr. By default, once a stage has taken a second.
        misspelt: Any other keyword is an `InputError` that names the nearest option.
    """
    options = {name: value for name, value in locals().items() if name in OPTIONS} | misspelt
    started = time.monotonic()
    settings = resolve(data, options)
    refuse_unused(options, [settings])
    first = run_stage1(data, settings, options, started + settings.stage_seconds[0])
    return run_stage2(first, settings, started + settings.seconds)


def search_hyperparameters(data: Dataset, **options: Any) -> Stage1:
    """Stage 1 alone. It takes the options of `identify`."""
    settings = resolve(data, options)
    return run_stage1(data, settings, options, time.monotonic() + settings.seconds)


def select_reservoir(stage1: Stage1, selector: str | None = None, **options: Any) -> Result:
    """Stage 2 alone. It takes the options of `identify` that concern it, and stage 1's for the rest."""
    if not isinstance(stage1, Stage1):
        raise InputError(f"stage1 is a {type(stage1).__name__}. Give what search_hyperparameters returns.")
    for name in options.keys() & _STAGE1_ONLY:
        raise InputError(f"{name} is stage 1's to set. Pass it to search_hyperparameters.")
    settings = resolve(stage1.data, stage1._options | options | ({"selector": selector} if selector else {}))
    refuse_unused(options, [settings])
    return run_stage2(stage1, settings, time.monotonic() + settings.seconds)


def run_stage1(data: Dataset, settings: Settings, options: dict[str, Any], deadline: float) -> Stage1:
    problem, store = Problem(data, settings.recipe.scoring), Store(settings.storage)
    if settings.max_weights and settings.equations:
        raise InputError("max_weights would put a network in place of your equations. Leave one of the two out.")
    shrinking.check(problem, settings.max_weights)
    known_as = identity.stage1(data, settings)
    search = StageSearch(data, settings, store, known_as, deadline)
    study = search.journal.study
    candidates = (_search_families if settings.names_families else _search_recipe)(problem, search)
    genes = dict(candidates[0].genes)
    first = Stage1(genes, study, data, search.journal.saved, candidates, options, known_as, problem, store)

    def example() -> Result:
        best = candidates[0]
        with threadpool_limits(1):
            if settings.names_families:
                family = best.family.alone() if isinstance(best.family, EquationsFamily) else best.family
                selection = family.train(problem, genes, np.random.default_rng(best.seed))
            else:
                selection = problem.train(SelectorContext(candidates, problem, search).draw(0))
        return _result(first, settings, selection, study)

    records.annotate(search.journal, 1, example)
    return first


def _search_families(problem: Problem, search: StageSearch) -> tuple[Candidate, ...]:
    """The best candidates of each family that the user named."""
    settings = search.settings
    stepper = FamilySearch(settings, search.journal.study)
    score = functools.partial(Candidate.score, problem=problem, repeats=settings.networks)
    search.run(stepper, score, settings.generations)
    return stepper.candidates


def _search_recipe(problem: Problem, search: StageSearch) -> tuple[Candidate, ...]:
    """The best genes of the recipe's family. Its checkpoint is the optimizer's alone, as its version says."""
    settings, (own,) = search.settings, search.settings.families
    stepper = gene_search(settings, own.space, own.population, search.journal.study)
    search.run(stepper, functools.partial(_score, problem, own, settings.networks), settings.generations)
    return (Candidate(own.name, own.family, stepper.best_params, settings.seed),)


def _score(problem: Problem, searched: Searched, repeats: int, task: Task) -> float:
    return Candidate(searched.name, searched.family, *task).score(problem, repeats)


def run_stage2(first: Stage1, settings: Settings, deadline: float) -> Result:
    problem, known_as = first._problem, identity.stage2(first._identity, first.hyperparameters, settings)
    if settings.names_families:
        known_as["candidates"] = identity.digest([[each.name, each.genes, each.seed] for each in first._candidates])
    search = StageSearch(first.data, settings, first._store, known_as, deadline)
    with threadpool_limits(1):
        selection = find_selector(settings.selector)(SelectorContext(first._candidates, problem, search))
    if not isinstance(selection, Selection):
        raise InputError(f"The selector {settings.selector!r} must return a Selection, as problem.train(member) does.")
    if not np.allclose(np.sum(selection.shares, axis=0), 1):
        raise InputError(f"The selector {settings.selector!r} must give each output shares that add up to one.")
    result = _result(first, settings, selection, search.journal.study)
    records.annotate(search.journal, 2, lambda: result)
    if settings.max_weights and shrinking.weights_in(selection.members) > settings.max_weights:
        with threadpool_limits(1):
            selection = shrinking.shrunk(problem, selection, settings.max_weights, np.random.default_rng(settings.seed))
        result = replace(_result(first, settings, selection, search.journal.study), full=result)
    records.keep(result, selection, problem, first.reached, search.journal)
    return result


def _result(first: Stage1, settings: Settings, selection: Selection, study: optuna.Study) -> Result:
    data, problem = first.data, first._problem
    model, held_out = model_of(selection, problem, data), held_out_of(selection, problem)
    return Result(model, data, settings, first.hyperparameters, first.study, study, held_out)
