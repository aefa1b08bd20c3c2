"""The progress bar of a search or a comparison."""

import sys
from typing import Any

from tqdm.auto import tqdm


def bar(title: str, total: int, shown: bool | None, tail: str = "{postfix}", log_seconds: int = 5, **more: Any) -> tqdm:
    """On stderr. With `shown` None it appears after a second. Into a log, it is drawn every `log_seconds`."""
    return tqdm(
        total=total,
        bar_format=title + " {percentage:3.0f}% |{bar}| {n_fmt}/{total_fmt}" + tail,
        file=sys.stderr,
        disable=shown is False,
        delay=0 if shown else 1,
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() else log_seconds,
        **more,
    )
