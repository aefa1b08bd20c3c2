"""A figure as data. matplotlib is imported only when one is drawn."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, FAINT, BLUE, ORANGE, TEAL = "#30363d", "#8a939e", "#1668dc", "#d9730d", "#0b8f7a"
_MARGIN = 0.06  # Of the y range, above and below it.


class Series(NamedTuple):
    """Values (points,) over a rising `x`, with NaN for a break. A "band" fills from `y` to `high`."""

    label: str
    x: Array
    y: Array
    colour: str = BLUE
    style: Literal["line", "thick", "thin", "dashed", "dots", "band"] = "line"
    high: Array | None = None


class Span(NamedTuple):
    """A shaded stretch of the x axis."""

    label: str
    start: float
    stop: float
    colour: str


@dataclass(frozen=True, eq=False)
class Figure:
    """Every point is in `series`, to plot with any library. A notebook shows the figure itself."""

    title: str
    x_label: str
    y_label: str
    series: tuple[Series, ...] = field(repr=False)
    spans: tuple[Span, ...] = field(default=(), repr=False)
    y_range: tuple[float, float] | None = None
    log: bool = False
    size: tuple[int, int] = (520, 250)
    x_range: tuple[float, float] | None = None
    log_x: bool = False
    rows: tuple[str, ...] = ()
    """Names for the y axis in place of numbers, at 0, -1, -2 and so on."""

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw on matplotlib's `axes`, or on those of a new figure, and return them."""
        from neuroevo.analysis import drawing

        return drawing.plot(self, axes)

    def save(self, path: str | os.PathLike[str], *below: "Figure") -> None:
        """Write a file in the format that its name ends in, such as .png, .pdf or .svg, with any others `below`."""
        from neuroevo.analysis import drawing

        content = drawing.rendered(self, Path(path).suffix.lower().removeprefix(".") or "svg", below)
        with replacing(path) as file:
            file.write(content)

    def svg(self) -> str:
        """The drawing as an element for a page. Its size does not grow with the number of points."""
        from neuroevo.analysis import drawing

        return drawing.rendered(self, "svg").decode()

    _repr_svg_ = svg

    def limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The ends of the x axis and of the y axis."""
        across = self.x_range or extent(*(series.x for series in self.series))
        if self.rows:
            return across, (0.4 - len(self.rows), 0.6)
        heights = [values for series in self.series for values in (series.y, series.high) if values is not None]
        low, high = self.y_range or extent(*heights)
        if self.log and low > 0:
            factor = (high / low) ** _MARGIN
            return across, (low / factor, high * factor)
        margin = _MARGIN * (high - low)
        return across, (low - margin, high + margin)


def extent(*arrays: Array) -> tuple[float, float]:
    """The lowest and the highest finite value, moved apart if they are one."""
    finite = [kept for values in arrays if len(kept := values[np.abs(values) < 1e150])] or [np.zeros(1)]
    low, high = float(min(map(np.min, finite))), float(max(map(np.max, finite)))
    pad = 0 if high - low > 1e-12 * abs(high) + 1e-200 else 0.05 * abs(high) or 1
    return low - pad, high + pad
