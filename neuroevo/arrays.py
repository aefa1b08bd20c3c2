"""Names for the array types in signatures."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
State = dict[str, np.ndarray]
"""All that a search needs to go on: named arrays of numbers, which are stored without pickle."""
