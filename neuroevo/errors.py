"""What neuroevo raises and warns with, and the checks that every layer shares."""

import difflib
import math
import numbers
from collections.abc import Iterable


class InputError(ValueError):
    """Data, a file or a setting cannot be used. The message gives the cause and the remedy."""


class NeuroevoWarning(UserWarning):
    """The work went on, but the user should know something about it."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the `known` ones."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(map(repr, names)) or 'none'}.")


def whole_number(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, numbers.Integral) and low <= int(value) and (high is None or int(value) <= high):
        return int(value)
    allowed = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise InputError(f"{name} must be a whole number {allowed}, not {value!r}.")


def real_number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, ends: bool = True
) -> float:
    """`value` as a float, if it is finite and between `low` and `high`, which count if `ends`."""
    if isinstance(value, numbers.Real):
        x = float(value)
        if math.isfinite(x) and (low <= x <= high if ends else low < x < high):
            return x
    words = ("of at least", "at most") if ends else ("above", "below")
    limits = [f" {word} {end:g}" for word, end in zip(words, (low, high), strict=True) if math.isfinite(end)]
    raise InputError(f"{name} must be a finite number{' and'.join(limits)}, not {value!r}.")
