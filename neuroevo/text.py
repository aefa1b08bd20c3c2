"""Read a value that a user typed, and make numbers and a user's text fit to show."""

import json
import re
from typing import Any

from neuroevo.errors import InputError

_PASSWORD = re.compile(r"(://[^:/\s]*:).*(?=@)|((?:password|passwd|pwd)=)[^&]*", re.IGNORECASE)


def printable(text: object) -> str:
    """`text` on one line, with control characters and direction overrides spelled as Python escapes."""
    return "".join(c if c.isprintable() or c in "\xa0\u202f" else ascii(c)[1:-1] for c in str(text))


def as_label(name: str) -> str:
    """`name` as one short word, for the name of a study."""
    return re.sub(r"[^\w.-]+", "_", name)[:60]


def without_passwords(text: str) -> str:
    """`text` with stars for the password of any URL in it."""
    return _PASSWORD.sub(r"\1\2***", text)


def cause(error: BaseException) -> str:
    """Why something failed, fit to store. Only our own messages say enough without their class."""
    return without_passwords(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


def number(value: object) -> str:
    """Four digits of a float, and anything else as it is."""
    if not isinstance(value, float):
        return str(value)
    return "–" if value != value else "diverged" if abs(value) > 1e25 else f"{value:.4g}"


def percent(fit: float) -> str:
    return "–" if fit != fit else "< -999%" if fit < -999 else f"{fit:.1f}%"


def value_of(text: str) -> Any:
    """A number, truth value or list as JSON spells it, or Python, or else the text."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
