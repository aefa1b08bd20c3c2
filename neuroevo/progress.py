"""The progress bar of a search or a comparison, and word of any other long wait."""

import sys
from typing import Any

from tqdm.auto import tqdm


def bar(title: str, total: int, shown: bool | None, tail: str = "{postfix}", log_seconds: int = 5, **more: Any) -> tqdm:
    """On stderr. With `shown` None it appears after a second. Into a log, it is drawn every `log_seconds`."""
    silent = shown is False or _no_stderr()
    return tqdm(
        total=total,
        bar_format=title + " {percentage:3.0f}% |{bar}| {n_fmt}/{total_fmt}" + tail,
        file=sys.stderr,
        disable=silent,
        delay=0 if shown else 1,
        miniters=0,
        mininterval=0.2 if silent or sys.stderr.isatty() else log_seconds,
        **more,
    )


def announce(wait: str) -> None:
    """A line on stderr, above any bar."""
    if not _no_stderr():
        tqdm.write(wait, sys.stderr)


def _no_stderr() -> bool:
    """As under pythonw, or in a service."""
    return sys.stderr is None or getattr(sys.stderr, "closed", False)
