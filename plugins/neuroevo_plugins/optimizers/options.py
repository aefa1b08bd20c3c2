"""Checks of the optimizers' options."""

import numbers

import neuroevo as ne


def count(name: str, value: object, least: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, numbers.Integral) and int(value) >= least:
        return int(value)
    raise ne.InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def share(name: str, value: object, least: float = 0) -> float:
    """`value` as a float, if it is a number from `least` to 1."""
    if isinstance(value, numbers.Real) and least <= float(value) <= 1:
        return float(value)
    raise ne.InputError(f"{name} must be a number from {least:g} to 1, not {value!r}.")
