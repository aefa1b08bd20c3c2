"""`ne.design`, and what it gives."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from neuroevo.analysis.doubts import listed
from neuroevo.analysis.figure import BLUE, INK, ORANGE, Figure, Series
from neuroevo.analysis.tables import write_csv
from neuroevo.arrays import Array
from neuroevo.data.names import unit_in, without_unit
from neuroevo.designing.evolving import Evolution
from neuroevo.designing.forecast import LEVEL, span
from neuroevo.designing.ground import NO_ROOM, Ground
from neuroevo.designing.lever import exact
from neuroevo.designing.plain import plain_steps
from neuroevo.designing.request import ByName, Request, request
from neuroevo.errors import InputError, whole_number
from neuroevo.model.bands import Bands
from neuroevo.model.model import Model
from neuroevo.text import number

if TYPE_CHECKING:
    import pandas

GENERATIONS = 30
_ENOUGH_LAGS = 15  # time constants in an experiment
_COVERED = 0.5  # of an input's limits
_DRAWN = 4
_SIZE = (900, 200)


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment: a value of each input for each row."""

    inputs: Mapping[str, Array] = field(repr=False)
    outputs: Mapping[str, Bands] = field(repr=False)
    """What the model foresees, with 99% bands. It is empty without a model, or with one that is not endorsed."""
    sample_time: float | None
    cautions: tuple[str, ...]
    _units: Mapping[str, str] = field(repr=False)
    _limits: Mapping[str, Array] = field(repr=False)

    @property
    def rows(self) -> int:
        return len(next(iter(self.inputs.values())))

    @property
    def table(self) -> "pandas.DataFrame":
        """The columns of the file: the time, if the sample time is known, and the inputs with their units."""
        import pandas

        return pandas.DataFrame(dict(self._columns()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `table` as CSV. An older file stays whole until the new one is."""
        write_csv(self._columns(), Path(path))

    def _columns(self) -> list[tuple[str, Array]]:
        units = {name: unit for name, unit in self._units.items() if unit and not unit_in(name)}
        columns = [(f"{name} [{units[name]}]" if name in units else name, u) for name, u in self.inputs.items()]
        taken = any(without_unit(name).casefold() == "time" for name in self.inputs)
        return [("elapsed time [s]" if taken else "time [s]", self._times()), *columns] if self.sample_time else columns

    def _times(self) -> Array:
        step = exact(float(f"{self.sample_time or 1:.12g}"))
        return np.arange(self.rows) * float(step.numerator) / float(step.denominator)

    def to_dict(self) -> dict[str, Any]:
        """A summary that JSON can hold."""
        inputs = {
            name: {"start": u[0], "low": u.min(), "high": u.max(), "changes": int(np.count_nonzero(np.diff(u)))}
            for name, u in self.inputs.items()
        }
        outputs = {
            name: {"start": y[0], "low": _finite(low.min()), "high": _finite(high.max())}
            for name, (y, low, high) in self.outputs.items()
        }
        summary = {"rows": self.rows, "sample_time": self.sample_time, "inputs": inputs, "outputs": outputs}
        return summary | {"cautions": list(self.cautions)}

    def __str__(self) -> str:
        summary = self.to_dict()
        lines = [f"{self.rows:,} rows" + (f", one every {self.sample_time:g} s" if self.sample_time else "")]
        for name, each in summary["inputs"].items():
            moves = f", and changes {each['changes']:,} times between {each['low']:.12g} and {each['high']:.12g}"
            lines.append(f"{name}: starts at {each['start']:.12g}{moves if each['changes'] else ', and stays there'}")
        for name, (y, low, high) in self.outputs.items():
            band = span(low.min(), high.max())
            lines.append(f"{name}: should start at {number(y[0])}, and its {LEVEL:.0%} band runs from {band}")
        return "\n".join([*lines, *(f"Caution: {caution}" for caution in self.cautions)])

    def figures(self) -> dict[str, Figure]:
        """By name, of the first four inputs that move and of the first four outputs."""
        x, label = self._times(), "time (s)" if self.sample_time else "row"
        moved = [(name, u) for name, u in self.inputs.items() if np.ptp(u)][:_DRAWN]
        drawn = {name: Figure(name, label, name, (Series("", x, u, INK),), size=_SIZE) for name, u in moved}
        for name, (y, low, high) in list(self.outputs.items())[:_DRAWN]:
            ends = [Series("limit", x, np.full(len(x), end), ORANGE, "dashed") for end in self._limits[name]]
            series = Series(f"{LEVEL:.0%} band", x, low, BLUE, "band", high), Series("foreseen", x, y), *ends
            drawn[name] = Figure(name, label, name, series, size=_SIZE)
        return drawn

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Write those figures to one file, such as a .png, .pdf or .svg."""
        first, *below = self.figures().values()
        first.save(path, *below)


def design(
    model: Model | None = None,
    *,
    limits: Mapping[str, Sequence[float | None]],
    rows: int,
    rate: ByName = None,
    hold: ByName = None,
    resolution: ByName = None,
    start: Mapping[str, float] | None = None,
    time_constant: float | None = None,
    sample_time: float | None = None,
    optimizer: str | None = None,
    generations: int = GENERATIONS,
    seed: int = 0,
) -> Design:
    """The experiment that teaches `model` most, within limits. Times are in seconds, or in rows without a sample time.

    Args:
        model: Without one, the result is plain multi-level steps, and needs a `time_constant`.
        limits: (low, high) by name. An input without one stays still. An output's may have None at one end.
        rate, hold, resolution: One number for all inputs, or some by name: the fastest change, the shortest time at
            any value, and the step between the values that an input can take.
        start: By name, where inputs stand now, and where outputs that integrate do.
        time_constant: The plant's, roughly, with its dead time. By default, the model's.
        sample_time: Seconds a row, unless the model has its own.
        optimizer, generations: A plugin's name, by default "cmaes", and its budget for each block of moves.
    """
    if not isinstance(model, Model | None):
        raise InputError(f"model is a {type(model).__name__}. Give result.model, or what ne.load_model returns.")
    settings = {"rate": rate, "hold": hold, "resolution": resolution, "start": start}
    asked = request(model, limits, rows, settings, time_constant, sample_time)
    seed = whole_number("seed", seed, 0)
    if model is None:
        return _plain(asked, seed)
    with threadpool_limits(1):
        ground = Ground(model, asked)
        signal = Evolution(ground, seed).signal(asked.rows, {"optimizer": optimizer, "generations": generations})
        forecast = ground.forecast()
        run = forecast.run(ground.inputs(signal)) if forecast else None
    if run and run.excess(ground.bounds).max() > 0:
        raise InputError("The outputs drift out of their limits before the first move. Widen those, or give a start.")
    inputs = _inputs(asked, signal)
    outputs = {
        name: Bands(run.mean[:, i], run.low[:, i], run.high[:, i]) for i, name in enumerate(model.outputs) if run
    }
    slowest = ground.time_constants[[lever.moves for lever in asked.levers]].max()
    cautions = (*_of_the_model(ground, asked, inputs), *_of_the_signal(asked, inputs, slowest))
    ends = {name: own[np.isfinite(own)] for name, own in zip(model.outputs, ground.bounds.T, strict=True)}
    return Design(inputs, outputs, asked.sample_time, (*asked.notes, *ground.notes, *cautions), model.units, ends)


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None


def _plain(asked: Request, seed: int) -> Design:
    if asked.time_constant is None:
        raise InputError(
            "Without a model, give the plant's rough time constant with time_constant= (--time-constant): the time in "
            "which the output makes two thirds of its response to a step."
        )
    start = np.array([each.nearest(asked.start.get(each.name, each.ends.mean())) for each in asked.levers])
    inputs = _inputs(asked, plain_steps(asked.levers, start, asked.time_constant, asked.rows, seed))
    return Design(inputs, {}, asked.sample_time, tuple(_of_the_signal(asked, inputs, asked.time_constant)), {}, {})


def _inputs(asked: Request, signal: np.ndarray) -> dict[str, Array]:
    if not np.ptp(signal, axis=0).any():
        raise InputError(NO_ROOM)
    return {lever.name: lever.values(column) for lever, column in zip(asked.levers, signal.T, strict=True)}


def _of_the_model(ground: Ground, asked: Request, inputs: Mapping[str, Array]) -> Iterator[str]:
    model = ground.model
    if not ground.foresees:
        cause = f"knows nothing of {listed(ground.unknown)}" if ground.unknown else "is not endorsed"
        yield f"The model {cause}, so nothing foresees how far the outputs will go. Watch them."
    if model.doubts and not asked.time_constant:
        lag = f"{ground.time_constants.max() * (asked.sample_time or 1):g} {'s' if asked.sample_time else 'rows'}"
        yield f"The pace is the model's, with a time constant of {lag}. If that is wrong, give --time-constant."
    if ground.is_bounded and not model.verdicts:
        yield "The model carries no verdict, so nothing says that it foresees the outputs well."
    margins = 0.05 * np.ptp(model.input_range, axis=0)
    ranges = zip(model.inputs, *model.input_range, margins, strict=True)
    beyond = [name for name, low, high, by in ranges if inputs[name].min() < low - by or inputs[name].max() > high + by]
    if beyond and ground.foresees:
        yield f"The design leaves the valid range of {listed(beyond)}, where the outputs may go beyond their bands."


def _of_the_signal(asked: Request, inputs: Mapping[str, Array], lag: float) -> Iterator[str]:
    if asked.rows < _ENOUGH_LAGS * lag:
        yield (
            f"These rows span only {asked.rows / lag:.2g} time constants, so the output seldom settles. "
            f"A test of the whole range needs about {int(_ENOUGH_LAGS * lag) + 1:,} or more."
        )
    last = max(np.flatnonzero(np.diff(u)).max(initial=0) for u in inputs.values())
    if asked.rows - last > max(asked.rows / 4, _ENOUGH_LAGS * lag, *(3 * lever.hold for lever in asked.levers)):
        yield f"No safe move was found after row {last + 1:,}. Give more generations, or wider limits."
    for lever in asked.levers:
        if lever.moves and (share := np.ptp(inputs[lever.name]) / np.ptp(lever.ends)) < _COVERED:
            both = " With a rate and a hold, each change is one row's worth, and is then held. Leave one of them out."
            slowed = lever.hold > 1 and lever.travel > lever.hold
            yield f"The other limits let {lever.name!r} cover only {share:.0%} of its range.{both * slowed}"
