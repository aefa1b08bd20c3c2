"""Evaluate on a Dask cluster. Imported only when one is given, as Dask is optional."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from distributed import Client, WorkerPlugin

from neuroevo.search import executors


class _Delivery(WorkerPlugin):
    """The scheduler hands a plugin once to each worker, also to one that joins or restarts later."""

    def __init__(self, key: str, objective: bytes) -> None:
        self.name, self.objective = key, objective

    def setup(self, worker: Any) -> None:
        executors.hold(self.name, self.objective)

    def teardown(self, worker: Any) -> None:
        executors.release(self.name)


@contextlib.contextmanager
def batches(evaluate: Callable[[Any], Any], executor: Any, client: Client) -> Iterator[executors.Batches]:
    # Asked at each generation, as a cluster may grow. One that has no worker yet still gets a task to wait with.
    run = executors.Batches(evaluate, executor, lambda: max(sum(client.nthreads().values()), 1))
    client.register_plugin(_Delivery(run.key, run.objective))
    try:
        yield run
    finally:
        # Another search of the same data may have removed it, or the cluster may be gone.
        with contextlib.suppress(Exception):
            client.unregister_worker_plugin(run.key)
