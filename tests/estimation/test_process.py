import numpy as np
import pytest
from scipy import optimize, signal

from logs import loop, noisy, plant, steps
from neuroevo.estimation.feedback import coupling
from neuroevo.estimation.noise import NoiseModel
from neuroevo.estimation.paths import Path
from neuroevo.estimation.process import Process, fit_process
from neuroevo.estimation.realization import member_of
from neuroevo.numerics import lags

UNCLAMPED = np.array([[-np.inf], [np.inf]])


def test_window_means_are_a_polynomial_in_the_lags(rng):
    x, edges = rng.normal(size=(60, 1)), lags.windows(30, 6)
    weights = rng.normal(size=6)
    expected = signal.lfilter(lags.polynomial(weights, edges), 1, np.r_[np.full(40, x[0, 0]), x[:, 0]])[40:]
    np.testing.assert_allclose(lags.means(x, np.arange(60), edges)[:, 0] @ weights, expected, atol=1e-12)
    assert (edges[0], edges[-1]) == (1, 31)


def test_the_noise_model_finds_an_autoregression_and_starts_each_stretch_afresh(rng):
    white = rng.normal(size=5000)
    errors = signal.lfilter([1], [1, -1.2, 0.4], white)
    noise = NoiseModel(errors)
    np.testing.assert_allclose(noise.weights[:2], [1.2, -0.4], atol=0.04)
    np.testing.assert_allclose(noise.whitened(errors[:, None])[:, 0], noise.innovations, atol=1e-9)
    walk = np.cumsum(white) + 1e3 * (np.arange(5000) >= 2000)
    assert NoiseModel(walk, [0, 2000]).variance == pytest.approx(1, rel=0.06)


def test_a_lag_with_dead_time_agrees_with_scipy(rng):
    u = steps(rng, 1200)

    def response(_, gain, time_constant, dead_time):
        late = np.interp(np.arange(1200) - dead_time, np.arange(1200), u)
        pole = np.exp(-1 / time_constant)
        return gain * (u[0] + signal.lfilter([1 - pole], [1, -pole], late - u[0]))

    y = noisy(rng, response(None, -1.5, 12, 7.4), 0.05)
    process = fit_process([(u[:, None], y)])
    (path,) = process.paths
    expected = optimize.curve_fit(response, None, y, [-1, 10, 7])[0]
    np.testing.assert_allclose([*process.weights_of(0), path.time_constant, path.dead_time], expected, rtol=0.01)
    assert not (path.damping or path.integrates or path.leads)


@pytest.mark.parametrize(
    "truth",
    [Path(0, 3.0, 6.0, 0.3), Path(0, 0.0, 8.0, 1.5, leads=True), Path(0, 2.5, 4.0, integrates=True)],
    ids=["ringing", "inverse response", "integrator"],
)
def test_the_structure_is_found_and_an_idle_input_left_out(rng, truth):
    u = np.column_stack([steps(rng, hold=15), steps(rng)])
    y = truth.response(u[:, 0])
    y = noisy(rng, y - 12 * truth.leads * np.diff(y, prepend=y[0]))
    (path,) = fit_process([(u, y)]).paths
    assert (path.column, path.integrates, path.leads) == (0, truth.integrates, truth.leads)
    assert path.time_constant == pytest.approx(truth.time_constant, rel=0.15)


@pytest.mark.parametrize("integrates", [False, True])
def test_the_member_runs_as_the_process_was_fitted(rng, integrates):
    u = np.r_[np.zeros((5, 2)), rng.normal(size=(300, 2))]
    paths = [Path(0, 2.3, 5.0, 0.6, leads=True), Path(1, 0.0, 3.0, integrates=integrates)]
    first, second = (path.response(u[:, path.column]) for path in paths)
    y = 2 * first + 3 * np.diff(first, prepend=0) - second + 0.1 * (np.arange(305) if integrates else 1)
    member = member_of([Process([(u, y)], paths, NoiseModel(rng.normal(size=305)))], 2, UNCLAMPED)
    difference = member.run(member.zero_state(), u)[:, 0] - y
    difference = difference[200:]  # The observer's zero state is not the plant's rest.
    np.testing.assert_allclose(difference, difference[0] if integrates else 0, atol=1e-6)


def test_the_echo_is_the_share_of_the_input_that_the_load_causes():
    target = steps(np.random.default_rng(1), 6000, 60)
    u, y = loop(np.random.default_rng(0), target, load=0.1)
    of_load = loop(np.random.default_rng(0), 0 * target, load=0.1)[0]
    found = coupling([(u[:, None], y)])
    assert found.echo == pytest.approx(of_load.var() / u.var(), abs=0.1)
    assert found.closed and found.direction == -1 and not found.direct


@pytest.mark.parametrize("at_once", [lambda u: u, np.square], ids=["linear", "even"])
def test_feedthrough_is_no_feedback(rng, at_once):
    u = rng.normal(size=1500)
    found = coupling([(u[:, None], noisy(rng, plant(u) + 0.3 * at_once(u)))])
    assert found.direct and not found.answers
