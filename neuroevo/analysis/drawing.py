"""Draw a `Figure` with matplotlib. Lengths are in points, which a page shows as pixels."""

import html
import io
import math
import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.patches import Patch
from matplotlib.transforms import blended_transform_factory

from neuroevo.arrays import Array
from neuroevo.errors import InputError
from neuroevo.text import printable

if TYPE_CHECKING:
    from neuroevo.analysis.figure import Figure, Series

_POINTS_PER_INCH = 72
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 18, 50, 42
_LETTER = 6.4  # A generous width of a letter.
_LEGEND_KEY, _LEGEND_ROW = 40, 17  # The width of an entry beside its text, and the height of a row.
_DOT = 3.6
_LINES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.3},
    "thick": {"linewidth": 2.6},
    "thin": {"linewidth": 1},
    "dashed": {"linewidth": 1.3, "dashes": (4, 3)},
    "dots": {"linestyle": "none", "marker": "o", "markersize": _DOT, "markeredgewidth": 0, "alpha": 0.75},
}
_AS_IS: dict[str, Any] = {"parse_math": False, "usetex": False}  # A column's name may hold dollar signs.
_STYLE: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 11.5,
    "axes.titlesize": 13,
    "axes.edgecolor": "#8a939e",
    "axes.axisbelow": True,
    "grid.color": "#00000014",
    "xtick.color": "#8a939e",
    "ytick.major.size": 0,
    "lines.solid_capstyle": "round",
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": None,
    "svg.fonttype": "none",
    "svg.hashsalt": "neuroevo",  # One figure always gives the same bytes.
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), "#30363d"),
}


def rendered(figure: "Figure", kind: str, below: Sequence["Figure"] = ()) -> bytes:
    """The content of a file of this kind, such as "png", with any other figures `below`."""
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"A figure cannot be saved as {kind!r}. End its name in .png, .pdf or .svg.")
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        if kind == "svg":  # Its reader sets the text, and has more fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        canvas: Any = _stacked([figure, *below]) if below else plot(figure, None).figure
        canvas.savefig(file, format=kind, dpi=2 * _POINTS_PER_INCH)
    return _element(file.getvalue().decode(), figure.title).encode() if kind == "svg" else file.getvalue()


def _stacked(figures: Sequence["Figure"]) -> matplotlib.figure.Figure:
    widths, heights = np.array([figure.size for figure in figures]).T / _POINTS_PER_INCH
    canvas = matplotlib.figure.Figure((widths.max(), heights.sum()), layout="constrained")
    for figure, axes in zip(figures, canvas.subplots(len(figures), height_ratios=heights), strict=True):
        plot(figure, axes)
    return canvas


def _element(document: str, title: str) -> str:
    """An SVG document as an element that can stand in a page, with a title for screen readers."""
    opening, _, body = document[document.index("<svg") :].partition(">")
    body = re.sub(r"<metadata>.*?</metadata>", "", body, count=1, flags=re.DOTALL)
    body = re.sub(r"(style=\"[^\"<>]*)'DejaVu Sans'", r"\1system-ui, sans-serif", body)
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # Every figure of a page would have the same ones.
    body = re.sub(r"\s*\n\s*", " ", body).replace("> <", "><")
    body = re.sub(r'<path d="[^"]*"', lambda path: re.sub(r"(?<=\.\d)\d+|L ", "", path[0]), body)  # Half the bytes.
    return f'{opening} role="img"><title>{html.escape(printable(title))}</title>{body}'


def plot(figure: "Figure", axes: Axes | None) -> Axes:
    width, height = figure.size
    left = min(max([_LEFT, *(len(printable(row)) * _LETTER + 12 for row in figure.rows)]), width / 2)
    room = width - left - _RIGHT
    labels = dict.fromkeys([series.label for series in figure.series] + [span.label for span in figure.spans])
    labels.pop("", None)
    columns = _legend_columns(list(labels), room + _RIGHT)
    legend_height = _LEGEND_ROW * max(math.ceil(len(labels) / columns), 1)
    if axes is None:
        whole = height + legend_height - _LEGEND_ROW
        canvas = matplotlib.figure.Figure((width / _POINTS_PER_INCH, whole / _POINTS_PER_INCH))
        axes = canvas.add_axes((left / width, _BOTTOM / whole, room / width, (height - _TOP - _BOTTOM) / whole))
        # At fixed places, the labels spare matplotlib from measuring every tick.
        axes.xaxis.set_label_coords(0.5, 20 / whole, blended_transform_factory(axes.transAxes, canvas.transFigure))
        axes.yaxis.set_label_coords(13 / width, 0.5, blended_transform_factory(canvas.transFigure, axes.transAxes))

    _scale(axes, figure)
    axes.set_title(_cut(figure.title, room / 1.15), loc="left", y=1, pad=legend_height + 16, weight="bold", **_AS_IS)
    axes.set_xlabel(_cut(figure.x_label, room), **_AS_IS)
    axes.set_ylabel(_cut(figure.y_label, height), **_AS_IS)
    if figure.rows:
        axes.set_yticks(-np.arange(len(figure.rows)), [_cut(row, left - 5) for row in figure.rows], **_AS_IS)
    axes.grid(axis="y")

    keys = {series.label: _draw(axes, series, (room, height - _TOP - _BOTTOM)) for series in figure.series}
    for label, colour in dict.fromkeys((span.label, span.colour) for span in figure.spans):
        stretches = [(span.start, span.stop - span.start) for span in figure.spans if span.label == label]
        shown = _merged(stretches, np.ptp(axes.get_xlim()) / room)
        axes.broken_barh(shown, (0, 1), transform=axes.get_xaxis_transform(), facecolor=colour, zorder=0)
        keys[label] = Patch(facecolor=colour, edgecolor="#00000033")
    if labels:
        _legend(axes, {label: keys[label] for label in labels}, columns, room)
    return axes


def _scale(axes: Axes, figure: "Figure") -> None:
    across, upward = figure.limits()
    axes.set_xscale("log" if figure.log_x and across[0] > 0 else "linear")
    axes.set_yscale("log" if figure.log and upward[0] > 0 else "linear")
    axes.set(xlim=across, ylim=upward)
    for axis, (low, high), count in ((axes.xaxis, across, max(figure.size[0] // 90, 4)), (axes.yaxis, upward, 6)):
        if axis.get_scale() == "log" and high > 8 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=count + 2))
            digits = 6
        else:
            axis.set_major_locator(ticker.MaxNLocator(count, steps=[1, 2, 5, 10]))
            digits = max(6, 3 + math.ceil(math.log10(max(-low, high) / (high - low))))
        axis.set_major_formatter(f"{{x:z,.{digits}g}}")
        axis.set_minor_locator(ticker.NullLocator())


def _draw(axes: Axes, series: "Series", size: tuple[float, float]) -> Any:
    """Draw no more points than can be told apart on axes of this size, and return the artist."""
    bottom, top = axes.get_ylim()
    x, y = np.asarray(series.x, float), np.asarray(series.y, float)
    if series.style == "dots":
        inside = (bottom <= y) & (y <= top)
        points = np.column_stack([x[inside], y[inside]])
        cells = np.round((axes.transData - axes.transAxes).transform(points) * size / _DOT)
        first = np.unique(cells[:, 0] + 1j * cells[:, 1], return_index=True)[1]
        return axes.plot(*points[first].T, color=series.colour, **_LINES["dots"])[0]

    # What lies far outside is brought near, where it is still out of sight.
    near = (bottom / 1e3, top * 1e3) if axes.get_yscale() == "log" else (2 * bottom - top, 2 * top - bottom)
    low, high = y.clip(*near), (y if series.high is None else series.high).clip(*near)
    if dense := len(x) > 2 * size[0]:  # Each column of pixels keeps its extremes, so no spike is lost.
        column = np.floor((x - x[0]) / np.ptp(axes.get_xlim()) * size[0])
        starts = np.flatnonzero(np.diff(column, prepend=-1))
        x, low, high = x[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
    if series.style == "band":
        return axes.fill_between(x, low, high, color=series.colour, alpha=0.2, linewidth=0)
    if dense:
        falling = np.diff(low, prepend=low[0]) < 0
        x, low = x.repeat(2), np.where(falling, [high, low], [low, high]).T.ravel()
    gaps = np.pad(np.isnan(low), 1, constant_values=True)
    alone = ~gaps[1:-1] & gaps[:-2] & gaps[2:]
    if alone.any():  # A line would not show them.
        axes.plot(x[alone], low[alone], color=series.colour, **_LINES["dots"])
    return axes.plot(x, low, color=series.colour, **_LINES[series.style])[0]


def _merged(stretches: list[tuple[float, float]], pixel: float) -> list[tuple[float, float]]:
    """Stretches (start, length) on whole pixels, each once: a log may have thousands of records."""
    rounded: Array = np.unique(np.round(np.array(stretches) / pixel).clip([-np.inf, 1]), axis=0) * pixel
    return [(start, length) for start, length in rounded]


def _legend_columns(labels: list[str], room: float) -> int:
    widths = [_LEGEND_KEY + _LETTER * len(label) for label in labels]
    if sum(widths) <= room:
        return max(len(labels), 1)
    return max(int(room // max(widths)), 1)


def _legend(axes: Axes, keys: dict[str, Any], columns: int, room: float) -> None:
    spacing = {"borderpad": 0, "borderaxespad": 0, "handlelength": 1.4, "handletextpad": 0.5, "labelspacing": 0.4}
    names = [_cut(label, room) for label in keys]
    legend = axes.legend(keys.values(), names, loc=(0, 1.04), ncols=columns, frameon=False, columnspacing=1, **spacing)
    for text in legend.get_texts():
        text.set(**_AS_IS)


def _cut(text: str, room: float) -> str:
    text = printable(text)
    return text if len(text) * _LETTER <= room else text[: int(room / _LETTER) - 1] + "…"
