"""Run a member's `c_step` on symbols, so that a family's C also gives its CasADi function and its count of operations.

It follows declarations, arrays, arithmetic, calls, `?:`, `if`, and `for` loops of a fixed length.
"""

import math
import operator
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pycparser import CParser
from pycparser import c_ast as c
from pycparser.c_parser import ParseError

import neuroevo as ne

Apply = Callable[..., Any]
"""Takes an operator of C or a function's name, and then the operands, of which at least one is a symbol."""
OPERATORS: dict[str, Apply] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_ON_NUMBERS = OPERATORS | {"&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b)}
_ON_INTEGERS = _ON_NUMBERS | {"/": lambda a, b: int(a / b), "%": lambda a, b: int(math.fmod(a, b))}
_MACROS = {"INFINITY": math.inf, "HUGE_VAL": math.inf, "NAN": math.nan}
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_MOST_TURNS = 100_000  # Of one loop.


class Untraceable(Exception):
    """It names what the C has that cannot be followed."""


def traced(member: ne.Dynamics, z: Sequence[Any], u: Sequence[Any], apply: Apply) -> list[Any]:
    """The state that follows `z` under `u`, before the clamp."""
    source = f"void step(void) {{\n{_COMMENT.sub(' ', member.c_step())}\n}}"
    tracer = _Tracer(apply)
    tracer.names.update(z=_Variable(list(z)), u=_Variable(list(u)))
    try:
        tracer.run(CParser().parse(source).ext[0].body)
    except (Untraceable, ParseError, IndexError, ZeroDivisionError) as error:
        raise ne.InputError(f"The C of the family {member.family!r} cannot be followed, at {error}.") from None
    return tracer.names["z"].value


@dataclass
class _Variable:
    value: Any  # An array is a list.
    whole: bool = False
    conditions: int = 0
    """How many `if`s on symbols are around its declaration."""


class _Tracer:
    """Whole numbers are Python's, other known numbers are floats, and anything else is a symbol."""

    def __init__(self, apply: Apply) -> None:
        self.apply = apply
        self.names: ChainMap[str, _Variable] = ChainMap({name: _Variable(each) for name, each in _MACROS.items()})
        self.conditions: list[Any] = []

    def run(self, node: Any) -> None:
        match node:
            case None | c.EmptyStatement():
                pass
            case c.Compound(block_items=statements):
                self.names = self.names.new_child()
                for statement in statements or ():
                    self.run(statement)
                self.names = self.names.parents
            case c.DeclList(decls=statements) | c.ExprList(exprs=statements):
                for statement in statements:
                    self.run(statement)
            case c.Decl(name=name, type=kind, init=initial) if "static" not in node.storage or "const" in node.quals:
                whole = _is_whole(kind)
                self.names[name] = _Variable(self._declared(kind, initial, whole), whole, len(self.conditions))
            case c.Assignment(op=sign, lvalue=target, rvalue=value):
                self._assign(target, self.value(value if sign == "=" else c.BinaryOp(sign[:-1], target, value)))
            case c.UnaryOp(op="++" | "p++" | "--" | "p--" as sign, expr=target):
                self._assign(target, self._operation(sign[-1], self.value(target), 1))
            case c.If(cond=condition, iftrue=then, iffalse=otherwise):
                holds = self.value(condition)
                self._run_if(holds, then)
                self._run_if(self._operation("==", holds, 0), otherwise)
            case c.For():
                self._loop(node)
            case c.Cast():  # To void.
                pass
            case _:
                self.value(node)

    def value(self, node: Any) -> Any:
        match node:
            case c.Constant(type="double" | "float" | "long double", value=digits):
                digits = digits.rstrip("fFlL")
                return float.fromhex(digits) if "x" in digits.lower() else float(digits)
            case c.Constant(value=digits) if re.fullmatch(r"(0|[1-9]\d*)[uUlL]*", digits):
                return int(digits.rstrip("uUlL"))
            case c.ID(name=name) if name in self.names:
                return self.names[name].value
            case c.ArrayRef(name=array, subscript=index):
                return self._array(array)[self._index(index)]
            case c.UnaryOp(op="+" | "-" as sign, expr=operand):
                return self._operation(sign, 0, self.value(operand))
            case c.UnaryOp(op="!", expr=operand):
                return self._operation("==", self.value(operand), 0)
            case c.BinaryOp(op=sign, left=left, right=right):
                return self._operation(sign, self.value(left), self.value(right))
            case c.TernaryOp(cond=condition, iftrue=then, iffalse=otherwise):
                if _is_known(holds := self.value(condition)):
                    return self.value(then if holds else otherwise)
                return self.apply("?:", holds, self.value(then), self.value(otherwise))
            case c.FuncCall(name=c.ID(name=function), args=c.ExprList(exprs=arguments)):
                return self.apply(function, *map(self.value, arguments))
            case c.Cast(to_type=kind, expr=operand):
                return _converted(self.value(operand), _is_whole(kind))
        raise Untraceable(f"the {type(node).__name__} in line {node.coord.line - 1}")

    def _operation(self, sign: str, a: Any, b: Any) -> Any:
        if isinstance(a, list) or isinstance(b, list):
            raise Untraceable("arithmetic on a pointer")
        if isinstance(a, int) and isinstance(b, int) and sign in _ON_INTEGERS:
            return int(_ON_INTEGERS[sign](a, b))
        if sign not in _ON_NUMBERS:
            raise Untraceable(f"the operator {sign}")
        if not (_is_known(a) and _is_known(b)):
            return self.apply(sign, a, b)
        with np.errstate(all="ignore"):
            return np.array(_ON_NUMBERS[sign](np.float64(a), np.float64(b))).item()

    def _declared(self, kind: Any, initial: Any, whole: bool) -> Any:
        if not isinstance(kind, c.ArrayDecl):
            return _converted(self.value(initial) if initial else 0, whole)
        given = initial.exprs if isinstance(initial, c.InitList) else []
        missing = [None] * (self._index(kind.dim) - len(given)) if kind.dim else []
        if initial and not given:
            raise Untraceable("an array's values without their braces")
        return [self._declared(kind.type, each, whole) for each in (*given, *missing)]

    def _assign(self, target: Any, value: Any) -> None:
        root = target
        while isinstance(root, c.ArrayRef):
            root = root.name
        old = self.value(target)
        variable = self.names[root.name]
        for holds in self.conditions[variable.conditions :]:
            value = self.apply("?:", holds, value, old)
        if target is root:
            variable.value = _converted(value, variable.whole)
        else:
            self._array(target.name)[self._index(target.subscript)] = _converted(value, variable.whole)

    def _run_if(self, holds: Any, statement: Any) -> None:
        """On a symbol, it runs either way, and each assignment in it chooses between the new value and the old."""
        if not _is_known(holds):
            self.conditions.append(holds)
            self.run(statement)
            self.conditions.pop()
        elif holds:
            self.run(statement)

    def _loop(self, loop: Any) -> None:
        self.names = self.names.new_child()
        self.run(loop.init)
        for turn in range(_MOST_TURNS + 1):
            if turn == _MOST_TURNS or not loop.cond or not _is_known(again := self.value(loop.cond)):
                raise Untraceable("a loop without a fixed length")
            if not again:
                break
            self.run(loop.stmt)
            self.run(loop.next)
        self.names = self.names.parents

    def _array(self, node: Any) -> list[Any]:
        if not isinstance(array := self.value(node), list):
            raise Untraceable("an index into what is no array")
        return array

    def _index(self, node: Any) -> int:
        if not isinstance(index := self.value(node), int) or index < 0:
            raise Untraceable("an index that is not a fixed position")
        return index


def _is_known(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_whole(kind: Any) -> bool:
    while not isinstance(kind, c.IdentifierType):
        if not isinstance(kind, c.ArrayDecl | c.TypeDecl | c.Typename):
            raise Untraceable("a pointer or a struct")
        kind = kind.type
    return not {"double", "float"} & set(kind.names)


def _converted(value: Any, whole: bool) -> Any:
    if _is_known(value):
        return int(value) if whole else float(value)
    if whole:
        raise Untraceable("a whole number that depends on the state or the inputs")
    return value
