"""Steps that need no model: several levels, each held for about a few time constants."""

from collections.abc import Sequence

import numpy as np

from neuroevo.designing.lever import Lever

_LEVELS = np.array([0.0, 0.25, 0.5, 0.75, 1.0])
_HOLDS = np.array([0.6, 1.0, 2.0, 3.0, 4.0])  # time constants
_FEWEST_MOVES = 8
_DRAWS, _DRAWN_ROWS = 40, 20_000


def plain_steps(levers: Sequence[Lever], start: np.ndarray, lag: float, rows: int, seed: int) -> np.ndarray:
    """(rows, levers) of quanta. Of some draws, it takes the one whose inputs are the least alike."""
    rng = np.random.default_rng(seed)
    moved = [i for i, lever in enumerate(levers) if lever.moves]
    rest = max(*(levers[i].hold for i in moved), min(int(lag), rows // 20))

    def draw() -> np.ndarray:
        signal = np.tile(start, (rows, 1))
        for i in moved:
            signal[rest:, i] = _staircase(levers[i], int(start[i]), lag, rows - rest, rng)
        return signal

    def likeness(signal: np.ndarray) -> float:
        moving = signal[:, moved][:, np.ptp(signal[:, moved], axis=0) > 0]
        return -np.linalg.slogdet(np.corrcoef(moving.T))[1] if moving.shape[1] == len(moved) else np.inf

    # Long signals are unlike each other by chance.
    return min((draw() for _ in range(_DRAWS)), key=likeness) if moved[1:] and rows < _DRAWN_ROWS else draw()


def _staircase(lever: Lever, start: int, lag: float, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Each round has every level and every length of hold once, and no level follows itself."""
    usual = max(_HOLDS.mean() * lag + lever.travel / 2, 1.5 * lever.hold, 3)
    count = min(max(int(rows / usual), _FEWEST_MOVES), rows // lever.hold)
    levels, targets = np.unique(lever.at(_LEVELS)), [start]
    while len(targets) <= count:
        turn = rng.permutation(levels)
        targets += (turn[::-1] if turn[0] == targets[-1] else turn).tolist()
    weights = rng.permuted(np.tile(_HOLDS, (count // len(_HOLDS) + 1, 1)), axis=1).ravel()[:count]
    return lever.signal(start, np.array(targets[1 : count + 1]), lever.lengths(weights, rows))


def random_steps(lever: Lever, lag: float, rows: int, rng: np.random.Generator) -> np.ndarray:
    """(rows,) quanta as in ordinary use: any levels, each for one to three time constants."""
    lengths = np.ceil(lag * rng.uniform(1, 3, int(rows / lag) + 1)).astype(int)
    return np.repeat(lever.at(rng.random(len(lengths))), lengths)[:rows]
