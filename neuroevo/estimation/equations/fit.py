"""The output error of equations on a log's rows, and its derivatives by finite differences, side by side in lanes."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.scaling import Scaling
from neuroevo.estimation.levenberg_marquardt import levenberg_marquardt
from neuroevo.estimation.problem import Problem
from neuroevo.estimation.shooting import Stretch
from neuroevo.model.equations import graph
from neuroevo.model.equations.integration import Scheme
from neuroevo.model.equations.network import Network
from neuroevo.model.equations.program import Program, assigning
from neuroevo.model.equations.reading import Range
from neuroevo.model.equations.system import System

_NUDGE, _NUDGE_OVER_JUMPS = 1e-6, 1e-3  # A small one would miss that a jump comes sooner or later.
_LEAST_SIZE = 1e-2  # Of its range. A value that is smaller than this is nudged as if it were not.
_FREE_LANES = 16  # So many cost little more than one.
_BLOWN = 1e6  # scaled


class Box:
    """Ranges as the unit cube, on a log scale where they span decades."""

    def __init__(self, ranges: Sequence[Range]) -> None:
        self.log = np.array([each.log for each in ranges], bool)
        self.low, self.high = np.array(ranges, float).reshape(-1, 2).T
        self._start = self._warped(self.low)
        self._span = self._warped(self.high) - self._start

    def _warped(self, values: Array) -> Array:
        return np.log(values, where=self.log, out=np.array(values, float))

    def values(self, places: Array) -> Array:
        warped = self._start + places * self._span
        return np.exp(warped, where=self.log, out=warped)

    def places(self, values: Array) -> Array:
        return ((self._warped(values) - self._start) / np.where(self._span, self._span, 1.0)).clip(0, 1)

    def sizes(self, places: Array) -> Array:
        """How large each value is, as a share of its range. A log scale has no such size."""
        shares = np.abs(self._start / np.where(self._span, self._span, 1.0) + places)
        return np.where(self.log, 1.0, shares.clip(_LEAST_SIZE, 1))


class Rows(NamedTuple):
    """One record, from its first row."""

    u: Array  # (rows, inputs), in the log's units
    y: Array  # (rows, outputs), scaled, and zero where it is missing
    counted: np.ndarray  # (rows, outputs) of bool

    def first(self, rows: int) -> "Rows":
        return Rows(self.u[:rows], self.y[:rows], self.counted[:rows])


def records_of(problem: Problem, without: int | None) -> list[Rows]:
    """The estimation rows outside the fold `without`. A warm-up counts too, as it tells most of the initial state."""
    records = []
    for run in problem.runs:
        counted = ~np.isnan(run.y)
        for piece in run.pieces:
            counted[piece.start : piece.stop] &= piece.fold != without
        own = slice(problem.settle, None)
        records.append(Rows(problem.input_scaling.undo(run.u[own]), np.nan_to_num(run.y[own]), counted[own]))
    return records


@dataclass(frozen=True, eq=False)
class Simulator:
    """Runs a system from many points at once. A point is the shared weights and then an initial state, in the cube.

    The shared weights are the parameters. With a `network`, they are its weights, and the parameters stay at `values`.
    """

    system: System
    output_scaling: Scaling
    network: Network | None = None
    values: Array = field(default_factory=lambda: np.empty(0))
    _programs: dict[str, Program] = field(default_factory=dict, init=False)

    @functools.cached_property
    def box(self) -> Box:
        equations = self.system.equations
        shared = [Range(0.0, 1.0)] * len(self.network.weights) if self.network else equations.parameters.values()
        return Box([*shared, *equations.states.values()])

    @property
    def order(self) -> int:
        return len(self.system.equations.states)

    @property
    def shared(self) -> int:
        return len(self.box.low) - self.order

    def cost(self, scheme: Scheme) -> int:
        return self._program(scheme.method).cost(self._repeats(scheme))

    def run(self, points: Array, u: Array, scheme: Scheme, states: bool = False) -> Array:
        """The scaled outputs (rows, outputs, points), or else the `states`. A run that blows up ends in NaN."""
        kept = np.empty((len(points), points.shape[1] + 1))
        kept[:, 0], kept[:, 1:] = self.system.period / scheme.steps, self.box.values(points)
        signals = self._signals(self.values[None] if self.network else kept[:, 1 : 1 + self.shared], u)
        results = self._program(scheme.method, states).run(kept, signals, self._repeats(scheme))
        results[-1:, :, ~np.isfinite(kept).all(axis=1)] = np.nan  # A min or a max may have hidden it.
        return results

    def _signals(self, parameters: Array, u: Array) -> Array:
        """(rows, 1 or points, 2 signals): each row's, and the next one's. An input stood still before the first."""
        system, count = self.system, len(self.system.signals)
        delays = system.delays(
            parameters if any(isinstance(each.delay, str) for each in system.signals) else parameters[:1]
        )
        found = np.empty((len(u), len(delays), 2 * count))
        for i, signal in enumerate(system.signals):
            values = u[:, system.columns[signal.name]]
            if signal.delay:
                distinct, which = np.unique(delays[:, i], return_inverse=True)
                rows = np.arange(len(u))
                found[:, :, i] = np.interp(rows[:, None] - distinct, rows, values)[:, which]
            else:
                found[:, :, i] = values[:, None]
        found[:-1, :, count:], found[-1:, :, count:] = found[1:, :, :count], found[-1:, :, :count]
        return found

    def _repeats(self, scheme: Scheme) -> np.ndarray:
        repeats = self._program(scheme.method).repeats.copy()
        repeats[1] = scheme.steps
        return repeats

    def _program(self, method: str, states: bool = False) -> Program:
        if (key := f"{method} {states}") not in self._programs:
            system, h = self.system, graph.Node()
            shared, x = graph.variables(self.shared), graph.variables(self.order)
            now, following = graph.variables(2, len(system.signals))
            parameters, additions = self.values if self.network else shared, graph.variables(len(system.outputs))
            y = self.output_scaling.apply(system.readings(x, parameters, now))
            shown = x if states else y + additions if self.network else y
            recorded = graph.variables(len(shown))
            stages = [assigning(recorded, shown), *system.row(x, parameters, now, following, Scheme(method), h)]
            if self.network:
                own = graph.variables(len(self.network.leaks))
                stages.append(self.network.with_weights(shared).stage(x, own, now, additions))
            self._programs[key] = Program(stages, [*now, *following], [h, *shared, *x], recorded)
        return self._programs[key]


@dataclass(frozen=True, eq=False)
class Fit:
    """`weights` are the shared ones, and then each record's initial state.

    Levenberg-Marquardt sees all records as one stretch, so that a weight's whole gradient is known at its bound.
    """

    simulator: Simulator
    records: Sequence[Rows]
    weights: Array
    scheme: Scheme = field(default_factory=Scheme)

    def with_weights(self, weights: Array) -> Self:
        bounded = slice(self.simulator.shared if self.simulator.network else 0, None)
        weights = weights.copy()
        weights[bounded] = weights[bounded].clip(0, 1)
        return replace(self, weights=weights)

    def positions(self, record: int) -> np.ndarray:
        """Of the weights that make up a record's point."""
        found = np.arange(len(self.simulator.box.low))
        found[self.simulator.shared :] += record * self.simulator.order
        return found

    def values(self, record: int = 0) -> Array:
        """That point in the equations' units."""
        box = self.simulator.box
        found = box.values(self.weights[self.positions(record)])
        return found if self.simulator.network else found.clip(box.low, box.high)

    @functools.cached_property
    def stretch(self) -> Stretch:
        u, y, counted = map(np.concatenate, zip(*self.records, strict=True))
        return Stretch(u, y, y, counted)

    def simulated(self, states: bool = False) -> Array:
        """The scaled outputs, or else the `states`, of all records end to end."""
        points = (self.weights[self.positions(i)][None] for i in range(len(self.records)))
        runs = (
            self.simulator.run(each, rows.u, self.scheme, states)
            for each, rows in zip(points, self.records, strict=True)
        )
        return np.concatenate(list(runs))[:, :, 0]

    def mean_squares(self) -> Array:
        """(outputs,): of the counted errors, and inf after a blow-up."""
        _, _, y, counted = self.stretch
        errors = self.simulated() - y
        if not np.abs(errors).max() < _BLOWN:
            return np.full(y.shape[1], np.inf)
        return np.sum(errors**2 * counted, axis=0) / np.maximum(counted.sum(axis=0), 1)

    def loss(self) -> float:
        """What Levenberg-Marquardt lowers, for each row."""
        counts = self.stretch.counted.sum(axis=0)
        return float(np.log(self.mean_squares() + 1e-300) @ (counts + 1e-9) / max(counts.sum(), 1))

    def improved(self, steps: int, decay: Array | None = None, whitening: float = 0.0, damping: float = 0.0) -> Self:
        decay = np.zeros(len(self.weights)) if decay is None else decay
        return levenberg_marquardt(self, [self.stretch], decay, whitening, steps, damping=damping)

    def run(self, u: Array, fed: Array) -> Array:
        if len(self.simulator.box.low) * (1 + self._central) >= _FREE_LANES:
            return self.simulated()
        return np.concatenate([table[:, :, 0] for table in self._tables])

    def normal_equations(self, u: Array, fed: Array, y: Array, counts: Array, whitening: float) -> Array:
        size, first = len(self.weights), 0
        normal = np.zeros((size + 1, size + 1))
        for record, table in enumerate(map(np.copy, self._tables)):
            rows = slice(first, first := first + len(table))
            table[:, :, 0] = y[rows] - table[:, :, 0]
            if whitening:
                table[1:] -= whitening * (counts[rows][:-1, :, None] > 0) * table[:-1]
            table *= np.sqrt(counts[rows])[:, :, None]
            table, places = table.reshape(-1, table.shape[2]), np.append(size, self.positions(record))
            normal[places[:, None], places] += table.T @ table
        # A weight that its gradient presses against a bound stays there, and the others move without it.
        moved = self.weights + np.sign(normal[:-1, -1]) * 1e-12
        pressed = np.flatnonzero(self.with_weights(moved).weights != moved)
        normal[pressed], normal[:, pressed] = 0.0, 0.0
        return normal

    def differenced(self, record: int, central: bool, states: bool = False) -> Array:
        """(rows, outputs, 1 + point): a record's run, and then its derivatives. No nudge leaves the ranges."""
        simulator, point = self.simulator, self.weights[self.positions(record)]
        nudges = np.full(len(point), _NUDGE_OVER_JUMPS if simulator.system.equations.jumps else _NUDGE)
        if not simulator.network:
            nudges *= simulator.box.sizes(point)
        if central:
            shifts = [np.minimum(nudges, 1 - point), -np.minimum(nudges, point)]
        else:
            shifts = [np.copysign(nudges, 0.5 - point)]
        points = point + np.vstack([np.zeros(len(point)), *map(np.diag, shifts)])
        runs = simulator.run(points, self.records[record].u, self.scheme, states)
        table = runs[:, :, : 1 + len(point)]
        table[:, :, 1:] -= runs[:, :, 1 + len(point) :] if central else runs[:, :, :1].copy()
        table[:, :, 1:] /= shifts[0] - shifts[1] if central else shifts[0]
        return table

    @property
    def _central(self) -> bool:
        """A nudge that is wide enough for jumps is too wide to be one-sided."""
        return self.simulator.system.equations.jumps and not self.simulator.network

    @functools.cached_property
    def _tables(self) -> list[Array]:
        return [self.differenced(record, self._central) for record in range(len(self.records))]
