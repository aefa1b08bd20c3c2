"""What an optimizer plugin is."""

from typing import Protocol

import numpy as np

from neuroevo.arrays import Array, State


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
