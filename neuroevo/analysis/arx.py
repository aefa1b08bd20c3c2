"""The linear baseline: an ARX model of one output, whose structure is chosen by its free run.

Its dead times are part of that structure. It does not take them from `estimation.dead_time`, as the verdict relies on
it to show a model whose dead time was missed.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from neuroevo.analysis.metrics import root_mean_square
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import Segment, count_rows, with_warmups
from neuroevo.numerics.simd import kernel

ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
DEAD_TIMES = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 192)
_GAPS = 16  # A run fills the gaps in this many last rows of its history itself.
_LAGS = ORDERS[-1] + DEAD_TIMES[-1]
_REACH = _LAGS + _GAPS
_MAX_INPUT_TERMS = 800
_MAX_ROWS = 20_000
"""To fit on, and to choose on. More would change little in a model of this size."""
_GAIN = 0.99
"""A larger structure must lower the error to this share, or it only follows the validation rows' noise."""


class Structure(NamedTuple):
    """How many past outputs, how many values of each input, and each input's dead time in rows."""

    output_order: int
    input_order: int
    dead_times: tuple[int, ...]

    def terms(self) -> np.ndarray:
        """(2, terms): each term's lag, and its column in a row [y, 1, u]."""
        terms = [(0, 1), *((lag + 1, 0) for lag in range(self.output_order))]
        for column, dead_time in enumerate(self.dead_times, 2):
            terms += [(dead_time + lag, column) for lag in range(self.input_order)]
        return np.array(terms).T.copy()


class _Segments(NamedTuple):
    """Segments end to end, each after `_REACH` rows of its history."""

    values: Array  # (rows, 2 + inputs): [y, 1, u], standardised, with the gaps in y filled
    rows: np.ndarray  # the positions of the segments' own rows
    fed_back: np.ndarray  # those, and the last rows of history that were not measured
    measured: Array  # y on those rows, with its gaps


@dataclass(frozen=True, eq=False)
class Arx:
    """y(k) as a weighted sum of its own past, a constant and the delayed inputs, all standardised."""

    output: int
    offset: Array  # (2 + inputs,)
    scale: Array
    structure: Structure
    weights: Array

    def __repr__(self) -> str:
        return f"<Arx {self.structure}>"

    def run(self, data: Dataset, segments: Sequence[Segment]) -> Array:
        """(rows,): the free run on the segments, end to end. Only their warm-ups' outputs are fed back."""
        joined = self._joined(data, sorted(segments), fitting=False)
        return self._free_run(joined) * self.scale[0] + self.offset[0]

    def step_response(self, column: int, size: float, rows: int) -> Array:
        """(rows,): the output's change after the input at `column` changes by `size`."""
        values = np.zeros((_REACH + rows, len(self.scale)))
        values[_REACH:, 2 + column] = size / self.scale[2 + column]
        own = np.arange(_REACH, len(values))
        return self._free_run(_Segments(values, own, own, np.empty(0))) * self.scale[0]

    def _free_run(self, joined: _Segments) -> Array:
        _feed_back(joined.values, joined.fed_back, self.structure.terms(), self.weights)
        return joined.values[joined.rows, 0]

    def _error(self, joined: _Segments) -> float:
        errors = self._free_run(joined) - joined.measured
        return root_mean_square(errors[~np.isnan(errors)])

    def _joined(self, data: Dataset, segments: Sequence[Segment], fitting: bool) -> _Segments:
        parts, own, gaps, measured = [], [], [], []
        for segment in segments:
            record = data.records[segment.record]
            at = np.maximum(np.arange(segment.start - _REACH, segment.stop), segment.first)
            y = record.y[:, self.output]
            seen = segment.first + np.flatnonzero(
                ~np.isnan(y[segment.first : segment.stop if fitting else segment.start])
            )
            filled = np.interp(at, seen, y[seen]) if len(seen) else np.full(len(at), self.offset[0])
            parts.append(np.column_stack([filled, np.ones(len(at)), record.u[at]]))
            own.append(np.arange(len(at)) >= _REACH)
            gaps.append(np.isnan(y[at]) & (at >= segment.start - _GAPS) & (at > segment.first))
            measured.append((y[segment.rows] - self.offset[0]) / self.scale[0])
        values = (np.vstack(parts) - self.offset) / self.scale
        rows = np.concatenate(own)
        return _Segments(
            values, np.flatnonzero(rows), np.flatnonzero(rows | np.concatenate(gaps)), np.concatenate(measured)
        )


@kernel
def _feed_back(values: Array, rows: np.ndarray, terms: np.ndarray, weights: Array) -> None:
    for row in rows:
        total = 0.0
        for i in range(len(weights)):
            total += weights[i] * values[row - terms[0, i], terms[1, i]]
        values[row, 0] = min(max(total, -1e30), 1e30)  # An unstable model scores badly, and never NaN.


class _Regression:
    """The sums from which the least squares of every structure within `widest` follow."""

    def __init__(self, joined: _Segments, widest: Structure) -> None:
        rows = joined.rows[~np.isnan(joined.measured)]
        if len(rows) > _MAX_ROWS:  # At random, because a stride could fall in step with a periodic input.
            rows = np.sort(np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False))
        lags, columns = widest.terms()
        regressors = joined.values[rows[:, None] - lags, columns]
        self.rows = len(rows)
        self.gram = regressors.T @ regressors + 1e-11 * max(self.rows, 1) * np.eye(len(lags))
        self.moments = regressors.T @ joined.values[rows, 0]
        self.positions = np.zeros((_REACH + 1, joined.values.shape[1]), int)
        self.positions[lags, columns] = np.arange(len(lags))

    def fitted(self, arx: Arx, structure: Structure) -> Arx:
        used = self.positions[tuple(structure.terms())]
        weights = np.linalg.solve(self.gram[np.ix_(used, used)], self.moments[used])
        return replace(arx, structure=structure, weights=weights)


def fit_arx(data: Dataset, output: int, refit: bool = False, simulated: Array | None = None) -> Arx:
    """Fit on the training rows, with the orders and dead times whose free run is best on the validation rows.

    With `refit`, that structure is then fitted on both. No test row is read.

    Noise and gaps bias least squares, which would flatter any model beside this one. So each structure is also fitted
    to `simulated`, a model's free run on the training rows, and the better fit counts.
    """
    blank, inputs = _standardised(data, output), len(data.inputs)
    reach = int(np.clip(_MAX_INPUT_TERMS // inputs, 2, _LAGS))
    widest = Structure(ORDERS[-1], reach, (0,) * inputs)
    joined = blank._joined(data, sorted(data.train), fitting=True)
    regressions = [_Regression(joined, widest)]
    if simulated is not None:
        joined.values[joined.rows, 0] = np.nan_to_num((simulated - blank.offset[0]) / blank.scale[0]).clip(-1e6, 1e6)
        regressions.append(_Regression(joined, widest))
    share = min(1, _MAX_ROWS / count_rows(data.validation))
    shortened = [s._replace(stop=s.start + int(np.ceil(share * (s.stop - s.start)))) for s in data.validation]
    validation = blank._joined(data, shortened, fitting=False)

    @functools.cache
    def fitted(structure: Structure) -> tuple[float, Arx]:
        candidates = [regression.fitted(blank, structure) for regression in regressions]
        return min(((arx._error(validation), arx) for arx in candidates), key=lambda pair: pair[0])

    def error(structure: Structure) -> float:
        size = structure.output_order + inputs * structure.input_order
        if 3 * size > regressions[0].rows or structure.input_order + max(structure.dead_times) > reach:
            return np.inf
        return fitted(structure)[0] / _GAIN ** np.log2(1 + size)

    grid = [Structure(n, n, (d,) * inputs) for n, d in itertools.product(ORDERS, DEAD_TIMES)]
    best = min([Structure(0, 1, (0,) * inputs), *grid], key=error)
    for _ in range(2):
        for i in range(min(inputs, 8)):
            now = best.dead_times
            near = sorted({*DEAD_TIMES, *range(max(now[i] - 16, 0), now[i] + 16)})
            best = min([best, *(best._replace(dead_times=(*now[:i], d, *now[i + 1 :])) for d in near)], key=error)
        best = min([best, *(best._replace(output_order=n) for n in (0, *ORDERS))], key=error)
        best = min([best, *(best._replace(input_order=n) for n in ORDERS)], key=error)
    chosen = fitted(best)[1]
    if not refit:
        return chosen
    again = _Regression(blank._joined(data, data.train + data.validation, fitting=True), widest).fitted(blank, best)
    # Least squares on one-step errors can spoil the free run that the structure was chosen for.
    return min(again, chosen, key=lambda arx: arx._error(validation))


def _standardised(data: Dataset, output: int) -> Arx:
    """A model without terms, which knows the training rows' means and deviations."""
    us, ys = with_warmups(data.records, data.train)
    u, y = np.vstack(us), np.concatenate([each[:, output] for each in ys])
    offset, scale = np.r_[np.nanmean(y), 0, u.mean(axis=0)], np.r_[np.nanstd(y), 1, u.std(axis=0)]
    constant = scale <= 1e-12 * np.abs(offset)
    return Arx(output, offset, np.where(constant, 1, scale), Structure(0, 0, ()), np.zeros(1))
