"""Why a response cannot be endorsed: the cause, what the model is still good for, and the remedy."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.analysis.excitation import Excitation
from neuroevo.analysis.response import ErrorModel, Response
from neuroevo.arrays import Array
from neuroevo.data.dataset import Dataset
from neuroevo.text import number

TOLERANCE = 0.25
"""The share by which an endorsed response may be off."""
_ERRORS = 1.5  # The standard errors by which it must stay within that.
_MINOR = 0.4  # An input with less than this share of the largest effect is held to that share's tolerance.
_PURE_ECHO, _MUCH_ECHO, _SOME_ECHO = 0.9, 0.4, 0.2
_NO_IDEA = 3.0  # tolerances
_AT_ONCE = 0.05  # of a response's peak
_BEYOND = 0.5  # An output's ranges by which its rest may lie outside its range.

UNCERTAIN = "is uncertain"
DESIGN = "`neuroevo design` writes such a test."
"""It follows each remedy that asks for a better log."""
_MOVE_THE_LOOP = "Move the set point up and down several times, or put the loop in manual and step {inputs}. " + DESIGN
_STEP = "Step {inputs} up and down several times, each time until {output} settles. " + DESIGN


class Doubt(NamedTuple):
    headline: str
    reason: str


def listed(names: Iterable[str]) -> str:
    *others, last = map(repr, names)
    if len(others) > 5:
        others, last = others[:5], f"{len(others) - 4} more"
    return f"{', '.join(others)} and {last}" if others else last


def of_the_log(data: Dataset, output: str, found: Excitation) -> Iterator[Doubt]:
    """Those that no model could settle."""
    for column, period in found.periods.items():
        name = repr(data.inputs[column])
        remedy = _STEP.format(inputs=name, output=repr(output))
        if found.coupling.closed[column]:
            continue
        if np.isinf(period):
            yield Doubt(
                f"Cannot tell: {name} only drifts",
                f"Anything else that drifts would look like its effect. The model replays this log alone. {remedy}",
            )
        else:
            length = f"{period * data.sample_time:.3g} s" if data.sample_time else f"{period:.3g} rows"
            yield Doubt(
                f"Cannot tell: {name} only repeats one cycle, of {length}",
                "The model holds at that frequency alone, and only if nothing else follows the same cycle. The gain "
                f"and the time constant are open. {remedy}",
            )
    for column in found.followers:
        name = repr(data.inputs[column])
        yield Doubt(
            f"Cannot tell: {name} follows {output!r}",
            f"It looks like a result of {output!r}, not a cause, so the model reads {output!r} off it and need not "
            f"learn the other inputs' effects. It can stand in for the sensor. To model the plant, leave {name} out, "
            f"or if a controller sets it, move the set point. {DESIGN}",
        )
    if found.together:
        yield Doubt(
            f"Cannot tell: {listed(data.inputs[i] for i in found.together)} "
            + ("move together" if found.together[1:] else "moves with the other inputs"),
            "The model is good for replaying them together, as in this log. Their separate effects cannot be told. "
            f"Leave one out, such as a set point beside its valve, or move them apart. {DESIGN}",
        )
    if (pure := np.flatnonzero(found.coupling.echo > _PURE_ECHO)).size:
        yield _feedback(data, output, pure.tolist())


def _feedback(data: Dataset, output: str, columns: Sequence[int]) -> Doubt:
    inputs = listed(data.inputs[i] for i in columns)
    return Doubt(
        f"Cannot tell: {inputs} {'follow' if columns[1:] else 'follows'} {output!r}",
        "It looks like a loop in automatic whose set point moves too little, so that the log shows the controller and "
        f"not the plant. The model says nothing of what a move would do. {_MOVE_THE_LOOP.format(inputs=inputs)} If no "
        "controller is at work, step the input by hand, or leave it out if it is a result of the output.",
    )


def tolerances(responses: Sequence[Response], deviations: Array) -> Array:
    """(inputs,): how far each response may be off. `deviations` are the inputs' own."""
    effects = np.array([response.peak for response in responses]) * deviations
    return TOLERANCE * np.maximum(effects, _MINOR * effects.max()) / deviations


def of_the_response(
    data: Dataset,
    output: str,
    found: Excitation,
    responses: Sequence[Response],
    errors: ErrorModel,
    allowed: Array,
    limits: tuple[float, float],
) -> Iterator[Doubt]:
    """Those of one model. `allowed` are its `tolerances`, and `limits` the output's lowest and highest values."""
    coupling, low, high = found.coupling, *limits
    for column, response in enumerate(responses):
        name = repr(data.inputs[column])
        remedy = _STEP.format(inputs=name, output=repr(output))
        wrong = abs(errors.shortfall[column])
        open_by = np.hypot(wrong, _ERRORS * errors.error[column])
        much_echo = coupling.echo[column] > (_SOME_ECHO if coupling.closed[column] else _MUCH_ECHO)
        # A controller opposes the plant. A response that goes its way is the controller's inverse.
        opposed = response.reached * coupling.direction[column] < -TOLERANCE * response.peak
        if much_echo and not (opposed and open_by < _NO_IDEA * allowed[column]):
            yield _feedback(data, output, [column])
        elif coupling.closed[column] and abs(response.step[0]) > _AT_ONCE * response.peak:
            yield Doubt(
                f"Cannot tell: the model has learnt the controller of {name}",
                f"{name} answers {output!r}, as in a loop in automatic, and this model takes that for a response "
                "within the same row. It replays this log alone. The recipe auto models the plant under feedback.",
            )
        elif coupling.answers[column] and (
            open_by > _NO_IDEA * allowed[column]
            or (coupling.closed[column] and not opposed and open_by > allowed[column])
        ):
            yield _feedback(data, output, [column])
        elif not open_by < allowed[column]:
            gives = f"The model gives {number(response.reached)} for each unit of it"
            if wrong > 2 * errors.error[column]:
                headline = f"Cannot tell: the model misses part of the effect of {name}"
                more = "more" if errors.shortfall[column] * response.reached > 0 else "less"
                reason = f"{gives}, and its errors show that the plant gives {more}."
            else:
                least, most = interval(response, errors, column)
                headline = f"Cannot tell: the effect of {name} {UNCERTAIN}"
                reason = f"{gives}, and the log allows {number(least)} to {number(most)}."
            if coupling.answers[column]:
                reason += f" It also answers {output!r}, as in a loop in automatic, which hides the plant."
                remedy = _MOVE_THE_LOOP.format(inputs=name)
            yield Doubt(headline, f"{reason} Use the model only to replay logs like this one. {remedy}")
        elif not response.integrates:
            creeps = abs(response.gain - response.reached) > allowed[column]
            astray = np.abs(response.rests - (low + high) / 2).max() > (0.5 + _BEYOND) * (high - low)
            if creeps or (astray and not any(each.integrates for each in responses)):
                yield Doubt(
                    "Cannot tell where it comes to rest",
                    f"With {name} held near its mean, the model ends at {number(response.rests[0])} to "
                    f"{number(response.rests[1])}, which this log does not bear out. Use it only for runs that start "
                    f"from a history and are no longer than this log. {remedy}",
                )


def interval(response: Response, errors: ErrorModel, column: int) -> tuple[float, float]:
    """The 90% interval of the plant's response, widened where needed to hold the model's."""
    middle, margin = response.reached + errors.shortfall[column], 1.645 * errors.error[column]
    return float(min(middle - margin, response.reached)), float(max(middle + margin, response.reached))
