import concurrent.futures as futures
import multiprocessing
import pickle
import threading

import pytest

import neuroevo as ne
from neuroevo.search import executors, workers
from search import measured


class Counted(futures.Executor):
    """Any executor at all: this one runs a call at once, and notes the size of its message."""

    def __init__(self):
        self.sizes = []

    def submit(self, function, *arguments):
        self.sizes.append(len(pickle.dumps(arguments)))
        future = futures.Future()
        future.set_result(function(*arguments))
        return future


@pytest.fixture
def own_worker(monkeypatch):
    """This process as a worker that holds nothing yet, and keeps its BLAS threads."""
    monkeypatch.setattr(executors, "_held", {})
    monkeypatch.setattr(executors, "threadpool_limits", int)


@pytest.fixture
def pool():
    with futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


def test_threads_keep_the_order_and_work_at_once():
    together = threading.Barrier(3)
    with workers.mapping(lambda task: (together.wait(60), -task)[1], 3) as evaluate:
        assert evaluate(range(9)) == [-task for task in range(9)]


def test_data_travels_once_and_again_only_to_a_worker_that_lost_it(own_worker):
    executor = Counted()
    with workers.mapping(measured.Witness(), 1, executor) as evaluate:
        assert not executor.sizes
        for deliveries in (1, 2):
            for _ in range(3):
                assert [result[0] for result in evaluate(range(5))] == list(range(5))
            assert sum(size > 100_000 for size in executor.sizes) == deliveries
            executors._held.clear()


@pytest.mark.parametrize(("share", "batches"), [(1e-6, 4), (0.2, 12), (1, 60), (100, 60)])
def test_short_tasks_go_together_and_long_ones_alone(own_worker, share, batches):
    executor = Counted()
    evaluate = executors.Batches(abs, executor, lambda: 4)
    executors.hold(evaluate.key, evaluate.objective)
    evaluate.task_seconds = share * executors.BATCH_SECONDS * 0.99
    assert evaluate(range(60)) == list(range(60))
    assert len(executor.sizes) == batches


def test_a_worker_holds_only_the_latest_objectives(own_worker):
    for index in range(20):
        executors.hold(str(index), b"")
    assert list(executors._held) == ["16", "17", "18", "19"]


def test_a_process_loads_the_data_once_and_has_one_blas_thread(pool):
    with workers.mapping(measured.Witness(), 1, pool) as evaluate:
        for _ in range(4):
            tasks, _, arrivals, threads = zip(*evaluate(range(9)), strict=True)
            assert (tasks, arrivals, threads) == (tuple(range(9)), (1,) * 9, ({1},) * 9)


def test_failures_on_a_process_pool(pool):
    with workers.mapping(lambda task: 1 / task, 1, pool) as evaluate, pytest.raises(ZeroDivisionError):
        evaluate([1, 0])
    with workers.mapping(threading.Lock().acquire, 1, pool) as evaluate, pytest.raises(ne.InputError, match="sent"):
        evaluate([1])
    with workers.mapping(measured.die, 1, pool) as evaluate, pytest.raises(ne.InputError, match="stopped working"):
        evaluate([1])
    with pytest.raises(ne.InputError, match="takes no work"):
        workers.check(pool)
