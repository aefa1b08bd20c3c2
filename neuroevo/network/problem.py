"""Train members on a dataset's estimation rows, and score them on rows left out."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import Segment
from neuroevo.data.scaling import Scaling
from neuroevo.network import reservoir
from neuroevo.network.member import Member, settled
from neuroevo.network.readout import Pseudoinverse, Ridge
from neuroevo.network.simd import padded

ALWAYS_TRAINED = -1


@dataclass(frozen=True)
class Scoring:
    """How a recipe prepares the data and judges a network."""

    scaling: Callable[[Array], Scaling]
    folds: int = 1
    """1 scores the validation rows. More cross-validate over all estimation rows, and then refit on them all."""
    clamp: float = np.inf
    """Outputs stay within this many times their estimation range, about its middle."""
    settle: int = 0
    """A run first holds its first row for this many steps."""
    balanced: bool = False
    """Weigh the outputs' errors as scaled, so that their units do not matter."""


class Piece(NamedTuple):
    """Rows [start, stop) of a run, and the fold that leaves them out."""

    start: int
    stop: int
    fold: int
    validation: bool


@dataclass(frozen=True, eq=False)
class Run:
    """Unbroken scaled rows, which a network starts on from its zero state. Rows in no piece are warm-up."""

    u: Array
    y: Array
    fed: Array
    """`y` as training feeds it back: a missing value holds the one before."""
    pieces: tuple[Piece, ...]


@dataclass(frozen=True, eq=False)
class Selection:
    """Trained members whose outputs are averaged, and how they did on rows left out."""

    members: tuple[Member, ...]
    shares: Array
    """(members, outputs): each column sums to one."""
    held_out: Array
    """The scaled free run on the rows of `Problem.targets`, by members that were not trained on them."""

    @staticmethod
    def mix(parts: Sequence["Selection"], shares: Array | None = None) -> "Selection":
        """The mean of `parts`, or their sum weighted by `shares` (parts, outputs)."""
        if shares is None:
            shares = np.full((len(parts), parts[0].shares.shape[1]), 1 / len(parts))
        used = [(part, share) for part, share in zip(parts, shares, strict=True) if share.any()]
        return Selection(
            tuple(member for part, _ in used for member in part.members),
            np.vstack([part.shares * share for part, share in used]),
            np.sum([part.held_out * share for part, share in used], axis=0),
        )


class Problem:
    """The objective of both stages. It holds no test row, and can be sent to a worker."""

    def __init__(self, data: Dataset, scoring: Scoring) -> None:
        self.scoring = scoring
        self.inputs, self.outputs = len(data.inputs), len(data.outputs)
        groups = _pieces(data, scoring.folds)
        spans = [
            (data.records[r], slice(first, first + pieces[-1].stop)) for (r, first), pieces in groups.items()
        ]
        u = np.concatenate([record.u[rows] for record, rows in spans])
        y = np.concatenate([record.y[rows] for record, rows in spans])
        self.input_scaling, self.output_scaling = scoring.scaling(u), scoring.scaling(y)
        self.input_range = np.array([u.min(axis=0), u.max(axis=0)])
        low, high = self.output_scaling.apply(np.array([np.nanmin(y, axis=0), np.nanmax(y, axis=0)]))
        self.clamp = (low + high) / 2 + np.outer([-0.5, 0.5], np.maximum(high - low, 1e-9)) * scoring.clamp
        self.runs = tuple(
            self._run(record.u[rows], record.y[rows], pieces)
            for (record, rows), pieces in zip(spans, groups.values(), strict=True)
        )
        self.scored = [
            (run, piece) for run in self.runs for piece in run.pieces if piece.fold != ALWAYS_TRAINED
        ]
        self.targets = np.concatenate([run.y[piece.start : piece.stop] for run, piece in self.scored])
        """The scaled outputs of the scored pieces, end to end."""
        self.validation_rows = np.repeat(
            [piece.validation for _, piece in self.scored],
            [piece.stop - piece.start for _, piece in self.scored],
        )
        # Outputs that are missing on the same rows share one least-squares problem.
        patterns = defaultdict(list)
        for output in range(self.outputs):
            patterns[np.isnan(y[:, output]).tobytes()].append(output)
        self._output_groups = list(patterns.values())
        self._counts = np.maximum(np.sum(~np.isnan(self.targets), axis=0), 1)
        span = self.output_scaling.span
        self._weights = (np.full_like(span, span.mean()) if scoring.balanced else span) / self.outputs

    def _run(self, u: Array, y: Array, pieces: list[Piece]) -> Run:
        shift = self.scoring.settle
        u, y = settled(self.input_scaling.apply(u), shift), settled(self.output_scaling.apply(y), shift)
        moved = tuple(piece._replace(start=piece.start + shift, stop=piece.stop + shift) for piece in pieces)
        return Run(u, y, _held(y), moved)

    def draw(self, hyperparameters: Mapping[str, Any], rng: np.random.Generator) -> Member:
        """A random, untrained network."""
        return reservoir.draw(hyperparameters, self.inputs, self.clamp, rng)

    def mean_squares(self, held_out: Array) -> Array:
        """(outputs,): the scaled mean squared error of a run over `targets`, without the missing ones."""
        return np.fmax((held_out - self.targets) ** 2, 0.0).sum(axis=0) / self._counts

    def error(self, held_out: Array) -> float:
        """The RMSE of a run over `targets`, in data units and averaged over the outputs (eq. 75)."""
        finite = np.abs(held_out).max() < 1e100
        return float(np.sqrt(self.mean_squares(held_out)) @ self._weights) if finite else np.inf

    def score(self, member: Member) -> float:
        """The free-run error on rows left out, once the readout is trained. Never NaN."""
        return self.error(self._held_out(member, *self._observe(member)))

    def train(self, member: Member) -> Selection:
        """The member with its readout trained."""
        sums, starts = self._observe(member)
        trained = self._fitted(member, sums, without=None)
        return Selection((trained,), np.ones((1, self.outputs)), self._held_out(member, sums, starts))

    def _observe(self, member: Member) -> tuple[list[dict[int, Array]], list[Array]]:
        """Run with measured feedback. Returns each output group's sums by fold, and each scored piece's first state."""
        add, width = _solver(member).add, member.packed.shape[1]
        sums: list[dict[int, Array]] = [
            defaultdict(lambda: padded(width, width)) for _ in self._output_groups
        ]
        starts = []
        for run in self.runs:
            state, at = member.zero_state(), 0
            for start, stop, fold, _ in run.pieces:
                if at < start:
                    member.run(state, run.u[at:start], run.fed[at:start])
                at = start
                if fold != ALWAYS_TRAINED:
                    starts.append(state.copy())
                    if self.scoring.folds == 1:
                        continue
                at = stop
                for rows, states in member.blocks(state, run.u[start:stop], run.fed[start:stop]):
                    for group, by_fold in zip(self._output_groups, sums, strict=True):
                        seen = (
                            slice(None) if run.fed is run.y else ~np.isnan(run.y[start:stop][rows, group[0]])
                        )
                        add(by_fold[fold], states[seen].copy() if len(sums) > 1 else states[seen])
        return sums, starts

    def _fitted(self, member: Member, sums: list[dict[int, Array]], without: int | None) -> Member:
        readout = np.empty_like(member.readout)
        for group, by_fold in zip(self._output_groups, sums, strict=True):
            kept = [value for fold, value in by_fold.items() if fold != without]
            readout[group] = _solver(member).solve(kept, member.fed_back)[group]
        return dataclasses.replace(member, readout=readout)

    def _held_out(self, member: Member, sums: list[dict[int, Array]], starts: list[Array]) -> Array:
        fitted = [self._fitted(member, sums, without=fold) for fold in range(self.scoring.folds)]
        pairs = zip(self.scored, starts, strict=True)
        return np.concatenate(
            [fitted[fold].run(state, run.u[a:b]) for (run, (a, b, fold, _)), state in pairs]
        )


def _solver(member: Member) -> Pseudoinverse | Ridge:
    return Pseudoinverse() if member.ridge is None else Ridge(member.ridge)


def _held(y: Array) -> Array:
    """`y` with each gap holding the value before it, or the first one there is. The same array if it has no gap."""
    seen = ~np.isnan(y)
    if seen.all():
        return y
    source = np.maximum.accumulate(np.where(seen, np.arange(len(y))[:, None], seen.argmax(axis=0)), axis=0)
    return np.nan_to_num(np.take_along_axis(y, source, axis=0))


def _pieces(data: Dataset, folds: int) -> dict[tuple[int, int], list[Piece]]:
    """The pieces of each run, by its record and first row. Folds are equal blocks of the estimation rows."""
    segments: list[tuple[Segment, bool]] = sorted(
        [(segment, False) for segment in data.train] + [(segment, True) for segment in data.validation]
    )
    total = sum(segment.stop - segment.start for segment, _ in segments)
    runs, passed = defaultdict(list), 0
    for segment, validation in segments:
        length = segment.stop - segment.start
        edges = {0, length} | {
            edge for k in range(folds) if 0 < (edge := k * total // folds - passed) < length
        }
        for a, b in itertools.pairwise(sorted(edges)):
            block = (passed + (a + b) // 2) * folds // total
            fold = block if folds > 1 or validation else ALWAYS_TRAINED
            runs[segment.record, segment.first].append(
                Piece(segment.warmup + a, segment.warmup + b, fold, validation)
            )
        passed += length
    return runs
