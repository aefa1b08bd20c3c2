"""The outputs' bands under a signal, and by how much they break their limits."""

from typing import NamedTuple

import numpy as np

from neuroevo.analysis.doubts import TOLERANCE
from neuroevo.arrays import Array
from neuroevo.model.bands import half_width
from neuroevo.model.dynamics import settled
from neuroevo.model.model import Model
from neuroevo.text import number

LEVEL = 0.99
"""The share of the measured outputs that a band should hold."""
_CLAMPED = 0.1  # of the members' shares


class Prediction(NamedTuple):
    mean: Array  # (rows, outputs)
    low: Array  # The band's ends are infinite where the model cannot foresee them.
    high: Array
    deviations: Array  # (members, rows, outputs): from the mean, each times the root of its share

    def excess(self, bounds: Array) -> Array:
        """(rows, outputs): how far the band lies outside `bounds` (2, outputs). It is negative within them."""
        with np.errstate(invalid="ignore"):  # An open end of a band keeps an open limit.
            return np.fmax(bounds[0] - self.low, self.high - bounds[1])

    def part(self, rows: slice) -> "Prediction":
        return Prediction(self.mean[rows], self.low[rows], self.high[rows], self.deviations[:, rows])


class Forecast:
    """A model's state, from which it tries signals out. It starts at rest under the inputs `u0`.

    The band is the model's own, widened by what a single member cannot show: by the gains' intervals, and by a share of
    how far the output goes beyond the range in which the model was fitted.
    """

    def __init__(self, model: Model, u0: Array, y0: Array | None = None, most: int | None = None) -> None:
        """Outputs that integrate start at `y0`, which is NaN for the others. It runs the `most` weightiest members."""
        kept = np.argsort(-model.shares.max(axis=1), kind="stable")[:most]
        kept = np.union1d(kept, model.shares.argmax(axis=0))
        self.model, self.members = model, [model.members[i] for i in kept]
        self.shares = (model.shares[kept] / model.shares[kept].sum(axis=0))[:, None]
        held = model.input_scaling.apply(u0[None])
        self.line, taps = model.line.at_rest(held[0]), held[:, model.line.sources]
        if y0 is None:
            self.states = [member.rest(taps, model.settle)[0] for member in self.members]
        else:
            history = settled(taps, model.settle), settled(model.output_scaling.apply(y0[None]), model.settle)
            self.states = [member.after(*history) for member in self.members]

        verdicts = [model.verdicts.get(name) for name in model.outputs]
        anywhere = (-np.inf, np.inf)
        pairs = zip(model.outputs, verdicts, strict=True)
        self.fitted = np.array([each.ranges.get(name, anywhere) if each else anywhere for name, each in pairs]).T
        self.doubt = np.array([_gain_doubt(model, name) for name in model.outputs])
        self.centre = np.nan_to_num(self.members[0].clamp, posinf=0, neginf=0).mean(axis=0)
        self.middle = np.where(np.isfinite(self.fitted), self.fitted, 0).mean(axis=0)

    def run(self, u: Array, keep: bool = False) -> Prediction:
        """Under the inputs `u` (rows, inputs). The state only goes on if it should `keep` them."""
        model = self.model
        line, states = (self.line, self.states) if keep else (self.line.copy(), [each.copy() for each in self.states])
        taps = model.line.run(line, model.input_scaling.apply(u))
        runs = np.array([member.run(state, taps) for member, state in zip(self.members, states, strict=True)])
        runs = np.nan_to_num(runs, nan=1e20).clip(-1e20, 1e20)
        scaled = np.sum(self.shares * runs, axis=0)
        deviations = np.sqrt(self.shares) * (runs - scaled) * model.output_scaling.span
        mean, spread = model.output_scaling.undo(scaled), np.linalg.norm(deviations, axis=0)
        beyond = np.maximum(np.maximum(self.fitted[0] - mean, mean - self.fitted[1]), 0)
        margin = half_width(model.residual_quantiles, model.usual_spread, spread, LEVEL)
        margin += self.doubt * np.abs(mean - self.middle) + TOLERANCE * beyond
        # At its clamp, a member no longer says how far the output goes.
        members = zip(self.members, self.shares, runs, strict=True)
        clamped = sum(share * member.at_clamp(run) for member, share, run in members) > _CLAMPED
        low = np.where(clamped & (scaled < self.centre), -np.inf, mean - margin)
        high = np.where(clamped & (scaled >= self.centre), np.inf, mean + margin)
        return Prediction(mean, low, high, deviations)


def span(low: float, high: float) -> str:
    """A band in words."""
    return " to ".join(number(float(end)) if np.isfinite(end) else "beyond the model's reach" for end in (low, high))


def _gain_doubt(model: Model, output: str) -> float:
    """The share by which the inputs' effect on an output may be off, by the intervals of its verdict."""
    verdict = model.verdicts.get(output)
    if not verdict or not verdict.gains:
        return 0.0
    value, low, high = np.array([verdict.gains[name] for name in model.inputs]).T * np.ptp(model.input_range, axis=0)
    return float(np.nan_to_num(np.maximum(high - value, value - low).sum() / (np.abs(value).sum() + 1e-300)).clip(0, 1))
