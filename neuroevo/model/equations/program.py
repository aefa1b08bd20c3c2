"""Assignments to variables as a register program, which one kernel interprets, or as C.

Compiling machine code for each file would take seconds. The interpreter instead pays for each instruction once, and
then applies it to many lanes: finite differences, particles or the rows of a batch.
"""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.arrays import Array
from neuroevo.model.equations import graph
from neuroevo.model.equations.graph import Node, Term
from neuroevo.numerics import simd
from neuroevo.numerics.simd import LANES, inner, kernel, load, store

_CODES = {name: code for code, name in enumerate(graph.OPERATIONS)}
_COPY, _ADD, _SUBTRACT, _MULTIPLY, _MULTIPLY_ADD, _DIVIDE, _MIN, _MAX, _LESS, _WHERE, _SQRT, _TANH = range(12)
_EXP, _LOG, _POW, _SIN, _COS, _TAN, _ASIN, _ACOS, _ATAN2, _SINH, _COSH = range(12, len(_CODES))
_TILE = 8 * LANES  # The lanes whose registers stay in the cache together.
_IN_C = {
    "copy": "{}",
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "multiply_add": "{} * {} + {}",
    "divide": "{} / {}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "less": "{} < {} ? 1.0 : 0.0",
    "where": "{} != 0.0 ? {} : {}",
}


class Stage(NamedTuple):
    """Assignments that all read the variables as they were before, done `repeats` times over."""

    assignments: Mapping[Node, Term]
    repeats: int = 1


def assigning(targets: Iterable[Node], values: Iterable[Term], repeats: int = 1) -> Stage:
    return Stage(dict(zip(targets, values, strict=True)), repeats)


def differentiated(stages: Sequence[Stage], changes: Mapping[Node, Node]) -> list[Stage]:
    """`stages`, which also carry along the `changes` of variables. Those that they assign get one of their own."""
    seeds: dict = {target: Node() for stage in stages for target in stage.assignments} | dict(changes)
    found = []
    for assignments, repeats in stages:
        slopes = graph.derivatives(list(assignments.values()), seeds)
        carried = {seeds[target]: slope for target, slope in zip(assignments, slopes, strict=True)}
        found.append(Stage({**assignments, **carried}, repeats))
    return found


def _operations(stage: Stage) -> list[Node]:
    """A stage's work, each piece once. It ends with a copy for each assignment, whose operands are (value, target)."""
    same: dict[Term, Term] = {}
    unique: dict[tuple[str, tuple[Term, ...]], Node] = {}
    for node in graph.ordered(stage.assignments.values()):
        if node.operands:
            key = node.operation, tuple(same.get(each, each) for each in node.operands)
            same[node] = unique.setdefault(key, Node(*key))
    work, copies = list(unique.values()), []
    for target, value in stage.assignments.items():
        if value in stage.assignments:  # It may be overwritten before it is read.
            work.append(value := Node("copy", (value,)))
        copies.append(Node("copy", (same.get(value, value), target)))
    return work + copies


class Program:
    """Stages to run for each row: `inputs` are set before them, and `recorded` variables are read after.

    `kept` are the variables that a caller sets at the start and gets back at the end. All others start at zero.
    """

    def __init__(
        self, stages: Sequence[Stage], inputs: Iterable[Node], kept: Iterable[Node], recorded: Iterable[Node]
    ) -> None:
        inputs, kept, recorded = list(inputs), list(kept), list(recorded)
        self._inputs, self._kept = len(inputs), len(kept)
        work = [_operations(stage) for stage in stages]
        operands = [each for nodes in work for node in nodes for each in node.operands]
        leaves = [each for each in operands if not (isinstance(each, Node) and each.operands)]
        registers = {leaf: i for i, leaf in enumerate(dict.fromkeys([*inputs, *kept, *recorded, *leaves]))}
        start = [0.0 if isinstance(leaf, Node) else leaf for leaf in registers]

        # What depends on nothing that changes is done once, before the first row.
        changing: set[Term] = {*inputs, *(target for stage in stages for target in stage.assignments)}
        reads, spare = collections.Counter(operands), []
        sections: list[list[list[int]]] = [[] for _ in range(len(stages) + 1)]
        for section, nodes in zip(sections[1:], work, strict=True):
            for node in nodes:
                sources = [registers[each] for each in node.operands]
                if node.operation == "copy" and len(sources) == 2:
                    section.append([_COPY, sources[1], sources[0], 0, 0])
                    continue
                if changes := not changing.isdisjoint(node.operands):
                    changing.add(node)
                for each in node.operands:
                    reads[each] -= 1
                    if not reads[each] and each in changing and isinstance(each, Node) and each.operands:
                        spare.append(registers[each])
                if changes and spare:
                    registers[node] = spare.pop()
                else:
                    registers[node] = len(start)
                    start.append(0.0)
                instruction = [_CODES[node.operation], registers[node], *sources, 0, 0][:5]
                (section if changes else sections[0]).append(instruction)

        self._code = np.array([each for section in sections for each in section], np.uint32).reshape(-1, 5)
        self._edges = np.cumsum([0, *map(len, sections)])
        self._start, self._recorded = np.array(start), np.array([registers[each] for each in recorded], np.intp)
        self.repeats = np.array([stage.repeats for stage in stages])

    def cost(self, repeats: np.ndarray) -> int:
        """The instructions of a row."""
        return int(np.diff(self._edges[1:]) @ repeats)

    def run(self, kept: Array, inputs: Array, repeats: np.ndarray | None = None) -> Array:
        """(rows, recorded, lanes), from `inputs` (rows, 1 or lanes, inputs). `kept` (lanes, kept) is updated."""
        repeats = self.repeats if repeats is None else repeats
        if kept.shape[1:] != (self._kept,) or inputs.shape[1:] not in ((1, self._inputs), (len(kept), self._inputs)):
            raise ValueError(f"the program cannot run from {kept.shape} values on inputs of shape {inputs.shape}")
        results = np.empty((len(inputs), len(self._recorded), len(kept)))
        values, inputs = np.ascontiguousarray(kept, float), np.require(inputs, float, ["C", "W"])
        _run(self._code, self._edges, repeats, self._start, self._recorded, values, inputs, results)
        kept[:] = values
        return results


def c_source(stages: Sequence[Stage], names: Mapping[Node, str]) -> str:
    """C99 statements for `stages`. Variables have their `names`, or are declared. No text of a user's is in them."""
    spelled: dict[Term, str] = dict(names.items())
    work = [_operations(stage) for stage in stages]
    read = {each for nodes in work for node in nodes for each in node.operands[: 1 if node.operation == "copy" else 3]}
    lines = []
    for target in dict.fromkeys(target for stage in stages for target in stage.assignments):
        if target not in spelled:
            spelled[target] = f"v{len(spelled)}"
            lines += [f"double {spelled[target]} = 0.0;", *([] if target in read else [f"(void){spelled[target]};"])]
    for stage, nodes in zip(stages, work, strict=True):
        body = []
        for node in nodes:
            operands = [spelled[each] if isinstance(each, Node) else _literal(each) for each in node.operands]
            if node.operation == "copy" and len(operands) == 2:
                body.append(f"{operands[1]} = {operands[0]};")
                continue
            spelled[node] = f"v{len(spelled)}"
            form = _IN_C.get(node.operation) or f"{node.operation}({', '.join(['{}'] * len(operands))})"
            body.append(f"const double {spelled[node]} = {form.format(*operands)};")
        if stage.repeats > 1:
            body = [f"for (int k = 0; k < {stage.repeats}; k++) {{", *(f"    {line}" for line in body), "}"]
        lines += body
    return "\n".join(lines)


def _literal(value: float) -> str:
    if math.isnan(value):
        return "NAN"
    digits = repr(abs(float(value))).replace("inf", "INFINITY")
    return f"(-{digits})" if value < 0 else digits


@inner
def _on_numbers(code: int, a: float, b: float) -> float:
    if code == _EXP:
        return np.exp(a)
    if code == _LOG:
        return np.log(a)
    if code == _POW:
        return a**b
    if code == _SIN:
        return np.sin(a)
    if code == _COS:
        return np.cos(a)
    if code == _TAN:
        return np.tan(a)
    if code == _ASIN:
        return np.arcsin(a)
    if code == _ACOS:
        return np.arccos(a)
    if code == _ATAN2:
        return np.arctan2(a, b)
    return np.sinh(a) if code == _SINH else np.cosh(a)


@inner
def _execute(code: np.ndarray, first: int, last: int, r: Array, lanes: int) -> None:
    """The instructions from `first` to before `last`, on the registers `r`."""
    for i in range(np.uint64(first), np.uint64(last)):
        operation, target, a, b, c = code[i, 0], code[i, 1], code[i, 2], code[i, 3], code[i, 4]
        if operation == _MULTIPLY_ADD:
            for j in range(0, lanes, LANES):
                store(r, target, j, load(r, a, j) * load(r, b, j) + load(r, c, j))
        elif operation == _MULTIPLY:
            for j in range(0, lanes, LANES):
                store(r, target, j, load(r, a, j) * load(r, b, j))
        elif operation == _ADD:
            for j in range(0, lanes, LANES):
                store(r, target, j, load(r, a, j) + load(r, b, j))
        elif operation == _SUBTRACT:
            for j in range(0, lanes, LANES):
                store(r, target, j, load(r, a, j) - load(r, b, j))
        elif operation == _COPY:
            for j in range(0, lanes, LANES):
                store(r, target, j, load(r, a, j))
        elif operation == _DIVIDE:
            for j in range(0, lanes, LANES):
                store(r, target, j, load(r, a, j) / load(r, b, j))
        elif operation == _MIN:
            for j in range(0, lanes, LANES):
                store(r, target, j, simd.minimum(load(r, a, j), load(r, b, j)))
        elif operation == _MAX:
            for j in range(0, lanes, LANES):
                store(r, target, j, simd.maximum(load(r, a, j), load(r, b, j)))
        elif operation == _LESS:
            for j in range(0, lanes, LANES):
                store(r, target, j, simd.less(load(r, a, j), load(r, b, j)))
        elif operation == _WHERE:
            for j in range(0, lanes, LANES):
                store(r, target, j, simd.where(load(r, a, j), load(r, b, j), load(r, c, j)))
        elif operation == _SQRT:
            for j in range(0, lanes, LANES):
                store(r, target, j, simd.sqrt(load(r, a, j)))
        elif operation == _TANH:
            for j in range(0, lanes, LANES):
                store(r, target, j, simd.tanh(load(r, a, j)))
        else:
            for j in range(lanes):
                r[target, j] = _on_numbers(operation, r[a, j], r[b, j])


@kernel
def _run(
    code: np.ndarray,
    edges: np.ndarray,
    repeats: np.ndarray,
    start: Array,
    recorded: np.ndarray,
    kept: Array,
    inputs: Array,
    results: Array,
) -> None:
    rows, sharing, columns = inputs.shape
    registers = simd.zeros(len(start), min(_TILE, -(-len(kept) // LANES) * LANES))
    for first in range(0, len(kept), _TILE):
        lanes = min(_TILE, len(kept) - first)
        for r in range(len(start)):
            for j in range(0, lanes, LANES):
                store(registers, r, j, simd.splat(start[r]))
        for r in range(kept.shape[1]):
            for j in range(registers.shape[1]):  # Spare lanes repeat the last, as stray values might be slow ones.
                registers[columns + r, j] = kept[first + min(j, lanes - 1), r]
        _execute(code, edges[0], edges[1], registers, lanes)
        for k in range(rows):
            for r in range(columns):
                if sharing == 1:
                    for j in range(0, lanes, LANES):
                        store(registers, r, j, simd.splat(inputs[k, 0, r]))
                else:
                    for j in range(lanes):
                        registers[r, j] = inputs[k, first + j, r]
            for stage in range(len(repeats)):
                for _ in range(repeats[stage]):
                    _execute(code, edges[stage + 1], edges[stage + 2], registers, lanes)
            for r in range(len(recorded)):
                for j in range(lanes):
                    results[k, r, first + j] = registers[recorded[r], j]
        for r in range(kept.shape[1]):
            for j in range(lanes):
                kept[first + j, r] = registers[columns + r, j]
