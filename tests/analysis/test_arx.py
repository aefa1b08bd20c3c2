import dataclasses

import numpy as np
import pytest
from scipy.signal import lfilter

import neuroevo as ne
from neuroevo.analysis.arx import fit_arx

POLES = [1, -1.5, 0.7]


def plant(rows=1500, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(rows, 2))
    y = lfilter([0] * 11 + [1.0], POLES, u[:, 0]) + lfilter([0, 0, -0.5], POLES, u[:, 1])
    return u + 100, y + 7 + rng.normal(0, noise, rows)


def error(arx, data):
    measured = np.concatenate([data.records[s.record].y[s.rows, 0] for s in data.test])
    return np.sqrt(np.nanmean((arx.run(data, data.test) - measured) ** 2))


def test_it_finds_a_linear_plant_with_two_dead_times():
    data = ne.Dataset.from_arrays(*plant())
    arx = fit_arx(data, 0)
    assert error(arx, data) < 1e-6
    expected = lfilter([0] * 11 + [1.0], POLES, np.full(60, 2.0))
    np.testing.assert_allclose(arx.step_response(0, 2.0, 60), expected, atol=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_it_comes_near_the_noise_over_several_records(missing):
    us, ys = zip(*(plant(noise=0.5, seed=seed) for seed in range(3)), strict=True)
    for y in ys:
        y[np.random.default_rng(0).random(len(y)) < missing] = np.nan
    data = ne.Dataset.from_arrays(list(us), list(ys))
    assert error(fit_arx(data, 0, refit=True), data) < 0.5 * 1.2


@pytest.mark.parametrize("refit", [False, True])
def test_test_outputs_reach_neither_the_fit_nor_the_run(refit):
    u, y = plant(noise=0.5)
    y[1120:1125] = np.nan  # A gap that ends where the test begins must not be filled from it.
    other = np.r_[y[:1125], -y[1125:]]
    first, second = (ne.Dataset.from_arrays(u, values) for values in (y, other))
    assert first.test[0].start == 1125
    runs = [fit_arx(data, 0, refit).run(data, data.test) for data in (first, second)]
    np.testing.assert_array_equal(*runs)


def test_an_unstable_model_stays_finite():
    data = ne.Dataset.from_arrays(*plant())
    arx = fit_arx(data, 0)
    assert np.isfinite(dataclasses.replace(arx, weights=100 * arx.weights).run(data, data.test)).all()
