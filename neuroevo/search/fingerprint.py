"""A digest of all that decides what a user's function returns.

A plugin is known by its files (provenance.py). That will not do for an objective: it is often a closure, a lambda or
in a notebook, it carries data, and its script gains a plot while the search must go on. So this follows the function
itself, through its code, defaults, closure and globals, and any other object as pickle would take it apart.
"""

import contextlib
import copyreg
import dis
import functools
import hashlib
import os
import pickle
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

from neuroevo.search.provenance import digest, is_users

_ATOMS = (type(None), bool, int, float, complex, str)
_VALUES = (tuple, frozenset, types.CodeType)  # Whether two equal ones are one object is Python's choice.
_STATELESS = (type(threading.Lock()), type(threading.RLock()), types.GetSetDescriptorType)
_BOOKKEEPING = {"_abc_impl", "__doc__", "__firstlineno__", "__slotnames__"}  # Python's own, in a class.
_BY_TEXT = {"eval", "exec", "globals", "__import__"}
"""With these, code reads variables or modules that it does not name."""
_LONGEST_PATH = 4096


class Fingerprint:
    """A function as it is now."""

    def __init__(self, function: Any) -> None:
        self.files: dict[str, str] = {}
        """Digests of the files and the environment variables that its strings name."""
        self.libraries: dict[str, str] = {}
        """The version and a digest of each installed module that it uses."""
        self.opaque: list[str] = []
        """What it uses that cannot be looked into, such as an open connection."""
        # The package that the function comes from is the user's, even if it is installed.
        self._own = str(getattr(getattr(function, "func", function), "__module__", "")).partition(".")[0]
        self._is_library = functools.cache(self._library)
        self.inside = self._walk(function)
        """A digest of its code, and of the objects that it reaches."""

    def _walk(self, start: Any) -> str:
        hashed, waiting = hashlib.sha256(), [start]
        seen: dict[int, tuple[int, Any]] = {}  # It keeps each object, so that no other gets its id.
        while waiting:
            value = waiting.pop()
            kind = type(value)
            if kind in _ATOMS:
                text = hex(value) if kind is int else ascii(value)  # Python refuses to spell a huge int in decimal.
                if kind is str:
                    self._look_up(value)
            elif kind in (bytes, bytearray, pickle.PickleBuffer):
                text = hashlib.sha256(pickle.PickleBuffer(value).raw()).hexdigest()
            elif id(value) in seen:
                text = f"object {seen[id(value)][0]}"
            else:
                if kind not in _VALUES:
                    seen[id(value)] = len(seen), value
                parts = self._parts(value)
                waiting += parts
                text = f"{kind.__name__} of {len(parts)}"
            hashed.update(f"{text},".encode())
        return hashed.hexdigest()

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if kind in (dict, types.MappingProxyType):
            return list(value.items())
        if kind in (set, frozenset):  # Their order differs from one process to the next.
            return sorted(value, key=repr)
        if kind is types.CodeType:
            return _code(value)
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.MethodType:
            return [value.__func__, value.__self__]
        if issubclass(kind, types.ModuleType):
            return self._module(value)
        if issubclass(kind, type):
            return self._class(value)
        try:
            return self._object(value)
        except Exception:  # An object may refuse in any way.
            self.opaque.append(f"a {kind.__module__}.{kind.__qualname__}")
            return [kind]

    def _object(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, _STATELESS) or value is sys.stdout or value is sys.stderr:
            return []
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        # A cache or a compiler around a function pickles as a name, or with a random id.
        if "__wrapped__" in getattr(value, "__dict__", ()) and self._is_library(kind.__module__):
            return [kind, value.__wrapped__]
        if isinstance(value, os.PathLike):
            self._look_up(os.fsdecode(value))
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(value) if reducer else value.__reduce_ex__(5)
        if isinstance(reduced, str):  # One of a kind, such as a function written in C.
            return self._by_name(getattr(value, "__module__", None) or kind.__module__, reduced)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _function(self, function: types.FunctionType) -> list[Any]:
        namespace = function.__globals__
        module = str(namespace.get("__name__"))
        in_library = self._is_library(module)
        if in_library and _is_found(function, module):
            return self._by_name(module, function.__qualname__)
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                parts.append(cell.cell_contents)
        if in_library:  # What a library's decorator made, around a function that may be the user's.
            return parts + self._by_name(module, "")
        return parts + list(self._reached(function.__code__, namespace))

    def _reached(self, code: types.CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
        """The global variables that `code` reads, and the user's modules that it imports as it runs."""
        steps = [(step.opname, step.argval) for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for i, (operation, name) in enumerate(steps):
            if isinstance(name, types.CodeType):
                yield from self._reached(name, namespace)
            elif operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield (namespace[name],) if name in namespace else ()
                if name in _BY_TEXT and name not in namespace:
                    self.opaque.append(name)
            elif operation == "IMPORT_NAME":
                (_, level), (_, names) = steps[i - 2 : i]
                if level or is_users(name) or name.partition(".")[0] == self._own:
                    with contextlib.suppress(Exception):  # The function will meet the same error, if it gets there.
                        yield __import__(name, namespace, None, names, level)
        if "import_module" in code.co_names:
            self.opaque.append("import_module")

    def _class(self, kind: type) -> list[Any]:
        module = kind.__module__
        if self._is_library(module) and (module == "builtins" or _is_found(kind, module)):
            return self._by_name(module, kind.__qualname__)
        return [kind.__bases__, {name: each for name, each in vars(kind).items() if name not in _BOOKKEEPING}]

    def _module(self, module: types.ModuleType) -> list[Any]:
        if self._is_library(module.__name__):
            return self._by_name(module.__name__, "")
        return [item for item in vars(module).items() if not item[0].startswith("__") or item[0] == "__getattr__"]

    def _library(self, module: str) -> bool:
        """Whether what the module holds goes by its name. Compiled code has no other way to be known."""
        if module == "__main__" or module not in sys.modules:
            return False
        if not (_file_of(module) or ".py").endswith(".py"):
            return True
        return not is_users(module) and (module.partition(".")[0] != self._own or not _file_of(module))

    def _by_name(self, module: str, name: str) -> list[Any]:
        if module not in self.libraries:
            version = getattr(sys.modules.get(module.partition(".")[0]), "__version__", "")
            self.libraries[module] = f"{version} {_content(_file_of(module))}"
        return [f"{module}:{name}"]

    def _look_up(self, text: str) -> None:
        if 0 < len(text) < _LONGEST_PATH and text not in self.files:
            with contextlib.suppress(ValueError):  # It can be neither.
                found = _content(os.path.expanduser(text)) or (text in os.environ and digest(os.environ[text]))
                if found:
                    self.files[text] = found


def _code(code: types.CodeType) -> list[Any]:
    """Without its file, its lines and its docstring, which change nothing."""
    used = sorted({step.arg or 0 for step in dis.get_instructions(code) if step.opcode in dis.hasconst})
    names = repr([code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_names, code.co_freevars])
    return [code.co_code, code.co_exceptiontable, names, *(code.co_consts[i] for i in used)]


def _is_found(value: Any, module: str) -> bool:
    """Whether its name leads to it, as it does not to a closure."""
    found: Any = sys.modules[module]
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is value


def _file_of(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""


def _content(path: str) -> str:
    """A digest of the file, or nothing if there is none to read."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
