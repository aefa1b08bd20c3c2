"""Names for the array types in signatures."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
State = dict[str, np.ndarray]
"""All that a search needs to go on: named arrays of numbers, which are stored without pickle."""


def under(prefix: str, state: Mapping[str, np.ndarray]) -> State:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}
