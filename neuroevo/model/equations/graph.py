"""Expressions as a graph of a few operations, with their derivatives. What is known already is a plain float."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

VARIABLE = "variable"
OPERATIONS: dict[str, Callable[..., Any]] = {
    "copy": lambda a: a,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "multiply_add": lambda a, b, c: a * b + c,
    "divide": np.divide,
    "min": lambda a, b: a if a < b else b,
    "max": lambda a, b: a if a > b else b,
    "less": lambda a, b: a < b,
    "where": lambda a, b, c: b if a else c,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "pow": np.power,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
}
"""What each does to numbers. From "sqrt" on, these are the names of math.h."""

_serials = itertools.count()


class Node:
    """An operation on other terms, or by default a new variable. It is younger than its operands."""

    __slots__ = ("operands", "operation", "serial")

    def __init__(self, operation: str = VARIABLE, operands: tuple["Term", ...] = ()) -> None:
        self.operation, self.operands, self.serial = operation, operands, next(_serials)

    def __add__(self, other: "Term") -> "Term":
        return apply("add", self, other)

    def __sub__(self, other: "Term") -> "Term":
        return apply("subtract", self, other)

    def __rsub__(self, other: "Term") -> "Term":
        return apply("subtract", other, self)

    def __mul__(self, other: "Term") -> "Term":
        return apply("multiply", self, other)

    def __truediv__(self, other: "Term") -> "Term":
        return apply("divide", self, other)

    def __rtruediv__(self, other: "Term") -> "Term":
        return apply("divide", other, self)

    def __neg__(self) -> "Term":
        return apply("multiply", self, -1.0)

    __radd__, __rmul__ = __add__, __mul__


Term: TypeAlias = Node | float


def variables(*shape: int) -> np.ndarray:
    """An array of new variables. NumPy's arithmetic on it builds terms."""
    return terms(Node() for _ in range(int(np.prod(shape)))).reshape(shape)


def terms(items: Iterable[Term]) -> np.ndarray:
    return np.array(list(items), dtype=object)


def apply(operation: str, *operands: Term) -> Term:
    """The operation's term, without the work that zeros, ones and other known numbers make needless."""
    if not any(isinstance(each, Node) for each in operands):
        with np.errstate(all="ignore"):
            return float(OPERATIONS[operation](*operands))
    operands = tuple(each if isinstance(each, Node) else float(each) for each in operands)
    match operation, operands:
        case ("add", (0.0, a) | (a, 0.0)) | ("subtract", (a, 0.0)):
            return a
        case ("multiply", (1.0, a) | (a, 1.0)) | ("divide", (a, 1.0)):
            return a
        case ("multiply", (0.0, _) | (_, 0.0)) | ("divide", (0.0, _)) | ("where", (_, 0.0, 0.0)):
            return 0.0
        case "where", (float(condition), a, b):
            return a if condition else b
        case "add", (Node(operation="multiply") as product, c) | (c, Node(operation="multiply") as product):
            return Node("multiply_add", (*product.operands, c))
        case "multiply_add", (a, b, c):
            return a * b + c
    return Node(operation, operands)


def clipped(term: Term, low: Term, high: Term) -> Term:
    """Always a number: NaN gives `high`."""
    return apply("max", apply("min", term, high), low)


def ordered(roots: Iterable[Term]) -> list[Node]:
    """All nodes that `roots` need, each after its operands."""
    found: set[Node] = set()
    waiting = list(roots)
    while waiting:
        term = waiting.pop()
        if isinstance(term, Node) and term not in found:
            found.add(term)
            waiting += term.operands
    return sorted(found, key=lambda node: node.serial)


def substituted(roots: Sequence[Term] | np.ndarray, values: Mapping[Term, Term]) -> np.ndarray:
    """`roots`, with `values` in place of those variables."""
    new = dict(values)
    for node in ordered(roots):
        if any(each in new for each in node.operands):
            new[node] = apply(node.operation, *(new.get(each, each) for each in node.operands))
    return terms(new.get(root, root) for root in roots)


def derivatives(roots: Sequence[Term] | np.ndarray, seeds: Mapping[Term, Term]) -> np.ndarray:
    """How `roots` change as the variables in `seeds` change by their values: forward differentiation."""
    changes = dict(seeds)
    for node in ordered(roots):
        if any(each in changes for each in node.operands):
            changes[node] = _change(node, [changes.get(each, 0.0) for each in node.operands])
    return terms(changes.get(root, 0.0) for root in roots)


def _change(node: Node, changes: list[Term]) -> Term:
    """The chain rule. A jump has no slope, and nor has a root or a power where its base has run out."""
    a, b, _ = (*node.operands, 0.0, 0.0)[:3]
    da, db, dc = (*changes, 0.0, 0.0)[:3]

    def where_positive(slope: Term) -> Term:
        return apply("where", apply("less", 0.0, a), slope, 0.0)

    rules: dict[str, Callable[[], Term]] = {
        "add": lambda: da + db,
        "subtract": lambda: da - db,
        "multiply": lambda: da * b + a * db,
        "multiply_add": lambda: da * b + a * db + dc,
        "divide": lambda: apply("divide", da - node * db, b),
        "min": lambda: apply("where", apply("less", a, b), da, db),
        "max": lambda: apply("where", apply("less", b, a), da, db),
        "less": lambda: 0.0,
        "where": lambda: apply("where", a, db, dc),
        "sqrt": lambda: where_positive(0.5 / node) * da,
        "tanh": lambda: (1.0 - node * node) * da,
        "exp": lambda: node * da,
        "log": lambda: da / a,
        "pow": lambda: where_positive(b * node / a) * da + where_positive(node * apply("log", a)) * db,
        "sin": lambda: apply("cos", a) * da,
        "cos": lambda: -apply("sin", a) * da,
        "tan": lambda: (1.0 + node * node) * da,
        "asin": lambda: da / apply("sqrt", 1.0 - a * a),
        "acos": lambda: -da / apply("sqrt", 1.0 - a * a),
        "atan2": lambda: (b * da - a * db) / (a * a + b * b),
        "sinh": lambda: apply("cosh", a) * da,
        "cosh": lambda: apply("sinh", a) * da,
    }
    return rules[node.operation]()
