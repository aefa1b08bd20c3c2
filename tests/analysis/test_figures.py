import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.signal import lfilter

from neuroevo.analysis import diagnostics
from neuroevo.analysis.figure import Figure, Series


def drawn(y, style="line", **fields):
    series = Series("a", np.arange(len(y), dtype=float), np.array(y, float), style=style)
    return Figure("title", "x", "y", (series,), **fields).svg()


def line(svg):
    return next(e.get("d") for e in ElementTree.fromstring(svg).iter() if e.get("stroke-linejoin"))


def test_a_million_points_stay_small_and_keep_a_spike():
    y = np.random.default_rng(0).random(1_000_000)
    y[654_321] = 10
    svg = drawn(y)
    points = np.array(line(svg)[1:].split(), float).reshape(-1, 2)
    assert len(svg) < 20_000
    assert points[points[:, 1].argmin(), 0] / points[:, 0].max() == pytest.approx(0.654, abs=0.005)


def test_a_gap_breaks_the_line():
    assert line(drawn([1, 2, np.nan, 3, np.nan, 4, 5])).count("M") == 3


@pytest.mark.parametrize("style", ["line", "dots"])
@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize(
    "y", [[], [0], [3, 3], [np.nan] * 3, [1, np.inf, -np.inf, 1e300], [1e-30, 1e30], [1e9, 1e9 + 1e-2], [-2, -1]]
)
def test_odd_values_give_a_valid_drawing(y, log, style):
    svg = drawn(y, style, log=log)
    assert not re.search(r"nan|inf", svg)
    labels = [e.text for e in ElementTree.fromstring(svg).find("{*}g")]
    assert len(set(labels)) == len(labels) >= 2


def test_autocorrelation_is_that_of_a_known_process_despite_gaps():
    errors = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=20_000))
    errors[5_000:6_000] = np.nan
    found = diagnostics.autocorrelation(errors, 5)
    np.testing.assert_allclose(found.values, 0.8**found.lags, atol=0.02)


def test_cross_correlation_peaks_at_the_delay_that_was_missed():
    u = np.random.default_rng(0).normal(size=1000)
    found = diagnostics.cross_correlation(np.roll(u, 7), u, 20)
    assert found.lags[found.values.argmax()] == 7


def test_unrelated_slow_signals_seldom_pass_the_bound():
    pairs = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(100, 2, 2000)))
    found = [diagnostics.cross_correlation(a, b, 50) for a, b in pairs]
    assert 0.002 < np.mean([np.abs(each.values) > each.bound for each in found]) < 0.025
