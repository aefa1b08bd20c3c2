import numpy as np
import pytest
from scipy import stats

from neuroevo.filtering import standard_normal
from neuroevo.filtering.vectormath import exp, log, normals, uniform


def test_exp_and_log_equal_numpys():
    x = np.linspace(-708, 709, 5001)
    np.testing.assert_allclose([exp(each) for each in x], np.exp(x), rtol=1e-13)
    np.testing.assert_allclose([log(each) for each in np.exp(x)], x, rtol=1e-13)
    np.testing.assert_array_equal([exp(each) for each in (-np.inf, -1e9, 1e9, np.nan)], [0, 0, np.inf, np.nan])


def test_normals_equal_a_plain_box_muller():
    u = np.array([uniform(7, i) for i in range(1000)]).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log(1 - u[0])), 2 * np.pi * (u[1] - 0.5)
    expected = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])
    np.testing.assert_allclose(normals(7, 999), expected[:999], atol=1e-12)


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_draws_are_normal_and_independent_within_and_between_calls(bits):
    rng = np.random.Generator(bits(0))
    draws = np.vstack([standard_normal(rng, (2, 100_000)) for _ in range(3)])
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.001
    rows = np.vstack([draws, np.roll(draws[0], 1)])
    np.testing.assert_allclose(np.corrcoef(np.vstack([rows, rows**2])), np.eye(14), atol=0.02)
