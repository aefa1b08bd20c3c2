"""Describe a user's code, so that an edited plugin never resumes the study of its earlier self.

A notebook's classes have no source, and a script's source also holds its budgets. So this reads the compiled code, and
follows the names in it through the user's own modules.
"""

import contextlib
import dataclasses
import dis
import functools
import inspect
import numbers
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

_NOT_USERS = {"neuroevo", "neuroevo_plugins", *sys.stdlib_module_names}
_WRAPPED = ("__wrapped__", "func", "pyfunc", "fget")  # Where decorators keep their function.
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")
Place = tuple[str, str]
"""Whose variable a value is in ("scope", "instance", or a word for a class), and that variable's name."""
Parts = list[tuple[list[Place], Any]]


def describe(target: Any, package: str = "") -> list[str]:
    """The instructions and constants that `target` reaches. A library is not followed, unless it is `package`."""
    lines: Parts = []
    waiting: Parts = [([], target)]
    assigned: set[Place] = set()
    seen = {}
    while waiting:
        places, value = waiting.pop()
        if isinstance(value, numbers.Number | str | None):
            lines.append((places, repr(value)))
        elif isinstance(value, tuple):
            waiting += [(places, item) for item in value]
        elif id(value) not in seen and not isinstance(value, ModuleType):
            seen[id(value)] = value
            if (name := _library_name(value, package)) is not None:
                lines.append((places, name))
            elif isinstance(value, FunctionType):
                steps = list(_instructions(value.__code__))
                lines += [([], f"{step.opname} {_argument(step.argval)}") for step in steps]
                assigned.update(_assigned(value, steps))
                waiting += _referred(value, steps, package)
            waiting += [(places + inner, part) for inner, part in _parts(value, package)]
    # What the code itself assigns, such as a counter, is its state and no part of it.
    return [text for places, text in lines if assigned.isdisjoint(places)]


def is_users(value: Any, package: str = "") -> bool:
    """Of a module, a function, a class or an instance."""
    owner = value if isinstance(value, FunctionType | type) else type(value)
    module = value.__name__ if isinstance(value, ModuleType) else owner.__module__ or ""
    top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    return top not in _NOT_USERS and (top in (package, "__main__") or "-packages" not in file)


def _library_name(value: Any, package: str) -> str | None:
    if is_users(value, package) or not callable(value):
        return None
    return str(getattr(value, "__name__", type(value).__name__))


def _parts(value: Any, package: str) -> Parts:
    """What an object is made of. Lists, dicts and arrays are left out, as a plugin may keep a log or a cache in one."""
    if isinstance(value, type):
        if not is_users(value, package):
            return []
        words = (value.__name__, "cls", "type", "__class__")
        members = {key: each for key, each in vars(value).items() if callable(each) or not key.startswith("__")}
        members.pop("__hash__", None)  # That of attrs holds a constant of the process.
        named: Parts = [([(word, key) for word in words], each) for key, each in members.items()]
        return [*named, ([], (type(value), *value.__bases__))]
    if isinstance(value, functools.partial):
        return [([], (value.func, value.args, *value.keywords.items()))]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [([], (value.__func__, getattr(value, "__self__", None)))]
    fields = _fields(value)
    own = is_users(value, package) and not isinstance(value, FunctionType)
    if own or dataclasses.is_dataclass(type(value)) or isinstance(value, SimpleNamespace):
        return [([], type(value)), *(([("instance", key)], each) for key, each in fields.items())]
    return [([], fields[key]) for key in _WRAPPED if key in fields]


def _fields(value: Any) -> dict[str, Any]:
    """Its attributes and slots, without calling any code of its own."""
    fields: dict[str, Any] = {}
    with contextlib.suppress(AttributeError):
        fields |= object.__getattribute__(value, "__dict__")
    for key, slot in inspect.getmembers_static(type(value), lambda each: isinstance(each, MemberDescriptorType)):
        with contextlib.suppress(AttributeError):
            fields[key] = slot.__get__(value)
    return fields


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _argument(value: Any) -> object:
    """Without a code object's address and file, or a set's order, which differ from process to process."""
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    return "" if isinstance(value, CodeType) else repr(value)


def _assigned(function: FunctionType, steps: list[dis.Instruction]) -> Iterator[Place]:
    for step in steps:
        shared = step.opname == "STORE_DEREF" and step.argval in function.__code__.co_freevars
        if shared or step.opname == "STORE_GLOBAL":
            yield "scope", step.argval
        elif step.opname == "STORE_ATTR":
            if not function.__name__.endswith("init__"):
                yield "instance", step.argval
            yield from ((other.argval, step.argval) for other in steps if isinstance(other.argval, str))


def _referred(function: FunctionType, steps: list[dis.Instruction], package: str) -> Parts:
    """Its defaults, and what its names mean in its closure, in its module, and in the modules that those hold."""
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not assigned yet.
            scope[name] = cell.cell_contents
    found: Parts = [([], (function.__defaults__, *(function.__kwdefaults__ or {}).values()))]
    value: Any = None
    for step in steps:
        if step.opname in _LOADS:
            value = scope.get(step.argval)
        elif step.opcode in dis.hasname and isinstance(value, ModuleType) and is_users(value, package):
            value = vars(value).get(step.argval)
        else:
            continue
        found.append(([("scope", step.argval)], value))
    return found
