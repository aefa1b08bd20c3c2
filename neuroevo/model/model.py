"""A trained simulator, in the user's units."""

import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from neuroevo.arrays import Array
from neuroevo.data.scaling import Scaling
from neuroevo.errors import InputError, NeuroevoWarning, whole_number
from neuroevo.model import description, model_file
from neuroevo.model.bands import LEVELS, Bands, half_width, normal_quantiles
from neuroevo.model.columns import constant_columns, matrix_of, rows_of, table_like
from neuroevo.model.delay_line import DelayLine, Delays, undelayed
from neuroevo.model.dynamics import Dynamics, settled
from neuroevo.model.ensemble import Ensemble, all_finite, ensemble_of
from neuroevo.model.prediction import ahead
from neuroevo.model.process import ProcessNumbers
from neuroevo.model.stepping import ModelStepper
from neuroevo.model.verdict import Verdict

_LONG = 50_000  # rows
History = tuple[Any, Any]
"""The inputs and the measured outputs of the rows just before a run. NaN is a missing output."""


@dataclass(frozen=True, eq=False)
class Model:
    """The weighted mean of members behind a delay line. It keeps no state between calls."""

    members: tuple[Dynamics, ...]
    shares: Array  # (members, outputs); each column sums to one
    input_scaling: Scaling
    output_scaling: Scaling
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    input_range: Array  # (2, inputs): the lowest and the highest in the estimation rows
    residual_scale: Array  # (outputs,): the RMSE on rows left out
    settle: int = 0  # steps for which a history's first row is held
    sample_time: float | None = None
    time: str | None = None  # the name of the log's time column
    units: Mapping[str, str] = field(default_factory=dict)
    dropped: tuple[int, ...] = ()  # positions of the constant inputs that were left out
    residual_quantiles: Array = field(default_factory=lambda: np.empty(0))
    """(LEVELS, outputs): of the absolute residuals on rows left out. By default, those of normal ones."""
    usual_spread: Array = field(default_factory=lambda: np.empty(0))
    """(outputs,): the root mean square of `spread` on the training rows. By default, zero."""
    load_rate: Array = field(default_factory=lambda: np.empty(0))
    """(outputs,): how fast `predict` and `observe` follow an unmeasured load. By default, they do not."""
    usual_errors: Array = field(default_factory=lambda: np.empty((0, 0)), kw_only=True)
    """(3, outputs): the RMSE that `check` finds on the model's own log, its misfit and its slow part. Or empty."""
    process: Mapping[tuple[str, str], ProcessNumbers] = field(default_factory=dict, kw_only=True)
    """Each pair's gain, time constant and dead time, by the output and then the input."""
    constants: Mapping[str, float] = field(default_factory=dict)
    """The values at which the `dropped` inputs stood, by name."""
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """By output. A model that was stored in format 1 has none."""
    delays: Delays = ()
    """The columns that the members see, as pairs of an input's position and its delay in rows. By default, none."""

    def __post_init__(self) -> None:
        inputs, outputs = len(self.inputs), len(self.outputs)
        if not np.size(self.residual_quantiles):
            object.__setattr__(self, "residual_quantiles", normal_quantiles(self.residual_scale))
        for name in ("usual_spread", "load_rate"):
            if not np.size(getattr(self, name)):
                object.__setattr__(self, name, np.zeros(outputs))
        # The kernels check no bounds, so nothing misshapen may reach them.
        object.__setattr__(self, "delays", tuple(map(tuple, self.delays)) or undelayed(inputs))
        if {i for i, _ in self.delays} != set(range(inputs)) or any(rows < 0 for _, rows in self.delays):
            raise ValueError(f"delays needs a tap of zero rows or more for each of {inputs} input(s), and no other")
        if {(member.inputs, member.outputs) for member in self.members} != {(len(self.delays), outputs)}:
            raise ValueError(f"a model needs members, each with {len(self.delays)} input(s) and {outputs} output(s)")
        for name, shape in {
            "shares": (len(self.members), outputs),
            "input_range": (2, inputs),
            "residual_scale": (outputs,),
            "residual_quantiles": (len(LEVELS), outputs),
            "usual_spread": (outputs,),
            "load_rate": (outputs,),
        }.items():
            object.__setattr__(self, name, np.array(getattr(self, name), float, order="C"))
            if getattr(self, name).shape != shape:
                raise ValueError(f"{name} has shape {getattr(self, name).shape}, not {shape}")
        if np.size(self.usual_errors) and np.shape(self.usual_errors) != (3, outputs):
            raise ValueError(f"usual_errors has shape {np.shape(self.usual_errors)}, not {(3, outputs)}")
        for scaling, count in ((self.input_scaling, inputs), (self.output_scaling, outputs)):
            if not np.shape(scaling.offset) == np.shape(scaling.span) == (count,) or not np.all(scaling.span):
                raise ValueError("a scaling needs an offset and a span other than zero for each column")

    def __repr__(self) -> str:
        families = ", ".join(dict.fromkeys(member.family for member in self.members))
        return f"<Model {list(self.inputs)} to {list(self.outputs)}: {len(self.members)} member(s), {families}>"

    def describe(self) -> str:
        """What the model is, in a few lines: its size, each family's share and orders, and the dead times."""
        return "\n".join(description.describe(self))

    def simulate(self, u: Any, history: History | None = None) -> Any:
        """The free run on inputs `u` (rows, inputs), as (rows, outputs). A DataFrame gives a DataFrame.

        It starts after `history`, or without one at rest under the first input.
        """
        inputs = self.input_matrix(u)
        y, clamped = self.free_run(inputs, history)
        self.warn_of_limits(inputs, clamped, from_rest=history is None)
        return self.like(u, y)

    def bands(self, u: Any, history: History | None = None, level: float = 0.9) -> Bands:
        """`simulate`, with limits that hold the share `level` of measured outputs.

        They follow the residuals on rows left out, and widen where the members disagree more than usual.
        """
        inputs = self.input_matrix(u)
        y, spread, clamped = self._average(self._free_runs(inputs, history))
        width = half_width(self.residual_quantiles, self.usual_spread, spread, level)
        self.warn_of_limits(inputs, clamped, from_rest=history is None)
        return Bands(*(self.like(u, values) for values in (y, y - width, y + width)))

    def predict(self, u: Any, y: Any, steps: int = 1, history: History | None = None) -> Any:
        """As `simulate`, but row t knows the measured `y` up to row t - steps. NaN in `y` is not measured."""
        steps = whole_number("steps", steps, 1)
        inputs, measured = self.measured(u, y, "record")
        line, starts = self._starts(history, inputs[:1])
        scaled, work = (self._taps(line, inputs), self.output_scaling.apply(measured)), len(inputs) * steps
        runs = self._each(lambda member, state: ahead(member, self.load_rate, state, *scaled, steps), starts, work)
        predicted, _, clamped = self._average(runs)
        self.warn_of_limits(inputs, clamped, from_rest=history is None)
        return self.like(u, predicted)

    def stepper(self, history: History | None = None) -> ModelStepper:
        """An object that holds a state and advances it one row at a time. It starts as `simulate` does."""
        return ModelStepper(self, history)

    def free_run(self, u: Array, history: History | None) -> tuple[Array, Array]:
        """`simulate` without its warnings: the outputs, and how many rows of each are at a clamp."""
        y, _, clamped = self._average(self._free_runs(self.input_matrix(u), history))
        return y, clamped

    def rests(self, u0: Array) -> Array:
        """(members, outputs): where each member comes to rest under `u0` (inputs,)."""
        states = zip(self.members, self._starts(None, u0[None])[1], strict=True)
        return self.output_scaling.undo(np.array([state[0, member.fed_back] for member, state in states]))

    def spread(self, u: Any, history: History | None = None) -> Array:
        """(rows, outputs): the standard deviation of the members' free runs, weighted by their shares."""
        return self._average(self._free_runs(self.input_matrix(u), history))[1]

    def _free_runs(self, u: Array, history: History | None) -> Iterator[Array]:
        line, states = self._starts(history, u[:1])
        scaled = self._taps(line, u)
        return self._each(lambda member, state: member.run(state, scaled), states, len(u))

    def _taps(self, line: Array, u: Array) -> Array:
        """What the members see of the inputs `u`, through the delay line from its state `line`, which is updated."""
        return self.line.run(line, self.input_scaling.apply(u))

    def _each(self, run: Callable[[Dynamics, Any], Array], states: list[Any], rows: int) -> Iterator[Array]:
        """`run` for each member and its state, in order. Long runs share the cores."""
        if rows < _LONG or len(self.members) == 1:
            yield from map(run, self.members, states)
            return
        import joblib

        with ThreadPoolExecutor(cores := joblib.cpu_count()) as pool:
            for first in range(0, len(states), 2 * cores):  # Or finished runs would pile up behind a slow one.
                yield from pool.map(run, self.members[first : first + 2 * cores], states[first:])

    def _average(self, runs: Iterator[Array]) -> tuple[Array, Array, Array]:
        """From each member's scaled run: the outputs, their spread, and the count of rows at a clamp."""
        mean: Any = 0.0
        squares: Any = 0.0
        at_clamp: Any = 0.0
        for member, share, run in zip(self.members, self.shares, runs, strict=True):
            mean, squares = mean + share * run, squares + share * run**2
            at_clamp = at_clamp + share * member.at_clamp(run)
        spread = np.sqrt(np.maximum(squares - mean**2, 0)) * np.abs(self.output_scaling.span)
        return self.output_scaling.undo(mean), spread, np.sum(at_clamp > 0.1, axis=0)

    @property
    def doubts(self) -> list[str]:
        """The verdicts that do not endorse the model, as sentences."""
        return [f"The verdict on {name!r}: {each}" for name, each in self.verdicts.items() if not each.endorses]

    def warn_of_limits(self, u: Array, clamped: Array, from_rest: bool = False) -> None:
        """Repeat the verdicts' doubts, and say where a run left the ground that the model was trained on."""
        low, high = self.input_range
        margin = 0.05 * (high - low)  # Fresh samples of one signal stray a little past its recorded extremes.
        outside = np.sum((u < low - margin) | (u > high + margin), axis=0)
        messages = [
            f"The input {self.inputs[i]!r} leaves its training range, {low[i]:.6g} to {high[i]:.6g}, in "
            f"{outside[i]:,} of {len(u):,} rows. The model extrapolates there."
            for i in np.flatnonzero(outside)
        ] + [
            f"The output {self.outputs[i]!r} is held at the model's bound in {clamped[i]:,} of "
            f"{len(u):,} rows. Do not trust the simulation there."
            for i in np.flatnonzero(clamped)
        ]
        messages += [
            f"The output {self.outputs[i]!r} does not come to rest under a held input, as an integrator's does not. "
            "Without a history, its level at the start is a guess."
            for i in (np.flatnonzero(self.restless) if from_rest else ())
        ]
        for message in (*self.doubts, *messages):
            warnings.warn(message, NeuroevoWarning, stacklevel=3)

    def warn_of_constants(self, columns: Mapping[str, Array], what: str) -> None:
        """Say which of these dropped inputs do not stand where they stood in training."""
        for name, values in columns.items():
            if np.any(np.abs(values - self.constants[name]) > 1e-9 * abs(self.constants[name])):
                warnings.warn(
                    f"The input {name!r} stood at {self.constants[name]:.6g} in the training rows, and does not in "
                    f"{what}. The model knows nothing of its effect, and runs as if it still stood there.",
                    NeuroevoWarning,
                    stacklevel=4,
                )

    def initial_state(self, history: History | None = None, u0: Any = None) -> Array:
        """The state after `history`, or else at rest under the input `u0` (by default mid-range).

        It is a vector in scaled units: the delay line, and then each member's own state and its loads.
        """
        return self.ensemble.plain(self.padded_start(history, u0)[None])[0]

    def padded_start(self, history: History | None = None, u0: Any = None) -> Array:
        """`initial_state` as the `ensemble` steps it."""
        u0 = self.input_range.mean(axis=0) if u0 is None else u0
        first = self.input_matrix(rows_of(u0, self.inputs, "u0", self.dropped)[:1], "u0")
        return self.ensemble.joined(*self._starts(history, first))

    def step(self, state: Array, u: Any, disturbance: Any = None) -> tuple[Array, Array]:
        """The next state and its outputs (outputs,), for one row of inputs. `state` is left as it was.

        States may be stacked along a new first axis, with one `u` for all or a row each. `disturbance`, in
        the shape of the outputs, is added to them before they are fed back.
        """
        given = np.ascontiguousarray(state, dtype=float)
        states = given[None] if given.ndim == 1 else given
        ensemble, outputs = self.ensemble, len(self.outputs)
        rows = rows_of(u, self.inputs, "u", self.dropped)
        noise = np.empty((0, outputs)) if disturbance is None else rows_of(disturbance, self.outputs, "disturbance")
        if states.shape[1:] != (ensemble.size,) or not all_finite(states):
            raise InputError(
                f"This state is not one of this model's, which are {ensemble.size:,} finite numbers. "
                "Get one from its initial_state()."
            )
        if len(rows) not in (1, len(states)) or not all_finite(rows):
            raise InputError(f"u must hold a finite number for each of {list(self.inputs)}, and is {u!r}.")
        if noise.shape not in ((0, outputs), (len(states), outputs)) or not all_finite(noise):
            raise InputError(f"disturbance must be finite and of shape {(len(states), outputs)}, not {noise.shape}.")
        padded = ensemble.padded(states)
        y = ensemble.step(padded, rows, noise)
        following = ensemble.plain(padded)
        return (following, y) if given.ndim == 2 else (following[0], y[0])

    def linearize(self, u0: Any = None, order: int | None = None, history: History | None = None) -> Any:
        """A discrete `scipy.signal.StateSpace` for small changes about the rest under the inputs `u0`.

        It is in the data's units and sample time. `u0` is mid-range by default. `order` reduces it to at most that many
        states. Where there are several states of rest, it takes the one near the end of `history`.
        """
        from neuroevo.model.linearization import linearize

        return linearize(self, self.input_range.mean(axis=0) if u0 is None else u0, order, history)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an .npz file for `load_model`. An older file stays whole until the new one is."""
        model_file.save(self, path)

    def to_control(self, u0: Any = None, order: int | None = None) -> Any:
        """`linearize` as a python-control system with the signals' names. `u0` is mid-range by default."""
        try:
            import control
        except ImportError:
            raise InputError("to_control needs python-control. Install it: pip install control") from None
        linear = self.linearize(self.input_range.mean(axis=0) if u0 is None else u0, order)
        # To python-control, a dot parts a system's name from a signal's.
        inputs, outputs = ([name.replace(".", "_") for name in names] for names in (self.inputs, self.outputs))
        return control.ss(linear.A, linear.B, linear.C, linear.D, linear.dt, inputs=inputs, outputs=outputs)

    def input_matrix(self, u: Any, what: str = "u") -> Array:
        """`u` as finite floats (rows, inputs). A DataFrame's columns are matched by name."""
        matrix = matrix_of(u, self.inputs, what, self.dropped, self.units)
        self.warn_of_constants(constant_columns(u, list(self.constants), self.dropped, len(self.inputs)), what)
        if not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise InputError(
                f"The input {self.inputs[column]!r} is {matrix[row, column]} in row {row + 1:,} of {what}. "
                "Fill that gap, or simulate the rows on each side of it apart."
            )
        return matrix

    def measured(self, u: Any, y: Any, what: str = "history") -> tuple[Array, Array]:
        """Inputs and the outputs measured with them, as matrices of one length."""
        u, y = self.input_matrix(u, f"the {what}'s u"), matrix_of(y, self.outputs, f"the {what}'s y", units=self.units)
        if len(u) != len(y) or np.isinf(y).any():
            raise InputError(
                f"The {what} has {len(u):,} rows of inputs and {len(y):,} of outputs. "
                "Give as many of each, with NaN and never inf for a missing output."
            )
        return u, y

    def like(self, u: Any, y: Array) -> Any:
        """Outputs `y` as a DataFrame on the index of `u`, if that is one."""
        return table_like(u, y, self.outputs)

    def _starts(self, history: History | None, first: Array) -> tuple[Array, list[Array]]:
        """The delay line's state and the members', after the history or at rest under `first` (1 or 0, inputs)."""
        if history is not None:
            if not isinstance(history, tuple | list) or len(history) != 2:
                raise InputError("history must be a pair (u_past, y_past) of the rows just before the run.")
            u, y = self.measured(*history)
            if len(u):
                line = np.zeros(self.line.size)
                u = self._taps(line, settled(u, self.settle))
                y = settled(self.output_scaling.apply(y), self.settle)
                return line, list(self._each(lambda member, _: member.after(u, y), [None] * len(self.members), len(u)))
        held = self.input_scaling.apply(first if len(first) else self.input_range[:1])
        rests = [member.rest(held[:, self.line.sources], self.settle)[0] for member in self.members]
        return self.line.at_rest(held[0]), rests

    @functools.cached_property
    def restless(self) -> np.ndarray:
        """(outputs,): whether most of an output's weight keeps moving, under inputs on either side of mid-range."""
        held = self.input_scaling.apply(np.array([[0.7, 0.3], [0.3, 0.7]]) @ self.input_range)[:, self.line.sources]
        moving = [[member.rest(u[None], self.settle)[1] > 0.5 for member in self.members] for u in held]
        return np.sum(self.shares * np.array(moving), axis=1).max(axis=0) > 0.5

    @functools.cached_property
    def line(self) -> DelayLine:
        return DelayLine(self.delays)

    @functools.cached_property
    def ensemble(self) -> Ensemble:
        """What takes a step."""
        scalings = (self.input_scaling, self.output_scaling)
        scaling = np.hstack([[each.offset, each.span] for each in scalings], dtype=float)
        return ensemble_of(self.members, self.shares, scaling, self.line)


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model that `Model.save` wrote. Opening a file runs no code from it."""
    return model_file.load(path, Model)
