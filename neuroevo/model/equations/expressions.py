"""One expression's text as a term. Python's parser finds its syntax, and only what is listed here is taken from it."""

import ast
import functools
import keyword
import math
import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Protocol

from neuroevo.errors import InputError, unknown
from neuroevo.model.equations.graph import Term, apply, clipped

MAX_CHARACTERS, MAX_DEPTH = 2_000, 100
WORDS = ("if", "else", "and", "or", "not")
"""These cannot be names. Python's other keywords can, such as lambda."""

_SPELLINGS = str.maketrans({"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "²": "**2", "³": "**3"})
_ESCAPE = "ǃ"  # A letter that follows a keyword, so that the parser sees a name.
_KEYWORD = re.compile(rf"\b({'|'.join(word for word in keyword.kwlist if word not in WORDS)})\b")
_QUOTED = 60  # characters


class Scope(Protocol):
    """What the names in an expression stand for."""

    def named(self, name: str) -> Term: ...

    def delayed(self, name: str, delay: str | float) -> Term: ...


def _less(a: Term, b: Term) -> Term:
    return apply("less", a, b)


def _differs(a: Term, b: Term = 0.0) -> Term:
    return _less(a, b) + _less(b, a)


def _root(a: Term) -> Term:
    """Zero below zero, where a step of the integrator may take a tank that runs empty."""
    return apply("sqrt", apply("max", 0.0, a))


def _power(base: Term, exponent: Term) -> Term:
    """A whole exponent multiplies, so its base may be negative. With any other, a negative base is zero."""
    if exponent == 0.5:
        return _root(base)
    if not (isinstance(exponent, float) and exponent.is_integer() and abs(exponent) < 2**16):
        return apply("pow", apply("max", 0.0, base), exponent)
    result: Term = 1.0
    for bit in f"{int(abs(exponent)):b}":
        result = result * result * (base if bit == "1" else 1.0)
    return result if exponent >= 0 else apply("divide", 1.0, result)


def _primitive(name: str) -> Callable[..., Term]:
    return functools.partial(apply, name)


_PLAIN = ("exp", "log", "sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh")
FUNCTIONS: dict[str, tuple[int, Callable[..., Term]]] = {
    **{name: (1, _primitive(name)) for name in _PLAIN},
    "atan": (1, lambda a: apply("atan2", a, 1.0)),
    "atan2": (2, _primitive("atan2")),
    "ln": (1, _primitive("log")),
    "log10": (1, lambda a: apply("log", a) / math.log(10)),
    "sqrt": (1, _root),
    "pow": (2, _power),
    "abs": (1, lambda a: apply("max", a, -a)),
    "sign": (1, lambda a: _less(0.0, a) - _less(a, 0.0)),
    "min": (2, _primitive("min")),
    "max": (2, _primitive("max")),
    "clip": (3, clipped),
    "where": (3, _primitive("where")),
}
"""Each one's count of arguments, and what it builds. min and max also take more."""
_OPERATORS: dict[type, Callable[[Term, Term], Term]] = {
    ast.Add: _primitive("add"),
    ast.Sub: _primitive("subtract"),
    ast.Mult: _primitive("multiply"),
    ast.Div: _primitive("divide"),
    ast.Pow: _power,
    ast.Lt: _less,
    ast.Gt: lambda a, b: _less(b, a),
    ast.LtE: lambda a, b: 1.0 - _less(b, a),
    ast.GtE: lambda a, b: 1.0 - _less(a, b),
    ast.Eq: lambda a, b: 1.0 - _differs(a, b),
    ast.NotEq: _differs,
}
_REFUSED: dict[type, str] = {
    ast.Attribute: "a name with a dot (write sin, not np.sin, and name such a column under [columns])",
    ast.Subscript: "square brackets",
    ast.List: "square brackets",
    ast.Tuple: "a comma outside a function (write decimals with a point)",
    ast.Constant: "a value that is no finite real number",
    ast.JoinedStr: "text in quotes",
    ast.BinOp: "an operator other than + - * / and ^",
    ast.Call: "a call that is not a function's name and its plain arguments",
}


def normal(name: str) -> str:
    """A name as the parser spells it, to which the micro sign and the Greek mu are one letter."""
    return unicodedata.normalize("NFKC", name)


def parse(text: str) -> ast.expr:
    """The syntax of `text`, within the limits of size."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"It has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. Name parts as [terms]."
        )
    line = " ".join(re.sub("#.*", "", text).translate(_SPELLINGS).split())
    too_deep = InputError(f"It nests more than {MAX_DEPTH} operations. Name parts of it as [terms].")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_KEYWORD.sub(rf"\1{_ESCAPE}", line), mode="eval").body
    except (RecursionError, MemoryError):
        raise too_deep from None
    except (SyntaxError, ValueError) as error:
        cause = str(getattr(error, "msg", error)).partition(". ")[0]
        raise InputError(
            f"{line[:_QUOTED]!r} is no expression: {cause}. Write a product with *, and a choice as a if x > 0 else b."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH + 1):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree


def names_in(tree: ast.expr) -> list[str]:
    """Those of values, and not of functions."""
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return [_name(node) for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called]


def _name(node: ast.Name) -> str:
    return node.id.removesuffix(_ESCAPE)


def term_of(tree: ast.expr, scope: Scope) -> Term:
    """Anything that is not listed is an `InputError` that names it."""

    def of(node: ast.expr) -> Term:
        return term_of(node, scope)

    match tree:
        case ast.Constant(int(value) | float(value)) if value < 1e308:
            return float(value)
        case ast.Name():
            return scope.named(_name(tree))
        case ast.UnaryOp(ast.UAdd(), operand):
            return of(operand)
        case ast.UnaryOp(ast.USub(), operand):
            return -of(operand)
        case ast.UnaryOp(ast.Not(), operand):
            return 1.0 - _differs(of(operand))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](of(left), of(right))
        case ast.Compare(left, operators, others) if all(type(each) in _OPERATORS for each in operators):
            sides = [of(left), *map(of, others)]
            truths = (_OPERATORS[type(each)](a, b) for each, a, b in zip(operators, sides, sides[1:], strict=False))
            return functools.reduce(_primitive("min"), truths)
        case ast.BoolOp(joint, values):
            truths = (_differs(of(each)) for each in values)
            return functools.reduce(_primitive("min" if isinstance(joint, ast.And) else "max"), truths)
        case ast.IfExp(condition, then, otherwise):
            return apply("where", of(condition), of(then), of(otherwise))
        case ast.Call(ast.Name("delay"), arguments, []):
            return _delayed(arguments, scope)
        case ast.Call(ast.Name() as function, arguments, []):
            return _function(_name(function), len(arguments))(*map(of, arguments))
    what = _REFUSED.get(type(tree), "syntax that is no arithmetic")
    raise InputError(
        f"It has {what}, which equations do not take: {ast.unparse(tree).replace(_ESCAPE, '')[:_QUOTED]!r}."
    )


def _function(name: str, given: int) -> Callable[..., Term]:
    if name not in FUNCTIONS:
        raise InputError(f"{unknown('function', name, [*FUNCTIONS, 'delay'])} For a product, write {name} * (...).")
    count, build = FUNCTIONS[name]
    if name in ("min", "max") and given > count:
        return lambda *arguments: functools.reduce(build, arguments)
    if given != count:
        raise InputError(f"{name} takes {count} argument(s), and has {given}.")
    return build


def _delayed(arguments: list[ast.expr], scope: Scope) -> Term:
    match arguments:
        case [ast.Name() as column, ast.Name() as parameter]:
            return scope.delayed(_name(column), _name(parameter))
        case [ast.Name() as column, ast.Constant(int(value) | float(value))] if value < 1e308:
            return scope.delayed(_name(column), float(value))
    raise InputError("delay takes an input's name, and then a parameter's name or a number, as in delay(valve, lag).")
