import os
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import neuroevo as ne
import plain
from identification.studying import identify, outcome, processes
from neuroevo.search import executors, workers
from neuroevo_plugins.selectors import optimize
from search import measured


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    # The scheduler serves HTTP even without a dashboard, and by default on every interface.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_thread_pool_gives_the_same_trials(unbroken):
    with ThreadPoolExecutor(3) as executor:
        assert outcome(identify(executor=executor)) == unbroken
    with pytest.raises(ne.InputError, match="takes no work"):
        identify(executor=executor)


def test_a_process_pool_gives_the_same_trials_for_every_selector(evaluations):
    selectors = ("random", "srg", "optimize")
    with ProcessPoolExecutor(2, processes()) as executor:
        found = [outcome(identify(executor=executor, selector=name)) for name in selectors]
    assert not evaluations
    assert found == [outcome(identify(selector=name)) for name in selectors]


def test_dask_gives_the_same_trials_and_keeps_no_data(client, unbroken, evaluations):
    for executor in (client, client.get_executor()):
        assert outcome(identify(executor=executor)) == unbroken
    assert not evaluations
    assert list(client.run(lambda: len(executors._held)).values()) == [0, 0]


def test_dask_searches_families_as_one_process_does(client):
    options = {"family": ["linear", "reservoir:units=8"], "generations": 1, "population": 2, "progress": False}
    data = ne.Dataset.from_arrays(*plain.plant(np.random.default_rng(0), 200))
    assert outcome(ne.identify(data, executor=client, **options)) == outcome(ne.identify(data, workers=1, **options))


def test_no_dask_task_carries_the_data(client, monkeypatch):
    carried, submit = [], client.submit

    def noted(function, key, objective, batch, **options):
        carried.append(objective)
        return submit(function, key, objective, batch, **options)

    monkeypatch.setattr(client, "submit", noted)
    with workers.mapping(measured.Witness(), 1, client) as evaluate:
        _, _, arrivals, threads = zip(*evaluate(range(8)) + evaluate(range(8)), strict=True)
    assert (set(carried), arrivals, threads) == ({None}, (1,) * 16, ({1},) * 16)


def test_a_killed_dask_worker_changes_no_trial(client, unbroken, plugin, tmp_path):
    marker = tmp_path / "killed"

    class Fatal(optimize.Genome):
        def __call__(self, genes):
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return super().__call__(genes)
            os.kill(os.getpid(), signal.SIGKILL)

    def select(context):
        genome = Fatal(context.problem, context.draw(0), context.hyperparameters["spectral_radius"])
        return context.problem.train(genome.member(context.evolve(len(genome.connections), genome)))

    plugin("selector", select)
    assert outcome(identify(executor=client, selector="mine")) == unbroken
    assert marker.exists()


def test_dask_is_not_imported_without_a_client():
    code = "import sys, neuroevo.identification.stages; sys.exit('distributed' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
