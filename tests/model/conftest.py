import numpy as np
import pytest

import plain


@pytest.fixture
def model(rng):
    return plain.random_model(rng)


@pytest.fixture
def u(rng):
    return rng.normal(size=(40, 2))


@pytest.fixture
def y(rng):
    """Outputs for `u`, with some rows and some single values missing."""
    y = rng.normal([100, -4], [10, 0.5], (40, 2))
    y[5:9] = y[20, 0] = y[30, 1] = np.nan
    return y


@pytest.fixture
def history(rng):
    return rng.normal(size=(12, 2)), rng.normal([100, -4], [10, 0.5], (12, 2))
