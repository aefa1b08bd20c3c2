import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public records. Tests that ask for it are skipped without one."""
    if not os.environ.get("NEUROEVO_DATA_DIR"):
        pytest.skip("NEUROEVO_DATA_DIR is not set")
    return Path(os.environ["NEUROEVO_DATA_DIR"]).resolve()
