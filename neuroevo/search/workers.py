"""Where a generation's evaluations run."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Map = Callable[[Sequence[Any]], list[Any]]
"""Evaluates tasks, and returns their results in order."""


@contextlib.contextmanager
def threads(evaluate: Callable[[Any], Any], workers: int) -> Iterator[Map]:
    """A map on this process' threads. The kernels release the interpreter's lock, and the data is shared."""

    def run(tasks: Sequence[Any]) -> list[Any]:
        results = [None] * len(tasks)
        waiting = iter(range(len(tasks)))

        def work() -> None:
            try:
                for index in waiting:
                    results[index] = evaluate(tasks[index])
            finally:  # After an error or Ctrl-C, leave nothing for the other threads to start.
                for _ in waiting:
                    pass

        others = [pool.submit(work) for _ in range(min(workers, len(tasks)) - 1)]
        work()
        for other in others:
            other.result()
        return results

    with ThreadPoolExecutor(workers) as pool:
        yield run
