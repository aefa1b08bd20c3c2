import pytest

import neuroevo as ne
import physics


@pytest.fixture(scope="session")
def swing():
    return physics.swinging()


@pytest.fixture(scope="session")
def result(swing):
    return ne.identify(physics.dataset(*swing[:2]), equations=physics.PENDULUM, **physics.QUICK)
