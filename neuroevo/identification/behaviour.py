"""Describe a user's code, so that an edited plugin never resumes the study of its earlier self.

A notebook's classes have no source, and a script's source also holds its budgets. So this reads the compiled code, and
follows the names in it through the user's own modules.
"""

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

_NOT_USERS = {"neuroevo", "neuroevo_plugins", *sys.stdlib_module_names}
_NAMING = {*dis.hasname, *dis.hasfree}
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"}


def describe(target: Any, package: str = "") -> list[str]:
    """The instructions and constants that `target` reaches. A library is not followed, unless it is `package`."""
    lines: list[tuple[str, str]] = []
    assigned, seen, waiting = set(), {}, [("", target)]
    while waiting:
        name, value = waiting.pop()
        if _is_constant(value):
            lines.append((name, repr(value)))
        if id(value) in seen or _is_constant(value):
            continue
        seen[id(value)] = value
        if isinstance(value, functools.partial):
            waiting += [("", each) for each in (value.func, *value.args, *value.keywords, *value.keywords.values())]
        elif inner := _wrapped(value):
            waiting += [("", each) for each in inner]
        elif isinstance(value, ModuleType) or not _is_users(value, package):
            continue
        elif isinstance(value, FunctionType):
            steps = list(_instructions(value.__code__))
            lines += [("", f"{step.opname} {_argument(step.argval)}") for step in steps]
            assigned |= {step.argval for step in steps if step.opname in _STORES}
            waiting += _referred(value, [step.argval for step in steps if step.opcode in _NAMING], package)
        elif isinstance(value, type):
            waiting += [(key, each) for key, each in vars(value).items() if callable(each) or key[:2] != "__"]
            waiting += [("", base) for base in value.__bases__]
        else:
            waiting += [("", each) for each in (type(value), *getattr(value, "__dict__", {}).values())]
    # What the code itself assigns, such as a counter, is its state and no part of it.
    return [text for name, text in lines if name not in assigned]


def _is_constant(value: Any) -> bool:
    """Lists, dicts and arrays are left out, as a plugin may well keep a log or a cache in one."""
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, int | float | str | None)


def _wrapped(value: Any) -> list[Any]:
    """What a method, a property or a library's decorator stands for."""
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    wraps = inspect.getattr_static(value, "__wrapped__", None)
    return [wraps] if wraps and not isinstance(value, type) else []


def _is_users(value: Any, package: str) -> bool:
    owner = value if isinstance(value, FunctionType | type) else type(value)
    module = value.__name__ if isinstance(value, ModuleType) else owner.__module__ or ""
    top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    return top not in _NOT_USERS and (top in (package, "__main__") or "-packages" not in file)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _argument(value: Any) -> object:
    """Without a code object's address and file, or a set's order, which differ from process to process."""
    return (
        sorted(map(repr, value)) if isinstance(value, frozenset) else "" if isinstance(value, CodeType) else repr(value)
    )


def _referred(function: FunctionType, names: list[str], package: str) -> list[tuple[str, Any]]:
    """Its defaults, and what `names` mean in its closure, in its module, and in the modules that those hold."""
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not assigned yet.
            scope[name] = cell.cell_contents
    found = [(name, scope[name]) for name in names if name in scope]
    for module in [value for _, value in found if isinstance(value, ModuleType) and _is_users(value, package)]:
        found += [(name, vars(module)[name]) for name in names if name in vars(module)]
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return found + [("", default) for default in defaults]
