"""Checks of the numbers that users hand to the filters, and that their functions hand back."""

import numpy as np
from numpy.typing import ArrayLike

from neuroevo.arrays import Array
from neuroevo.errors import InputError, whole_number

Seed = int | np.random.Generator | None


def floats(name: str, value: ArrayLike) -> Array:
    """A copy of `value` as an array of floats, with NaN where it is masked."""
    try:
        if isinstance(value, np.ma.MaskedArray):
            value = np.ma.filled(value.astype(float), np.nan)
        return np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}.") from None


def generator(seed: Seed) -> np.random.Generator:
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed, 0))


def one_each(name: str, returned: ArrayLike, count: int) -> Array:
    """What the user's function `name` returned for `count` rows, as (count,)."""
    values = np.asarray(returned, dtype=float)
    if values.shape == (count,):
        return values
    if values.shape == (count, 1) or (count == 1 and not values.ndim):  # SciPy gives a scalar for one row.
        return values.reshape(count)
    raise InputError(
        f"{name} returned shape {values.shape} for {count} rows. It gets all rows at once and must return "
        f"one number for each, shape ({count},): sum over axis=1."
    )
