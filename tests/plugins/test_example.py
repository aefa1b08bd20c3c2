"""The example package, from its folder. tests/test_packaging.py installs it."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import neuroevo as ne
from neuroevo import registry, testing


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "plugins/example")
    return lambda name: importlib.import_module(f"neuroevo_example.{name}")


def test_it_passes_the_checks(module):
    testing.check_family(module("narx").Narx)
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


def test_narx_is_a_model_like_any_other_until_its_plugin_is_gone(module, tmp_path, request):
    rng = np.random.default_rng(0)
    u, y = rng.uniform(-1, 1, 400), np.zeros(400)
    for k in range(1, len(u)):
        y[k] = 0.6 * y[k - 1] + u[k - 1] + 0.5 * u[k - 1] ** 2 - 0.2 * u[k - 1] * y[k - 1]
    ne.register(module("__init__"), "example")
    request.addfinalizer(lambda: registry.installed().remove("example"))
    data = ne.Dataset.from_arrays(u, y + rng.normal(0, 1e-3, len(y)))
    result = ne.identify(data, family="narx:degree=2,lags=1", generations=1, workers=1, progress=False)
    result.model.save(tmp_path / "model.npz")
    result.report(tmp_path / "report.html")
    assert "narx: 100% of y; 1 member, order 1, degree 2" in (tmp_path / "report.html").read_text("utf-8")

    model, history = ne.load_model(tmp_path / "model.npz"), (u[:300], y[:300])
    np.testing.assert_allclose(model.simulate(u[300:], history)[:, 0], y[300:], atol=0.01)
    np.testing.assert_allclose(model.predict(u[300:], y[300:], 3, history)[:, 0], y[300:], atol=0.01)
    with pytest.raises(ne.InputError, match="'narx' gives no Jacobians"):
        model.linearize()
    with pytest.raises(ne.InputError, match="'narx' gives no C source"):
        ne.export(model, "c", tmp_path)

    registry.installed().remove("example")
    with pytest.raises(ne.InputError, match="family 'narx', from the plugin 'example', which is not installed"):
        ne.load_model(tmp_path / "model.npz")
