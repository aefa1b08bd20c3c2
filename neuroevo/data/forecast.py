"""What an output's past and the inputs foretell of its next reading, fitted so that bad readings cannot sway it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.numerics import lags

ORDER = 4
"""The output's own lags."""
REACH = 200
"""The rows over which a forecast is followed."""
_INPUT_LAGS, _INPUT_WINDOWS, _MOST_WEIGHTS = 48, 12, 200
_BLOCKS, _BLOCK_ROWS = 10, 2_000
_TRIMMINGS, _TRIM = 4, 6.0  # A row is trimmed at this many times the median error.
_WILD = 2.5  # spans from the middle
_USUAL, _ALARM = 0.8, 6.0  # An error is a surprise at this many times that quantile: about 8 standard deviations.
_HARMLESS = 0.03  # spans
_STIRRED, _STIRRED_ROWS = 0.15, 3  # An input moves by this share of its span, and the rows in which that shows.


class Readings(NamedTuple):
    """The rows of one record, scaled by the span of their middle. `y` holds those of its `rows` that were measured."""

    u: Array
    rows: np.ndarray
    y: Array


class Forecast:
    """An ARX model, A(q) y = B(q) u + c + e, over the measured rows, by trimmed least squares.

    It is fitted without the rows that `suspect` marks in each of `known`.
    """

    def __init__(self, known: Sequence[Readings], suspect: Sequence[np.ndarray]) -> None:
        total, inputs = sum(len(each.y) for each in known), known[0].u.shape[1]
        windows = np.clip(min(total // 10, _MOST_WEIGHTS) // inputs, 1, _INPUT_WINDOWS)
        edges = lags.windows(min(_INPUT_LAGS, 1 + total // 10), windows)
        regressors, trusted = [], []
        for (u, rows, y), marked in zip(known, suspect, strict=True):
            of_inputs = lags.means(u, rows + 1, edges).reshape(len(rows), -1)
            of_output = lags.means(y[:, None], np.arange(len(y)), np.arange(1, ORDER + 2))[:, 0]
            regressors.append(np.column_stack([of_output, of_inputs, np.ones(len(y))]))
            trusted.append(~marked & (np.abs(y) < _WILD) & (np.arange(len(y)) > 0))
        weights = _trimmed(np.vstack(regressors), np.concatenate([each.y for each in known]), np.concatenate(trusted))
        self.a = np.r_[1.0, -weights[:ORDER]]
        self.b = np.array([lags.polynomial(each, edges)[1:] for each in weights[ORDER:-1].reshape(inputs, -1)])
        self.constant = weights[-1]
        self.impulse = _impulse_response(self.a)
        """Of 1 / A."""

        errors, stirred = map(np.concatenate, zip(*map(self._errors, known), strict=True))
        sizes, fair = np.abs(errors), ~np.concatenate(suspect)
        self._steps = stirred.mean() < 0.5  # Inputs that always move explain no jump in particular.
        self.alarm = _alarm(sizes[fair & ~stirred])
        # A linear model misses most where the inputs have just moved.
        self._stirred_alarm = max(self.alarm, _alarm(sizes[fair & stirred]))

    def drive(self, u: Array, rows: np.ndarray) -> Array:
        """B(q) u at `rows`, for inputs that were zero before."""
        drive = np.zeros(len(u))
        for signal, b in zip(u.T, self.b, strict=True):
            drive += np.convolve(signal, b)[: len(u)]
        return drive[rows]

    def errors(self, readings: Readings) -> tuple[Array, Array, np.ndarray]:
        """For each measured row: its error, the size above which that is a surprise, and whether an input stepped."""
        errors, stirred = self._errors(readings)
        alarms = np.where(stirred, self._stirred_alarm, self.alarm)
        alarms[: 2 * ORDER] = np.maximum(alarms[: 2 * ORDER], 1.0)  # Their past is a guess.
        return errors, alarms, stirred & self._steps

    def departure(self, errors: Array) -> Array:
        """How far the readings with these `errors` lie from a run that sees none of them."""
        return np.convolve(errors, self.impulse[: len(errors)])[: len(errors)]

    def _errors(self, readings: Readings) -> tuple[Array, np.ndarray]:
        """The errors, and whether an input has just moved, or its move has just arrived."""
        u, rows, y = readings
        start = np.median(y[: 2 * ORDER])
        steady = self.a.sum() * start - self.b.sum(axis=1) @ u[0] - self.constant
        drive = self.drive(u - u[0], rows)
        errors = np.convolve(y - start, self.a)[: len(y)] - drive + steady
        moves = np.zeros(len(y), bool)
        moves[1:] = np.abs(np.diff(drive)) > _HARMLESS / 2
        for signal in u.T:
            moves[1:] |= np.abs(np.diff(signal[rows])) > _STIRRED
        return errors, following(moves, _STIRRED_ROWS)


def following(marked: np.ndarray, rows: int) -> np.ndarray:
    """`marked`, with each mark drawn out to `rows` rows."""
    drawn = marked.copy()
    for shift in range(1, rows if marked.any() else 0):
        drawn[shift:] |= marked[:-shift]
    return drawn


def sampled(known: Sequence[Readings]) -> list[Readings]:
    """Enough of `known` to fit a forecast on, in blocks that are spread over it."""
    total = sum(len(each.y) for each in known)
    if total <= _BLOCKS * _BLOCK_ROWS:
        return list(known)
    blocks = [(each, start) for each in known for start in range(0, len(each.y), _BLOCK_ROWS)]
    kept = []
    for (u, rows, y), start in blocks[:: total // (_BLOCKS * _BLOCK_ROWS)]:
        block = slice(start, start + _BLOCK_ROWS)
        kept.append(Readings(u[rows[start] : rows[block][-1] + 1], rows[block] - rows[start], y[block]))
    return kept


def _trimmed(regressors: Array, targets: Array, trusted: np.ndarray) -> Array:
    """A bad reading spoils the next rows' regressors, so those are left out with it."""
    used = ~following(~trusted, ORDER + 1)
    kept, weights = used, np.zeros(regressors.shape[1])
    for _ in range(_TRIMMINGS):
        if kept.sum() < 2 * len(weights):
            break
        gram = regressors[kept].T @ regressors[kept]
        weights = np.linalg.solve(gram + 1e-9 * kept.sum() * np.eye(len(gram)), regressors[kept].T @ targets[kept])
        sizes = np.abs(targets - regressors @ weights)
        kept = used & ~following(sizes > max(_TRIM * np.median(sizes[used]), _HARMLESS), ORDER + 1)
    return weights


def _alarm(sizes: Array) -> float:
    return max(_ALARM * float(np.quantile(sizes, _USUAL)) if len(sizes) else 0.0, _HARMLESS)


def _impulse_response(a: Array) -> Array:
    response = np.zeros(ORDER + REACH)
    response[ORDER] = 1.0
    for k in range(ORDER + 1, len(response)):
        response[k] = np.clip(-a[:0:-1] @ response[k - ORDER : k], -1e3, 1e3)
    return response[ORDER:]
