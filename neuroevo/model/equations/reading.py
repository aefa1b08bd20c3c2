"""A file of equations: its tables, their checks, and errors that give the line. docs/equations.md has the format."""

import ast
import codecs
import contextlib
import functools
import graphlib
import math
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from neuroevo.errors import InputError, real_number, unknown
from neuroevo.model.equations import expressions, graph
from neuroevo.model.equations.expressions import normal
from neuroevo.model.equations.graph import Node, Term

MAX_BYTES, MAX_STATES, MAX_PARAMETERS, MAX_OPERATIONS = 100_000, 24, 64, 2_000
TABLES = ("states", "parameters", "terms", "derivatives", "next", "outputs", "columns", "integration")
_INTEGRATION = {"tolerance": 1e-4, "inputs": "held"}
_LARGEST = 1e30


class Range(NamedTuple):
    low: float
    high: float

    @property
    def log(self) -> bool:
        """Whether it is searched on a log scale, as it spans a decade or more."""
        return self.low > 0 and self.high >= 10 * self.low


class Signal(NamedTuple):
    """An input as the equations read it."""

    name: str
    delay: str | float  # a parameter's name, or a time


class Equations:
    """The equations in a TOML `text`, checked. Errors call it `source`."""

    def __init__(self, text: str, source: str = "the equations") -> None:
        self.text, self.source = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), source
        self._tables = tables = self._read_tables()
        self.discrete = bool(tables["next"])
        self.states = {name: self._range("states", name) for name in tables["states"]}
        """The range of each one's initial value."""
        given = {name: self._range("parameters", name) for name in tables["parameters"]}
        self.parameters = {name: each for name, each in given.items() if each.low < each.high}
        """The range of each one that is to be fitted."""
        self.held = {name: each.low for name, each in given.items() if each.low == each.high}
        self.tolerance, self.ramps = self._integration()
        """`ramps` says that inputs move linearly between rows, and are not held."""
        self._check_layout()

        self.variables = {name: Node() for name in (*self.states, *self.parameters)}
        self.signals: dict[Signal, Node] = {}
        self.first_use: dict[str, tuple[str, str]] = {}
        """The table and the key where each name is first read."""
        self._known: dict[str, Term] = {**self.held, **self.variables}
        built = self._build()
        self.rates = [built[self._dynamic, name] for name in self.states]
        """Each state's derivative, or its next value."""
        self.outputs = {name: built["outputs", name] for name in tables["outputs"]}
        self._check_use()

    def __reduce__(self) -> tuple[Any, ...]:
        return Equations, (self.text, self.source)

    def __repr__(self) -> str:
        return f"<Equations from {self.source}: states {list(self.states)}, parameters {list(self.parameters)}>"

    @property
    def inputs(self) -> list[str]:
        """The names that nothing defines, which must be columns of the log."""
        return list(dict.fromkeys(signal.name for signal in self.signals))

    @property
    def defined(self) -> list[str]:
        return list(self._known)

    def header(self, name: str) -> str:
        """What the log calls an input or an output."""
        return self._tables["columns"].get(name, name)

    def error(self, table: str, key: str, message: object) -> InputError:
        line = self._line(table, key)
        return InputError(f"In {self.source}{f', line {line}' if line else ''}, [{table}] {key[:60]}: {message}")

    def named(self, name: str) -> Term:
        if name in self._known:
            return self._known[name]
        return math.pi if name == "pi" else self.delayed(name, 0.0)

    def delayed(self, name: str, delay: str | float) -> Term:
        if name in self._known:
            raise InputError(f"Only an input can be delayed, and {name!r} is none.")
        if isinstance(delay, str) and delay not in self.parameters:
            if delay not in self.held:
                raise unknown("parameter", delay, [*self.parameters, *self.held])
            delay = self.held[delay]
        if (self.parameters[delay].low if isinstance(delay, str) else delay) < 0:
            raise InputError(f"The delay of {name!r} cannot be negative. Start its range at 0.")
        return self.signals.setdefault(Signal(name, delay), Node())

    @property
    def _dynamic(self) -> str:
        return "next" if self.discrete else "derivatives"

    @contextlib.contextmanager
    def _at(self, table: str, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.error(table, key, error) from None

    def _line(self, table: str, key: str) -> int | None:
        """tomllib keeps no places."""
        inside = False
        for number, line in enumerate(normal(self.text).split("\n"), 1):
            if header := re.match(r"\s*\[\s*(\w+)\s*\]", line):
                inside = header[1].lower() == table
            elif inside and line.partition("=")[0].strip(" \t\"'") == key:
                return number
        return None

    def _read_tables(self) -> dict[str, dict[str, Any]]:
        if len(self.text) > MAX_BYTES:
            raise InputError(f"There are over {MAX_BYTES:,} characters in {self.source}. Give a file of equations.")
        try:
            document = tomllib.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"Cannot read {self.source} as TOML: {error}. Give each name once, put an expression or a name with "
                'other than ASCII letters in straight "quotes", and write a number as 0.5 and a range as [0.5, 2].'
            ) from None
        tables: dict[str, dict[str, Any]] = {name: {} for name in TABLES}
        for name, table in document.items():
            if name.lower() not in TABLES or not isinstance(table, dict):
                raise InputError(f"In {self.source}: {unknown('table', name, TABLES)} Each entry stands under one.")
            tables[name.lower()] |= {normal(key): value for key, value in table.items()}
        return tables

    def _range(self, table: str, name: str) -> Range:
        value = self._tables[table][name]
        ends = value if isinstance(value, list) else [value, value]
        if len(ends) != 2 or not all(type(end) in (int, float) and abs(end) <= _LARGEST for end in ends):
            raise self.error(table, name, f"Give a finite number or a range [low, high], not {str(value)[:60]!r}.")
        if ends[0] > ends[1]:
            raise self.error(table, name, f"The range {value} runs backwards. Give the lower end first.")
        return Range(float(ends[0]), float(ends[1]))

    def _integration(self) -> tuple[float, bool]:
        options = _INTEGRATION | self._tables["integration"]
        for key in options.keys() - _INTEGRATION:
            raise self.error("integration", key, unknown("setting", key, _INTEGRATION))
        if options["inputs"] not in ("held", "linear"):
            raise self.error("integration", "inputs", 'Give "held" or "linear".')
        with self._at("integration", "tolerance"):
            return real_number("It", options["tolerance"], 1e-10, 0.1), options["inputs"] == "linear"

    def _check_layout(self) -> None:
        tables, dynamic = self._tables, self._dynamic
        if tables["next"] and tables["derivatives"]:
            raise InputError(f"There are both [derivatives] and [next] in {self.source}. Keep one of them.")
        for table in ("states", dynamic, "outputs"):
            if not tables[table]:
                raise InputError(f"There is nothing under [{table}] in {self.source}. Add that table.")
        for kind, count, most in ("states", self.states, MAX_STATES), ("parameters", self.parameters, MAX_PARAMETERS):
            if len(count) > most:
                raise InputError(f"There are {len(count):,} {kind} in {self.source}, and the limit is {most}.")
        owners: dict[str, str] = {}
        for table in ("states", "parameters", "terms"):
            for name in tables[table]:
                if not name.isidentifier() or name in expressions.WORDS:
                    raise self.error(
                        table, name, "That is no name. Use letters, digits and _, and start with a letter."
                    )
                if owners.setdefault(name, table) != table:
                    raise self.error(table, name, f"That name is under [{owners[name]}] too. Rename one.")
        for name in tables[dynamic]:
            if name not in self.states:
                raise self.error(dynamic, name, unknown("state", name, self.states))
        for name in self.states:
            if name not in tables[dynamic]:
                raise self.error("states", name, f"This state has no equation. Add one under [{dynamic}].")
        for name, header in tables["columns"].items():
            if not isinstance(header, str):
                raise self.error("columns", name, 'Give the header in quotes, as in "Flow [l/min]".')

    def _build(self) -> dict[tuple[str, str], Term]:
        """Each expression's term, by its table and key. They may read terms and outputs, in any order."""
        places = [(table, key) for table in ("terms", self._dynamic, "outputs") for key in self._tables[table]]
        trees = {place: self._tree(*place) for place in places}
        givers = {key: (table, key) for table in ("outputs", "terms") for key in self._tables[table]}
        givers = {name: place for name, place in givers.items() if name not in self._known}
        needs: dict[tuple[str, str], list[tuple[str, str]]] = {}
        for place, tree in trees.items():
            names = expressions.names_in(tree)
            self.first_use = dict.fromkeys(names, place) | self.first_use
            needs[place] = [givers[name] for name in names if name in givers]
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            circle = error.args[1]
            path = " from ".join(key for _, key in reversed(circle))
            table, key = circle[0]
            raise self.error(table, key, f"It follows from itself: {path}. Make one of them a state.") from None
        built = {}
        for table, key in order:
            with self._at(table, key):
                built[table, key] = term = expressions.term_of(trees[table, key], self)
                if isinstance(term, float) and not math.isfinite(term):
                    raise InputError(f"It is {term} whatever the states are. Look for a division by zero.")
            if givers.get(key) == (table, key):
                self._known[key] = term
        return built

    def _tree(self, table: str, key: str) -> ast.expr:
        value = self._tables[table][key]
        with self._at(table, key):
            if type(value) not in (str, int, float):
                raise InputError('Give an expression in quotes, such as "-x / tau".')
            return expressions.parse(str(value))

    def _check_use(self) -> None:
        nodes = graph.ordered([*self.rates, *self.outputs.values()])
        if len(nodes) > MAX_OPERATIONS:
            raise InputError(f"There are {len(nodes):,} operations in {self.source}; the limit is {MAX_OPERATIONS:,}.")
        self.jumps = any(node.operation == "less" for node in nodes)
        """Whether anything changes at a stroke, as a sign or a choice does."""
        for name in self._tables["columns"]:
            if name not in (*self.inputs, *self.outputs):
                raise self.error("columns", name, unknown("input or output", name, [*self.inputs, *self.outputs]))


parsed = functools.lru_cache(maxsize=16)(Equations)
"""As `Equations`, which never change, so that equal texts share their compiled programs."""


def read_equations(given: "str | os.PathLike[str] | Equations") -> Equations:
    """From a file, or from a text of several lines."""
    if isinstance(given, Equations):
        return given
    if isinstance(given, str) and "\n" in given:
        return parsed(given)
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"equations must be a TOML file's path or its text, not a {type(given).__name__}.")
    try:
        with open(given, "rb") as file:
            content = file.read(4 * MAX_BYTES + 4)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"Cannot read the equations {os.fspath(given)}: {cause}. Check the path.") from None
    return parsed(_decoded(content), Path(given).name)


def _decoded(content: bytes) -> str:
    """TOML is UTF-8, but editors on Windows also save UTF-16 and their own code page."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", "replace")
