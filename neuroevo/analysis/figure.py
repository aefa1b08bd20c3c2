"""A figure as data, and its drawing as compact SVG.

Importing a plotting library and drawing with it would take a third of a small identification's time.
"""

import html
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.errors import InputError
from neuroevo.files import replacing
from neuroevo.text import printable

INK, FAINT, BLUE, ORANGE, TEAL = "#30363d", "#8a939e", "#1668dc", "#d9730d", "#0b8f7a"
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 14, 50, 40
_LETTER = 6.4  # A generous width of a letter, in pixels.
_STROKES = {
    "line": 'stroke-width="1.3"',
    "thick": 'stroke-width="2.6"',
    "thin": 'stroke-width="1"',
    "dashed": 'stroke-width="1.3" stroke-dasharray="5 4"',
    "dots": 'stroke-width="3.6" stroke-opacity=".75"',
}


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


class _Axis(NamedTuple):
    low: float
    high: float
    pixels: int
    log: bool = False

    def place(self, values: Array | float) -> Array:
        """Pixels from the low end. What lies far outside is brought near, where it is still out of sight."""
        v, low, high = np.asarray(values, float), self.low, self.high
        if self.log:
            v, low, high = np.log(np.maximum(v, 1e-300)), math.log(low), math.log(high)
        return (np.clip(v, 2 * low - high, 2 * high - low) - low) / (high - low) * self.pixels

    def ticks(self, room: int) -> dict[float, str]:
        """Round values about `room` pixels apart, with their labels."""
        wanted = max(self.pixels // room, 4)
        if self.log and self.high > 8 * self.low:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            leads = (1, 2, 5) if len(decades) <= 4 else (1,)
            values = [m * 10.0**d for d in decades[:: len(decades) // (wanted + 2) + 1] for m in leads]
            return {value: f"{value:g}" for value in values if self.low <= value <= self.high}
        rough = (self.high - self.low) / wanted
        decade = 10.0 ** math.floor(math.log10(rough))
        step = decade * min((1, 2, 5, 10), key=lambda m: abs(math.log(m * decade / rough)))
        values = [i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        digits = 2 + math.floor(math.log10(max(-self.low, self.high, step) / step))
        return {value: f"{value:,.{max(digits, 6)}g}" for value in values}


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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an SVG file."""
        if os.path.splitext(path)[1].lower() in (".png", ".pdf", ".jpg", ".jpeg", ".eps"):
            raise InputError(f"A figure is saved as SVG, not as {path}. Name it .svg, or plot its series yourself.")
        with replacing(path) as file:
            file.write(self.svg().encode())

    def svg(self) -> str:
        """The drawing, whose size does not grow with the number of points."""
        width, height = self.size
        start = min(max([_LEFT, *(math.ceil(len(printable(row)) * _LETTER) + 12 for row in self.rows)]), width // 2)
        legend, top = self._legend(start)
        x, y = self._axes(width - start - _RIGHT, height - _TOP - _BOTTOM)
        height += top - _TOP
        ticks = {-float(i): row for i, row in enumerate(self.rows) if row} or y.ticks(40)
        shades = {
            f'<rect x="{(left := x.place(span.start)):.0f}" width="{np.ceil(x.place(span.stop) - left):.0f}" '
            f'height="{y.pixels}" fill="{span.colour}"/>': None
            for span in self.spans
        }
        return "".join(
            [
                f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
                f'viewBox="0 0 {width} {height}" role="img" font-family="system-ui,sans-serif" font-size="11.5" '
                f'fill="{INK}"><title>{_escaped(self.title)}</title>',
                f'<rect width="{width}" height="{height}" fill="#fff"/>',
                _text(start, 16, self.title, x.pixels / 1.15, 'font-size="13" font-weight="600"'),
                *legend,
                f'<svg x="{start}" y="{top}" width="{x.pixels}" height="{y.pixels}">',
                *shades,
                *(f'<path d="M0 {y.pixels - y.place(v):.0f}.5H{x.pixels}" stroke="#0001"/>' for v in ticks),
                *(_drawn(series, x, y) for series in self.series),
                f'<rect width="{x.pixels}" height="{y.pixels}" fill="none" stroke="{FAINT}"/></svg>',
                *self._labels(x, y, ticks, start, top),
                "</svg>",
            ]
        )

    _repr_svg_ = svg

    def _axes(self, width: int, height: int) -> tuple[_Axis, _Axis]:
        across = self.x_range or extent(*(series.x for series in self.series))
        low, high = self.y_range or extent(*(v for s in self.series for v in (s.y, s.high) if v is not None))
        log = self.log and low > 0
        pad = (high / low) ** 0.06 if log else 0.06 * (high - low)
        low, high = (low / pad, high * pad) if log else (low - pad, high + pad)
        if self.rows:
            low, high = 0.4 - len(self.rows), 0.6
        return _Axis(*across, width, self.log_x and across[0] > 0), _Axis(low, high, height, log)

    def _labels(self, x: _Axis, y: _Axis, ticks: dict[float, str], start: int, top: int) -> Iterator[str]:
        bottom = top + y.pixels
        yield '<g text-anchor="end">'
        for value, label in ticks.items():
            yield _text(start - 5, bottom + 4 - float(y.place(value)), label, start - 5 if self.rows else math.inf)
        yield '</g><g text-anchor="middle">'
        for value, label in x.ticks(90).items():
            at = start + float(x.place(value))
            yield f'<path d="M{at:.0f} {bottom}v4" stroke="{FAINT}"/>'
            yield _text(min(at, self.size[0] - len(label) * _LETTER / 2), bottom + 17, label)
        yield _text(start + x.pixels / 2, bottom + 34, self.x_label, x.pixels)
        yield _text(-top - y.pixels / 2, 11, self.y_label, y.pixels + 2 * _BOTTOM, 'transform="rotate(-90)"')
        yield "</g>"

    def _legend(self, start: int) -> tuple[list[str], int]:
        """Its parts, and where the plot begins below them."""
        entries = {s.label: (s.colour, s.style) for s in self.series if s.label}
        parts, at, top = [], float(start), _TOP
        for label, (colour, style) in (entries | {s.label: (s.colour, "span") for s in self.spans}).items():
            if at > start and at + 21 + _LETTER * len(label) > self.size[0]:
                at, top = start, top + 16
            if style in _STROKES:
                shape = "m8 0h0" if style == "dots" else "h16"
                paint = f'stroke="{colour}" stroke-linecap="round" {_STROKES[style]}'
                parts.append(f'<path d="M{at:.0f} {top - 15}{shape}" {paint}/>')
            else:
                paint = 'fill-opacity=".2"' if style == "band" else 'stroke="#0003"'
                parts.append(f'<path d="M{at:.0f} {top - 20}h16v10h-16z" fill="{colour}" {paint}/>')
            parts.append(_text(at + 21, top - 11, label, self.size[0] - start - 21))
            at += 40 + _LETTER * len(label)
        return parts, top


def extent(*arrays: Array) -> tuple[float, float]:
    """The lowest and the highest finite value, moved apart if they are one."""
    finite = [kept for values in arrays if len(kept := values[np.abs(values) < 1e150])] or [np.zeros(1)]
    low, high = float(min(map(np.min, finite))), float(max(map(np.max, finite)))
    pad = 0 if high - low > 1e-12 * abs(high) + 1e-200 else 0.05 * abs(high) or 1
    return low - pad, high + pad


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _text(x: float, y: float, text: str, room: float = math.inf, attributes: str = "") -> str:
    text = printable(text)
    if len(text) * _LETTER > room:
        text = text[: int(room / _LETTER) - 1] + "…"
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{html.escape(text)}</text>'


def _drawn(series: Series, x: _Axis, y: _Axis) -> str:
    across, low = x.place(series.x), y.place(series.y)
    high = low if series.high is None else y.place(series.high)
    if series.style == "dots":
        cells = np.unique(3 * np.round((across + 1j * (y.pixels - low))[(low >= 0) & (low <= y.pixels)] / 3))
        path = "".join(f"M{cell.real:.0f} {cell.imag:.0f}h0" for cell in cells.tolist())
    else:
        dense = len(across) > 2 * x.pixels
        if dense:  # Each column of pixels keeps its extremes, so no spike is lost.
            starts = np.flatnonzero(np.diff(np.floor(across), prepend=-np.inf))
            across, low, high = across[starts], np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
        edges = np.flatnonzero(np.diff(np.isnan(low + high), prepend=True, append=True))
        path = ""
        for start, stop in edges.reshape(-1, 2):
            xs, lows, highs = across[start:stop], y.pixels - low[start:stop], y.pixels - high[start:stop]
            if series.style == "band":
                xs, lows = np.r_[xs, xs[::-1]], np.r_[lows, highs[::-1]]
            elif dense:
                pairs, falling = np.column_stack([lows, highs]), np.diff(lows, prepend=lows[0]) > 0
                xs, lows = xs.repeat(2), np.where(falling[:, None], pairs[:, ::-1], pairs).ravel()
            points = " ".join(f"{a:g} {b:g}" for a, b in np.column_stack([xs, lows]).round(1).tolist())
            path += f"M{points}{'h1' if stop - start == 1 else ''}"
    if series.style == "band":
        return f'<path d="{path}" fill="{series.colour}" fill-opacity=".2"/>'
    stroke = f'stroke="{series.colour}" stroke-linejoin="round" stroke-linecap="round" {_STROKES[series.style]}'
    return f'<path d="{path}" fill="none" {stroke}/>'
