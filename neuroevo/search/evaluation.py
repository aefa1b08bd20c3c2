"""Call a user's objective. This module imports little, as each worker process loads it."""

import math
import os
import traceback
from collections.abc import Callable
from typing import Any

from neuroevo.text import cause

Function = Callable[[dict[str, Any]], Any]
_LONGEST_ERROR = 2_000  # characters


def evaluated(function: Function, task: tuple[dict[str, Any], int]) -> float | str:
    """The function's value at the task's parameters, or why it has none."""
    try:
        result = function(dict(task[0]))  # The trial keeps its own, whatever the function does to these.
    except (Exception, SystemExit) as error:
        file, line, *_ = traceback.extract_tb(error.__traceback__)[-1]
        return f"{cause(error)[:_LONGEST_ERROR]} (at {os.path.basename(file)}:{line})"
    value = _number(result)
    return value if value > -math.inf else f"The function returned {result!r:.200}, which is no value to minimise."


def _number(result: Any) -> float:
    """NaN for all but one real number, which an array may hold."""
    try:
        result = result.item() if hasattr(result, "item") else result
        return math.nan if isinstance(result, str | bytes) else float(result)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return math.nan
