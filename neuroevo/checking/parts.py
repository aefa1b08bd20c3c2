"""The regression of a model's errors on the signals of each kind of change, and the rows at which it changes.

The regression has a noise model beside it, so a load passes for no response, also under feedback.
"""

import itertools
from functools import cached_property

import numpy as np

from neuroevo.arrays import Array
from neuroevo.checking.replay import Errors
from neuroevo.estimation.noise import NoiseModel, regress, solve

FEWEST_ROWS = 30
SURE = 3.0
"""Standard errors that chance does not reach."""
_CHUNKS, _CHUNK = 8, 2_000  # A longer part is fitted on this many pieces of this many rows.
_FEW_WINDOWS = 4  # of the noise model with which a long log is cut. The time goes with their number.
_LONG_GAP = 4  # times the usual one
_MOST_PARTS, _MOST_BLOCKS, _BLOCK = 8, 500, 5
_SHORTEST = 5  # rise times in a part, if the log has that many for each
_EVIDENCE = 40.0  # Twice a log-likelihood ratio that chance reaches at none of the rows.


class Part:
    """Some of the errors, and the changes of the response that explain them.

    The weights are those of the gains, then of the delays, of a curve, and last of a trend of the level.
    """

    def __init__(self, errors: Errors, start: int, stop: int, finest: float, unsettled: int = 0) -> None:
        """Errors below `finest` do not count. The first `unsettled` rows still show what came before."""
        self.errors, self.start, self.stop, self.finest = errors, start, stop, finest
        self.settled = slice(start + min(unsettled, (stop - start) // 3), stop)
        self.level = float(errors.values[self.settled].mean())
        self.gains = slice(errors.gains.shape[1])
        self.delays, self.curve = slice(self.gains.stop, -3), slice(-3, -1)

        chosen = _sample(self.settled)
        self._mean = errors.driven[chosen].mean()
        moved = errors.driven[chosen] - self._mean
        self._slopes = moved @ _powers(moved) / (moved @ moved + 1e-300)  # A curve must leave the mean gain as it is.
        columns, values = self.columns(chosen), errors.values[chosen]
        self._means = columns.mean(axis=0)
        columns, values = columns - self._means, values - values.mean()
        self.movement = float(moved.std())
        self.gram = columns.T @ columns / len(chosen)
        self._spread = float(values.std())

        # From no change, the noise model may take a change for a load. Least squares is a bad start under feedback.
        fits = []
        for first in (np.zeros(len(self.gram)), solve(columns.T @ columns, columns.T @ values)):
            left = values - columns @ first
            more, noise, matrix = regress(columns, left, NoiseModel(left, starts(errors, chosen), floor=finest**2))
            fits.append((first + more, noise, matrix))
        self.weights, self.noise, self.matrix = min(fits, key=lambda fit: fit[1].deviance + fit[1].price)

    def columns(self, rows: np.ndarray | slice) -> Array:
        moved = self.errors.driven[rows] - self._mean
        curve = _powers(moved) - np.outer(moved, self._slopes)
        trend = self.errors.rows[rows] / self.errors.rows[-1]
        return np.column_stack([self.errors.gains[rows], self.errors.delays[rows], curve, trend])

    @cached_property
    def unexplained(self) -> Array:
        """(settled rows,): the errors without what a changed response explains. The level and its trend remain."""
        return self.without_response(self.settled)

    def without_response(self, rows: slice) -> Array:
        return self.errors.values[rows] - (self.columns(rows) - self._means)[:, :-1] @ self.weights[:-1]

    @cached_property
    def furthest_level(self) -> float:
        """Of its two halves."""
        return max((float(half.mean()) for half in np.array_split(self.errors.values[self.settled], 2)), key=abs)

    @cached_property
    def covariance(self) -> Array:
        """Of the weights."""
        return self.noise.variance * solve(self.matrix, np.eye(len(self.matrix)))

    def size(self, kind: slice) -> float:
        """The root mean square of what the weights of one kind add to the error, or zero if that may be chance."""
        weights = self.weights[kind]
        sure = weights @ solve(self.covariance[kind, kind], weights) > SURE**2
        return float(np.sqrt(abs(weights @ self.gram[kind, kind] @ weights))) if sure else 0.0

    @property
    def strength_deviation(self) -> float:
        """The standard error of a change of all gains alike."""
        return float(np.sqrt(self.noise.variance / (abs(self.matrix[self.gains, self.gains].sum()) + 1e-200)))

    def effect(self, doubt: float = 0.0) -> float:
        """The root mean square of what the changes add to the error, less `doubt` standard errors of each.

        The changes are first combined into ones that are independent, so an uncertain one hides no other.
        """
        gram, trend = self.gram[:-1, :-1], self.matrix[-1]
        matrix = (self.matrix - np.outer(trend, trend) / (trend[-1] + 1e-200))[:-1, :-1]  # Whatever the trend is.
        sizes = np.sqrt(gram.diagonal()) + 1e-100
        strengths, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
        seen = strengths > 1e-9
        basis = axes[:, seen] / np.sqrt(strengths[seen]) / sizes[:, None]  # Each moves the error by one.
        precisions, axes = np.linalg.eigh(basis.T @ matrix @ basis / self.noise.variance)
        effects = np.abs((basis @ axes).T @ gram @ self.weights[:-1])
        proven = np.maximum(effects - doubt / np.sqrt(precisions.clip(1e-200)), 0)
        return min(float(np.linalg.norm(proven)), self._spread)


def jump(part: Part, row: int) -> float:
    """By how much the level jumps at this `row` of a part, beyond what the noise and the load could do."""
    reach = min(row - part.start, part.stop - row, _CHUNK)
    near = slice(row - reach, row + reach)
    breaks = starts(part.errors, near)
    if np.abs(np.array(breaks[1:]) - reach).min(initial=reach) < FEWEST_ROWS:
        return 0.0  # A load may do anything in a gap.
    values, step = part.without_response(near), np.repeat([-0.5, 0.5], reach)
    size = step @ values / (step @ step)
    values = values - values.mean() - size * step
    (more,), noise, matrix = regress(step[:, None], values, NoiseModel(values, breaks, floor=part.finest**2))
    deviation = np.sqrt(noise.variance / (abs(matrix[0, 0]) + 1e-200))
    return float(np.sign(size + more) * max(abs(size + more) - SURE * deviation, 0))


def _powers(values: Array) -> Array:
    return np.column_stack([values * values, values * values * values])


def _sample(rows: slice) -> np.ndarray:
    if rows.stop - rows.start <= _CHUNKS * _CHUNK:
        return np.arange(rows.start, rows.stop)
    return (np.linspace(rows.start, rows.stop - _CHUNK, _CHUNKS).astype(int)[:, None] + np.arange(_CHUNK)).ravel()


def starts(errors: Errors, chosen: np.ndarray | slice) -> list[int]:
    """Among the `chosen` errors: where a record starts, or a long gap ends."""
    gaps = np.diff(errors.rows[chosen])
    breaks = (gaps > _LONG_GAP * np.median(gaps)) | (np.diff(errors.records[chosen]) > 0)
    return [0, *(np.flatnonzero(breaks) + 1).tolist()]


def parts_of(whole: Part, of_level: float, of_jump: float, of_response: float) -> list[Part]:
    """`whole`, cut where the level moves, the level jumps or the response changes by more than these amounts.

    This is binary segmentation (Scott and Knott, 1974). A change of level shows best in the errors as they are, and a
    change of the response in the innovations of the noise model.
    """
    errors, rows = whole.errors, len(whole.errors.values)
    table = np.column_stack([whole.columns(slice(None)), np.ones(rows), errors.values - whole.level])
    table[:, :-2] -= table[:, :-2].mean(axis=0)
    windows = None if rows <= _CHUNKS * _CHUNK else min(whole.noise.windows, _FEW_WINDOWS)
    noise = NoiseModel(whole.unexplained - whole.level, starts(errors, slice(None)), windows, whole.finest**2)
    edges = np.linspace(0, rows, min(rows // _BLOCK, _MOST_BLOCKS) + 1).astype(int)
    shortest = (
        2 + max(2 * FEWEST_ROWS, min(_SHORTEST * errors.rise, rows // _MOST_PARTS)) // edges[1]
    )  # Each end may yet move by a block.
    plain, white = (_Splitter(each, edges, shortest) for each in (table, noise.whitened(table)))

    cuts: list[int] = []
    waiting = [(0, len(edges) - 1)]
    while waiting and len(cuts) < _MOST_PARTS - 1:
        first, last = waiting.pop(0)
        if last - first < 2 * shortest:
            continue
        for splitter, least in ((plain, of_level), (white, of_response)):
            cut, before, after, evidence = splitter.best(first, last)
            size = min(plain.size(after - before, *side) for side in ((first, cut), (cut, last)))
            row = splitter.row(cut, before, after)
            if evidence > _EVIDENCE and (size > least or (size > of_jump and abs(jump(whole, row)) > of_jump)):
                cuts.append(row)
                waiting += [(first, cut), (cut, last)]
                break
    if not cuts:
        return [whole]
    bounds = itertools.pairwise([0, *sorted(cuts), rows])
    return [Part(errors, start, stop, whole.finest, errors.settling * bool(start)) for start, stop in bounds]


class _Splitter:
    """The least squares of a table's last column on the others, over any range of its blocks of rows."""

    def __init__(self, table: Array, edges: np.ndarray, shortest: int) -> None:
        self.table, self.edges, self.shortest = table, edges, shortest
        grams = [block.T @ block for block in np.split(table, edges[1:-1])]
        self.sums = np.cumsum([np.zeros_like(grams[0]), *grams], axis=0)
        self.ridge = np.diag(1e-9 * self.sums[-1].diagonal()[:-1] + 1e-200)

    def best(self, first: int, last: int) -> tuple[int, Array, Array, float]:
        """The block at which to cut, the weights on each side, and twice the log-likelihood ratio."""
        cuts = np.arange(first + self.shortest, last - self.shortest + 1)
        before, left = self._fit(self.sums[cuts] - self.sums[first])
        after, right = self._fit(self.sums[last] - self.sums[cuts])
        (uncut,) = self._fit((self.sums[last] - self.sums[first])[None])[1]
        best = int(np.argmin(left + right))
        evidence = (self.edges[last] - self.edges[first]) * np.log(uncut / (left + right)[best])
        return int(cuts[best]), before[best], after[best], float(evidence)

    def _fit(self, grams: Array) -> tuple[Array, Array]:
        products = grams[:, :-1, -1]
        weights = np.linalg.solve(grams[:, :-1, :-1] + self.ridge, products[:, :, None])[:, :, 0]
        return weights, (grams[:, -1, -1] - np.sum(weights * products, axis=1)).clip(1e-100)

    def size(self, weights: Array, first: int, last: int) -> float:
        """The root mean square of what `weights` give in these blocks."""
        gram = (self.sums[last] - self.sums[first])[:-1, :-1]
        return float(np.sqrt(abs(weights @ gram @ weights) / (self.edges[last] - self.edges[first])))

    def row(self, cut: int, before: Array, after: Array) -> int:
        """The first row, within a block of the `cut`, from which `after` is the better fit."""
        near = self.table[self.edges[cut - 1] : self.edges[cut + 1]]
        lead = (near[:, -1] - near[:, :-1] @ before) ** 2 - (near[:, -1] - near[:, :-1] @ after) ** 2
        return int(self.edges[cut - 1] + np.argmin(np.r_[0, np.cumsum(lead)]))
