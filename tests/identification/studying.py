"""A small identification, and ways to look at it, interrupt it and run it in other processes."""

import functools
import itertools
import math
import multiprocessing.forkserver
import os
import signal
import sys
from unittest import mock

import numpy as np
import sqlalchemy as sql
from scipy.signal import lfilter

import neuroevo as ne
from neuroevo.search import internals, loop

SMALL = {
    "recipe": "thesis",
    "space": {"units": (6, 18)},
    "generations": 6,
    "population": 4,
    "networks": 1,
    "stage2_generations": 6,
    "stage2_population": 4,
    "workers": 1,
    "progress": False,
}
NO_BUDGET = {"stage2_generations": None, "stage2_population": None}  # for a selector that takes none
EVALUATIONS = 24  # in each stage


@functools.cache
def processes():
    """A multiprocessing context whose processes start in milliseconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["identification.warm", "pytest"])
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        multiprocessing.forkserver.ensure_running()
    return context


def plant(seed=0, **split):
    u = np.random.default_rng(seed).uniform(-1, 1, 240)
    return ne.Dataset.from_arrays(u, np.tanh(lfilter([0, 0.4], [1, -0.7], u)), **split)


def identify(storage=None, **options):
    once = str(options.get("selector")).startswith(("random", "srg", "ensemble")) or "family" in options
    return ne.identify(plant(), storage=storage, **SMALL | (NO_BUDGET if once else {}) | options)


def history(study):
    return [(t.number, t.state, t.value, t.params, t.distributions, t.user_attrs) for t in study.trials]


def outcome(result):
    """All that two runs must share to count as the same."""
    member = result.model.members[0]
    return history(result.stage1), history(result.stage2), member.weights.tobytes(), member.readout.tobytes()


def start(target, *arguments, **keywords):
    process = processes().Process(target=target, args=arguments, kwargs=keywords, daemon=True)
    process.start()
    return process


def finish(process):
    process.join()
    return process.exitcode


def save_every_generation():
    loop._SAVE_SECONDS, loop._SAVE_SHARE = 0, math.inf


def interrupted(storage, number, moment, count, bulk=True, **options):
    """In a process of its own: take a signal at an "evaluation", or after a SQL statement that starts so."""
    calls = itertools.count(1)

    def reach(event):
        if event.strip().startswith(moment) and next(calls) == count:
            os.kill(os.getpid(), number)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    save_every_generation()
    if not bulk:
        internals.KNOWN_SCHEMA = None
    score = ne.Problem.score
    ne.Problem.score = lambda problem, member: reach("evaluation") or score(problem, member)
    sql.event.listen(sql.Engine, "after_cursor_execute", lambda _, cursor, statement, *rest: reach(statement))
    try:
        identify(storage, **options)
    except KeyboardInterrupt:
        os._exit(130)


def kill(storage, moment, count, number=signal.SIGKILL, **options):
    code = finish(start(interrupted, storage, number, moment, count, **options))
    assert code == (130 if number == signal.SIGINT else -number)


def _race(barrier, storage, seed):
    save_every_generation()
    barrier.wait()
    identify(storage, seed=seed)


def race(storage, seeds):
    """Run one process for each seed, all starting at once."""
    barrier = processes().Barrier(len(seeds))
    started = [start(_race, barrier, storage, seed) for seed in seeds]
    assert [finish(process) for process in started] == [0] * len(seeds)
