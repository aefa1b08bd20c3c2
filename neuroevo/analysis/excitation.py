"""What a log can tell of each input's effect on an output, whatever the model.

A high fit shows only that a model replays this log. These are the ways in which a log leaves a response open although
it can be replayed, and they cannot be seen in any model's errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from neuroevo.arrays import Array
from neuroevo.data.moves import MOST_MOVES
from neuroevo.estimation.feedback import Coupling, coupling, explained_by_output
from neuroevo.estimation.long_arx import Lagged

_OWN = 0.03  # The share of an input's variance that must be its own, and slower than a sensor's noise.
_MOSTLY = 0.8
_DRIVEN = 0.5
_EDGE = 0.07  # The share of its range by which an input moves in the row of a step.
_LINES = 2  # Sines that show no more than their own frequencies.
_DAILY_LINES, _DAY, _DAY_TOLERANCE = 8, 86_400.0, 0.03
_PADDING = 16  # A sine must be found to a small part of one turn in the whole record.
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Excitation:
    """Inputs are given by their positions."""

    coupling: Coupling
    followers: tuple[int, ...]
    """Results of the output, which a model would read it from."""
    together: tuple[int, ...]
    """Those that the other inputs explain."""
    periods: dict[int, float]
    """In rows, of the inputs that only repeat one cycle. It is infinite for one that only drifts."""


def excitation(records: Sequence[tuple[Array, Array]], sample_time: float | None) -> Excitation:
    """From standardised inputs (rows, inputs) and one output (rows,)."""
    lagged, found = Lagged(records), coupling(records)
    followers, together = [], []
    if lagged.inputs > 1 and len(lagged.now) > 2 * lagged.past.shape[1]:
        by_output, (by_others, borrowed) = explained_by_output(lagged), _explained_by_others(lagged)
        # The output explains a result of it well, and whatever drives the output explains that result too.
        *_, second, best = by_output.argsort().tolist()
        if (
            1 - by_output[best] < min(_OWN, (1 - by_output[second]) / 3, 5 * (1 - by_others[best]))
            and by_others[best] > _DRIVEN
        ):
            followers = [best]
        together = [] if followers else np.flatnonzero(borrowed).tolist()
    return Excitation(found, tuple(followers), tuple(together), _periods([u for u, _ in records], sample_time))


def _nothing_left(signal: Array, rest: Array) -> bool:
    """Whether the `rest` of a signal is only noise. White noise has no covariance with its next row."""
    return bool(rest.var() < (1 - _MOSTLY) * signal.var() and np.mean(rest[1:] * rest[:-1]) < _OWN * signal.var())


def _explained_by_others(lagged: Lagged) -> tuple[Array, np.ndarray]:
    """(inputs,) each: the share that the other inputs explain, now and before, and whether they leave only noise."""
    u = lagged.now[:, :-1]
    columns = np.column_stack([u, lagged.past[:, : lagged.inputs * lagged.windows]])
    columns -= columns.mean(axis=0)
    gram = columns.T @ columns
    precision = np.linalg.inv(gram + 1e-9 * len(u) * np.eye(len(gram)))
    rests = np.empty_like(u)
    for i in range(lagged.inputs):
        # The residuals of some columns on all the others are a block of the precision matrix (Frisch and Waugh).
        own = np.r_[i, lagged.inputs + np.arange(lagged.windows) + i * lagged.windows]
        rests[:, i] = columns @ (precision[:, own] @ np.linalg.inv(precision[np.ix_(own, own)])[:, 0])
    rests *= np.sqrt(len(u) / (len(u) - len(gram) + lagged.windows))
    borrowed = [_nothing_left(signal, rest) for signal, rest in zip(u.T, rests.T, strict=True)]
    return 1 - rests.var(axis=0) / (u.var(axis=0) + 1e-300), np.array(borrowed)


def _periods(records: Sequence[Array], sample_time: float | None) -> dict[int, float]:
    """The inputs that cycle or drift in every record in which they move, and in each alike."""
    periods: dict[int, float] = {}
    for column in range(records[0].shape[1]):
        found: list[float] = []
        for u in sorted(records, key=len, reverse=True):
            if u[:, column].std() > _OWN:
                found.append(_period(u[:, column], sample_time))
                if not np.isclose(found[-1], found[0], rtol=0.2):
                    break
        else:
            periods |= {column: found[0]} if found else {}
    return periods


def _period(signal: Array, sample_time: float | None) -> float:
    """The rows of the strongest cycle, if a trend and a few sines are all of `signal`, and otherwise NaN.

    A cycle of a day may have any shape, as so much else follows the day.
    """
    block = 1 + len(signal) // _MOST_ROWS
    signal = signal[: len(signal) // block * block : block]
    time = np.arange(len(signal))
    columns = [np.ones(len(signal)), time / len(signal)]
    rest, period, lines = _rest(signal, columns), np.inf, _LINES
    while not _nothing_left(signal, rest):
        if len(columns) >= 2 + 2 * lines:
            return np.nan
        size = scipy.fft.next_fast_len(_PADDING * len(signal))
        frequency = max(np.abs(scipy.fft.rfft(rest, size)).argmax(), 1) / size
        columns += [np.sin(2 * np.pi * frequency * time), np.cos(2 * np.pi * frequency * time)]
        rest = _rest(signal, columns)
        if period == np.inf:
            period = block / frequency
            if sample_time and abs(period * sample_time / _DAY - 1) < _DAY_TOLERANCE:
                lines = _DAILY_LINES
    # A step or a staircase is close to a trend and a long sine, but its edges show the plant.
    moves = np.abs(np.diff(signal)) / np.ptp(signal)
    stepped = moves[moves > _EDGE].sum() > _MOSTLY and np.median(moves) < _EDGE / 5
    seldom = period > len(signal) * block / 2.5 or np.sum(moves > _EDGE) <= MOST_MOVES
    return np.nan if stepped and seldom else period


def _rest(signal: Array, columns: list[Array]) -> Array:
    regressors = np.column_stack(columns)
    return signal - regressors @ np.linalg.lstsq(regressors.T @ regressors, regressors.T @ signal)[0]
