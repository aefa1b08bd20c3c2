"""The parts of the benchmark that measure what surrounds the evaluations, and how they scale."""

import contextlib
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from distributed import Client, LocalCluster
from measuring import Row, settings, stage1, target, timed

import neuroevo as ne
from neuroevo import registry
from neuroevo.search import executors, loop
from neuroevo.search.journal import Journal
from neuroevo.search.workers import mapping


def _clocked(function: Any, seconds: list[float]) -> Any:
    def clocked(*arguments: Any) -> Any:
        spent, result = timed(function, *arguments)
        seconds.append(spent)
        return result

    return clocked


def storage(seed: int) -> Iterator[Row]:
    """All of a whole identification that is not an evaluation, the optimizer included."""
    data, evaluating, run = ne.load_dataset("dryer"), [], loop.run

    def watched(stepper: Any, evaluate: Any, *rest: Any) -> Any:
        return run(stepper, _clocked(evaluate, evaluating), *rest)

    with settings(seed=seed) as options, mock.patch.object(loop, "run", watched):
        seconds, _ = timed(ne.identify, data, **options)
    share = 1 - sum(evaluating) / seconds
    what = "Storage, bookkeeping and optimizer on `dryer`, at the thesis' budget"
    yield target(what, f"{share:.1%} of {seconds:.1f} s", "15%", share <= 0.15)


def optimizer(seed: int) -> Iterator[Row]:
    """The optimizer's share of stage 2, on a record short enough to make that share large."""
    small = {"space": {"units": 317, "density": 1}, "generations": 1, "population": 2, "networks": 1}
    with settings(seed=seed, **small) as options:
        first = ne.search_hyperparameters(ne.load_dataset("exchanger"), **options)
        for name in ("qiea", "cmaes"):
            kind, spent = registry.find("optimizer", name), []
            clocked = {method: _clocked(getattr(kind, method), spent) for method in ("ask", "tell")}
            with mock.patch.multiple(kind, **clocked):
                budget = {"stage2_optimizer": name, "stage2_population": 30, "stage2_generations": 10}
                seconds, _ = timed(ne.select_reservoir, first, "optimize", **budget)
            share = sum(spent) / seconds
            yield target(f"`{name}` in stage 2, at 100,489 genes on `exchanger`", f"{share:.1%}", "25%", share <= 0.25)


def workers(seed: int) -> Iterator[Row]:
    """Two threads against one."""
    budgets = {"dryer": (5, 10), "tanks": (8, 10), "cstr": (3, 5), "steam-generator": (2, 2)}
    for name, (generations, networks) in budgets.items():
        data, options = ne.load_dataset(name), {"generations": generations, "networks": networks, "seed": seed}
        (one, expected), (two, trials) = (stage1(data, workers=count, **options) for count in (1, 2))
        if trials != expected:
            raise SystemExit(f"Two workers changed the trials of {name}.")
        goal = () if name == "dryer" else ("1.8×", one / two >= 1.8)
        yield target(f"`workers=2` against 1 on `{name}`, with identical trials", f"{one / two:.2f}×", *goal)


def _repeated_silverbox(times: int, seed: int) -> tuple[float, float]:
    """The seconds of two evaluations, and the peak bytes of this process beyond the data."""
    silverbox = ne.load_dataset("silverbox")
    record, rows = silverbox.records[0], slice(silverbox.train[0].first, silverbox.validation[0].stop)
    u, y = (np.tile(signal[rows], (times, 1)) for signal in (record.u, record.y))
    data = ne.Dataset.from_arrays(u, y, test=0, validation=0.44, washout=1_000)
    budget = {"generations": 1, "population": 2, "networks": 1, "seed": seed}
    stage1(silverbox, space={"units": 2}, **budget)
    seconds, _ = stage1(data, space={"units": 400}, **budget)
    return seconds, _peak_bytes() - u.nbytes - y.nbytes


def _peak_bytes() -> int:
    """Of this process. getrusage would include the one that started it."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def rows(seed: int) -> Iterator[Row]:
    """Ten times Silverbox's rows, at 400 units."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        (short, _), (long, memory) = pool.map(_repeated_silverbox, (1, 10), (seed, seed))
    yield target("Ten times Silverbox's rows: time", f"{long / short:.1f}×", "12×", long / short <= 12)
    what = "Ten times Silverbox's rows: memory beyond the data, Python included"
    yield target(what, f"{memory / 1e9:.2f} GB", "1 GB", memory < 1e9)


def _resumed_genome(name: str, seed: int) -> tuple[int, float]:
    """The peak bytes of one generation and, in a second call, another; and the seconds of the longest save."""
    small = {"space": {"units": 500, "density": 1}, "generations": 1, "population": 2, "networks": 1, "seed": seed}
    saving: list[float] = []
    with settings(**small) as options, mock.patch.object(Journal, "save", _clocked(Journal.save, saving)):
        for generations in (1, 2):
            budget = {"stage2_optimizer": name, "stage2_population": 75, "stage2_generations": generations}
            ne.identify(ne.load_dataset("dryer"), **options, **budget)
    return _peak_bytes(), max(saving)


def genes(seed: int) -> Iterator[Row]:
    """`optimize` at 250,000 genes, in the thesis' largest population."""
    for name in ("qiea", "cmaes"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            memory, seconds = pool.submit(_resumed_genome, name, seed).result()
        what = f"`{name}` at 250,000 genes and a population of 75, with a resume"
        yield target(what, f"{memory / 1e9:.2f} GB; {seconds:.2f} s a save", "2 GB", memory < 2e9)


def start(seed: int) -> Iterator[Row]:
    """The command's start, with an empty cache of compiled code and then with a full one."""
    tiny = "identify duffing --recipe thesis --selector random --generations 2 --population 4 --out"
    with tempfile.TemporaryDirectory() as folder:

        def command(arguments: str) -> tuple[float, bool]:
            line = [Path(sys.executable).with_name("neuroevo"), *arguments.split()]
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            seconds, done = timed(subprocess.run, line, cwd=folder, env=environment, capture_output=True, check=True)
            return seconds, b"Compiling" in done.stderr

        (first, said), *later = (command(f"{tiny} out{index} --seed {seed}") for index in range(4))
        helping = statistics.median(command("--help")[0] for _ in range(5))
    seconds = statistics.median(seconds for seconds, _ in later)
    yield target("`neuroevo --help`", f"{helping:.2f} s", "0.3 s", helping <= 0.3)
    yield target("A tiny `neuroevo identify`, after the first", f"{seconds:.1f} s", "3 s", seconds <= 3)
    only_first = said and not any(again for _, again in later)
    yield target("The first `neuroevo identify`", f"{first:.1f} s", "it alone says that it compiles", only_first)


def tasks(seed: int) -> Iterator[Row]:
    """The processor time that one message to a worker costs the client, and Dask's scheduler."""
    count = 500
    work = [(dict.fromkeys("abcdef", 0.5), seed)] * count
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(executors, "BATCH_SECONDS", 1e-12))  # Every task is its own batch.
        pool = stack.enter_context(ProcessPoolExecutor(2, multiprocessing.get_context("spawn")))
        # The scheduler of a local cluster runs in the client's process, so one clock covers both.
        cluster = stack.enter_context(LocalCluster(n_workers=2, threads_per_worker=1, **options))
        client = stack.enter_context(Client(cluster))
        for name, executor in (("a process pool: client", pool), ("Dask: client and scheduler", client)):
            with mapping(len, 2, executor) as evaluate:
                evaluate(work[:20])
                before = time.process_time()
                evaluate(work)
                spent = (time.process_time() - before) / count
            yield target(f"Processor time for a batch on {name}", f"{1e3 * spent:.2f} ms")
