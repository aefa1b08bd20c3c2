"""What an optimizer plugin is."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from neuroevo.arrays import Array, State
from neuroevo.errors import unknown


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
