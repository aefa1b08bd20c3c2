"""Evolve the inputs a block of moves at a time, each for what the model's own log and the earlier blocks leave open.

The genes of a move are its level and its length. A block only counts as safe if the outputs also keep their limits
while the inputs go back to their start after it, so there is always a safe way on.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.designing.forecast import Prediction
from neuroevo.designing.ground import Ground, Outcome
from neuroevo.designing.information import Information
from neuroevo.designing.plain import random_steps
from neuroevo.errors import InputError
from neuroevo.search.minimizing import minimize

_MOVES, _FEWEST_MOVES = 10, 6  # in a block, of the slowest input
_LENGTH, _SHORTEST = 1.8, 0.4  # time constants in a move: on average, and at least
_EVOLVED, _MOST_EVOLVED = 4, 12  # Later blocks repeat the first few, as long as one of those is safe.
_BEYOND = 0.3  # The share of a gene's range, at each end, that stands for the end of the input's range.
_SHRINKING = (1.0, 0.95, 0.85, 0.7, 0.5, 0.3, 0.15, 0.0)
_SEARCHED_MEMBERS = 8
_POPULATION = 16
_USE_MOVES = 150
_NOISE = 0.005, 0.05, 0.3  # As shares of an output's swing: the least, a guess, and the most.
_ASTRAY, _NEAR = 0.5, 0.3  # A block that leaves an integrator where it found it can be repeated.
_SWINGS, _IDLE = 5.0, 0.1  # With fewer ranges of travel, the log would be a step test, which shows no curve.
_UNSAFE = 5.0  # More than any block gains.


class Evolution:
    """Signals are (rows, levers) of quanta."""

    def __init__(self, ground: Ground, seed: int) -> None:
        self.ground, self.levers, self.seed = ground, ground.levers, seed
        self.moved = [i for i, lever in enumerate(self.levers) if lever.moves]
        self.lags = ground.lags.max(axis=1)
        self.lengths = np.array(
            [max(_LENGTH * lag + each.travel / 2, each.hold) for lag, each in zip(self.lags, self.levers, strict=True)]
        )
        self.searched = ground.forecast(_SEARCHED_MEMBERS)
        self.whole = ground.forecast() if ground.is_bounded else None
        self.past = ground.start[None]
        rng = np.random.default_rng(seed)
        self.informations = self._informations(rng)

    def signal(self, rows: int, options: Mapping[str, Any]) -> np.ndarray:
        """`options` are those of `minimize`."""
        hold, slowest = max(self.levers[i].hold for i in self.moved), self.lengths[self.moved].max()
        rest = max(hold, min(int(self.lags[self.moved].max()), rows // 20))
        count = max(round((rows - rest) / (_MOVES * slowest)), 1)
        sizes = np.diff(np.linspace(rest, rows, count + 1).astype(int)).tolist()
        moves = [self._moves(i, min(sizes)) for i in self.moved]
        blocks = [self._keep(self.past.repeat(rest, axis=0))]
        winners: list[Array] = []
        for number, size in enumerate(sizes):
            turn = number % max(len(winners), 1)
            earlier = [*winners[turn:], *winners[:turn]] if number >= _EVOLVED else []
            block = self._safe(earlier, size, moves, _SHRINKING[:3])
            if learn := block is None and len(winners) < _MOST_EVOLVED:
                winners.append(self._evolved(size, moves, number, options))
            if block is None:
                block = self._safe(winners[::-1], size, moves, _SHRINKING)
            if block is None:
                raise InputError(
                    "The outputs leave their limits even when the inputs go back to their start, as one does that "
                    "drifts. Widen those limits, give another start, or ask for fewer rows."
                )
            blocks.append(self._keep(block, learn))
        return np.vstack(blocks)

    def _moves(self, column: int, size: int) -> int:
        wanted = np.clip(round(size / self.lengths[column]), _FEWEST_MOVES, 3 * _MOVES)
        return min(int(wanted), size // self.levers[column].hold)

    def _evolved(self, size: int, moves: Sequence[int], number: int, options: Mapping[str, Any]) -> Array:
        names = [f"gene {i}" for i in range(2 * sum(moves))]

        def loss(genes: Mapping[str, float]) -> float:
            return self._loss(self._block(np.array([genes[name] for name in names]), size, moves))

        seed = int(np.random.default_rng([self.seed, number]).integers(2**32))
        space = dict.fromkeys(names, (0.0, 1.0))
        best = minimize(loss, space, population=_POPULATION, seed=seed, progress=False, **options).best_params
        return np.array([best[name] for name in names])

    def _block(self, genes: Array, size: int, moves: Sequence[int], amplitude: float = 1.0) -> np.ndarray:
        block = np.tile(self.ground.start, (size, 1))
        for i, own in zip(self.moved, np.split(genes, 2 * np.cumsum(moves)[:-1]), strict=True):
            lever, (levels, weights), start = self.levers[i], own.reshape(2, -1), self.ground.start[i]
            targets = lever.at((levels - _BEYOND) / (1 - 2 * _BEYOND))
            targets = start + np.rint(amplitude * (targets - start)).astype(int)
            lengths = lever.lengths(weights + 0.01, size, int(_SHORTEST * self.lags[i]))
            block[:, i] = lever.signal(int(self.past[-1, i]), targets, lengths)
        return block

    def _loss(self, block: np.ndarray) -> float:
        prediction, excess, astray = self.ground.tried(self.searched, block) if self.searched else Outcome()
        losses = [each.loss(gram) for each, gram in zip(self.informations, self._grams(block, prediction), strict=True)]
        swings = np.abs(np.diff(self._scaled(np.vstack([self.past[-1], block])), axis=0)).sum(axis=0) / 2
        idle = np.maximum(_SWINGS * len(block) / self.ground.rows - swings, 0).mean()
        return (
            float(np.mean(losses) + _IDLE * idle) + _ASTRAY * astray + (_UNSAFE * (1 + excess) if excess > 0 else 0.0)
        )

    def _grams(self, block: np.ndarray, prediction: Prediction | None) -> list[Array]:
        x = self._scaled(np.vstack([self.past, block]))
        return [each.gram(x, prediction, len(self.past)) for each in self.informations]

    def _safe(
        self, candidates: Sequence[Array], size: int, moves: Sequence[int], amplitudes: Sequence[float]
    ) -> np.ndarray | None:
        """The first of the `candidates` that the whole model allows, at the largest of the `amplitudes`."""
        for amplitude in amplitudes:
            safe = []
            for genes in candidates:
                block = self._block(genes, size, moves, amplitude)
                _, excess, astray = self.ground.tried(self.whole, block) if self.whole else Outcome()
                if excess <= 0 and astray < _NEAR:
                    return block
                safe += [(astray, block)] * (excess <= 0)
            if safe:
                return min(safe, key=lambda pair: pair[0])[1]
        return None

    def _keep(self, block: np.ndarray, learn: bool = True) -> np.ndarray:
        u = self.ground.inputs(block)
        if self.whole:
            self.whole.run(u, keep=True)
        if learn:
            prediction = self.searched.run(u, keep=True) if self.searched else None
            for each, gram in zip(self.informations, self._grams(block, prediction), strict=True):
                each.known = each.known + gram
        self.past = np.vstack([self.past, block])[-int(4 * self.lags[self.moved].max()) - 1 :]
        return block

    def _scaled(self, signal: np.ndarray) -> Array:
        low, high = np.array([[self.levers[i].low, self.levers[i].high] for i in self.moved]).T
        return (signal[:, self.moved] - low) * (2 / (high - low)) - 1

    def _informations(self, rng: np.random.Generator) -> list[Information]:
        """For each output, with the use to which the model will be put, and with what its own log has shown."""
        ground, model = self.ground, self.ground.model
        rows = int(_USE_MOVES * _LENGTH * self.lags[self.moved].max())
        use = np.column_stack([random_steps(*pair, rows, rng) for pair in zip(self.levers, self.lags, strict=True)])
        seen = ground.as_before(use)
        run, before = (self.searched.run(ground.inputs(each)) if self.searched else None for each in (use, seen))
        used = None if run is None or ground.pace.integrates.any() else np.all(run.excess(ground.bounds) < 0, axis=1)
        used = used if used is not None and used.mean() > 0.05 else None

        found = []
        for i in range(len(model.outputs)):
            least, noise, most = _NOISE
            middle, swing = 0.0, 1.0
            if run is not None:
                low, high = np.quantile(run.mean[slice(None) if used is None else used, i], [0.01, 0.99])
                middle, swing = (low + high) / 2, max((high - low) / 2, model.residual_scale[i], 1e-100)
                noise = float(np.clip(model.residual_scale[i] / swing, least, most))
            each = Information(ground.lags[self.moved, i], i, middle, swing, noise * swing)
            each.use = each.gram(self._scaled(use), run, used=used)
            each.use /= each.use[0, 0]
            each.use[1] = each.use[:, 1] = 0.0  # A trend only hides the response.
            each.known = each.gram(self._scaled(seen), before) * ground.rows_known(i) / rows
            found.append(each)
        return found
