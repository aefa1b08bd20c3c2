"""Where a path's descent starts: the best of a grid of poles, each at every whole dead time."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.fft
from scipy.signal import lfilter

from neuroevo.arrays import Array
from neuroevo.estimation.long_arx import Lagged, LongArx
from neuroevo.estimation.paths import Path
from neuroevo.estimation.runs import held

_LONGEST_DEAD_TIME = 1_000
_TIME_CONSTANTS, _DAMPINGS = 12, (0.2, 0.5, 1.2)


class Grid:
    """It looks at the signals as they are, and as a long ARX model's A whitens them, which feedback and loads need."""

    def __init__(self, records: Sequence[tuple[Array, Array]]) -> None:
        self._edges = np.cumsum([len(y) for _, y in records])[:-1]
        rows, inputs = max(u.shape for u, _ in records)
        self._longest = min(_LONGEST_DEAD_TIME, rows // 3)
        self._time_constants = np.geomspace(0.5, max(rows / 3, 1), _TIME_CONSTANTS)
        self._filters = [np.ones(1), LongArx(Lagged(records), np.ones(inputs, bool)).a]
        if inputs > 1:  # Those that have no path yet act as slow loads, which differences take out.
            self._filters.append(np.array([1.0, -1.0]))
        self._inputs = [np.vstack([lfilter(a, [1.0], u - u[0], axis=0) for u, _ in records]) for a in self._filters]

    def starts(self, y: Array, column: int, shape: Path) -> list[Path]:
        """A path like `shape` for each way to look at `y`, which holds the records end to end."""
        parts = [held(part[:, None])[:, 0] for part in np.split(y, self._edges)]
        dampings = _DAMPINGS if shape.damping else (None,)
        grid = [
            replace(shape, column=column, dead_time=0.0, time_constant=float(time_constant), damping=damping)
            for time_constant, damping in itertools.product(self._time_constants, dampings)
        ]
        starts = []
        for a, u in zip(self._filters, self._inputs, strict=True):
            filtered = np.concatenate([lfilter(a, [1.0], part - part[0]) for part in parts])
            filtered = np.where(np.isnan(y), 0.0, filtered - filtered[~np.isnan(y)].mean())
            explained = self._explained(np.array([path.response(u[:, column]) for path in grid]), filtered, shape.leads)
            best, dead_time = np.unravel_index(explained.argmax(), explained.shape)
            starts.append(replace(grid[best], dead_time=float(dead_time)))
        return list(dict.fromkeys(starts))

    def _explained(self, responses: Array, y: Array, leads: bool) -> Array:
        """(responses, dead times): the sum of squares of a centred `y` that each explains, or with its slope."""
        rows = len(y)
        size = scipy.fft.next_fast_len(rows + self._longest + 1, real=True)
        products = scipy.fft.irfft(scipy.fft.rfft(responses, size).conj() * scipy.fft.rfft(y, size), size)

        def total(values: Array) -> Array:
            """Over what is left of each response after each dead time."""
            last = values[:, ::-1][:, : self._longest]
            return values.sum(axis=1, keepdims=True) - np.pad(np.cumsum(last, axis=1), ((0, 0), (1, 0)))

        def covariance(a: Array, b: Array) -> Array:
            return total(a * b) - total(a) * total(b) / rows

        of_response = products[:, : self._longest + 1]
        variance = covariance(responses, responses)
        variance = variance.clip(0) + 1e-9 * variance.max(axis=1, keepdims=True) + 1e-200
        explained = of_response**2 / variance
        if leads:
            slopes = np.diff(responses, axis=1, prepend=0.0)
            shared = covariance(responses, slopes) / variance
            of_slope = of_response - products[:, 1 : self._longest + 2] - shared * of_response
            own = covariance(slopes, slopes)
            explained += of_slope**2 / (
                (own - shared**2 * variance).clip(0) + 1e-6 * own.max(axis=1, keepdims=True) + 1e-200
            )
        return explained
