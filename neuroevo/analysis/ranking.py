"""Rank many signals as inputs for one output, by forward selection of ARX terms.

A signal counts by what its past adds to the output's own past, and to the signals chosen before it (Granger's test,
with Schwarz's penalty). A log may be sampled far faster than its plant moves, so this is done on block means of
several lengths, and the length with the most evidence leads.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation import feedback

OWN_LAGS = 5
LAGS = 16
"""Of an input, in blocks. A longer delay shows in longer blocks."""
WINDOW = 3
"""The neighbouring lags that are tried together."""
COARSER = 3
"""Each block is this many of the one before."""
FEWEST_BLOCKS = 150
FEWEST_ROWS = 60
MOST_EQUATIONS = 6000
MOST_RIVALS = 40
"""The signals that go into the selection, of those that explain most on their own."""
MOST_CHOSEN = 8
LEAST_SHARE = 0.01
"""Of the one-step error, below which a signal is not worth having even if it is certain."""
FOLLOWING = 2
"""A signal follows the output if the output's past tells this many times more of it than the other way round."""
ALIKE = 0.95
"""The correlation from which two signals move together."""
COPY = 0.99
"""The correlation with the output from which a signal that does not lead it is another reading of it."""
RIDGE = 1e-9


@dataclass(frozen=True)
class Rank:
    """The signal at `position`, and the `share` of the one-step error that it removes after a `delay` in rows.

    For a signal that is `chosen`, that is beside the other chosen ones, and else on its own. It may be `like` one
    of higher rank, or `follow` the output.
    """

    position: int
    share: float
    delay: int
    chosen: bool = False
    follows: bool = False
    like: int | None = None


@dataclass(frozen=True)
class _Term:
    position: int
    lag: int
    gain: float  # The logarithm of the ratio of squared errors without and with it, less the penalty.


class _Scale:
    """The signals as means of `length` rows. Row 0 of `blocks` (signals + 1, blocks) is the output."""

    def __init__(self, length: int, blocks: Array, usable: np.ndarray, records: np.ndarray) -> None:
        self.length, self.blocks, self.usable, self.records = length, blocks, usable, records
        self.reach = min(LAGS, max(WINDOW + OWN_LAGS, len(usable) // 12))
        whole = records[self.reach :] == records[: -self.reach]
        targets = self.reach + np.flatnonzero(whole & usable[self.reach :])
        if len(targets) > MOST_EQUATIONS:
            # Half are where the output moves most, since a month of rest would drown an hour of tests.
            moves = np.abs(blocks[0, targets] - blocks[0, targets - OWN_LAGS])
            busy = np.argpartition(-moves, MOST_EQUATIONS // 2)[: MOST_EQUATIONS // 2]
            targets = targets[np.union1d(busy, np.arange(0, len(targets), 2 * len(targets) // MOST_EQUATIONS))]
        self.targets = targets
        self.penalty = (WINDOW * np.log(len(targets) + 1) + 2 * np.log(LAGS * len(blocks))) / max(len(targets), 1)

    @functools.cached_property
    def busiest(self) -> slice:
        """The consecutive blocks that hold most of the equations."""
        within = np.searchsorted(self.targets, self.targets + MOST_EQUATIONS) - np.arange(len(self.targets))
        first = int(self.targets[within.argmax()]) - self.reach
        return slice(first, first + MOST_EQUATIONS)

    def coarser(self) -> "_Scale":
        count = len(self.usable) // COARSER
        kept = count * COARSER
        blocks = sum(self.blocks[:, i:kept:COARSER] for i in range(COARSER)) / COARSER
        usable = np.count_nonzero(self.usable[:kept].reshape(count, COARSER), axis=1) > 0
        return _Scale(self.length * COARSER, np.asarray(blocks), usable, self.records[:kept:COARSER])

    def lagged(self, signal: int, lags: Sequence[int]) -> Array:
        """(equations, lags), each with a mean of zero."""
        columns = self.blocks[signal, self.targets[:, None] - np.array(lags)]
        return columns - columns.mean(axis=0)

    def terms(self, target: int, sources: Sequence[int], at_once: Collection[int] = ()) -> "_Regression":
        """The regression of `target` on the past of `sources`, and on the present of those that may act `at_once`."""
        lags = range(0 if at_once else 1, self.reach + 1)
        parts = [self.lagged(source, lags) for source in sources]
        for source, part in zip(sources, parts, strict=True):
            if at_once and source not in at_once:
                part[:, 0] = 0
        columns = np.hstack([self.lagged(target, range(OWN_LAGS + 1)), *parts])
        return _Regression(columns.T @ columns, sources, lags, self.penalty)


class _Regression:
    """A Gram matrix of the target, its own past, and then the `lags` of each source."""

    def __init__(self, gram: Array, sources: Sequence[int], lags: range, penalty: float) -> None:
        self.sources, self.lags, self.penalty = list(sources), lags, penalty
        self.floor = RIDGE * gram.diagonal() + np.finfo(float).tiny
        self.gram = self.without(gram, np.arange(1, OWN_LAGS + 1))

    def without(self, gram: Array, columns: np.ndarray) -> Array:
        """The Gram matrix of what is left once `columns` are regressed out."""
        block = gram[np.ix_(columns, columns)] + np.diag(self.floor[columns])
        return gram - gram[:, columns] @ np.linalg.solve(block, gram[columns])

    def columns(self, term: _Term) -> np.ndarray:
        """A chosen signal gets more lags than it was tried with, so that no other is chosen for its tail."""
        first = OWN_LAGS + 1 + self.sources.index(term.position) * len(self.lags)
        lag = term.lag - self.lags[0]
        return first + np.arange(max(0, lag - 1), min(len(self.lags), lag + WINDOW + OWN_LAGS))

    def best(self, gram: Array, sources: Sequence[int]) -> list[_Term]:
        """The best window of each source."""
        starts = np.array([OWN_LAGS + 1 + self.sources.index(source) * len(self.lags) for source in sources])
        windows = starts[:, None, None] + np.arange(len(self.lags) - WINDOW + 1)[:, None] + np.arange(WINDOW)
        blocks = gram[windows[..., :, None], windows[..., None, :]] + self.floor[windows][..., None] * np.eye(WINDOW)
        cross = gram[0, windows]
        explained = np.sum(cross * np.linalg.solve(blocks, cross[..., None])[..., 0], axis=-1)
        error = max(gram[0, 0], 0) + self.floor[0]
        gains = np.log(error / (np.maximum(error - explained, 0) + self.floor[0]))
        # Windows that start before the response does are as good, so the last of the best tells the delay.
        near_best = gains >= gains.max(axis=1, keepdims=True) * 0.9
        lasts = near_best.shape[1] - 1 - near_best[:, ::-1].argmax(axis=1)
        return [
            _Term(source, self.lags[last], float(row.max() - self.penalty))
            for source, last, row in zip(sources, lasts, gains, strict=True)
        ]

    def select(self) -> list[_Term]:
        """Add the best source while one is worth it, then judge each beside all the others."""
        chosen: list[_Term] = []
        gram = self.gram
        while len(chosen) < min(MOST_CHOSEN, len(self.sources)):
            rest = [source for source in self.sources if all(term.position != source for term in chosen)]
            term = max(self.best(gram, rest), key=lambda term: term.gain)
            if term.gain < LEAST_SHARE:
                break
            chosen.append(term)
            gram = self.without(gram, self.columns(term))
        while chosen:
            judged = [self._beside_others(term, chosen) for term in chosen]
            worst = min(judged, key=lambda term: term.gain)
            if worst.gain >= LEAST_SHARE:
                return judged
            chosen = [term for term in chosen if term.position != worst.position]
        return []

    def _beside_others(self, term: _Term, chosen: list[_Term]) -> _Term:
        others = [self.columns(other) for other in chosen if other is not term]
        gram = self.without(self.gram, np.concatenate(others)) if others else self.gram
        return self.best(gram, [term.position])[0]


def _scales(output: Array, signals: Sequence[Array], records: np.ndarray) -> Iterator[_Scale]:
    measured = np.isfinite(output)
    rows = np.arange(len(output))
    blocks = np.empty((len(signals) + 1, len(output)))
    for block, signal in zip(blocks, [np.interp(rows, rows[measured], output[measured]), *signals], strict=True):
        # A wild reading would decide every regression that it is in.
        low, high = np.quantile(signal[:: len(signal) // 10_000 + 1], [0.002, 0.998])
        margin = high - low if high > low else np.inf
        np.clip(signal, low - margin, high + margin, out=block)
    scale = _Scale(1, blocks, measured, records)
    while len(scale.targets) >= (FEWEST_BLOCKS if scale.length > 1 else FEWEST_ROWS - LAGS):
        yield scale
        scale = scale.coarser()


def rank_inputs(output: Array, signals: Sequence[Array], records: np.ndarray) -> list[Rank]:
    """The `signals` (rows,) from the best input for `output` to the worst, or none if the rows are too few.

    `output` is NaN where it was not measured. `records` (rows,) numbers the record of each row.
    """
    scales = list(_scales(output, signals, records)) if signals else []
    if not scales:
        return []
    everyone = range(1, len(signals) + 1)
    alone = {i: _strongest(scales, 0, i) for i in everyone}
    followers = {i for i in everyone if _is_result(scales, i, alone[i][1].gain)}
    rivals = sorted(set(everyone) - followers, key=lambda i: -alone[i][1].gain)[:MOST_RIVALS]
    # A controller's output is an input all the same, but only by its past. Another may act within its own row.
    answers = {i for i in rivals if _is_controlled(scales[0], i)}
    followers |= answers
    at_once = {scales[0]: set(rivals) - answers}
    selections = {scale: scale.terms(0, rivals, at_once.get(scale, ())).select() for scale in scales if rivals}
    leading = sorted(selections, key=lambda scale: -len(scale.targets) * sum(term.gain for term in selections[scale]))
    lead = leading[0] if leading else scales[0]
    alike = _alike(lead)
    chosen: dict[int, tuple[_Scale, _Term]] = {}
    for scale in leading:
        for term in sorted(selections[scale], key=lambda term: -term.gain):
            # Of two that move together, a model could not tell which one acts.
            if (scale is lead or _is_sure(scale, term)) and not alike[term.position, list(chosen)].any():
                chosen.setdefault(term.position, (scale, term))
    order = sorted(chosen, key=lambda i: (chosen[i][0] is not lead, -chosen[i][1].gain))
    order += sorted(set(everyone) - chosen.keys(), key=lambda i: (i in followers - answers, -alone[i][1].gain))
    ranks = []
    for place, i in enumerate(order):
        scale, term = chosen.get(i, alone[i])
        like = next((other - 1 for other in order[:place] if alike[i, other]), None)
        delay = _delay(scale, term, selections)
        ranks.append(Rank(i - 1, 1 - float(np.exp(-max(term.gain, 0))), delay, i in chosen, i in followers, like))
    return ranks


def _strongest(scales: list[_Scale], target: int, source: int) -> tuple[_Scale, _Term]:
    """Where the past of `source` alone tells most of `target`."""
    regressions = {scale: scale.terms(target, [source]) for scale in scales}
    found = [(scale, regression.best(regression.gram, [source])[0]) for scale, regression in regressions.items()]
    return max(found, key=lambda pair: pair[1].gain)


def _is_result(scales: list[_Scale], signal: int, leading: float) -> bool:
    """Whether it comes after the output and tells little of it. `feedback` takes the inputs as given."""
    following = _strongest(scales, signal, 0)[1].gain
    if following > max(FOLLOWING * leading, 5 * LEAST_SHARE):
        return True
    middle = scales[len(scales) // 2]
    return bool(_alike(middle, [0, signal], COPY)[0, 1] and FOLLOWING * following >= leading)


def _is_controlled(scale: _Scale, signal: int) -> bool:
    """Whether the signal answers the output in a loop, as `identify` will judge it."""
    u, y = ((each - each.mean()) / (each.std() + 1e-300) for each in scale.blocks[[signal, 0], scale.busiest])
    y[~scale.usable[scale.busiest]] = np.nan
    starts = np.flatnonzero(np.diff(scale.records[scale.busiest])) + 1
    records = zip(np.split(u[:, None], starts), np.split(y, starts), strict=True)
    return bool(feedback.coupling(list(records)).closed[0])


def _alike(scale: _Scale, signals: Sequence[int] | None = None, least: float = ALIKE) -> np.ndarray:
    """(signals, signals): true for those that move together."""
    blocks = (
        scale.blocks[:, scale.targets] if signals is None else scale.blocks[np.array(signals)[:, None], scale.targets]
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.abs(np.corrcoef(blocks)) > least


def _is_sure(scale: _Scale, term: _Term) -> bool:
    """Trying many block lengths gives chance many tries, so a signal that only another length finds needs more."""
    return term.gain > max(scale.penalty, 5 * LEAST_SHARE)


def _delay(scale: _Scale, term: _Term, selections: dict[_Scale, list[_Term]]) -> int:
    """In rows, from the shortest blocks that agree with those in which the signal was chosen."""
    delay = term.lag * scale.length
    for finer, terms in selections.items():
        for other in terms:
            agrees = abs(other.lag * finer.length - delay) <= 2 * scale.length
            if other.position == term.position and finer.length < scale.length and agrees:
                return other.lag * finer.length
    return delay
