"""The figures of a control engineer: the Bode plot, and the steady-state curve."""

from collections.abc import Sequence

import numpy as np

from neuroevo.analysis import frequency
from neuroevo.analysis.figure import BLUE, FAINT, Figure, Series
from neuroevo.model.model import Model

_FREQUENCIES, _RESTS = 150, 11
_LOWEST_PHASE = -360.0  # degrees
_THIRD = (350, 230)


def figures(model: Model, outputs: Sequence[int], columns: Sequence[int]) -> dict[tuple[str, ...], Figure]:
    """For the pairs whose response the log can tell."""
    drawn: dict[tuple[str, ...], Figure] = {}
    for column in columns:
        told = [i for i in outputs if np.isfinite(model.process[model.outputs[i], model.inputs[column]].gain.value)]
        held, rests = frequency.steady_states(model, column, _RESTS) if told else (np.empty(0), np.empty(0))
        for output in told:
            cause, effect = model.inputs[column], model.outputs[output]
            drawn["bode", cause, effect], drawn["bode", "phase", cause, effect] = _bode(model, column, output)
            if not model.process[effect, cause].integrates:
                curve = Series("", held, rests[:, output], BLUE, "thick")
                labels = _named(model, cause), _named(model, effect)
                drawn["steady", cause, effect] = Figure(f"{effect} at rest", *labels, (curve,), size=_THIRD)
    return drawn


def _named(model: Model, name: str) -> str:
    unit = model.units.get(name)
    return f"{name} ({unit})" if unit and unit not in name[1:] else name


def _bode(model: Model, column: int, output: int) -> tuple[Figure, Figure]:
    """The band is as wide as the intervals of the gain, the time constant and the dead time make it."""
    cause, effect = model.inputs[column], model.outputs[output]
    point = frequency.operating_point(model, column, output)
    per_row = point.frequencies(_FREQUENCIES)
    x, label = per_row / (model.sample_time or 1), "rad/s" if model.sample_time else "rad/row"
    response, corners = point.response(per_row), model.process[effect, cause].corners(x)
    size, factors = np.abs(response), np.abs(corners)
    phase = np.degrees(np.unwrap(np.angle(response * np.sign(point.gain or 1))))
    shifts = np.degrees(np.unwrap(np.angle(corners * np.sign(corners[:, :1].real))))
    sizes = Series("90%", x, size * factors.min(axis=0), FAINT, "band", size * factors.max(axis=0)), Series("", x, size)
    phases = (
        Series("90%", x, phase + shifts.min(axis=0), FAINT, "band", phase + shifts.max(axis=0)),
        Series("", x, phase),
    )
    shown = max(phase.min(), _LOWEST_PHASE), max(phase.max(), 0.0)
    degrees = "degrees" if point.gain >= 0 else "degrees, beyond 180"
    return (
        Figure(f"{cause} to {effect}: gain", label, "gain", sizes, log=True, log_x=True, size=_THIRD),
        Figure(f"{cause} to {effect}: phase", label, degrees, phases, y_range=shown, log_x=True, size=_THIRD),
    )
