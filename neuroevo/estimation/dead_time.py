"""Dead time: find it, and give the members delayed copies of the inputs that have it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.runs import held
from neuroevo.model.delay_line import DelayLine, Delays
from neuroevo.model.member import Member

SHORTEST, LONGEST = 6, 200  # A network's own memory covers what is shorter.
_LAGS = 4
_MOST_ROWS = 8_000
_MOST_INPUTS, _MOST_OUTPUTS = 10, 8
_EVIDENCE = 35.0  # Twice a log-likelihood ratio. Chance alone, over all the delays tried, reaches about 20.


def find(records: Sequence[tuple[Array, Array]]) -> Delays:
    """For each input, the delay at which it serves a short ARX model of (u, y) clearly better than at none."""
    chosen, records = _strongest(records)
    # Holding an output over its gaps makes it look later than it is.
    seen = np.concatenate([~np.isnan(y).all(axis=1) for _, y in records])
    gap = int(np.ceil(1.25 * (np.median(np.diff(np.flatnonzero(seen))) - 1))) if seen.sum() > 1 else 0
    longest = min(LONGEST, max(len(u) for u, _ in records) // 6)
    windows, room = [], _MOST_ROWS
    for u, y in records:
        if len(u) > 2 * (longest + _LAGS) and room > 0:
            windows.append(
                np.lib.stride_tricks.sliding_window_view(np.hstack([u, held(y)]), longest + _LAGS, axis=0)[:room]
            )
            room -= len(windows[-1])
    if longest <= SHORTEST or not windows:
        return ()
    lagged, inputs = np.concatenate(windows)[:, :, ::-1], records[0][0].shape[1]  # (rows, signals, lag)
    spans = np.arange(longest + 1)[:, None] + np.arange(_LAGS)
    delays = []
    for i in range(inputs):
        others = np.delete(lagged[:, :inputs, :SHORTEST], i, axis=1), lagged[:, inputs:, 1 : SHORTEST + 1]
        known = np.hstack([np.ones((len(lagged), 1)), *(part.reshape(len(lagged), -1) for part in others)])
        if len(known) < 3 * known.shape[1]:
            break
        basis = np.linalg.qr(known)[0]
        errors, news = (part - basis @ (basis.T @ part) for part in (lagged[:, inputs:, 0], lagged[:, i]))
        gram, products = news.T @ news + 1e-9 * len(news) * np.eye(news.shape[1]), news.T @ errors
        solved = np.linalg.solve(gram[spans[:, :, None], spans[:, None]], products[spans])
        left = np.sum(errors**2, axis=0) - np.sum(solved * products[spans], axis=1)  # (delays, outputs)
        left = np.maximum(left, 1e-12 * len(errors))
        gains = np.log(left[:SHORTEST].min(axis=0) / left).max(axis=1)
        # On a long record chance is easy to beat, so the delay must also explain a real share.
        if gains.max() > max(0.05, _EVIDENCE / len(errors)):
            delays.append((int(chosen[i]), max(int(gains.argmax()) - 1 - gap, 1)))
    return tuple(delays)


def _strongest(records: Sequence[tuple[Array, Array]]) -> tuple[np.ndarray, Sequence[tuple[Array, Array]]]:
    """Of many signals, a few outputs, and the inputs whose changes theirs follow most closely, with their positions."""
    u, y = max(records, key=lambda record: len(record[0]))
    inputs, outputs = np.arange(u.shape[1]), slice(None, None, -(-y.shape[1] // _MOST_OUTPUTS))
    if len(inputs) > _MOST_INPUTS:
        causes, effects = (np.diff(each[:_MOST_ROWS], axis=0) for each in (u, held(y[:, outputs])))
        lags = range(min(LONGEST, len(causes)))
        late = np.hstack([np.pad(effects[lag:], ((0, lag), (0, 0))) for lag in lags])
        strengths = np.abs(causes.T @ late).max(axis=1) / (causes.std(axis=0) + 1e-300)
        inputs = np.sort(strengths.argsort()[-_MOST_INPUTS:])
    return inputs, [(u[:, inputs], y[:, outputs]) for u, y in records]


def delayed(u: Array, delays: Delays) -> Array:
    """A column for each of `delays`, from a line that starts at zero."""
    line = DelayLine(delays)
    return line.run(np.zeros(line.size), u)


def built_in(member: Member, delays: Delays) -> Member:
    """A member that was trained on `delayed` inputs, as one that delays the plain ones in linear units.

    That is for dead times of its own. Those that all members share belong in the model's delay line.
    """
    if not any(delay for _, delay in delays):
        return member
    units, inputs = member.units, 1 + max(i for i, _ in delays)
    longest = [max(delay for j, delay in delays if j == i) for i in range(inputs)]
    # A register's units hold u(k) to u(k - delay). The weights see them a step later than the readout does.
    firsts = units + np.cumsum([0] + [delay + (delay > 0) for delay in longest])
    size = firsts[-1]
    to_weights = [firsts[i] + delay - 1 if delay else size + i for i, delay in delays]
    to_readout = [firsts[i] + delay if delay else size + i for i, delay in delays]
    rest = size + inputs + np.arange(1 + member.outputs)
    weights, readout = np.zeros((size, rest[-1] + 1)), np.zeros((member.outputs, rest[0] + 1))
    weights[:units, np.r_[:units, to_weights, rest]] = member.weights
    readout[:, np.r_[:units, to_readout, rest[0]]] = member.readout
    for i in range(inputs):
        shift_register(weights, firsts[i], firsts[i + 1] - firsts[i], size + i, 1)
    added = np.ones(size - units)
    leak, linear = np.r_[member.leak, added], np.r_[member.linear, added > 0]
    return replace(
        member, weights=weights, leak=leak, linear=linear, readout=readout, ridge=None, dead_time=max(longest)
    )


def shift_register(weights: Array, first: int, length: int, source: int, signals: int) -> None:
    """Make `length` units from `first` on hold the `signals` columns at `source`, then older and older ones."""
    index = np.arange(length)
    weights[first + index, np.where(index < signals, source, first - signals) + index] = 1.0
