"""Run a search as a user meets it: within limits, on its workers, and under a progress bar."""

import numbers
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from neuroevo import progress
from neuroevo.errors import InputError
from neuroevo.search import loop, workers
from neuroevo.search.journal import Checkpoint, Journal

LIMITS = {"generations": (1, 10**7), "population": (2, 10_000), "workers": (1, 1_024), "seed": (0, 2**32 - 1)}


class Resources(Protocol):
    """The options that decide how a search runs, and not what it finds."""

    @property
    def workers(self) -> int: ...

    @property
    def executor(self) -> Any: ...

    @property
    def progress(self) -> bool | None: ...


def check(time_limit: Any, progress: Any) -> None:
    if time_limit is not None and not (isinstance(time_limit, numbers.Real) and float(time_limit) > 0):
        raise InputError(f"time_limit must be a number of seconds above zero, not {time_limit!r}.")
    if progress not in (None, True, False):
        raise InputError(f"progress must be True, False or None, not {progress!r}.")


def search(
    stepper: loop.Stepper,
    evaluate: Callable[[Any], Any],
    journal: Journal,
    resources: Resources,
    *,
    seed: Sequence[int],
    generations: int,
    deadline: float,
    title: str,
    measure: str,
) -> Checkpoint:
    """`loop.run`, with `evaluate` for one task. The bar has `title`, and calls the values `measure`."""
    bar = progress.bar(title, generations, resources.progress)
    began: list[tuple[int, float]] = []

    def report(done: int, best: float) -> None:
        began[:] = began or [(done, time.monotonic())]
        (first, start), now = began[0], time.monotonic()
        if done > first or done >= generations:
            left = min((now - start) * (generations - done) / max(done - first, 1), deadline - now)
            bar.set_postfix_str(f"best {measure} {best:.5g}, {tqdm.format_interval(max(left, 0))} left", refresh=False)
        bar.update(min(done, generations) - bar.n)

    # The workers are the parallelism, and one BLAS thread gives the same bits however many there are.
    mapping = workers.mapping(evaluate, resources.workers, resources.executor)
    with bar, threadpool_limits(1), mapping as evaluate_all:
        try:
            return loop.run(stepper, evaluate_all, journal, seed, generations, deadline, report)
        finally:
            journal.store.rest()
