"""A user's objective: its ranges, what it is known by, and its failures as trials."""

import contextlib
import functools
import inspect
import json
import math
import numbers
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
    distribution_to_json,
)

from neuroevo.arrays import State
from neuroevo.errors import InputError, NeuroevoWarning
from neuroevo.search.evaluation import Function
from neuroevo.search.fingerprint import Fingerprint
from neuroevo.search.loop import Stepper
from neuroevo.search.provenance import UNKNOWN, digest
from neuroevo.search.space import Space
from neuroevo.search.steppers import Task
from neuroevo.search.store import Store
from neuroevo.search.trials import Failure, Trial

MAX_PARAMETERS = 10_000
_PLAIN = (type(None), bool, int, float, str)  # What Optuna can store as a category.
_LARGEST_WHOLE = 2**53  # It stores a whole number as a double.

_began_as: dict[str, str] = {}
"""By the state in which a search left a function: the state in which it found it."""


class Objective:
    """A function to minimise over named ranges, checked."""

    def __init__(self, function: Function, space: Mapping[str, Any], name: str | None = None) -> None:
        _check_function(function)
        if not isinstance(space, Mapping) or not space or not all(isinstance(key, str) for key in space):
            raise InputError(f'space must be a dict of ranges by name, such as {{"x": (-5.0, 5.0)}}, not {space!r}.')
        if len(space) > MAX_PARAMETERS:
            raise InputError(f"The space has {len(space):,} parameters, and the limit is {MAX_PARAMETERS:,}.")
        if name is not None and not (isinstance(name, str) and name):
            raise InputError(f"name must be text, not {name!r}.")
        self.function = function
        self.space = Space({key: _range(key, bounds) for key, bounds in space.items()})
        inner = function.func if isinstance(function, functools.partial) else function
        self.name = name or str(getattr(inner, "__name__", type(inner).__name__)).strip("<>")
        self._version = getattr(function, "__version__", getattr(inner, "__version__", None))

    @contextlib.contextmanager
    def identified(self, store: Store) -> Iterator[dict[str, Any]]:
        """Its part of a study's identity, for the searches that run within."""
        ranges = [[name, json.loads(distribution_to_json(each))] for name, each in self.space.distributions.items()]
        identity = {"objective": self.name, "space": ranges}
        if not (store.path or store.server):  # Nothing can resume.
            yield identity
            return
        before, files = self._state(store)
        if before == UNKNOWN:
            self._warn(f"uses {Fingerprint(self.function).opaque[0]}, so nothing shows whether it has changed")
        known_by = _began_as.get(before, before)
        try:
            yield identity | {"function": known_by, "reads": sorted(files)}
        finally:
            after, later = self._state(store)
            if changed := [name for name in files | later if files.get(name) != later.get(name)]:
                self._warn(f"names {changed[0]!r}, which changed during the search")
            elif after != UNKNOWN:  # One that counts its calls or fills a cache is the same function afterwards.
                _began_as[after] = known_by

    def _state(self, store: Store) -> tuple[str, dict[str, str]]:
        """A digest of the function as it is now, and those of the files and environment variables in it."""
        found = Fingerprint(self.function)
        if self._version is not None:  # It stands for what is outside the function, or cannot be looked into.
            return digest([found.inside, str(self._version)]), {}
        # A script's settings may hold the function's constants beside the name of the database.
        files = {name: each for name, each in found.files.items() if Path(name).expanduser().resolve() != store.path}
        return UNKNOWN if found.opaque else digest([found.inside, files, found.libraries]), files

    def _warn(self, cause: str) -> None:
        remedy = 'To resume, set its __version__ = "1", and raise that whenever its values would change.'
        message = f"The function {self.name!r} {cause}, and the next call will start a new study. {remedy}"
        warnings.warn(message, NeuroevoWarning, stacklevel=1)


class ObjectiveSearch:
    """A search of named parameters, whose results are values, or the errors of failed evaluations."""

    def __init__(self, search: Stepper) -> None:
        self.search, self.distributions = search, search.distributions

    def ask(self, rng: np.random.Generator) -> list[Task]:
        return self.search.ask(rng)

    def tell(self, tasks: list[Task], results: list[float | str], rng: np.random.Generator) -> list[Trial]:
        values = [math.inf if isinstance(result, str) else result for result in results]
        return [
            Failure(trial.params, trial.value, {**trial.attributes, "error": result})
            if isinstance(result, str)
            else trial
            for trial, result in zip(self.search.tell(tasks, values, rng), results, strict=True)
        ]

    def get_state(self) -> State:
        return self.search.get_state()

    def set_state(self, state: State) -> None:
        self.search.set_state(state)


def _check_function(function: Any) -> None:
    remedy = 'Give a function of one dict, such as lambda p: p["x"] ** 2.'
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise InputError(f"The objective is {function!r}. {remedy}")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some that are written in C do not say.
        return
    try:
        signature.bind({})
    except TypeError as error:
        raise InputError(f"The objective cannot be called with a dict of parameters: {error}. {remedy}") from None


def _range(name: str, bounds: Any) -> BaseDistribution:
    """From an Optuna distribution, a pair (low, high), a `range`, a list of choices or one fixed value."""
    try:
        found = bounds if isinstance(bounds, BaseDistribution) else _distribution(name, bounds)
        if isinstance(found, CategoricalDistribution):
            if all(isinstance(choice, _PLAIN) for choice in found.choices):
                return found
        elif isinstance(found, IntDistribution):
            if max(-found.low, found.high) <= _LARGEST_WHOLE:
                return found
        elif isinstance(found, FloatDistribution) and math.isfinite(found.high - found.low):
            return found
    except (TypeError, ValueError, IndexError):
        pass
    raise InputError(
        f"The range of {name!r} is {bounds!r:.200}. Give a pair of finite numbers "
        "(low, high), a list of choices that are numbers or text, one fixed value, or a distribution from "
        "optuna.distributions, such as FloatDistribution(1e-5, 1.0, log=True)."
    )


def _distribution(name: str, bounds: Any) -> BaseDistribution:
    if isinstance(bounds, range):
        return IntDistribution(bounds[0], bounds[-1], step=bounds.step)
    bounds = bounds.tolist() if isinstance(bounds, np.ndarray | np.generic) else bounds
    items = list(bounds) if isinstance(bounds, list | tuple) else [bounds]
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    numeric = [isinstance(item, numbers.Real) and not isinstance(item, bool) for item in items]
    if numeric == [True, True]:
        low, high = items
        if not (isinstance(low, int) and isinstance(high, int)):
            return FloatDistribution(low, high)
        if low < 1 and low < high:  # Few counts start there.
            warnings.warn(
                f"{name!r} takes whole numbers only, as both ends of {bounds!r} are. Write ({low}.0, {high}.0) for "
                f"all numbers between them, or range({low}, {high + 1}) to say that you mean this.",
                NeuroevoWarning,
                stacklevel=1,
            )
        return IntDistribution(low, high)
    if not all(isinstance(item, _PLAIN) for item in items) or (isinstance(bounds, tuple) and any(numeric)):
        raise TypeError  # Other libraries write (low, high, "log") and (low, high, step), which are no choices.
    return CategoricalDistribution(items)
