"""Compile a function with Numba, and keep its machine code until any source that it can reach changes.

A kernel holds the code and the constants of all that it calls, but Numba's own cache looks at the kernel's file alone.
Numba has no public way to add to a cache's key, so this extends its `FunctionCache`.
"""

import atexit
import functools
import hashlib
import inspect
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from neuroevo import progress, sources

_TEMPORARY = "neuroevo-kernels-"


def cached(**options: Any) -> Any:
    """A decorator like `numba.njit(cache=True, **options)`."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        try:
            dispatcher._cache = _Cache(function)
        except RuntimeError:  # Neither the installation nor the user's home can be written.
            _use_temporary_folder()
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.sources = _digest(function.__module__, Path(inspect.getfile(function)))

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), self.sources)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            found = super().load_overload(sig, target_context)
        except (AttributeError, ImportError):  # The index names an argument's class that has since been renamed.
            self.flush()
            found = None
        if found is None:
            _explain_the_wait(_TEMPORARY in self.cache_path)
        return found


@functools.cache
def _digest(module: str, file: Path) -> str:
    package = module.partition(".")[0]
    files = sources.reached(module, file, lambda top: top == package)
    return hashlib.sha256(b"".join(files[name].read_bytes() for name in sorted(files))).hexdigest()


def _use_temporary_folder() -> None:
    """A folder of this process alone: a cache holds code, so it must not be one that other users could fill."""
    numba.config.CACHE_DIR = folder = tempfile.mkdtemp(prefix=_TEMPORARY)  # type: ignore[attr-defined]
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


@functools.cache  # Once is enough.
def _explain_the_wait(temporary: bool) -> None:
    later = (
        "To keep them, set NUMBA_CACHE_DIR to a folder that you can write." if temporary else "Later runs skip this."
    )
    progress.announce(f"Compiling neuroevo's kernels for this machine. {later}")
