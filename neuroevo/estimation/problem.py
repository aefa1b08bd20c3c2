"""Train members on a dataset's estimation rows, and score them on rows left out."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import count_rows
from neuroevo.data.scaling import Scaling
from neuroevo.estimation import dead_time, feedback, process, realization, reservoir, runs, shooting, stacking
from neuroevo.estimation.noise import NoiseModel
from neuroevo.estimation.one_split import OneSplit
from neuroevo.estimation.paths import ANY_FORM, ProcessForm
from neuroevo.estimation.runs import ALWAYS_TRAINED, Piece, Run, Signals
from neuroevo.estimation.selection import Selection
from neuroevo.model.delay_line import Delays
from neuroevo.model.dynamics import Dynamics, settled
from neuroevo.model.member import Member
from neuroevo.numerics.readout import Pseudoinverse, Ridge
from neuroevo.numerics.simd import padded

DIVERGED = 1e6  # Scaled. The square of such a run must stay finite.
# Feedback is looked for in so many. Where it is not, no input acts within its own row, which is the safe side.
_MOST_COUPLED_OUTPUTS, _MOST_COUPLED_PAIRS = 12, 120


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
    dead_time: bool = False
    """Look for dead time, and give the networks a delayed copy of each input that has it."""
    causal: bool = False
    """Let an input act within its own row only where the log shows that it does."""
    plenty: float = np.inf
    """With more estimation rows than this, the validation rows alone are scored, whatever `folds` is."""
    most_rows: float = np.inf
    """Well past this many estimation rows, which is above `plenty`, blocks of that many in all stand for them."""

    most_values: float = np.inf
    """The same for rows times signals."""

    def folds_for(self, data: Dataset) -> int:
        plenty = min(self.plenty, self.most_values / _signals(data))
        return self.folds if count_rows(data.train + data.validation) <= plenty else 1


def _signals(data: Dataset) -> int:
    return len(data.inputs) + len(data.outputs)


class Problem:
    """The objective of both stages. It holds no test row, and can be sent to a worker."""

    def __init__(self, data: Dataset, scoring: Scoring) -> None:
        self.scoring, self.signals = scoring, Signals.of(data)
        self.folds = scoring.folds_for(data)
        self.is_step_test = data.is_step_test
        self.takes_process = process.takes(len(data.inputs), len(data.outputs))
        """Whether the signals are few enough for `process_model`."""
        self._process_models: dict[ProcessForm, Selection] = {}
        groups = runs.cut(data.train, data.validation, self.folds)
        u, y = (np.concatenate(parts) for parts in zip(*runs.rows_of(data, groups), strict=True))
        self.input_scaling, self.output_scaling = scoring.scaling(u), scoring.scaling(y)
        self.input_range = np.array([u.min(axis=0), u.max(axis=0)])
        low, high = self.output_range = self.output_scaling.apply(
            np.array([np.nanmin(y, axis=0), np.nanmax(y, axis=0)])
        )
        self.clamp = (low + high) / 2 + np.outer([-0.5, 0.5], np.maximum(high - low, 1e-9)) * scoring.clamp
        share = min(scoring.most_rows, scoring.most_values / _signals(data)) / count_rows(data.train + data.validation)
        self.thinned = share < 0.8
        if self.thinned:
            groups = runs.cut(runs.thinned(data.train, share), runs.thinned(data.validation, share), self.folds)
        scaled = [(self.input_scaling.apply(u), self.output_scaling.apply(y)) for u, y in runs.rows_of(data, groups)]
        self.outputs = len(data.outputs)
        looked_at = min(self.outputs, _MOST_COUPLED_OUTPUTS, _MOST_COUPLED_PAIRS // len(data.inputs)) * scoring.causal
        couplings = [feedback.coupling([(u, y[:, i]) for u, y in scaled]) for i in range(looked_at)]
        self.echo = np.zeros(self.outputs)
        """(outputs,): under feedback, the largest share of an input that only answers what disturbs each output."""
        self.echo[:looked_at] = [np.max(each.echo * each.closed) for each in couplings]
        self.delays = self._delays(scaled, couplings)
        self.inputs = len(self.delays)
        self.settle = scoring.settle + max(delay for _, delay in self.delays)
        self._score_on([self._run(*rows, pieces) for rows, pieces in zip(scaled, groups.values(), strict=True)])
        # Outputs that are missing on the same rows share one least-squares problem.
        patterns = defaultdict(list)
        for output in range(self.outputs):
            patterns[np.isnan(y[:, output]).tobytes()].append(output)
        self._output_groups = list(patterns.values())
        span = self.output_scaling.span
        self._weights = (np.full_like(span, span.mean()) if scoring.balanced else span) / self.outputs

    def _score_on(self, runs: Sequence[Run]) -> None:
        self.runs = tuple(runs)
        self.scored = [(run, piece) for run in self.runs for piece in run.pieces if piece.fold != ALWAYS_TRAINED]
        self.targets = np.concatenate([run.y[piece.start : piece.stop] for run, piece in self.scored])
        """The scaled outputs of the scored pieces, end to end."""
        lengths = [piece.stop - piece.start for _, piece in self.scored]
        self.validation_rows = np.repeat([piece.validation for _, piece in self.scored], lengths)
        self.target_folds = np.repeat([piece.fold for _, piece in self.scored], lengths)
        """The fold that leaves out each row of `targets`."""
        self.training_rows = sum(p.stop - p.start for run in self.runs for p in run.pieces if p.fold != 0)
        """Of one fold's member."""
        self._counts = np.maximum(np.sum(~np.isnan(self.targets), axis=0), 1)

    def _delays(self, scaled: list[tuple[Array, Array]], couplings: list[feedback.Coupling]) -> Delays:
        """The columns that the networks see: each input, as early as it may act, and then the copies with dead time."""
        unseen = np.full(self.input_range.shape[1], not self.scoring.causal)
        direct = feedback.direct_inputs(couplings) if len(couplings) == self.outputs else unseen
        earliest = tuple((i, 0 if at_once else 1) for i, at_once in enumerate(direct))
        if not self.scoring.dead_time:
            return earliest
        found = dead_time.find([(dead_time.delayed(u, earliest), y) for u, y in scaled])
        return earliest + tuple((i, earliest[i][1] + delay) for i, delay in found)

    def _run(self, u: Array, y: Array, pieces: list[Piece]) -> Run:
        u, y = dead_time.delayed(settled(u, self.settle), self.delays), settled(y, self.settle)
        moved = tuple(p._replace(start=p.start + self.settle, stop=p.stop + self.settle) for p in pieces)
        return Run(u, y, runs.held(y), moved)

    def stretches(
        self, without: int | None, horizon: int | None = None, phase: float = 0.0, most: float = np.inf
    ) -> list[shooting.Stretch]:
        """The rows to train on when the fold `without` is left out, cut as `shooting.stretches` says."""
        return shooting.stretches(self.runs, without, horizon, phase, most)

    def with_runs(self, runs: Sequence[Run]) -> "Problem":
        """The same scalings and delays with other rows, of which the pieces of fold 0 are scored."""
        other = copy.copy(self)
        other.folds = 1
        other._score_on(runs)
        return other

    def continued(self, past: Array, u: Array) -> Array:
        """The taps `past`, and then those for made-up ones, `u`, whose copies with dead time are made to agree."""
        inputs, whole = self.input_range.shape[1], np.vstack([past, u])
        for column, (source, delay) in enumerate(self.delays[inputs:], inputs):
            rows = np.arange(len(past), len(whole)) - (delay - self.delays[source][1])
            whole[len(past) :, column] = whole[rows.clip(0), source]
        return whole

    def draw(self, hyperparameters: Mapping[str, Any], rng: np.random.Generator) -> Member:
        """A random, untrained network."""
        return reservoir.draw(hyperparameters, self.inputs, self.clamp, rng)

    def errors(self, run: Array, rows: np.ndarray | slice = slice(None)) -> Array:
        """A `run` less those `rows` of `targets`. It is NaN where they are missing, and large where it diverged."""
        return np.nan_to_num(run, nan=DIVERGED).clip(-DIVERGED, DIVERGED) - self.targets[rows]

    def mean_squares(self, held_out: Array) -> Array:
        """(outputs,): the scaled mean squared error of a run over `targets`, without the missing ones."""
        return np.fmax((held_out - self.targets) ** 2, 0.0).sum(axis=0) / self._counts

    def variances(self, held_out: Array) -> Array:
        """(2, outputs): the `stacking.losses` of a run's errors about each piece's mean, and of their innovations."""
        edges = np.cumsum([piece.stop - piece.start for _, piece in self.scored])[:-1]
        errors, left = self.errors(held_out), np.full((2, *self.targets.shape), np.nan)
        for rows, output in itertools.product(np.split(np.arange(len(errors)), edges), range(self.outputs)):
            measured = rows[~np.isnan(errors[rows, output])]
            if len(measured):
                centred = errors[measured, output] - errors[measured, output].mean()
                left[:, measured, output] = centred, NoiseModel(centred).innovations
        return stacking.losses(left)

    def error(self, held_out: Array) -> float:
        """The RMSE of a run over `targets`, in data units and averaged over the outputs (eq. 75)."""
        finite = np.abs(held_out).max() < 1e100
        return self.weighted(np.sqrt(self.mean_squares(held_out))) if finite else np.inf

    def weighted(self, errors: Array) -> float:
        """One figure in data units, from a scaled RMSE for each output."""
        return float(errors @ self._weights)

    def replay_error(self, member: Dynamics) -> float:
        """The `error` of one trained member on all of `targets`, which it may have been trained on."""
        return self.error(self.free_run([member] * self.folds))

    def score(self, member: Member) -> float:
        """The free-run error on rows left out, once the readout is trained. Never NaN."""
        split = OneSplit.of(self.runs, member)
        held_out = split.held_out(member) if split else None
        return self.error(self._held_out(member, *self._observe(member)) if held_out is None else held_out)

    def mean_score(self, hyperparameters: Mapping[str, Any], rng: np.random.Generator, networks: int) -> float:
        """The mean `score` of so many networks from `draw`."""
        member, wiring = reservoir.unconnected(hyperparameters, self.inputs, self.clamp)
        split = OneSplit.of(self.runs, member)
        errors: list[float] = []
        while len(errors) < networks:
            if split:
                errors += map(self.error, split.drawn(member, wiring, rng, networks - len(errors)))
            else:
                reservoir.connect(member.weights, *wiring, rng)
            if len(errors) < networks:
                drawn = replace(member)  # A member keeps the weights that it first ran with.
                errors.append(self.error(self._held_out(drawn, *self._observe(drawn))))
        return sum(errors) / networks

    def train(self, member: Member) -> Selection:
        """The member with its readout trained."""
        sums, starts = self._observe(member)
        trained = self._fitted(member, sums, without=None)
        return Selection((trained,), np.ones((1, self.outputs)), self._held_out(member, sums, starts))

    def process_model(self, form: ProcessForm = ANY_FORM) -> Selection | None:
        """Low-order lags with dead time, fitted under a noise model. None if there are too many signals for that."""
        if form not in self._process_models and self.takes_process:
            self._process_models[form] = self._process_model(form)
        return self._process_models.get(form)

    def _process_model(self, form: ProcessForm) -> Selection:
        inputs = self.input_range.shape[1]

        def records(output: int, without: int | None) -> process.Records:
            if self.is_step_test:  # Without its step it shows nothing, and that may be in its very first rows.
                return process.shortened(
                    [(run.u[self.settle :, :inputs], run.y[self.settle :, output]) for run in self.runs]
                )
            return process.shortened(runs.training_records(self.runs, self.settle, inputs, output, without))

        def member(processes: list[process.Process]) -> Member:
            return replace(realization.member_of(processes, self.inputs, self.clamp), family="process")

        trained = [process.fit_process(records(i, None if self.folds > 1 else 0), form) for i in range(self.outputs)]
        by_fold = [
            [process.refitted(each, records(i, fold)) for i, each in enumerate(trained)] for fold in range(self.folds)
        ]
        return Selection((member(trained),), np.ones((1, self.outputs)), self.free_run(list(map(member, by_fold))))

    def free_run(self, members: Sequence[Dynamics]) -> Array:
        """The run over `targets` of trained members, one for each fold, each from the measured rows before a piece."""
        held_out = np.empty(self.targets.shape)
        for fold, member in enumerate(members):
            held_out[self.target_folds == fold] = self.fold_run(member, fold)
        return held_out

    def fold_run(self, member: Dynamics, fold: int) -> Array:
        """The same for one fold's member, over the `targets` of that fold."""
        pieces = [(run, piece.start, piece.stop) for run, piece in self.scored if piece.fold == fold]
        parts = [member.run(member.after(run.u[:a], run.y[:a]), run.u[a:b]) for run, a, b in pieces]
        return np.concatenate([np.empty((0, self.outputs)), *parts])

    def _observe(self, member: Member) -> tuple[list[dict[int, Array]], list[Array]]:
        """Run with measured feedback. Returns each output group's sums by fold, and each scored piece's first state."""
        add, width = _solver(member).add, member.packed.shape[1]
        sums: list[dict[int, Array]] = [defaultdict(lambda: padded(width, width)) for _ in self._output_groups]
        starts = []
        for run in self.runs:
            state, at = member.zero_state(), 0
            for start, stop, fold, _ in run.pieces:
                if at < start:
                    member.run(state, run.u[at:start], run.fed[at:start])
                at = start
                if fold != ALWAYS_TRAINED:
                    starts.append(state.copy())
                    if self.folds == 1:
                        continue
                at = stop
                for rows, states in member.blocks(state, run.u[start:stop], run.fed[start:stop]):
                    for group, by_fold in zip(self._output_groups, sums, strict=True):
                        seen = slice(None) if run.fed is run.y else ~np.isnan(run.y[start:stop][rows, group[0]])
                        add(by_fold[fold], states[seen].copy() if len(sums) > 1 else states[seen])
        return sums, starts

    def _fitted(self, member: Member, sums: list[dict[int, Array]], without: int | None) -> Member:
        readout = np.empty_like(member.readout)
        for group, by_fold in zip(self._output_groups, sums, strict=True):
            kept = [value for fold, value in by_fold.items() if fold != without]
            readout[group] = _solver(member).solve(kept, member.fed_back)[group]
        return member.with_readout(readout)

    def _held_out(self, member: Member, sums: list[dict[int, Array]], starts: list[Array]) -> Array:
        fitted = [self._fitted(member, sums, without=fold) for fold in range(self.folds)]
        pairs = zip(self.scored, starts, strict=True)
        return np.concatenate([fitted[fold].run(state, run.u[a:b]) for (run, (a, b, fold, _)), state in pairs])


def _solver(member: Member) -> Pseudoinverse | Ridge:
    return Pseudoinverse() if member.ridge is None else Ridge(member.ridge)
