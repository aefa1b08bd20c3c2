"""Run the searches that a comparison still lacks."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from dataclasses import replace
from typing import Any, NamedTuple

from joblib.externals import loky
from tqdm.auto import tqdm

from neuroevo import progress, registry
from neuroevo.comparison.grid import PlannedRun
from neuroevo.identification import records, stages
from neuroevo.text import cause


class _Job(NamedTuple):
    """The stage 1 that `runs` share or, once that is known to hold `generations`, the stage 2 of one run."""

    runs: Sequence[PlannedRun]
    generations: int | None = None


def run_missing(groups: Sequence[Sequence[PlannedRun]], done: Mapping[str, records.Summary]) -> dict[str, str]:
    """Run what is not `done`, whose records go to the storage. Return why each failed run did, by key."""
    waiting: deque[_Job] = deque()
    for group in groups:
        missing = [run for run in group if run.key not in done]
        if missing and (generations := _timed_stage1(group[0], done)):
            waiting += [_Job([run], generations) for run in missing]
        elif missing:
            waiting.append(_Job(missing))
    errors: dict[str, str] = {}
    total, shown = sum(len(group) + 1 for group in groups), groups[0][0].settings.progress
    initial = total - sum(len(job.runs) + (job.generations is None) for job in waiting)
    bar = progress.bar("Searches", total, shown, " [{elapsed}<{remaining}{postfix}]", 30, initial=initial, smoothing=0)
    with bar, contextlib.closing(_outcomes(waiting, bar)) as outcomes:
        for job, outcome in outcomes:
            if isinstance(outcome, str):
                errors |= {run.key: outcome for run in job.runs}
                bar.set_postfix_str(f"{len(errors)} failed", refresh=False)
                bar.update(len(job.runs) + (job.generations is None))
                continue
            if job.generations is None:
                waiting.extendleft(_Job([run], outcome) for run in reversed(job.runs))
            bar.update()
    return errors


def _timed_stage1(run: PlannedRun, done: Mapping[str, records.Summary]) -> int | None:
    """How far stage 1 came in its time for another selector. A new one must not give it that time again."""
    if not run.request["time_limit"]:
        return None

    def stage1(record: records.Summary) -> Any:
        settings = {key: value for key, value in record["settings"].items() if not key.startswith(("stage2", "sel"))}
        return settings, record["asked"][0], record["time_limit"]

    wanted = stage1(run.request)
    return next((record["stages"][0]["generations"] for record in done.values() if stage1(record) == wanted), None)


def _outcomes(waiting: deque[_Job], bar: tqdm) -> Any:
    """Take jobs from `waiting`, which may grow meanwhile, and yield each with what `_search` returns."""
    runs = [run for job in waiting for run in job.runs]
    if not runs:
        return
    workers = runs[0].settings.workers
    if workers > 1 and len(waiting) > 1 and runs[0].settings.executor is None and all(map(_installed, runs)):
        yield from _in_processes(waiting, workers, bar)
    while waiting:
        job = waiting.popleft()
        yield job, _search(job.runs[0], job.generations, workers)


def _installed(run: PlannedRun) -> bool:
    """Whether another process finds its plugins, which it does not after `register`."""
    settings = run.request["settings"]
    named = [(key.removeprefix("stage2_"), settings[key]) for key in ("optimizer", "stage2_optimizer", "selector")]
    named += [("family", text) for text in run.settings.family]
    plugins = [registry.provider(kind, text).plugin for kind, text in named]
    return all(":" in plugin for plugin in plugins)  # That of an entry point is called "distribution:name".


def _in_processes(waiting: deque[_Job], workers: int, bar: tqdm) -> Iterator[tuple[_Job, int | str]]:
    """Whole searches side by side scale better than a generation's short evaluations on threads.

    Each process is a pool of its own, since a pool fails all of its jobs when one process dies.
    """
    idle: list[Any] = []
    running: dict[futures.Future[Any], tuple[_Job, Any]] = {}
    lifeline, held = multiprocessing.Pipe(duplex=False)
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                threads = max(workers // (len(waiting) + len(running)), 1)
                job = waiting.popleft()
                pool = idle.pop() if idle else loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(lifeline,))
                running[pool.submit(_search_apart, job.runs[0], job.generations, threads)] = job, pool
            bar.update(0)
            for future in futures.wait(running, 1, futures.FIRST_COMPLETED).done:
                job, pool = running.pop(future)
                if error := future.exception():
                    pool.shutdown(kill_workers=True)
                    yield job, f"Its process failed, perhaps for lack of memory: {cause(error).splitlines()[0]}"
                    continue
                idle.append(pool)
                outcome, warned = future.result()
                for message in warned:
                    warnings.warn(message, stacklevel=1)
                yield job, outcome
    finally:
        for pool in idle + [pool for _, pool in running.values()]:
            pool.shutdown(kill_workers=True)  # A search loses no more than in any other kill.
        held.close()


def _serve(lifeline: Any) -> None:
    """In a new process: leave Ctrl-C to the parent, and do not outlive its kill, which closes the pipe's other end."""

    def watch() -> None:
        with contextlib.suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a kill would leak with a warning.
    threading.Thread(target=watch, daemon=True).start()


def _search_apart(run: PlannedRun, generations: int | None, threads: int) -> tuple[int | str, list[Any]]:
    with warnings.catch_warnings(record=True) as caught:
        return _search(run, generations, threads), [warning.message for warning in caught]


def _search(run: PlannedRun, generations: int | None, threads: int) -> int | str:
    """Run a job, and return the generations of its stage 1, or why it failed."""
    settings = replace(run.settings, workers=threads, progress=False)
    seconds = settings.stage_seconds
    try:
        bounded = replace(settings, generations=generations or settings.generations)
        first = stages.run_stage1(run.data, bounded, {}, time.monotonic() + seconds[0])
        if generations is not None:
            stages.run_stage2(first, settings, time.monotonic() + seconds[1])
    except (Exception, SystemExit) as error:  # A plugin may raise anything.
        return cause(error)
    return first.reached.generations
