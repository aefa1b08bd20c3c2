"""What an optimizer plugin is, and how one is built from its name."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
from optuna.samplers import BaseSampler

from neuroevo import registry
from neuroevo.arrays import Array, State
from neuroevo.errors import InputError, unknown


@runtime_checkable
class Optimizer(Protocol):
    """A minimiser over the unit cube, driven a generation at a time.

    It is built as `cls(genes, population, **options)`. Each generation calls `ask` and then `tell`, with one
    generator, which is the only source of randomness. Between generations, `get_state` may be called, and a
    new instance given that state by `set_state` must go on bit for bit as this one would.
    """

    def ask(self, rng: np.random.Generator) -> Array:
        """The candidates to evaluate: (population, genes), within [0, 1]."""

    def tell(self, candidates: Array, values: Array, rng: np.random.Generator) -> None:
        """Learn from the candidates' values: (population,), lower is better, inf for a failure, never NaN."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


def check_option_names(factory: Callable[..., Any], options: Iterable[str], positional: int = 2) -> None:
    """Refuse an option that `factory` does not take after its first `positional` arguments."""
    parameters = list(inspect.signature(factory).parameters.values())
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
        known = [parameter.name for parameter in parameters[positional:]]
        for name in options:
            if name not in known:
                raise unknown(f"{getattr(factory, '__name__', 'plugin')} option", name, known)


def options_for(optimizer: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Of `optimizer_options`, those for any optimizer, and those filed under this one's name."""
    name, filed = registry.parse("optimizer", optimizer)[0], _filed(options)
    return {key: value for key, value in options.items() if key not in filed} | dict(filed.get(name, {}))


def refuse_misfiled(options: Mapping[str, Any], optimizers: Iterable[Any]) -> None:
    """Refuse options that are filed under an optimizer which is not in use."""
    for name in _filed(options).keys() - {registry.parse("optimizer", each)[0] for each in optimizers}:
        raise InputError(f"The options for {name!r} have no effect, as it is not in use. Choose it, or leave them out.")


def _filed(options: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """A dict under any other name is an option's value, unless that name is an optimizer's, misspelt."""
    nested, known = [name for name in options if isinstance(options[name], Mapping)], registry.names("optimizer")
    for name in set(nested) - set(known):
        if difflib.get_close_matches(str(name), known, cutoff=0.75):
            raise unknown("optimizer", name, known)
    return {name: options[name] for name in nested if name in known}


def is_sampler(optimizer: Any) -> bool:
    if isinstance(optimizer, BaseSampler):
        return True
    found = registry.configured("optimizer", optimizer)[0]
    return isinstance(found, type) and issubclass(found, BaseSampler)


def build(
    optimizer: str | BaseSampler, genes: int, population: int, options: Mapping[str, Any], seed: int
) -> Optimizer | BaseSampler:
    if isinstance(optimizer, BaseSampler):
        if options:
            raise InputError("optimizer_options cannot change a sampler object. Pass them to its constructor.")
        return optimizer
    factory = registry.configured("optimizer", optimizer)[0]
    if is_sampler(optimizer):
        seeded = {"seed": seed} if "seed" in inspect.signature(factory).parameters else {}
        check_option_names(factory, options, positional=0)
        try:
            return factory(**{**seeded, **options})
        except (TypeError, ValueError) as error:
            raise InputError(f"The sampler {optimizer!r} refuses its options: {error}. Check them.") from error
    try:
        check_option_names(factory, options)
        built = factory(genes, population, **options)
        if not isinstance(built, Optimizer):
            raise TypeError("it needs the methods ask, tell, get_state and set_state")
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The optimizer {optimizer!r} cannot be built from genes, population and its options: {error}. "
            "Check the options, or choose another."
        ) from error
    return built
