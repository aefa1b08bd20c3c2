import numpy as np
import pytest
from scipy import special, stats

from neuroevo.filtering import RESAMPLERS, survivors, weighted_quantiles
from neuroevo.filtering.weights import Weights


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("name", RESAMPLERS)
def test_every_resampler_is_unbiased(name, count):
    weights, rng, trials = np.array([0, 3, 0.2, 0, 0, 1.3, 7, 0.5, 0]), np.random.default_rng(0), 4000
    copies = np.array([np.bincount(RESAMPLERS[name](weights, count, rng), minlength=9) for _ in range(trials)])
    alive = weights > 0
    assert not copies[:, ~alive].any() and (copies.sum(axis=1) == count).all()
    # A resampler that leaves a whole number of copies without fail has no variance to test against.
    errors = copies.mean(axis=0) - count * weights / weights.sum()
    assert (np.abs(errors) <= stats.norm.isf(1e-4) * copies.std(axis=0) / np.sqrt(trials) + 1e-12).all()


def test_universal_sampling_equals_a_search_for_each_pointer():
    weights = np.random.default_rng(0).random(50_000) ** 8
    pointers = (np.arange(30_000) + 1 - np.random.default_rng(1).random()) / 30_000
    expected = np.searchsorted(np.cumsum(weights) / weights.sum(), pointers)
    np.testing.assert_array_equal(RESAMPLERS["universal"](weights, 30_000, np.random.default_rng(1)), expected)


def test_weights_equal_plain_log_sums():
    factors = np.random.default_rng(0).normal(size=(3, 101)) * 3 + [[0], [-1e5], [1e3]]
    factors[1, :9] = -np.inf
    weights = Weights(101)
    total = sum(weights.multiply(row) for row in factors)
    expected = special.softmax(factors.sum(axis=0))
    assert total == pytest.approx(special.logsumexp(factors.sum(axis=0), b=1 / 101), rel=1e-12)
    np.testing.assert_allclose(weights.values / weights.total, expected, rtol=1e-9)
    assert weights.ess == pytest.approx(1 / np.sum(expected**2))


def test_quantiles_count_weights_as_copies_and_skip_the_dead():
    values, weights = np.array([[3.0], [1.0], [np.nan], [2.0]]), np.array([1.0, 6, 0, 3])
    assert weighted_quantiles(values, weights, [0, 0.5, 0.7, 0.95]).ravel().tolist() == [1, 1, 2, 3]


def test_the_best_always_survives():
    rng, log_p = np.random.default_rng(0), np.linspace(0, 0.01, 50)
    assert all(49 in survivors(log_p, 3, rng) for _ in range(50))
