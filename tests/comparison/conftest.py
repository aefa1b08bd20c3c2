import dataclasses

import numpy as np
import pytest

import neuroevo as ne
from comparison.grids import BUDGET, GRID
from identification import conftest, studying

database, evaluations, plugin = conftest.database, conftest.evaluations, conftest.plugin


@pytest.fixture(scope="session")
def plants():
    return [dataclasses.replace(studying.plant(seed), name=name) for seed, name in enumerate("ab")]


@pytest.fixture
def compare(plants, database):
    """A small comparison, in this process unless it is given workers."""

    def compare(datasets=plants[:1], **options):
        once = set(np.ravel(options.get("selectors", "random"))) <= {"random", "srg"}
        return ne.compare(datasets, **{"storage": database} | GRID | ({} if once else BUDGET) | options)

    return compare
