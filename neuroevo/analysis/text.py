"""Make a user's text safe to show."""

import re

_PASSWORD = re.compile(r"(://[^:/\s]*:).*(?=@)|((?:password|passwd|pwd)=)[^&]*", re.IGNORECASE)


def printable(text: object) -> str:
    """`text` on one line, with control characters and direction overrides spelled as Python escapes."""
    return "".join(c if c.isprintable() or c in "\xa0\u202f" else ascii(c)[1:-1] for c in str(text))


def without_passwords(text: str) -> str:
    """`text` with stars for the password of any URL in it."""
    return _PASSWORD.sub(r"\1\2***", text)
