"""A process model of one output: a low-order path from each input, beside a noise model.

A few genes of each path are searched on a grid, and finished by Levenberg-Marquardt steps. The gains are solved. So few
parameters, fitted on one-step errors, find the plant under feedback and under heavy loads, where a network does not.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from neuroevo.arrays import Array
from neuroevo.estimation.grid import Grid
from neuroevo.estimation.noise import NoiseModel, Posterior, solve, stretches
from neuroevo.estimation.paths import ANY_FORM, Path, ProcessForm

Records = Sequence[tuple[Array, Array]]
"""Scaled inputs (rows, inputs), and one output (rows,) that is NaN on the rows not to fit."""

MOST_INPUTS, _MOST_PATHS = 10, 30
_MOST_ROWS, _MOST_RECORDS = 30_000, 30
_SHAPES = (Path(0, 0, 1), Path(0, 0, 1, 1.0), Path(0, 0, 1, 1.0, leads=True), Path(0, 0, 1, integrates=True))
_PLAIN_SWEEPS, _STEPS, _TRIES = 2, 30, 6
_CONVERGED = 0.05  # A gain in twice the log-likelihood that no test could see.
_CHOSEN = 1.15  # The structure was chosen on the same rows, which makes the posterior this much too narrow.
_LONGEST_STEP = 1.0  # in the logarithm of a time constant or a damping
_NUDGE = 1e-5


class Process:
    """`paths` with their weights solved under the `noise` model of a like fit on these rows, which is then renewed.

    Each record starts `at_rest` under its first inputs, or else its initial state is among the weights. The responses
    of some paths may be `known` already.
    """

    def __init__(
        self,
        records: Records,
        paths: Sequence[Path],
        noise: NoiseModel,
        at_rest: bool = False,
        choose: bool = False,
        known: Mapping[Path, Array] = {},
    ) -> None:
        self.records, self.paths = records, tuple(paths)
        self.at_rest = at_rest or not paths
        self.integrates = any(path.integrates for path in paths)
        self.rows = max(len(y) for _, y in records)
        y = np.concatenate([y for _, y in records])
        self._measured = ~np.isnan(y)
        self._y = y[self._measured]
        self._responses = {path: known[path] if path in known else self._of(path) for path in paths}
        self._columns = np.column_stack([*self._responses.values(), self._offsets()])
        whitened = noise.whitened(np.column_stack([self._columns, self._y]))
        gram = whitened.T @ whitened
        self.weights = solve(gram[:-1, :-1], gram[:-1, -1])
        """Each path's gain and any lead, and then those of `_offsets`."""
        self.errors = self._y - self._columns @ self.weights
        self.noise = noise.refitted(self.errors, choose)
        self.deviance = self.noise.deviance

    @property
    def cost(self) -> float:
        """Schwarz's criterion."""
        genes = sum(len(path.genes) for path in self.paths)
        leads = sum(path.leads for path in self.paths)  # A zero can mimic a drift, so it counts twice.
        # A lag that outlasts the log is an integrator with a made-up gain.
        unsettled = sum(
            not path.integrates and np.abs(path.poles).max() ** self.rows > np.exp(-1) for path in self.paths
        )
        return self.deviance + np.log(len(self._y)) * (genes + len(self.weights) + leads + unsettled) + self.noise.price

    def weights_of(self, index: int, weights: Array | None = None) -> Array:
        """A path's gain, and its lead if it has one."""
        first = sum(1 + path.leads for path in self.paths[:index])
        return (self.weights if weights is None else weights)[first : first + 1 + self.paths[index].leads]

    @property
    def offset(self) -> tuple[float, float]:
        """The output at rest under zero inputs, and what an integrator gains a row there."""
        first = sum(1 + path.leads for path in self.paths)
        return (0.0, self.weights[first]) if self.integrates else (self.weights[first] + self.errors.mean(), 0.0)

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
        constant = np.concatenate([np.arange(rows) if self.integrates else np.ones(rows) for rows in lengths])
        if self.at_rest and not self.integrates:
            return constant[self._measured, None].astype(float)
        slowest = max(self.paths, key=lambda path: (path.integrates, np.abs(path.poles).max()))
        transients = np.zeros((len(constant), len(lengths)))
        for record, (start, rows) in enumerate(zip(np.cumsum([0, *lengths]), lengths, strict=False)):
            first = int(self._measured[start : start + rows].argmax())
            transients[start + first : start + rows, record] = slowest.transient(rows - first)
        return np.column_stack([constant, transients])[self._measured]

    def slopes(self, column: int | None = None) -> Array:
        """(measured rows, genes + weights): the fit's derivatives, by the genes of one input's path or of all."""
        slopes = []
        for index, path in enumerate(self.paths):
            if column not in (None, path.column):
                continue
            weights = self.weights_of(index)
            here = self._responses[path] @ weights
            for nudge in _NUDGE * np.eye(len(path.genes)):
                slopes.append((self._of(path.with_genes(path.genes + nudge, self.rows)) @ weights - here) / _NUDGE)
        return np.column_stack([*slopes, self._columns])

    def stepped(self, step: Array, column: int | None = None) -> tuple[list[Path], Array]:
        """The paths and the weights after a `step` of the parameters, in the order of `slopes`."""
        paths = []
        for path in self.paths:
            if column in (None, path.column):
                own, step = np.split(step, [len(path.genes)])
                path = path.with_genes(path.genes + own, self.rows)
            paths.append(path)
        return paths, self.weights + step

    def draws(self, count: int, rng: np.random.Generator) -> list[tuple[list[Path], Array]]:
        """Paths and weights from the posterior."""
        steps = _CHOSEN * self.posterior().draws(count, rng)
        # The fit is more nearly linear in a time constant than in its logarithm, which is the gene.
        firsts = np.cumsum([0, *(len(path.genes) for path in self.paths[:-1])])[: len(self.paths)]
        steps[:, firsts + 1] = np.log1p(steps[:, firsts + 1].clip(-0.99))
        return [self.stepped(step) for step in steps]

    def with_paths(self, paths: Sequence[Path], at_rest: bool) -> "Process":
        # The noise model moves with the weights, so it is fitted once in between.
        between = Process(self.records, paths, self.noise, at_rest, known=self._responses)
        return Process(self.records, paths, between.noise, at_rest, known=between._responses)

    def posterior(self) -> Posterior:
        """Of a step of the parameters, where the fit is linear in them."""
        return Posterior(self.slopes(), self.errors, self.noise)

    def without(self, column: int) -> Array:
        """(rows of all records,): the output, less what the other inputs do. It is NaN where it is not fitted."""
        y = np.full(len(self._measured), np.nan)
        y[self._measured] = self._y
        for index, path in enumerate(self.paths):
            y[self._measured] -= self._responses[path] @ self.weights_of(index) * (path.column != column)
        return y


def descended(process: Process, column: int | None = None) -> Process:
    """After Levenberg-Marquardt steps on the genes of one input's path or of all, and a new choice of noise order."""
    damping = 1e-4
    for _ in range(_STEPS):
        curvature, gradient = process.noise.normal_equations(process.slopes(column))
        for _ in range(_TRIES):
            step = solve(curvature + damping * np.diag(curvature.diagonal()), gradient)
            moved = process.with_paths(process.stepped(step, column)[0], process.at_rest)
            if moved.deviance < process.deviance and _near(moved, process):
                break
            damping = max(10 * damping, 1e-3)
        else:
            break
        gained, process, damping = process.deviance - moved.deviance, moved, damping / 10
        if gained < _CONVERGED:
            break
    return Process(process.records, process.paths, process.noise, process.at_rest, True, process._responses)


def _near(moved: Process, process: Process) -> bool:
    """A long step may pay at first, and yet leap to where a slow lag and a drift trade off."""
    pairs = zip(moved.paths, process.paths, strict=True)
    return all(np.abs(new.genes - old.genes)[1:].max() < _LONGEST_STEP for new, old in pairs)


def fit_process(records: Records, form: ProcessForm = ANY_FORM) -> Process:
    """The structure within `form` with the lowest Schwarz criterion, as far as one path at a time can reach it."""
    grid = Grid(records)
    best = Process(records, [], _first_noise(records, [], []))
    # Each input first gets its plainest path, so that no other is shaped to make up for it. A weak input only shows
    # once the strong ones have theirs, so with several that takes more than one sweep.
    inputs = records[0][0].shape[1]
    plainest = [form.nearest(Path(0, 0.0, 1.0))]
    for shapes in (*[plainest] * min(inputs, _PLAIN_SWEEPS), list(dict.fromkeys(map(form.nearest, _SHAPES)))):
        at_rest = best.at_rest
        for column in range(inputs):
            others = [path for path in best.paths if path.column != column]
            rest = best.without(column)
            tried = [
                _cheapest(best, [[*others, path] for path in grid.starts(rest, column, shape)], at_rest, column)
                for shape in shapes
            ]
            if len(others) < len(best.paths):
                tried.append(best)
            if others and shapes is not plainest:
                tried.append(_cheapest(best, [others], at_rest, column))
            best = min(tried, key=lambda process: process.cost)
        best = descended(Process(records, best.paths, best.posterior().noise, best.at_rest))
        best = min(best, _cheapest(best, [best.paths], not best.at_rest, None), key=lambda process: process.cost)
    return best


def takes(inputs: int, outputs: int) -> bool:
    """Whether so many signals are fitted within seconds."""
    return inputs <= MOST_INPUTS and inputs * outputs <= _MOST_PATHS


def shortened(records: Records) -> Records:
    """The longest records, to a number of measured rows beyond which so few parameters would hardly change."""
    kept, room = [], _MOST_ROWS
    for u, y in sorted(records, key=lambda record: -len(record[1]))[:_MOST_RECORDS]:
        measured = np.flatnonzero(~np.isnan(y))[:room]
        if len(measured):
            rows = slice(max(measured[0] - _MOST_ROWS, 0), measured[-1] + 1)
            kept.append((u[rows], y[rows]))
            room -= len(measured)
    return kept


def _cheapest(like: Process, starts: Sequence[Sequence[Path]], at_rest: bool, column: int | None) -> Process:
    """Descend from the best of some `starts`, on the genes of one input's path or of all."""
    processes = [like.with_paths(paths, at_rest) for paths in starts]
    # The noise model of a poor fit may have taken over the response, so it also starts afresh.
    white = NoiseModel(like.errors, like.noise.bounds[:-1].tolist(), windows=0)
    processes += [Process(like.records, each.paths, white, at_rest, True, each._responses) for each in processes]
    return descended(min(processes, key=lambda process: process.cost), column)


def refitted(process: Process, records: Records) -> Process:
    """The same structure on other rows. With next to none, it stays as it is."""
    if sum(np.isfinite(y).sum() for _, y in records) <= len(process.weights):
        return process
    gains = [process.weights_of(index)[0] for index in range(len(process.paths))]
    return descended(
        Process(
            records, process.paths, _first_noise(records, process.paths, gains, process.noise.drift), process.at_rest
        )
    )


def _first_noise(records: Records, paths: Sequence[Path], gains: Sequence[float], drift: float = 0.0) -> NoiseModel:
    pairs = list(zip(gains, paths, strict=True))
    errors = np.concatenate(
        [y - sum(gain * path.response(u[:, path.column]) for gain, path in pairs) for u, y in records]
    )
    errors = errors[~np.isnan(errors)]
    return NoiseModel(errors - errors.mean(), stretches([~np.isnan(y) for _, y in records]), drift=drift)
