import subprocess
import sys

CODE = """
import logging, tracemalloc
import numba, optuna, pandas, scipy.signal, scipy.stats
from numba.core import event

listeners = len(event._registered["numba:compile"])
tracemalloc.start()
import neuroevo.identification.stages, neuroevo.filtering

held, peak = tracemalloc.get_traced_memory()
assert peak - held < 10 * 2**20
assert len(event._registered["numba:compile"]) == listeners
assert not logging.getLogger("sqlalchemy.pool.impl.QueuePool").filters
"""


def test_importing_leaves_the_process_as_it_was():
    subprocess.run([sys.executable, "-c", CODE], check=True)
