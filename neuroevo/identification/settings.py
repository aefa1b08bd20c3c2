"""The settings of an identification: filled in from the dataset and the recipe, and checked before any work."""

import dataclasses
import functools
import math
import os
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import joblib
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler

from neuroevo import registry
from neuroevo.data.dataset import Dataset
from neuroevo.errors import InputError, unknown, whole_number
from neuroevo.estimation import process
from neuroevo.estimation.runs import Signals
from neuroevo.identification import equations, families, recipes
from neuroevo.identification.families import Searched
from neuroevo.model.equations.reading import Equations, read_equations
from neuroevo.search import provenance, running, workers
from neuroevo.search.optimizer import build, check_option_names, is_sampler, options_for, refuse_misfiled

_FAMILY_SEARCH_SHARE = 0.85  # Of a time limit. Stage 2 then only trains a few candidates again.


@dataclass(frozen=True)
class Settings:
    """The options of `identify`, with every default filled in. docs/identify.md describes each."""

    recipe: recipes.Recipe
    family: tuple[str, ...]
    """Empty where the recipe chooses."""
    space: Mapping[str, BaseDistribution]
    optimizer: str | BaseSampler
    optimizer_options: Mapping[str, Any]
    generations: int
    population: int
    networks: int
    selector: str
    stage2_optimizer: str
    stage2_optimizer_options: Mapping[str, Any]
    stage2_generations: int
    stage2_population: int
    workers: int
    equations: Equations | None = None
    """With these, `family` is only what learns the rest."""
    seed: int = 0
    time_limit: float | None = None
    max_weights: int | None = None
    # It may hold a password.
    storage: str | os.PathLike[str] | None = dataclasses.field(default=None, repr=False)
    executor: Any = None
    progress: bool | None = None
    families: tuple[Searched, ...] = dataclasses.field(default=(), repr=False, compare=False)
    """No option, but what stage 1 searches."""
    code: Mapping[str, list[Any]] = dataclasses.field(default_factory=dict, repr=False)
    """No option, but which code the plugins are, by the option that names each."""
    call: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex, repr=False, compare=False)
    """No option, but what sets this call's studies apart if its code has neither source nor version."""

    @property
    def names_families(self) -> bool:
        """Whether the user has chosen what to search, and not the recipe."""
        return bool(self.family or self.equations)

    @property
    def seconds(self) -> float:
        """The time limit, or inf."""
        return self.time_limit or math.inf

    @property
    def stage_seconds(self) -> tuple[float, float]:
        """Each stage's part of that."""
        share = _FAMILY_SEARCH_SHARE if self.names_families else self.recipe.stage1_share
        return self.seconds * share, self.seconds * (1 - share)


OPTIONS = [field.name for field in dataclasses.fields(Settings) if field.name not in ("families", "code", "call")]
STAGE2_BUDGET = ("stage2_generations", "stage2_population")
STAGE2_OPTIMIZER = ("stage2_optimizer", "stage2_optimizer_options")
_PLUGINS = {"family": "family", "optimizer": "optimizer", "stage2_optimizer": "optimizer", "selector": "selector"}
"""The kind of plugin that each of these options names."""


def resolve(data: Dataset, options: Mapping[str, Any]) -> Settings:
    """`options` over the dataset's published settings over the recipe's. None asks for the default."""
    if not isinstance(data, Dataset):
        raise InputError(
            f"data is a {type(data).__name__}. Make a Dataset with ne.read, ne.Dataset.from_arrays or ne.load_dataset."
        )
    given = _given(options)
    recipe_name = given.pop("recipe", recipes.DEFAULT)
    if recipe_name not in list(recipes.RECIPES):
        raise unknown("recipe", recipe_name, recipes.RECIPES)
    recipe = recipes.RECIPES[recipe_name]
    named = families.listed(given.pop("family", ()))
    # Too few moves leave no rows to test a richer model on.
    if recipe.mixes and data.is_step_test and not (named or given.keys() & {"selector", "space", "equations"}):
        named = ("process",) if process.takes(len(data.inputs), len(data.outputs)) else ()
    if "equations" in given:
        given["equations"], recipe = read_equations(given["equations"]), equations.scored(recipe)
        searched = equations.each_searched(data, named, given)
        defaults = _defaults(data, recipe, ()) | equations.DEFAULTS | {"family": named}
    else:
        defaults = _defaults(data, recipe, named)
        ranges = {**defaults.get("space", {}), **given.get("space", {})}
        searched = families.each_searched(defaults["family"], recipe, Signals.of(data), ranges)
    values: dict[str, Any] = defaults | given | {"recipe": recipe, "space": families.joint_space(searched)}

    _check_selector(values["selector"], searched)
    values |= _counts(values)
    # What is meant for another selector must not rename this one's study, as generations never do.
    for name in ignored(values["selector"]) - {"stage2_generations"}:
        given.pop(name, None)
        values[name] = defaults.get(name)
    values |= _optimizers(defaults, given)
    running.check(values.get("time_limit"), values.get("progress"))
    if "population" in given or not values["family"]:
        searched = tuple(dataclasses.replace(each, population=values["population"]) for each in searched)
    code = {key: lines for key in _PLUGINS if (lines := _code(key, values[key]))}
    settings = Settings(**values, families=searched, code=code)

    # Building each optimizer once shows a bad option now, and not after stage 1 has run.
    for each in searched:
        build(settings.optimizer, len(each.space) or 1, each.population, settings.optimizer_options, settings.seed)
    build(settings.stage2_optimizer, 2, settings.stage2_population, settings.stage2_optimizer_options, settings.seed)
    if settings.executor is not None:
        workers.check(settings.executor)
    return settings


def refuse_unused(options: Mapping[str, Any], runs: Collection[Settings]) -> None:
    """Refuse an option that none of the runs that it is for has a use for."""
    selectors = sorted({settings.selector for settings in runs})
    # The recipe fits a step test at once. The budget was for other logs, and the user could not know.
    by_the_log = not (options.get("selector") or options.get("family")) and all(settings.family for settings in runs)
    for name in (*STAGE2_OPTIMIZER, *(() if by_the_log else STAGE2_BUDGET)):
        if options.get(name) and all(name in ignored(selector) for selector in selectors):
            raise InputError(
                f"{name} has no effect with the selector {' or '.join(map(repr, selectors))}. "
                "Leave it out, or choose another selector, such as 'optimize'."
            )
    for stage in ("optimizer", "stage2_optimizer"):
        refuse_misfiled(options.get(f"{stage}_options") or {}, [getattr(settings, stage) for settings in runs])


def ignored(selector: str) -> set[str]:
    """The options that it declares to have no use for."""
    function = find_selector(selector).func
    names = set(() if getattr(function, "evolves", True) else STAGE2_OPTIMIZER)
    return names | set(getattr(function, "ignores", ())) & set(STAGE2_BUDGET)


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    for name in options.keys() - OPTIONS:
        raise unknown("option", name, OPTIONS)
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"space", "optimizer_options", "stage2_optimizer_options"}:
        if not isinstance(given[name], Mapping):
            raise InputError(f"{name} must be a dict by name, not {given[name]!r}.")
    return given


def _defaults(data: Dataset, recipe: recipes.Recipe, family: tuple[str, ...]) -> dict[str, Any]:
    """The recipe's and the dataset's are for the recipe's own method. Families that are named bring their budgets."""
    defaults = {"workers": joblib.cpu_count(), **recipe.defaults, "family": ()}
    if recipe.scoring.folds_for(data) == 1:
        defaults |= recipe.long_defaults
    if not family or (family == (recipe.family,) and not recipe.mixes):
        (own,) = families.each_searched((), recipe, Signals.of(data), {})
        defaults |= _published(data, recipe.name, own.space)
        ranges = {gene: defaults.pop(gene) for gene in own.space if gene in defaults}
        defaults["space"] = ranges | dict(defaults.get("space", {}))
        family = families.listed(defaults["family"])
    if family:
        classes = [families.class_of(text) for text in family]
        budget = {name: max(getattr(each, name) for each in classes) for name in ("generations", "population")}
        defaults = {name: value for name, value in defaults.items() if name in OPTIONS}  # Not the recipe's ranges.
        defaults |= budget | {"family": family, "selector": "ensemble", "networks": 1}
    return defaults


def _check_selector(text: str, searched: tuple[Searched, ...]) -> None:
    names = [each.name for each in searched]
    selector = find_selector(text).func
    if names != ["reservoir"] and not getattr(selector, "any_family", False):
        raise InputError(
            f"The selector {text!r} goes on from a reservoir, and the families are {names}. Leave selector out."
        )


def _optimizers(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Stage 2's optimizer, and the options of both stages'."""
    values = {**defaults, **given}
    # A sampler proposes named parameters, so it cannot serve for stage 2's thousands of genes.
    second = values.get("stage2_optimizer", (defaults if is_sampler(values["optimizer"]) else values)["optimizer"])
    if is_sampler(second):
        usable = [name for name in registry.names("optimizer") if not is_sampler(name)]
        raise InputError(f"An Optuna sampler cannot drive stage 2. Set stage2_optimizer to one of {usable}.")
    found = {"stage2_optimizer": second}
    for key, text in {"optimizer_options": values["optimizer"], "stage2_optimizer_options": second}.items():
        in_name = registry.parse("optimizer", text)[1]
        usual, explicit = (options_for(text, each.get(key, {})) for each in (defaults, given))
        # What stage 2 has only from stage 1's name gives way to its own options.
        inherited = key.startswith("stage2") and "stage2_optimizer" not in given
        found[key] = {**usual, **in_name, **explicit} | ({} if inherited else in_name)
    return found


def _counts(values: Mapping[str, Any]) -> dict[str, int]:
    bounds = running.LIMITS | {"networks": (1, 1_000), "max_weights": (1, 10**9)}
    bounds |= {f"stage2_{name}": bounds[name] for name in ("generations", "population")}
    return {name: whole_number(name, values[name], *bounds[name]) for name in bounds.keys() & values.keys()}


def _published(data: Dataset, recipe: str, parameters: Iterable[str]) -> Mapping[str, Any]:
    """The dataset's settings for a recipe: options, and ranges by their parameter's name."""
    for name in data.settings.keys() - recipes.RECIPES:
        raise unknown(f"recipe, for the settings of {data.name!r}, called", name, recipes.RECIPES)
    found, known = data.settings.get(recipe, {}), [*parameters, *OPTIONS]
    for name in found.keys() - known:
        raise unknown(f"option, for the settings of {data.name!r}, called", name, known)
    for name in found.keys() & {"optimizer_options", "stage2_optimizer_options"}:
        if not all(isinstance(each, Mapping) for each in found[name].values()):
            raise InputError(
                f'{data.name!r} must file its {name} by optimizer, as in {{"qiea": {{"crossover": 0.8}}}}.'
            )
    return found


def _code(option: str, text: Any) -> list[Any]:
    texts = text if isinstance(text, tuple) else (text,)
    return [line for each in texts for line in provenance.of_plugin(_PLUGINS[option], each)]


def find_selector(text: str) -> functools.partial[Any]:
    """The selector that `text` names, with the options that it gives."""
    function, options = registry.configured("selector", text)
    if not callable(function):
        raise InputError(f"The selector {text!r} is not a function. Mend it, or choose another.")
    check_option_names(function, options, positional=1)
    if hasattr(function, "check"):  # The function itself is not called until stage 1 has ended.
        function.check(**options)
    return functools.partial(function, **options)
