"""Compare the units that two logs give one signal, and convert where that cannot be wrong."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.names import unit_in
from neuroevo.errors import InputError

PREFIXES = {"n": 1e-9, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "M": 1e6}
PREFIXED = ("m", "g", "s", "l", "A", "V", "W", "N", "J", "Pa", "bar", "Hz", "Ah", "Wh", "Nm", "ohm")
MULTIPLES = {
    "bar": (1e5, "Pa"),
    "psi": (6894.757293168, "Pa"),
    "atm": (101325.0, "Pa"),
    "in": (0.0254, "m"),
    "ft": (0.3048, "m"),
    "lb": (453.59237, "g"),
    "min": (60.0, "s"),
    "h": (3600.0, "s"),
    "m3": (1000.0, "l"),
    "deg": (math.pi / 180, "rad"),
}
"""Temperatures are not among them: whether 5 °C is 41 °F or 9 °F depends on whether it is a difference."""
SPELLINGS = {
    "°C": "°c|oc|c|degc|deg\\.c|degreesc|celsius|gradc",
    "°F": "°f|degf|deg\\.f|degreesf|fahrenheit",
    "K": "k|kelvin",
    "%": "%|percent|pct",
    "V": "v|volts?",
    "A": "a|amps?|amperes?",
    "W": "w|watts?",
    "s": "secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "hrs?|hours?",
    "l": "l|lit(er|re)s?",
    "ml": "ml",
    "m3": "m\\^?3",
    "deg": "°|deg|degrees?",
    "ohm": "ω|ohms?",
    "bar": "bar",
    "kPa": "kpa",
    "psi": "psi",
    "Hz": "hz",
    "rpm": "rpm",
}


def _spelled(unit: str) -> str:
    """One spelling for each unit. Letter case is kept where it tells milli from mega."""
    unit = unicodedata.normalize("NFKC", unit).replace(" ", "").replace("μ", "u")
    return next((name for name, pattern in SPELLINGS.items() if re.fullmatch(pattern, unit.lower())), unit)


def _simple(unit: str) -> tuple[float, str]:
    """A unit without a slash, as a multiple of a base unit."""
    unit, size = _spelled(unit), 1.0
    if unit[:1] in PREFIXES and unit[1:] in PREFIXED:
        size, unit = PREFIXES[unit[0]], unit[1:]
    multiple, base = MULTIPLES.get(unit, (1.0, unit))
    return size * multiple, base


def _in_base_units(unit: str) -> tuple[float, list[str]]:
    sizes, bases = zip(*map(_simple, unit.split("/")), strict=True)
    return sizes[0] / math.prod(sizes[1:]), list(bases)


def is_known(unit: str) -> bool:
    return all(base in (*PREFIXED, *SPELLINGS, "rad") for base in _in_base_units(unit)[1])


def factor(name: str, given: str, wanted: str) -> float:
    """What to multiply the signal `name` by, to bring it from the `given` unit to the `wanted` one.

    It is 1 where either is not stated. Units that cannot be converted are an error.
    """
    if not given or not wanted:
        return 1.0
    given_size, given_base = _in_base_units(given)
    wanted_size, wanted_base = _in_base_units(wanted)
    if given_base != wanted_base:
        raise InputError(
            f"{name!r} is in {given!r} here, and is needed in {wanted!r}. Convert the column, or, if the two are "
            "one unit, spell it alike."
        )
    return given_size / wanted_size


def in_units(values: Array, labels: Iterable[object], names: Sequence[str], units: Mapping[str, str]) -> Array:
    """`values` (rows, names), whose columns had these `labels`, in the `units` that a model has for its `names`."""
    factors = [
        factor(name, unit_in(str(label)), units.get(name) or unit_in(name))
        for label, name in zip(labels, names, strict=True)
    ]
    return values if set(factors) == {1.0} else values * np.array(factors)
