"""Reports, each one HTML page that needs no network and runs no script."""

import functools
import math
from importlib import metadata
from typing import Any

import jinja2

from neuroevo.text import number, percent, printable


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neuroevo", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": percent, "count": "{:,}".format, "bar": _bar}
    return environment


def _bar(error: float, errors: dict[str, float]) -> str:
    """A bar's length in percent. One diverged run must not shrink the other bars to nothing."""
    longest = min(max(errors.values()), 3 * sorted(errors.values())[1])
    return f"{min(100 * error / longest, 100):.1f}" if 0 < longest < math.inf else "0"


def render(page: bool, template: str = "analysis/report.html", **content: Any) -> str:
    """The whole page, or else its first screen as a fragment for a notebook."""
    return (
        _environment().get_template(template).render(page=page, version=metadata.version("neuroevo-sysid"), **content)
    )
