"""Evaluate in other processes, through any `concurrent.futures` executor.

An executor cannot address one worker. So a batch names its objective by a key, and a worker that does not know the
key says so and is sent the objective, data and all. This module imports little, as a Dask scheduler loads it too.
"""

import hashlib
import math
import pickle
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from neuroevo.errors import InputError

BATCH_SECONDS = 0.05
"""Long enough to hide the cost of a message, and short enough for the workers to finish together."""
_KEPT = 4  # Objectives that a worker holds: one for each search that shares it.
_LARGEST_KEPT_BLOCK = 31 * 2**20  # bytes

_lock = threading.Lock()
_held: dict[str, Any] = {}


def keep_freed_memory() -> None:
    """glibc hands a large freed block back to the system, so each evaluation would fault its buffers in anew.

    But it keeps all blocks up to the size of the largest that it has handed back, if that was under 32 MiB.
    """
    bytes(_LARGEST_KEPT_BLOCK)


def hold(key: str, objective: bytes) -> None:
    """On a worker: keep a pickled objective, in place of the oldest."""
    with _lock:
        _held.setdefault(key, objective)
        if len(_held) > _KEPT:
            del _held[next(iter(_held))]


def release(key: str) -> None:
    with _lock:
        _held.pop(key, None)


def evaluate_batch(key: str, objective: bytes | None, batch: bytes) -> tuple[list[Any], float] | None:
    """On a worker: the results and the seconds that each took, or None if it needs the objective."""
    if objective:
        hold(key, objective)
    with _lock:
        evaluate = _held.get(key, objective)
        if isinstance(evaluate, bytes):
            evaluate = _held[key] = cloudpickle.loads(evaluate)
            # Only now is BLAS loaded. The limit stays, since lifting it would race with the other threads.
            threadpool_limits(1)
            keep_freed_memory()
    if evaluate is None:
        return None
    start = time.perf_counter()
    results = [evaluate(task) for task in cloudpickle.loads(batch)]
    return results, (time.perf_counter() - start) / len(results)


class Batches:
    """An ordered map on `executor`, which is kept busy with `slots()` batches at a time."""

    def __init__(self, evaluate: Callable[[Any], Any], executor: Any, slots: Callable[[], int]) -> None:
        self.executor, self.slots = executor, slots
        self.objective = _pickled(evaluate)
        self.key = f"neuroevo-{hashlib.sha256(self.objective).hexdigest()[:32]}"
        self.task_seconds = BATCH_SECONDS

    def __call__(self, tasks: Sequence[Any]) -> list[Any]:
        slots = self.slots()
        rounds = math.ceil(len(tasks) * self.task_seconds / BATCH_SECONDS / slots)
        size = math.ceil(len(tasks) / (slots * max(rounds, 1)))
        waiting = [slice(start, start + size) for start in range(0, len(tasks), size)][::-1]
        running: dict[futures.Future[Any], slice] = {}
        results: list[Any] = [None] * len(tasks)
        seconds = []

        def send(rows: slice, objective: bytes | None) -> None:
            running[self.executor.submit(evaluate_batch, self.key, objective, _pickled(tasks[rows]))] = rows

        try:
            while waiting or running:
                while waiting and len(running) < slots:
                    send(waiting.pop(), None)
                for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    rows, answer = running.pop(future), future.result()
                    if answer is None:  # The worker that asked is the idle one, so it should get this.
                        send(rows, self.objective)
                    else:
                        results[rows] = answer[0]
                        seconds.append(answer[1])
        except (futures.BrokenExecutor, futures.CancelledError) as error:
            raise InputError(f"The executor stopped working: {error!r}. Run again with a new one to go on.") from error
        self.task_seconds = sum(seconds) / len(seconds)
        return results


def _pickled(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"The work cannot be sent to another process: {error}. Use workers in place of executor, or let the "
            "function refer only to what pickles: in a selector, to problem and not to context."
        ) from error
