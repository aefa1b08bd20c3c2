"""A process model of one output: a low-order path from each input, beside a noise model.

A few genes of each path are searched on a grid, and finished by Levenberg-Marquardt steps. The gains are solved. So few
parameters, fitted on one-step errors, find the plant under feedback and under heavy loads, where a network does not.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.signal import correlate, lfilter

from neuroevo.arrays import Array
from neuroevo.estimation.long_arx import Lagged, LongArx
from neuroevo.estimation.noise import NoiseModel, solve, stretches
from neuroevo.estimation.paths import Path
from neuroevo.estimation.runs import held

Records = Sequence[tuple[Array, Array]]
"""Scaled inputs (rows, inputs), and one output (rows,) that is NaN on the rows not to fit."""

_LONGEST_DEAD_TIME = 200
_TIME_CONSTANTS, _DAMPINGS = 10, (None, 0.3, 1.0)  # The grid.
_STEPS, _TRIES = 30, 6
_CONVERGED = 0.05  # A gain in twice the log-likelihood that no test could see.
_NUDGE = 1e-5


class Process:
    """`paths` with their weights solved under the `noise` model of a like fit on these rows, which is then renewed."""

    def __init__(self, records: Records, paths: Sequence[Path], noise: NoiseModel, choose: bool = False) -> None:
        self.records, self.paths = records, tuple(paths)
        y = np.concatenate([y for _, y in records])
        self._measured = ~np.isnan(y)
        self._y = y[self._measured]
        self._columns = np.column_stack([*map(self._of, paths), self._offsets()])
        whitened = noise.whitened(np.column_stack([self._columns, self._y]))
        gram = whitened.T @ whitened
        self.weights = solve(gram[:-1, :-1], gram[:-1, -1])
        """Each path's gain and any lead, and then those of `_offsets`."""
        self.errors = self._y - self._columns @ self.weights
        self.noise = noise.refitted(self.errors, choose)
        self.deviance = len(self._y) * np.log(self.noise.variance)

    @property
    def cost(self) -> float:
        """Schwarz's criterion."""
        return self.deviance + np.log(len(self._y)) * (sum(path.parameters for path in self.paths) + self.noise.windows)

    def weights_of(self, index: int) -> Array:
        """A path's gain, and its lead if it has one."""
        first = sum(1 + path.leads for path in self.paths[:index])
        return self.weights[first : first + 1 + self.paths[index].leads]

    @property
    def offset(self) -> tuple[float, float]:
        """The output at rest under zero inputs, and what an integrator gains a row there."""
        first = sum(1 + path.leads for path in self.paths)
        integrates = any(path.integrates for path in self.paths)
        return (0.0, self.weights[first]) if integrates else (self.weights[first] + self.errors.mean(), 0.0)

    def _of(self, path: Path) -> Array:
        """(measured rows, 1 or 2): what a path's gain and lead multiply."""
        responses = [path.response(u[:, path.column]) for u, _ in self.records]
        columns = [np.concatenate(responses)]
        if path.leads:
            columns.append(np.concatenate([np.diff(each, prepend=each[0]) for each in responses]))
        return np.column_stack(columns)[self._measured]

    def _offsets(self) -> Array:
        """A constant, or a ramp beside an integrator, and then a column for each record's initial state."""
        lengths = [len(y) for _, y in self.records]
        slowest = max(self.paths, key=lambda path: (path.integrates, np.abs(path.poles).max()), default=None)
        columns = np.zeros((sum(lengths), 1 + len(lengths) * bool(self.paths)))
        for record, (start, rows) in enumerate(zip(np.cumsum([0, *lengths]), lengths, strict=False)):
            columns[start : start + rows, 0] = np.arange(rows) if slowest and slowest.integrates else 1.0
            if slowest:
                first = int(self._measured[start : start + rows].argmax())
                columns[start + first : start + rows, 1 + record] = slowest.transient(rows - first)
        return columns[self._measured]

    def slopes(self) -> Array:
        """(measured rows, genes + weights): the derivatives of the fit."""
        slopes = []
        for index, path in enumerate(self.paths):
            weights = self.weights_of(index)
            here = self._of(path) @ weights
            for nudge in _NUDGE * np.eye(len(path.genes)):
                slopes.append((self._of(path.with_genes(path.genes + nudge, self.rows)) @ weights - here) / _NUDGE)
        return np.column_stack([*slopes, self._columns])

    @property
    def rows(self) -> int:
        return max(len(y) for _, y in self.records)

    def moved(self, step: Array) -> "Process":
        parts = np.split(step, np.cumsum([len(path.genes) for path in self.paths]))
        paths = [path.with_genes(path.genes + part, self.rows) for path, part in zip(self.paths, parts, strict=False)]
        # The noise model moves with the weights, so it is fitted once in between.
        return Process(self.records, paths, Process(self.records, paths, self.noise).noise)


def descended(process: Process) -> Process:
    """After Levenberg-Marquardt steps on its one-step errors, with the noise model's order chosen anew."""
    damping = 1e-4
    for _ in range(_STEPS):
        curvature, gradient = process.noise.normal_equations(process.slopes())
        for _ in range(_TRIES):
            moved = process.moved(solve(curvature + damping * np.diag(curvature.diagonal()), gradient))
            if moved.deviance < process.deviance:
                break
            damping = max(10 * damping, 1e-3)
        else:
            break
        gained, process, damping = process.deviance - moved.deviance, moved, damping / 10
        if gained < _CONVERGED:
            break
    return Process(process.records, process.paths, process.noise, choose=True)


def fit_process(records: Records) -> Process:
    """The structure with the lowest Schwarz criterion that a change to one path at a time can reach."""
    paths, noise = _from_grid(records)
    best = descended(Process(records, paths, noise))
    for column in range(len(paths)):
        for change in (_other_order, _with_lead, _integrating, _left_out):
            others = [path for path in best.paths if path.column != column]
            (path,) = (path for path in best.paths if path.column == column)
            tried = descended(Process(records, [*others, *change(path)], best.noise))
            best = min(best, tried, key=lambda process: process.cost)
    return descended(best)


def refitted(process: Process, records: Records) -> Process:
    """The same structure on other rows. With next to none, it stays as it is."""
    if sum(np.isfinite(y).sum() for _, y in records) <= len(process.weights):
        return process
    gains = [process.weights_of(index)[0] for index in range(len(process.paths))]
    return descended(Process(records, process.paths, _first_noise(records, process.paths, gains)))


def _first_noise(records: Records, paths: Sequence[Path], gains: Sequence[float]) -> NoiseModel:
    pairs = list(zip(gains, paths, strict=True))
    errors = np.concatenate(
        [y - sum(gain * path.response(u[:, path.column]) for gain, path in pairs) for u, y in records]
    )
    errors = errors[~np.isnan(errors)]
    return NoiseModel(errors - errors.mean(), stretches([~np.isnan(y) for _, y in records]))


def _other_order(path: Path) -> Iterator[Path]:
    """A short lag is traded against dead time, as in Skogestad's half rule."""
    if path.damping:
        slower = path.time_constant * max(1.5 * path.damping, 1)
        yield replace(path, damping=None, time_constant=slower, dead_time=path.dead_time + slower / 4)
    else:
        second = max(min(path.dead_time / 2, path.time_constant), 0.3)
        geometric = np.sqrt(second * path.time_constant)
        damping = (second + path.time_constant) / (2 * geometric)
        yield replace(path, damping=damping, time_constant=geometric, dead_time=max(path.dead_time - second, 0))


def _with_lead(path: Path) -> Iterator[Path]:
    second = path if path.damping else next(_other_order(path))
    yield replace(second, leads=True, dead_time=second.dead_time / 2)


def _integrating(path: Path) -> Iterator[Path]:
    fastest = -1 / np.log(np.abs(path.poles).min() + 1e-9) if path.damping else 0.3
    yield Path(path.column, path.dead_time, fastest, integrates=True)


def _left_out(path: Path) -> Iterator[Path]:
    yield from ()


def _from_grid(records: Records) -> tuple[list[Path], NoiseModel]:
    """Each input's best path on a grid, once a long ARX model's A has whitened the signals, and a first noise model."""
    inputs, rows = records[0][0].shape[1], max(len(y) for _, y in records)
    a = LongArx(Lagged(records), np.ones(inputs, bool)).a
    u = np.vstack([lfilter(a, [1.0], u - u[0], axis=0) for u, _ in records])
    y = np.concatenate([lfilter(a, [1.0], (each := held(y[:, None])[:, 0]) - each[0]) for _, y in records])
    measured = np.concatenate([~np.isnan(y) for _, y in records])
    time_constants = np.geomspace(0.5, max(rows / 5, 1), _TIME_CONSTANTS)
    paths, columns = [Path(i, 0.0, 1.0) for i in range(inputs)], np.zeros((len(y), inputs + 1))
    columns[:, -1] = measured
    for column in [*range(inputs)] * min(inputs, 2):  # A second round sees each input without the others.
        columns[:, column] = 0.0
        left = measured * y - columns @ solve(columns.T @ columns, columns.T @ y)
        grid = [Path(column, 0.0, *genes) for genes in itertools.product(time_constants, _DAMPINGS)]
        delayed = [_best_dead_time(path, u[:, column], left, min(_LONGEST_DEAD_TIME, rows // 6)) for path in grid]
        paths[column] = max(delayed, key=lambda pair: pair[0])[1]
        columns[:, column] = measured * paths[column].response(u[:, column])
    gains = solve(columns.T @ columns, columns.T @ y)
    return paths, _first_noise(records, paths, gains[:-1].tolist())


def _best_dead_time(path: Path, u: Array, y: Array, longest: int) -> tuple[float, Path]:
    """The sum of squares that the path explains, and the path, at the whole dead time where that is largest."""
    response = path.response(u)
    response -= response.mean()
    products = correlate(np.pad(y, (0, longest)), response, mode="valid", method="fft")
    explained = products**2 / (response @ response + 1e-200)
    return float(explained.max()), replace(path, dead_time=float(explained.argmax()))
