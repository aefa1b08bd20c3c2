"""A small grid, importable by other processes."""

import os
import signal

import neuroevo as ne
from identification import studying
from neuroevo.identification import records

GRID = {name: value for name, value in studying.SMALL.items() if name != "recipe"}
GRID |= {"recipes": "thesis", "selectors": "random", "seeds": 2}


def killed(data, storage):
    """Die once the second run's searches are done, and before it is recorded."""
    keep = records.keep
    records.keep = lambda result, *rest: (
        os.kill(os.getpid(), signal.SIGKILL) if result.settings.seed else keep(result, *rest)
    )
    ne.compare(data, storage=storage, **GRID)
