"""Whether one output still fits, why not, and from when. docs/check.md gives the rules."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from neuroevo.analysis.doubts import DESIGN, TOLERANCE, listed
from neuroevo.arrays import Array
from neuroevo.checking.parts import FEWEST_ROWS, SURE, Part, jump, parts_of
from neuroevo.checking.replay import MARGIN, Errors, Replay
from neuroevo.checking.usual import usual_of
from neuroevo.model.process import Estimate
from neuroevo.text import number

Grade = Literal["fits", "changed", "shifted", "disturbed", "outside", "unknown"]

_MISFITS = 2.5  # A change of the response must add this many times the usual misfit,
_OF_MOVEMENT, _OF_ERROR = 0.02, 0.3  # and these shares of the output's movement and of the usual error.
_SHIFT, _SHIFT_MISFITS = 2.0, 3.0  # A shift must exceed this many usual errors and misfits,
_WANDERS = 4.0  # and unless it is a jump, this many times the usual wander.
_LARGER = 2.5  # usual errors
_NINETY = 1.645  # standard errors
_WORTH_NAMING = 0.25  # of all that a change adds
_GONE = 0.15  # of the model's gain
_SUDDEN_ROWS, _SLOW_ROWS = 3, 150
_MOST_UNSEEN = 0.6  # A log in which a larger change of gain could hide cannot tell.


@dataclass(frozen=True)
class Finding:
    """On one output. Errors are root mean squares, in the output's units."""

    grade: Grade
    headline: str
    reason: str
    since: Any = None
    """The first row that does not fit, by the log's time, or else by its count from 0."""
    until: Any = None
    """The first row that fits again, if any does."""
    rows: int = 0
    """How many were judged."""
    error: float = math.nan
    """Over the rows that do not fit, or else over all."""
    usual_error: float = math.nan
    offset: float = math.nan
    """The mean of measured minus simulated, over the last of those rows that are alike. So are the `gains`."""
    gains: Mapping[str, Estimate] = field(default_factory=dict)
    """The plant's gain over the model's, by input, where the log tells it."""
    span: tuple[int, int] | None = field(default=None, repr=False)
    """`since` and `until`, as positions among all rows."""

    @property
    def fits(self) -> bool | None:
        """None if the log cannot tell."""
        return None if self.grade == "unknown" else self.grade == "fits"

    def __str__(self) -> str:
        return f"{self.headline}. {self.reason}"


class Clock(NamedTuple):
    """A row's stamp, and the same in words."""

    stamp: Callable[[int], Any]
    words: Callable[[int], str]


def finding(replay: Replay, output: int, clock: Clock, names: Sequence[str]) -> Finding:
    """`names` are those of the columns of `replay.outside`."""
    errors, every = replay.errors(output)
    model = replay.model
    case = _Case(replay, output, errors, clock) if len(errors.values) >= FEWEST_ROWS else None
    found = case.finding() if case else _too_short(len(errors.values), float(model.residual_scale[output]))
    beyond = np.flatnonzero(replay.beyond(output, MARGIN) & ~np.isnan(every))
    if len(beyond) < FEWEST_ROWS // 3 or found.fits is False:
        return found

    error = _root_mean_square(every[beyond])
    which = listed(name for name, marked in zip(names, replay.outside.T, strict=True) if marked.any())
    first = int(replay.outside.any(axis=1).argmax())
    there = f"The valid range of {which} is first left at {clock.words(first)}."
    sizes = f"{number(error)} in those {len(beyond):,} rows, where {number(found.usual_error)} is usual"
    if error <= (case.least_shift if case else _LARGER * found.usual_error):
        return replace(found, reason=f"{found.reason} {there} The model extrapolates well: its error is {sizes}.")
    within = "Within the range it still fits." if found.fits else "The other rows cannot tell whether the plant has."
    return replace(
        found,
        grade="outside",
        headline="Does not fit outside its valid range",
        reason=f"{there} The error is {sizes}. That does not show that the plant has changed. {within} "
        f"To use the model there, identify it on a log that covers those inputs. {DESIGN}",
        since=clock.stamp(first),
        error=error,
    )


def _too_short(rows: int, usual_error: float) -> Finding:
    reason = (
        f"A check needs {FEWEST_ROWS} measured rows within the valid range, after the run has settled, and this log "
        f"has {rows}."
    )
    return Finding("unknown", "Cannot tell", reason, rows=rows, usual_error=usual_error)


class _Case:
    """The evidence of the rows within the valid range."""

    def __init__(self, replay: Replay, output: int, errors: Errors, clock: Clock) -> None:
        self.model, self.errors, self.clock, self.all_rows = replay.model, errors, clock, len(replay.u)
        self.name = self.model.outputs[output]
        self.unit = f" {self.model.units.get(self.name, '')}".rstrip()
        self.usual, self.whole = usual_of(self.model, output, errors)
        error, misfit, wander = self.usual
        self.least_jump = max(_SHIFT * error, _SHIFT_MISFITS * misfit)
        self.least_shift = max(self.least_jump, _WANDERS * wander)
        visible = 0.0 if errors.integrates else _OF_ERROR * error  # A one-step error is mostly the sensor's noise.
        self.least_change = max(_MISFITS * misfit, _OF_MOVEMENT * self.whole.movement, visible)
        self.parts = parts_of(self.whole, self.least_shift * 0.75, self.least_jump / 2, self.least_change / 2)

    def finding(self) -> Finding:
        """By the first rule that applies."""
        changed = [part.effect(SURE) > self.least_change for part in self.parts]
        shifted = list(self._shifted())
        failing = [part for part, *faults in zip(self.parts, changed, shifted, strict=True) if any(faults)]
        if any(changed):
            last = [part for part, fault in zip(self.parts, changed, strict=True) if fault][-1]
            return self._alarm("changed", *self._change(last), failing, last)
        if failing:
            return self._alarm("shifted", *self._shift(failing), failing, failing[-1])
        for part in self.parts:
            if (start := self._disturbed_from(part)) is not None:
                reason = (
                    "No simple change of the response explains that. Look for a noisy or failing sensor, a new "
                    "disturbance, or inputs that move in a way that the model's own log never showed."
                )
                disturbed = Part(self.errors, start, len(self.errors.values), part.finest)
                return self._alarm("disturbed", "The errors have grown", reason, [disturbed], disturbed)
        return self._no_alarm()

    def _shifted(self) -> Iterator[bool]:
        """For each part. The level stays shifted after a jump, for as long as it keeps away from the model's."""
        shifted = False
        for part in self.parts:
            away = abs(part.level) > self.least_jump
            jumped = away and part.start > 0 and jump(self.whole, part.start) * np.sign(part.level) > self.least_jump
            shifted = abs(part.furthest_level) > self.least_shift or jumped or (shifted and away)
            yield shifted and not self.errors.integrates

    def _alarm(self, grade: Grade, headline: str, reason: str, failing: list[Part], last: Part) -> Finding:
        start, stop, rows = failing[0].start, failing[-1].stop, self.errors.rows
        first, end = int(rows[start]) if start else 0, int(rows[stop]) if stop < len(rows) else self.all_rows
        when = f"from {self.clock.words(first) if start else 'the start of this log'}"
        if stop < len(rows):
            when += f" until {self.clock.words(end)}"
        error = _root_mean_square(self.errors.values[start:stop])
        until = self.clock.stamp(end) if stop < len(rows) else None
        reason = f"{self._against_usual(error)} {reason}"
        figures = len(rows), error, self.usual.error, last.level, self._gains(last)
        return Finding(grade, f"{headline}, {when}", reason, self.clock.stamp(first), until, *figures, (first, end))

    def _against_usual(self, error: float) -> str:
        kind = "one-step error" if self.errors.integrates else "error"
        return f"The {kind} is {number(error)}{self.unit}, which is {error / self.usual.error:,.1f} times the usual."

    def _no_alarm(self) -> Finding:
        whole, error = self.whole, _root_mean_square(self.errors.values)
        gains = self._gains(whole)
        figures = len(self.errors.values), error, self.usual.error, whole.level, gains
        if not self._tells(whole):
            rough = SURE * whole.strength_deviation < TOLERANCE and self.least_change == _MISFITS * self.usual.misfit
            beside = "what the model missed in its own log" if rough else "its noise and load"
            reason = (
                f"{self._against_usual(error)} But the inputs move {self.name!r} too little, beside {beside}, to show "
                f"whether its response has changed. Step them, or in a loop the set point. {DESIGN}"
            )
            return Finding("unknown", "Cannot tell", reason, None, None, *figures)
        remarks = [self._against_usual(error)]
        least = self.least_change / whole.movement + SURE * whole.strength_deviation
        if least > TOLERANCE:
            remarks.append(f"Beside errors of that size, a change of gain by less than {least:.0%} would not show.")
        else:
            remarks.append(f"A change of gain by {least:.0%} would have shown.")
        if open_ := [name for name in self.model.inputs if name not in gains and gains]:
            remarks.append(f"This log does not show the separate effect of {listed(open_)}.")
        if error > _SHIFT * self.usual.error:
            remarks.append("The level wanders, as under a slow load.")
        return Finding("fits", "Still fits", " ".join(remarks), None, None, *figures)

    def _tells(self, part: Part) -> bool:
        """Whether a change of the response would have shown."""
        hidden = SURE * part.strength_deviation
        return hidden < TOLERANCE and self.least_change < (_MOST_UNSEEN - hidden) * part.movement

    def _gains(self, part: Part) -> dict[str, Estimate]:
        gains = {}
        sizes = np.sqrt(part.gram.diagonal()) + 1e-100
        for i, column in enumerate(self.errors.inputs):
            ratio = 1 + float(part.weights[i])
            margin = _NINETY * math.sqrt(abs(part.covariance[i, i]) + (self.usual.misfit / sizes[i]) ** 2)
            if margin < 2 * TOLERANCE * max(abs(ratio), 1):
                gains[self.model.inputs[column]] = Estimate(ratio, ratio - margin, ratio + margin)
        return gains

    def _change(self, part: Part) -> tuple[str, str]:
        """The headline and the reason."""
        gains = self._gains(part)
        if len(gains) == len(self.errors.inputs) and all(abs(gain.value) < _GONE for gain in gains.values()):
            return (
                "It does not answer the inputs",
                "Look for a frozen sensor or a stuck actuator, or check the columns.",
            )
        found = " ".join(self._changes(part)) or "The response differs from the model's."
        verdict = self.model.verdicts.get(self.name)
        if verdict and not verdict.endorses:
            remedy = "The model's own log left its response open, so the plant may be as it was. Identify it again."
            return "The response is not the model's", f"{found} {remedy}"
        return "The plant has changed", f"{found} Identify the model again, on rows after the change."

    def _changes(self, part: Part) -> Iterator[str]:
        least = max(self.least_change / 2, _WORTH_NAMING * part.effect())
        large = [self.model.inputs[c] for i, c in enumerate(self.errors.inputs) if part.size(slice(i, i + 1)) > least]
        gains = {name: each for name, each in self._gains(part).items() if name in large}
        for name, gain in gains.items():
            yield f"The gain from {name!r} is {gain.value:.2f} ({gain.low:.2f} to {gain.high:.2f}) times the model's."
        if len(gains) == len(self.model.inputs) and np.ptp([gain.value for gain in gains.values()]) < 0.05:
            yield "A sensor whose span has changed would look the same."
        if part.size(part.delays) > least:
            later = part.weights[part.delays].sum()
            yield f"The response is {'slower' if later > 0 else 'faster'} than the model's."
        if part.size(part.curve) > least:
            yield "Its gain varies with the level in another way."

    def _shift(self, failing: list[Part]) -> tuple[str, str]:
        """The headline and the reason."""
        last = failing[-1]
        reads = f"{self.name!r} reads {number(abs(last.level))}{self.unit} {'above' if last.level > 0 else 'below'}"
        response = "The response to the inputs is as before."
        if not any(map(self._tells, failing)):
            response = f"The inputs move too little to show whether the response has changed too. Step them. {DESIGN}"
        if self._drifts(failing):
            cause = "A drifting sensor does that, and so does a slow load."
            return "The level drifts", f"Near the end, {reads} the model. {response} {cause}"
        cause = "Check the sensor's zero. A new, steady load would look the same."
        if self._sudden(failing[0], last.level):
            cause = "It jumped faster than the plant can move, so check the sensor."
        return "The sensor or a load has shifted", f"{reads} the model. {response} {cause}"

    def _drifts(self, failing: list[Part]) -> bool:
        values = self.errors.values[failing[0].settled.start : failing[-1].stop]
        steps = np.diff([block.mean() for block in np.array_split(values, 5)])
        return bool(abs(steps.sum()) > self.least_shift / 2 and np.all(steps * steps.sum() > 0.05 * steps.sum() ** 2))

    def _sudden(self, part: Part, level: float) -> bool:
        if part.start < _SUDDEN_ROWS or self.errors.rise < 3 * _SUDDEN_ROWS:
            return False
        near = slice(part.start - _SUDDEN_ROWS, part.start + _SUDDEN_ROWS)
        before, after = self.errors.values[near].reshape(2, -1).mean(axis=1)
        unbroken = np.ptp(self.errors.rows[near]) < 4 * _SUDDEN_ROWS and not np.ptp(self.errors.records[near])
        return bool(unbroken and (after - before) / level > 0.7)

    def _disturbed_from(self, part: Part) -> int | None:
        """Where the rest of the part is too large on the whole, by Page's cumulative sum."""
        values = self.errors.values[part.settled]
        slow = uniform_filter1d(values, max(_SLOW_ROWS, self.errors.rise))
        excess = np.cumsum((values - slow)[::-1] ** 2 - (_LARGER * self.usual.error) ** 2)
        length = int(excess.argmax()) + 1
        if excess[length - 1] <= 0 or length < max(FEWEST_ROWS, self.errors.settling):
            return None
        return part.start if length > 0.95 * len(excess) else part.stop - length


def _root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
