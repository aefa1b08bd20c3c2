"""Say which code a plugin is, so that an edited plugin never resumes the study of its earlier self.

Code is known by its version and its source files. Code that has neither, as in a notebook, is `UNKNOWN`.
"""

import ast
import contextlib
import functools
import hashlib
import importlib.metadata
import inspect
import json
import symtable
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Set
from importlib.util import decode_source
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from optuna.samplers import BaseSampler

from neuroevo import registry, sources

UNKNOWN = "<unknown code>"

_NOT_USERS = {"neuroevo", "neuroevo_plugins", *sys.stdlib_module_names}
_DATA = (int, float, str, list, tuple, Set, Mapping, np.ndarray, np.generic, pd.Series, pd.DataFrame)
_DEPTH = 8  # Of objects within objects.
_SEARCHES = {"identify", "search_hyperparameters", "select_reservoir", "compare", "minimize"}
_BUDGETS = {"generations", "stage2_generations", "time_limit", "workers", "executor", "progress", "seeds"}
_STARTED = time.time()

_first_seen: weakref.WeakKeyDictionary[BaseSampler, Any] = weakref.WeakKeyDictionary()


def of_plugin(kind: str, text: Any) -> list[Any]:
    """The code that a name such as "qiea:crossover=0.9" stands for."""
    if not isinstance(text, str):
        return []
    target, provider = registry.configured(kind, text)[0], registry.provider(kind, text)
    if provider.built_in:  # The version of what uses it stands for it, unless it has one of its own.
        return [target.__version__] if hasattr(target, "__version__") else []
    return describe(target, _version(provider.plugin))


def _version(plugin: str) -> str | None:
    """That of its distribution, or else the one that it declares."""
    distribution, installed, _ = plugin.partition(":")  # An entry point's plugin is called "distribution:name".
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        if installed and distribution:
            return importlib.metadata.version(distribution)
    declared = getattr(registry.installed().manager.get_plugin(plugin), "__version__", None)
    return None if declared is None else str(declared)


def of_optimizer(optimizer: str | BaseSampler, options: Mapping[str, Any], call: str) -> dict[str, Any]:
    """An optimizer's name and options, as part of a study's identity."""
    if not isinstance(optimizer, BaseSampler):
        return {"optimizer": optimizer, "optimizer_options": pinned(plain(options), call)}
    # A sampler changes as it is used, so it is known by what it was when it first came.
    first = _first_seen.setdefault(optimizer, plain(optimizer))
    return {"optimizer": type(optimizer).__name__, "optimizer_options": {"sampler": digest(pinned(first, call))}}


def pinned(description: Any, call: str) -> Any:
    """Unknown code may be other code at the next call, so its studies are this `call`'s alone."""
    return json.loads(json.dumps(description).replace(UNKNOWN, f"of call {call}"))


def digest(value: Any) -> str:
    return _hash(json.dumps(value, sort_keys=True))


def describe(target: Any, version: str | None = None) -> list[Any]:
    """A class, a function or another callable, as JSON can hold it. `version` is its plugin's."""
    declared = getattr(target, "__version__", None)
    if declared is not None:
        version = f"{version} {declared}"
    if isinstance(target, functools.partial):
        return [describe(target.func, version), plain([target.args, target.keywords])]
    if inspect.ismethod(target):
        return [describe(target.__func__, version), plain(_attributes(target.__self__), _named)]
    if not hasattr(target, "__qualname__"):
        return [describe(type(target), version), plain(_attributes(target), _named)]
    if target.__module__.partition(".")[0] in _NOT_USERS:
        return [target.__qualname__, version]

    source = _source(target.__module__)
    # The source does not say which lambda this is, nor what the function around it was given.
    anonymous = "<" in target.__qualname__
    if version is None and (source is None or anonymous):
        return [UNKNOWN]
    constants = {name: value for name, value in _attributes(target).items() if isinstance(value, _DATA)}
    return [target.__qualname__, version, source, plain(constants, _named)]


def _described(value: Any) -> str:
    """Its name, and for a user's function or object also a digest of its code."""
    code = value if callable(value) else type(value)
    owner = code.func if isinstance(code, functools.partial) else code
    if not is_users(getattr(owner, "__module__", None) or "builtins"):
        return _named(value)
    text = repr(describe(code))
    return f"{_named(value)} {UNKNOWN if UNKNOWN in text else _hash(text)}"


def _named(value: Any) -> str:
    return getattr(value, "__qualname__", type(value).__qualname__)


def plain(value: Any, name: Callable[[Any], str] = _described, depth: int = _DEPTH) -> Any:
    """Any object as JSON can hold it, the same in every process. What is not data goes by its `name`."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, pd.Series | pd.DataFrame):
        return _hash(value.to_csv())
    if isinstance(value, Set):
        value = sorted(value, key=repr)
    if value is None or isinstance(value, str | int | float):
        return value
    if depth and isinstance(value, Mapping):
        return {str(key): plain(item, name, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [plain(item, name, depth - 1) for item in value]
    if isinstance(value, np.random.RandomState):
        return plain(value.get_state())
    if depth and hasattr(value, "__dict__") and not callable(value):
        return [name(value), plain(vars(value), name, depth - 1)]
    return name(value)


def _attributes(value: Any) -> dict[str, Any]:
    return {name: each for name, each in getattr(value, "__dict__", {}).items() if not name.startswith("__")}


def is_users(module: str) -> bool:
    """Whether a module is neither this project's nor an installed library's."""
    top = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None)  # A library may have a folder of the same name.
    places = [Path(file)] if file else sources.roots(top)
    installed = any(part.endswith("-packages") for place in places for part in place.parts)
    return top not in _NOT_USERS and not installed


def _source(module: str) -> str | None:
    """A digest of a module, of the user's files that it imports, and of the variables that its functions read."""
    variables = vars(sys.modules[module]) if module in sys.modules else {}
    file = Path(variables.get("__file__") or "")
    if file.suffix != ".py" or not file.is_file():
        return None
    try:
        files = sources.reached(module, file, lambda top: top == module.partition(".")[0] or is_users(top))
        trees = {name: _syntax(path.read_bytes()) for name, path in sorted(files.items())}
        read = set(_globals_read(symtable.symtable(decode_source(file.read_bytes()), module, "exec")))
    except (OSError, SyntaxError):
        return UNKNOWN
    if any(_edited_since_loaded(name, path) for name, path in files.items()):
        return UNKNOWN
    # A script may set these from its arguments or in a loop, which its source does not show.
    values = {name: variables[name] for name in sorted(read) if isinstance(variables.get(name), _DATA)}
    values.pop("__file__", None)
    return _hash(repr([trees, plain(values, _named)]))


def _edited_since_loaded(module: str, file: Path) -> bool:
    """Then the file is not the code that runs. Python writes a module's .pyc when it loads the file."""
    if module == "__main__":
        return file.stat().st_mtime > _STARTED
    compiled = Path(getattr(sys.modules.get(module), "__cached__", None) or "")
    return compiled.is_file() and file.stat().st_mtime > compiled.stat().st_mtime


@functools.lru_cache(256)
def _syntax(source: bytes) -> str:
    """A digest without the comments, and without the budgets of the searches that a script starts."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in _SEARCHES:
            node.keywords = [keyword for keyword in node.keywords if keyword.arg not in _BUDGETS]
    return _hash(ast.unparse(tree))


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    for inner in scope.get_children():
        yield from (symbol.get_name() for symbol in inner.get_symbols() if symbol.is_global())
        yield from _globals_read(inner)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
