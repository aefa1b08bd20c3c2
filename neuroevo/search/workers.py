"""Where a generation's evaluations run."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from neuroevo.errors import InputError
from neuroevo.search.executors import Batches, keep_freed_memory

Map = Callable[[Sequence[Any]], list[Any]]
"""Evaluates tasks, and returns their results in order."""


def check(executor: Any) -> None:
    """Refuse what is no executor, or one that has been shut down."""
    if _is_client(executor):
        executor = executor.get_executor()
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor is a {type(executor).__name__}. Give a concurrent.futures executor or a Dask Client."
        )
    try:
        executor.submit(int)
    except Exception as error:  # Each kind of executor has its own.
        raise InputError(f"The executor takes no work: {error}. Give one that is running.") from None


@contextlib.contextmanager
def mapping(evaluate: Callable[[Any], Any], workers: int, executor: Any = None) -> Iterator[Map]:
    """A map of `evaluate` on `executor`, or else on `workers` threads. Nothing is sent before its first use."""
    keep_freed_memory()
    with contextlib.ExitStack() as stack:
        if executor is None and workers > 1:
            executor = stack.enter_context(ThreadPoolExecutor(workers))
        opened = functools.cache(lambda: stack.enter_context(_open(evaluate, workers, executor)))
        yield lambda tasks: opened()(tasks)


def _open(evaluate: Callable[[Any], Any], workers: int, executor: Any) -> contextlib.AbstractContextManager:
    if executor is None:
        return contextlib.nullcontext(lambda tasks: list(map(evaluate, tasks)))
    if isinstance(executor, ThreadPoolExecutor):  # The kernels release the interpreter's lock, and the data is shared.
        return contextlib.nullcontext(lambda tasks: list(executor.map(evaluate, tasks)))
    client = getattr(executor, "_client", executor)
    if _is_client(client):
        from neuroevo.search import cluster

        return cluster.batches(evaluate, client.get_executor(pure=False) if client is executor else executor, client)
    return contextlib.nullcontext(Batches(evaluate, executor, lambda: getattr(executor, "_max_workers", workers)))


def _is_client(value: Any) -> bool:
    """Without importing Dask: whoever has a client has done that."""
    return isinstance(value, getattr(sys.modules.get("distributed"), "Client", ()))
