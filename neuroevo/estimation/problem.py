"""Train members on a dataset's estimation rows, and score them on rows left out."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.data.record import count_rows
from neuroevo.data.scaling import Scaling
from neuroevo.estimation import dead_time, feedback, process, realization, reservoir, runs, shooting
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

    def folds_for(self, data: Dataset) -> int:
        return self.folds if count_rows(data.train + data.validation) <= self.plenty else 1


class Problem:
    """The objective of both stages. It holds no test row, and can be sent to a worker."""

    def __init__(self, data: Dataset, scoring: Scoring) -> None:
        self.scoring, self.signals = scoring, Signals.of(data)
        self.folds = scoring.folds_for(data)
        self.is_step_test = data.is_step_test
        self._process_models: dict[ProcessForm, Selection] = {}
        groups = runs.cut(data.train, data.validation, self.folds)
        u, y = (np.concatenate(parts) for parts in zip(*runs.rows_of(data, groups), strict=True))
        self.input_scaling, self.output_scaling = scoring.scaling(u), scoring.scaling(y)
        self.input_range = np.array([u.min(axis=0), u.max(axis=0)])
        low, high = self.output_scaling.apply(np.array([np.nanmin(y, axis=0), np.nanmax(y, axis=0)]))
        self.clamp = (low + high) / 2 + np.outer([-0.5, 0.5], np.maximum(high - low, 1e-9)) * scoring.clamp
        share = scoring.most_rows / count_rows(data.train + data.validation)
        self.thinned = share < 0.8
        if self.thinned:
            groups = runs.cut(runs.thinned(data.train, share), runs.thinned(data.validation, share), self.folds)
        scaled = [(self.input_scaling.apply(u), self.output_scaling.apply(y)) for u, y in runs.rows_of(data, groups)]
        self.outputs = len(data.outputs)
        outputs = range(self.outputs if scoring.causal else 0)
        couplings = [feedback.coupling([(u, y[:, i]) for u, y in scaled]) for i in outputs]
        self.echo = np.array([np.max(each.echo * each.closed) for each in couplings] or np.zeros(self.outputs))
        """(outputs,): under feedback, the largest share of an input that only answers what disturbs each output."""
        self.delays = self._delays(scaled, couplings)
        self.inputs = len(self.delays)
        self.settle = scoring.settle + max(delay for _, delay in self.delays)
        self.runs = tuple(self._run(*rows, pieces) for rows, pieces in zip(scaled, groups.values(), strict=True))
        self.scored = [(run, piece) for run in self.runs for piece in run.pieces if piece.fold != ALWAYS_TRAINED]
        self.targets = np.concatenate([run.y[piece.start : piece.stop] for run, piece in self.scored])
        """The scaled outputs of the scored pieces, end to end."""
        self.validation_rows = np.repeat(
            [piece.validation for _, piece in self.scored], [piece.stop - piece.start for _, piece in self.scored]
        )
        # Outputs that are missing on the same rows share one least-squares problem.
        patterns = defaultdict(list)
        for output in range(self.outputs):
            patterns[np.isnan(y[:, output]).tobytes()].append(output)
        self._output_groups = list(patterns.values())
        self._counts = np.maximum(np.sum(~np.isnan(self.targets), axis=0), 1)
        span = self.output_scaling.span
        self._weights = (np.full_like(span, span.mean()) if scoring.balanced else span) / self.outputs

    def _delays(self, scaled: list[tuple[Array, Array]], couplings: list[feedback.Coupling]) -> Delays:
        """The columns that the networks see: each input, as early as it may act, and then the copies with dead time."""
        direct = feedback.direct_inputs(couplings) if couplings else np.ones(self.input_range.shape[1], bool)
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

    def draw(self, hyperparameters: Mapping[str, Any], rng: np.random.Generator) -> Member:
        """A random, untrained network."""
        return reservoir.draw(hyperparameters, self.inputs, self.clamp, rng)

    def mean_squares(self, held_out: Array) -> Array:
        """(outputs,): the scaled mean squared error of a run over `targets`, without the missing ones."""
        return np.fmax((held_out - self.targets) ** 2, 0.0).sum(axis=0) / self._counts

    def variances(self, held_out: Array) -> Array:
        """(2, outputs): of a run's errors about each piece's mean, and of what a noise model leaves of those."""
        edges = np.cumsum([piece.stop - piece.start for _, piece in self.scored])[:-1]
        sums = np.full((2, self.outputs), 1e-20)
        for piece in np.split((held_out - self.targets).clip(-1e6, 1e6), edges):
            for output, column in enumerate(piece.T):
                errors = column[~np.isnan(column)]
                if len(errors):
                    errors -= errors.mean()
                    sums[:, output] += errors @ errors, len(errors) * NoiseModel(errors).variance
        return sums / self._counts

    def error(self, held_out: Array) -> float:
        """The RMSE of a run over `targets`, in data units and averaged over the outputs (eq. 75)."""
        finite = np.abs(held_out).max() < 1e100
        return float(np.sqrt(self.mean_squares(held_out)) @ self._weights) if finite else np.inf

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
        if form not in self._process_models and process.takes(self.input_range.shape[1], self.outputs):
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
        parts = []
        for run, (start, stop, fold, _) in self.scored:
            state = members[fold].after(run.u[:start], run.y[:start])
            parts.append(members[fold].run(state, run.u[start:stop]))
        return np.concatenate(parts)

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
