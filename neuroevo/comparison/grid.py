"""The runs that a comparison asks for, all checked before any starts."""

import itertools
import math
import numbers
import os
import tomllib
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuroevo import registry
from neuroevo.data.dataset import Dataset
from neuroevo.data.reading import read
from neuroevo.errors import InputError, unknown, whole_number
from neuroevo.identification import records
from neuroevo.identification.settings import OPTIONS, Settings, refuse_unused, resolve

SEEDS = 3
MAX_RUNS = 100_000
_AXES = {"recipe": "recipes", "family": "families", "optimizer": "optimizers", "selector": "selectors", "seed": "seeds"}
"""The options of `identify` that a comparison takes lists of, and what it calls those."""


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """One method on one dataset with one seed."""

    data: Dataset
    settings: Settings
    request: records.Summary

    @property
    def key(self) -> str:
        return self.request["key"]


def plan(datasets: Any, options: Mapping[str, Any]) -> list[list[PlannedRun]]:
    """The runs, in groups that share a stage 1. `options` has the axes by their plural names."""
    for name in options.keys() & _AXES:
        raise InputError(f"A comparison takes a list of {_AXES[name]}. Write {_AXES[name]} in place of {name}.")
    known = [*_AXES.values(), *(name for name in OPTIONS if name not in _AXES)]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    options = dict(options)
    named = {option: options.get(axis) for option, axis in _AXES.items()}
    methods = [names(axis, options.pop(axis, None)) for axis in _AXES.values() if axis != "seeds"]
    sources = _listed("datasets", datasets)
    seeds = seeds_of(options.pop("seeds", SEEDS), math.prod(map(len, (sources, *methods))))
    loaded = [load(source) for source in sources]
    for name in {a.name for a, b in itertools.combinations(loaded, 2) if a.name == b.name}:
        raise InputError(f"Two datasets are called {name!r}. Give each once, and under a name of its own.")
    runs: dict[str, PlannedRun] = {}
    groups: dict[tuple[Any, ...], list[PlannedRun]] = {}
    call = uuid.uuid4().hex  # One for all runs, so that they share their stage 1 whatever their plugins.
    # A seed at a time, so that a grid that is cut short is still balanced.
    for seed, data, *method in itertools.product(seeds, loaded, *methods):
        settings = resolve(data, options | dict(zip(_AXES, (*method, seed), strict=True)))
        settings = replace(settings, call=call)
        run = PlannedRun(data, settings, records.request(data, settings))
        if runs.setdefault(run.key, run) is run:
            stage1 = data.name, settings.recipe.name, settings.family, settings.optimizer, settings.seed
            groups.setdefault(stage1, []).append(run)
    refuse_unused(options | named, [run.settings for run in runs.values()])
    return list(groups.values())


def seeds_of(seeds: Any, cells: int) -> Sequence[Any]:
    """The option `seeds`, for a grid of so many cells."""
    seeds = range(whole_number("seeds", seeds, 1)) if isinstance(seeds, numbers.Real) else _listed("seeds", seeds)
    if cells * len(seeds[: MAX_RUNS + 1]) > MAX_RUNS:
        raise InputError(f"The grid has over {MAX_RUNS:,} runs. Ask for fewer seeds, or split it.")
    return seeds


def _listed(name: str, value: Any) -> list[Any]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
    if not values:
        raise InputError(f"{name} is empty. Give at least one, or leave it out.")
    return values


def names(axis: str, value: Any) -> list[Any]:
    names = _listed(axis, value)
    kinds = (str, list, tuple) if axis == "families" else str  # Families in a list of their own make one model.
    if value is not None and not all(isinstance(name, kinds) for name in names):
        raise InputError(f"{axis} takes names, not {value!r}. Give your own a name with ne.register.")
    return names


def load(source: Any) -> Dataset:
    """A Dataset, from itself, its name, or the keywords of `read`."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, Mapping) and "path" in source:
        return read(**source)
    if isinstance(source, str | os.PathLike):
        return (registry.load_dataset if registry.names_dataset(source) else read)(os.fspath(source))
    raise InputError(
        f"A {type(source).__name__} is among the datasets. Give a name, a Dataset, or the keywords of ne.read "
        'with its "path".'
    )


def from_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keywords of `compare` that a file holds. The data files that it names are relative to it."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the grid {path}: {error}. Give a TOML file.") from None
    if "datasets" not in options:
        raise InputError(f'{path} names no datasets. Add a line such as datasets = ["dryer"].')
    folder = Path(path).parent

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(placed, value))
        if isinstance(value, dict):
            return value | {key: placed(value[key]) for key in value.keys() & {"path", "test"}}
        if isinstance(value, str) and ((folder / value).is_file() or value not in registry.names("dataset")):
            return str(folder / value)
        return value

    return options | {"datasets": placed(options["datasets"])}
