"""What a model says of the ground on which an experiment moves: its pace, a safe start, and the outputs' limits."""

import bisect
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from neuroevo.analysis.doubts import listed
from neuroevo.analysis.pace import pace_of
from neuroevo.analysis.steps import balanced
from neuroevo.arrays import Array
from neuroevo.designing.forecast import LEVEL, Forecast, Prediction, span
from neuroevo.designing.lever import Lever
from neuroevo.designing.request import Request
from neuroevo.errors import InputError
from neuroevo.model.model import Model

NO_ROOM = "No move keeps the outputs' bands within their limits. Widen those, or give a finer resolution."
_STARTS = 127  # that are tried where the middle of the limits is not safe
_FASTEST = 2.0  # rows
_FEWEST_LAGS = 12  # A longer time constant than this share of the rows cannot set the pace.
_FITTED = 2.0  # The rows that a model was fitted on, for each of its test. Fewer than is usual, to be safe.


class Outcome(NamedTuple):
    """A block of moves, after which the inputs go back to their start. Distances are in the outputs' scaled units."""

    prediction: Prediction | None = None
    """Under the block itself."""
    excess: float = 0.0
    """How badly the outputs break their limits, on the way back too."""
    astray: float = 0.0
    """How far from their start those that integrate end."""


class Ground:
    """Signals are (rows, levers) of quanta."""

    def __init__(self, model: Model, request: Request) -> None:
        self.model, self.levers, self.rows, self.pace = model, request.levers, request.rows, pace_of(model)
        self.notes: list[str] = []
        self.unknown = [lever.name for lever in self.levers[len(model.inputs) :] if not self._as_constant(lever.name)]
        """Inputs that stood still in the model's log, and now may not."""
        self.foresees = not (model.doubts or self.unknown)
        self.bounds = self._bounds(request.bounds)

        rises = np.vstack([self.pace.rises, *[self.pace.rises.max(axis=0)] * (len(self.levers) - len(model.inputs))])
        self.time_constants = np.full(rises.shape, request.time_constant) if request.time_constant else rises
        """(levers, outputs), in rows."""
        self.lags = np.clip(self.time_constants, _FASTEST, max(request.rows / _FEWEST_LAGS, _FASTEST))
        self.levels = self._levels(request)
        self.start = self._start(request)
        if self.is_bounded:
            self.levers = tuple(map(self._narrowed, range(len(self.levers))))
        if not any(lever.moves for lever in self.levers):
            raise InputError(NO_ROOM)

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.bounds).any())

    def inputs(self, signal: np.ndarray) -> Array:
        """(rows, the model's inputs)"""
        own = self.levers[: len(self.model.inputs)]
        return np.column_stack([lever.values(column) for lever, column in zip(own, signal.T, strict=False)])

    def forecast(self, members: int | None = None) -> Forecast | None:
        """From the start, if the model can foresee the outputs."""
        return self._forecast(self.start, members) if self.foresees else None

    def _forecast(self, start: np.ndarray, members: int | None = None) -> Forecast:
        u0 = self.inputs(start[None])
        forecast = Forecast(self.model, u0[0], self.levels, members)
        if self.levels is None:  # A member whose rest is beyond its clamp has yet to go there.
            forecast.run(u0.repeat(self.pace.settling.max() + 1, axis=0), keep=True)
        return forecast

    def tried(self, forecast: Forecast, block: np.ndarray) -> Outcome:
        if not self.is_bounded:
            return Outcome(forecast.run(self.inputs(block)))
        length = int(min(self.pace.settling.max() + max(each.travel + each.hold for each in self.levers), self.rows))
        lengths = np.array([length])
        ends = zip(self.levers, block[-1].tolist(), self.start, strict=True)
        back = np.column_stack([lever.signal(last, np.array([start]), lengths) for lever, last, start in ends])
        run, spans = forecast.run(self.inputs(np.vstack([block, back]))), np.abs(self.model.output_scaling.span)
        excess = (run.excess(self.bounds) / spans).clip(0, 10)
        astray = 0.0 if self.levels is None else np.nansum(np.abs(run.mean[-1] - self.levels) / spans)
        return Outcome(run.part(slice(len(block))), float(excess.max() + excess.mean()), float(astray))

    def as_before(self, signal: np.ndarray) -> np.ndarray:
        """A `signal` that spans the limits, made like the model's own log as far as that lies within them."""
        before = np.tile(self.start, (len(signal), 1))
        for i, (lever, ends) in enumerate(zip(self.levers, self.model.input_range.T, strict=False)):
            low, high = map(lever.nearest, ends)
            before[:, i] = low + (signal[:, i] - lever.low) / max(lever.high - lever.low, 1) * (high - low)
        return before

    def rows_known(self, output: int) -> float:
        """How many rows of such a log the model is worth. A step test shows no curve, and so counts for nothing."""
        verdict = self.model.verdicts.get(self.model.outputs[output])
        return _FITTED * verdict.rows if verdict and verdict.endorses and verdict.split != "fitted" else 0.0

    def _as_constant(self, name: str) -> bool:
        lever = next(each for each in self.levers if each.name == name)
        return bool(np.allclose(lever.ends, self.model.constants[name], rtol=1e-9, atol=0))

    def _bounds(self, given: Array) -> Array:
        """An output that integrates would run off without a limit, so it keeps to the range that it was fitted in."""
        bounds = given.copy()
        for i, name in enumerate(self.model.outputs):
            verdict = self.model.verdicts.get(name)
            if np.isfinite(given[:, i]).any():
                self._refuse_blind_limit(name)
            elif self.pace.integrates[i] and self.foresees and verdict:
                bounds[:, i] = low, high = verdict.ranges[name]
                self.notes.append(f"{name!r} has no limit, so it keeps to its valid range, {span(low, high)}.")
            if self.pace.integrates[i]:
                self.notes.append(f"{name!r} integrates, so any load that the model does not know makes it run off.")
        return bounds

    def _refuse_blind_limit(self, output: str) -> None:
        if self.foresees:
            return
        doubted = [f"Its verdict is: {each.headline}." for each in self.model.verdicts.values() if not each.endorses]
        cause = f"It knows nothing of {listed(self.unknown)}." if self.unknown else doubted[0]
        raise InputError(
            f"The model cannot foresee the outputs, so it cannot keep {output!r} within a limit. {cause} Leave that "
            "limit out, and narrow those of the inputs to what you know is safe."
        )

    def _levels(self, request: Request) -> Array | None:
        """Where the outputs that integrate start: as given, between their limits, or at their usual level."""
        for name, integrates in zip(self.model.outputs, self.pace.integrates, strict=True):
            if name in request.start and not integrates:
                raise InputError(f"{name!r} starts where the inputs bring it to rest. Give the start of those.")
        if not self.pace.integrates.any():
            return None
        closed = np.isfinite(self.bounds).all(axis=0)
        usual = np.where(closed, np.where(closed, self.bounds, 0).mean(axis=0), self.model.output_scaling.offset)
        given = [request.start.get(name, level) for name, level in zip(self.model.outputs, usual, strict=True)]
        return np.where(self.pace.integrates, given, np.nan)

    def _start(self, request: Request) -> np.ndarray:
        """As given, or else in the middle of the limits, or else in the middle of what is safe."""
        start = np.array([each.nearest(request.start.get(each.name, each.ends.mean())) for each in self.levers])
        free = [i for i, each in enumerate(self.levers) if each.moves and each.name not in request.start]
        free = [i for i in free if i < len(self.model.inputs)]
        for output in np.flatnonzero(self.pace.integrates).tolist() if free and self.foresees else ():
            column = max(free, key=lambda i: self.pace.peaks[i, output] / self.pace.rises[i, output])
            steady = balanced(self.model, self.inputs(start[None])[0], column, output)
            start[column] = self.levers[column].nearest(steady[column])
        if not self.is_bounded or self._at_rest(start).excess(self.bounds).max() <= 0:
            return start

        starts = np.tile(start, (_STARTS + 2 if free and self.levels is None else 1, 1))
        if len(starts) > 1:
            shares = np.vstack([qmc.Halton(len(free), scramble=False).random(_STARTS + 1), np.ones(len(free))])
            starts[:, free] = np.column_stack([self.levers[i].at(each) for i, each in zip(free, shares.T, strict=True)])
        rests = [self._at_rest(each) for each in starts]
        excesses = np.array([each.excess(self.bounds)[0] for each in rests]) / np.abs(self.model.output_scaling.span)
        safe = starts[excesses.max(axis=1) <= 0]
        if len(safe):
            return safe[np.linalg.norm((safe - safe.mean(axis=0)) / (np.ptp(starts, axis=0) + 1), axis=1).argmin()]
        best = int(excesses.max(axis=1).argmin())
        i = int(excesses[best].argmax())
        low, high = self.bounds[:, i]
        raise InputError(
            f"{self.model.outputs[i]!r} cannot stay within {low:g} to {high:g}. At rest, "
            f"{'the nearest that the inputs bring' if len(starts) > 1 else 'at the start,'} its {LEVEL:.0%} band is "
            f"{span(rests[best].low[0, i], rests[best].high[0, i])}. Widen the limits, or give another start."
        )

    def _narrowed(self, column: int) -> Lever:
        """Within the furthest steps from the start that are safe by themselves. An integrator's may be short."""
        lever, forecast = self.levers[column], self._forecast(self.start)
        bounded = np.isfinite(self.bounds).any(axis=0)
        wait = np.where(self.pace.integrates, self.lags[column], self.pace.settling)[bounded]
        lengths = np.array([min(int(wait.max()) + lever.travel, self.rows)])
        block, start = np.tile(self.start, (lengths[0], 1)), int(self.start[column])

        def is_unsafe(target: int) -> bool:
            block[:, column] = lever.signal(start, np.array([target]), lengths)
            return self.tried(forecast, block).excess > 0

        down = bisect.bisect(range(start - 1, lever.low - 1, -1), False, key=is_unsafe)
        up = bisect.bisect(range(start + 1, lever.high + 1), False, key=is_unsafe)
        return replace(lever, low=start - down, high=start + up)

    def _at_rest(self, start: np.ndarray) -> Prediction:
        return self._forecast(start).run(self.inputs(start[None]))
