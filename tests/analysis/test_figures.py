import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.figure
import numpy as np
import pytest
from scipy.signal import lfilter

import neuroevo as ne
from neuroevo.analysis import diagnostics
from neuroevo.analysis.figure import Figure, Series

pytestmark = pytest.mark.filterwarnings("error")


def figure(y, style="line", **fields):
    series = Series("a", np.arange(len(y), dtype=float), np.array(y, float), style=style)
    return Figure("title", "x", "y", (series,), **fields)


def texts(svg, style=""):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text") if style in each.get("style")]


def test_a_million_points_stay_small_and_keep_a_spike():
    y = np.random.default_rng(0).random(1_000_000)
    y[654_321] = 10
    assert len(figure(y).svg()) < 40_000
    points = figure(y).plot().lines[0].get_xydata()
    assert points[points[:, 1].argmax()] == pytest.approx([654_321, 10], rel=0.005)


def test_a_gap_breaks_the_line_and_a_lone_point_shows():
    y = [1, 2, np.nan, 3, np.nan, 4, 5]
    axes = matplotlib.figure.Figure().subplots()
    assert figure(y).plot(axes) is axes
    alone, line = axes.lines
    np.testing.assert_array_equal(line.get_ydata(), y)
    assert alone.get_xydata().tolist() == [[3, 3]]


@pytest.mark.parametrize(("style", "log"), [("line", False), ("dots", True)])
@pytest.mark.parametrize(
    "y", [[], [0], [3, 3], [np.nan] * 3, [1, np.inf, -np.inf, 1e300], [1e-30, 1e30], [1e9, 1e9 + 1e-2], [-2, -1]]
)
def test_odd_values_give_a_valid_drawing(y, log, style):
    labels = texts(figure(y, style, log=log).svg(), "text-anchor: end")
    assert len(set(labels)) == len(labels) >= 2


def test_names_stay_text():
    name = "_$\\frac{a$ <b>&温"
    series = Series(name, np.arange(2.0), np.zeros(2))
    assert texts(Figure(name, name, name, (series,), rows=(name,)).svg()).count(name) == 5


def test_it_is_saved_in_the_format_that_its_name_ends_in(tmp_path):
    for name, start in (("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<svg")):
        figure([1, 2]).save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    with pytest.raises(ne.InputError, match="cannot be saved as 'doc'"):
        figure([1, 2]).save(tmp_path / "a.doc")


def test_matplotlib_is_not_imported_until_a_figure_is_drawn():
    code = "import sys, neuroevo.analysis.plots; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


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
