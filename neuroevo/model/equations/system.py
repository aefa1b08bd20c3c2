"""Equations that are wired to a log's columns, and what they do in a row of it."""

import difflib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.data.names import find_column, without_unit
from neuroevo.errors import InputError, unknown
from neuroevo.model.equations import graph
from neuroevo.model.equations.graph import Node, Term
from neuroevo.model.equations.integration import METHODS, Scheme
from neuroevo.model.equations.program import Stage, assigning
from neuroevo.model.equations.reading import Equations, Signal

MAX_DELAY = 2_000  # rows


@dataclass(frozen=True, eq=False)
class System:
    """Its methods take and give arrays of terms, in the log's own units."""

    equations: Equations
    columns: Mapping[str, int]
    """By an input's name, its position among the log's."""
    constants: Mapping[str, float]
    """The inputs that stood still in the log."""
    outputs: tuple[str, ...]
    """In the log's order."""
    period: float
    """The time of a row."""

    def __post_init__(self) -> None:
        equations = self.equations
        for name, delay in self.signals:
            longest = (equations.parameters[delay].high if isinstance(delay, str) else delay) / self.period
            if not 0 <= longest <= MAX_DELAY:
                raise equations.error(
                    *equations.first_use[name],
                    f"The delay of {name!r} may reach {longest:,.0f} rows, and the limit is {MAX_DELAY:,}. "
                    "Narrow its range, or resample with --sample-time.",
                )

    @functools.cached_property
    def signals(self) -> list[Signal]:
        return [signal for signal in self.equations.signals if signal.name not in self.constants]

    def delays(self, parameters: np.ndarray) -> np.ndarray:
        """(..., signals), in rows, for the values of `parameters` (..., parameters)."""
        names, found = list(self.equations.parameters), np.empty((*parameters.shape[:-1], len(self.signals)))
        for i, (_, delay) in enumerate(self.signals):
            found[..., i] = parameters[..., names.index(delay)] if isinstance(delay, str) else delay
        return found / self.period

    def readings(self, states: np.ndarray, parameters: np.ndarray, signals: np.ndarray) -> np.ndarray:
        return self._at([self.equations.outputs[name] for name in self.outputs], states, parameters, signals)

    def rates(self, states: np.ndarray, parameters: np.ndarray, signals: np.ndarray) -> np.ndarray:
        return self._at(self.equations.rates, states, parameters, signals)

    def row(
        self, states: np.ndarray, parameters: np.ndarray, before: np.ndarray, after: np.ndarray, scheme: Scheme, h: Term
    ) -> list[Stage]:
        """What takes the variables `states` from a row with the signals `before` to the next, in steps of `h`.

        The first stage is the one that repeats.
        """
        if self.equations.discrete:
            return [assigning(states, self.rates(states, parameters, before))]
        step = METHODS[scheme.method]
        if not self.equations.ramps:
            return [assigning(states, step(lambda x: self.rates(x, parameters, before), states, h), scheme.steps)]

        def with_clock(x: np.ndarray) -> np.ndarray:
            """The last state is the share of the row that has passed."""
            return np.append(self.rates(x[:-1], parameters, before + (after - before) * x[-1]), 1 / self.period)

        timed = graph.terms([*states, clock := Node()])
        return [assigning(timed, step(with_clock, timed, h), scheme.steps), Stage({clock: 0.0})]

    def is_linear(self, parameters: np.ndarray) -> bool:
        states, signals = graph.variables(len(self.equations.states)), graph.variables(len(self.signals))
        roots = [*self.rates(states, parameters, signals), *self.readings(states, parameters, signals)]
        slopes = [slope for each in (*states, *signals) for slope in graph.derivatives(roots, {each: 1.0})]
        return not self.equations.jumps and not graph.ordered(slopes)

    def _at(self, roots: Sequence[Term], states: np.ndarray, parameters: np.ndarray, signals: np.ndarray) -> np.ndarray:
        own = self.equations
        values: dict[Term, Term] = dict(zip(own.variables.values(), (*states, *parameters), strict=True))
        values |= {own.signals[signal]: value for signal, value in zip(self.signals, signals, strict=True)}
        values |= {node: self.constants[name] for (name, _), node in own.signals.items() if name in self.constants}
        return graph.substituted(roots, values)


def wired(
    equations: Equations, inputs: Sequence[str], outputs: Sequence[str], constants: Mapping[str, float], period: float
) -> System:
    """For a log with these names. Each of its outputs needs an equation, and each equation its columns."""
    labels = [*inputs, *constants]
    columns, still = {}, {}
    for name in equations.inputs:
        position = _position(equations.header(name), labels)
        if position is None:
            if _position(equations.header(name), outputs) is None:
                raise no_column(equations, name, f"The log's inputs are {labels}.", labels)
            cause = (
                f"{name!r} is an output of the log, and cannot drive the equations. Write the state that it measures."
            )
            raise equations.error(*equations.first_use[name], cause)
        if position < len(inputs):
            columns[name] = position
        else:
            still[name] = float(constants[labels[position]])
    givers: dict[int, str] = {}
    for name in equations.outputs:
        position = _position(equations.header(name), outputs)
        if position is None:
            raise no_column(equations, name, f"The log's outputs are {list(outputs)}.", outputs)
        if givers.setdefault(position, name) != name:
            raise equations.error("outputs", name, f"{givers[position]!r} is the same column. Keep one of them.")
    for position, name in enumerate(outputs):
        if position not in givers:
            raise InputError(
                f"The output {name!r} has no equation in {equations.source}. Add one under [outputs], or leave it out."
            )
    return System(equations, columns, still, tuple(givers[i] for i in range(len(outputs))), period)


def no_column(equations: Equations, name: str, listing: str, labels: Sequence[str] = ()) -> InputError:
    """For a name that the log lacks. A slip in any name makes it pass for an input's."""
    header = equations.header(name)
    remedy = f'If it is a column under another header, add [columns] and {name} = "that header".'
    if header != name:
        return equations.error("columns", name, unknown("column", header, labels) if labels else listing)
    if name in equations.outputs:
        return equations.error("outputs", name, f"An output's name must be its column's. {listing} {remedy}")
    close = difflib.get_close_matches(name, equations.defined, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    cause = f"{name!r} is no state, parameter or term, and no input of the log.{hint}"
    return equations.error(*equations.first_use[name], f"{cause} {listing} {remedy}")


def _position(header: str, labels: Sequence[str]) -> int | None:
    position = find_column(header, labels)
    return find_column(without_unit(header), labels) if position is None else position
