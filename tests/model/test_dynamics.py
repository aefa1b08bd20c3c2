"""A model with a delay line, or with members of another form, equals the network that holds both in its units."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import neuroevo as ne
import plain
from neuroevo.estimation.dead_time import built_in

DELAYS = ((0, 1), (1, 0), (1, 9))
pytestmark = pytest.mark.filterwarnings("ignore:The output .* is held")


@pytest.fixture(params=[plain.Lag(), plain.Lag().member()], ids=["mixed forms", "networks"])
def pair(request, rng):
    network = plain.random_member(rng, 6, inputs=3, linear=2)
    fields = {"shares": np.array([[0.6, 0.3], [0.4, 0.7]]), "settle": 60, "load_rate": np.array([0.1, 0.3])}
    model = plain.random_model(rng, members=(request.param, network), delays=DELAYS, **fields)
    members = tuple(built_in(each, DELAYS) for each in (plain.Lag().member(), network))
    return model, replace(model, members=members, delays=())


def test_runs(pair, u, y, history):
    model, same = pair
    expected = np.einsum("mo,mro->ro", same.shares, plain.simulate(same, u, history))
    np.testing.assert_allclose(model.simulate(u, history), expected, atol=1e-10)
    np.testing.assert_allclose(model.simulate(u), same.simulate(u), atol=1e-7)
    np.testing.assert_allclose(model.bands(u, history), same.bands(u, history), atol=1e-10)
    np.testing.assert_allclose(model.predict(u, y, 3, history), same.predict(u, y, 3, history), atol=1e-10)


@pytest.mark.parametrize("from_rest", [False, True])
def test_steps(pair, u, y, history, from_rest):
    stepper, same = (model.stepper(None if from_rest else history) for model in pair)
    for inputs, measured in zip(u, y, strict=True):
        np.testing.assert_allclose(stepper.step(inputs), same.step(inputs), atol=1e-7)
        stepper.observe(measured)
        same.observe(measured)


def test_the_soft_sensor(pair, u, y, history):
    found, expected = (ne.filtering.soft_sensor(model, u, y, history, particles=10) for model in pair)
    np.testing.assert_allclose([found.mean, found.high], [expected.mean, expected.high], rtol=1e-6)


@pytest.mark.parametrize("order", [None, 30])
def test_linearization(pair, order):
    found, expected = (signal.dstep(model.linearize([0.4, -0.2], order), n=40)[1] for model in pair)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_description_has_the_dead_time_wherever_it_is_held(pair, tmp_path):
    model, same = pair
    assert "Dead time in the delay line: heat 9 rows." in model.describe()
    same.save(tmp_path / "model.npz")
    described = ne.load_model(tmp_path / "model.npz").describe()
    assert "network: 100% of level, 100% of temperature; 2 members" in described
    assert "rows of its own dead time 9" in described


@pytest.mark.parametrize("delays", [((0, 0), (0, 1), (0, 2)), ((0, 0), (1, -1), (1, 0)), ((0, 0), (1, 0), (2, 0))])
def test_taps_that_do_not_fit_the_inputs_are_refused(pair, delays):
    with pytest.raises(ValueError, match="delays needs a tap"):
        replace(pair[0], delays=delays)


def test_the_state_is_the_documented_vector(rng):
    members = (plain.Lag(), plain.random_member(rng, 6, inputs=3))
    fields = {"delays": ((0, 1), (1, 0), (1, 2)), "shares": np.full((2, 2), 0.5), "load_rate": [0.5, 0.5]}
    model, u = plain.random_model(rng, members=members, **fields), rng.normal(size=(3, 2))
    stepper = model.stepper()
    for row in u:
        y = stepper.step(row)
    line, lag, lag_loads, x, taps, one, own, loads = np.split(stepper.state, np.cumsum([5, 2, 2, 6, 3, 1, 2]))
    scaled = model.input_scaling.apply(u)[::-1]
    np.testing.assert_allclose(line, [*scaled[:2, 0], *scaled[:, 1]])
    np.testing.assert_allclose([*taps, *one], [scaled[1, 0], scaled[0, 1], scaled[2, 1], 1])
    np.testing.assert_allclose(own, members[1].readout @ np.r_[x, taps, 1])
    np.testing.assert_allclose(model.output_scaling.undo((lag + own) / 2), y)
    assert [*lag_loads, *loads] == [0] * 4
    stepper.observe(y)
    np.testing.assert_allclose(stepper.state[-2:], 0.5 * (lag - own) / 2)
