from dataclasses import replace

import numpy as np
import pytest

import neuroevo as ne
import plain
from neuroevo.data import scaling
from neuroevo.estimation.problem import Scoring
from neuroevo.identification.result import model_of

NOISES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
}


def ensemble(rng, u, y):
    data = ne.Dataset.from_arrays(u, y, test=0)
    problem = ne.Problem(data, Scoring(scaling.standard, folds=4))
    members = [replace(plain.random_member(rng, 30, 1, 2), ridge=np.full(32, 1e-5)) for _ in range(4)]
    return model_of(ne.Selection.mix([problem.train(member) for member in members]), problem, data)


@pytest.mark.parametrize("noise", NOISES)
def test_bands_cover_their_level_of_fresh_rows(rng, noise):
    u, y = plain.plant(rng, 8_000, 1, 2, noise=0)
    y += [0.1, 0.5] * NOISES[noise](rng, y.shape)
    y[100:200, 0] = np.nan
    past = u[:4_000], y[:4_000]
    model, u, y = ensemble(rng, *past), u[4_000:], y[4_000:]
    for level in (0.5, 0.9, 0.99):
        mean, low, high = model.bands(u, past, level)
        np.testing.assert_allclose(np.mean((low <= y) & (y <= high), axis=0), level, atol=0.07 * (1 - level) ** 0.5)
    np.testing.assert_array_equal(mean, model.simulate(u, past))


def test_bands_widen_where_the_inputs_are_new(rng):
    u, y = plain.plant(rng, 1_000, 1, 2)
    model = ensemble(rng, u, y)
    usual = model.bands(u)
    with pytest.warns(ne.NeuroevoWarning, match="training range"):
        far = model.bands(5 * u)
    assert np.mean(far.high - far.low) > 3 * np.mean(usual.high - usual.low)


def test_only_the_spread_beyond_the_usual_adds_to_the_residuals(model, u, history):
    runs, shares = plain.simulate(model, u, history), model.shares[:, None]
    variance = np.sum(shares * (runs - np.sum(shares * runs, axis=0)) ** 2, axis=0)
    usual = np.median(variance, axis=0)
    mean, low, high = replace(model, usual_spread=np.sqrt(usual)).bands(u, history)
    expected = 1.6448536 * np.sqrt(model.residual_scale**2 + np.maximum(variance - usual, 0))
    np.testing.assert_allclose([high - mean, mean - low], [expected, expected], rtol=1e-6)
