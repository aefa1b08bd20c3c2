"""The example package, from its folder. tests/test_packaging.py installs it."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import neuroevo as ne
from neuroevo import testing


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "plugins/example")
    return lambda name: importlib.import_module(f"neuroevo_example.{name}")


def test_it_passes_the_checks(module):
    testing.check_optimizer(module("qiea_b").BinaryQIEA)
    testing.check_selector(module("committee").select)
    testing.check_dataset(module("cubic").load)


def test_qiea_b_finds_a_minimum_to_within_a_few_bits(module):
    optimizer, rng = module("qiea_b").BinaryQIEA(5, 20), np.random.default_rng(0)
    for _ in range(150):
        x = optimizer.ask(rng)
        optimizer.tell(x, values := np.square(x - 0.3).sum(axis=1), rng)
    assert values.min() < 1e-4


@pytest.mark.parametrize("options", [{"bits": 0}, {"rotation": "far"}])
def test_a_bad_option_is_named(module, options):
    with pytest.raises(ne.InputError, match=next(iter(options))):
        module("qiea_b").BinaryQIEA(2, 4, **options)
