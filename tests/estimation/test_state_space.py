import dataclasses

import numpy as np
import pytest

import neuroevo as ne
from neuroevo.estimation import dead_time, reservoir

SHAPES = [(1, 0, 1, 1), (3, 5, 1, 1), (4, 8, 2, 3), (9, 17, 3, 2)]


def case(order, units, inputs, outputs, rows=300):
    rng = np.random.default_rng(order)
    sources = order + inputs + 1
    shapes = (sources, units), (order + outputs, units + sources), (order, outputs)
    network = ne.StateSpace(*(0.5 * rng.standard_normal(shape) / np.sqrt(sources + units) for shape in shapes))
    network = dataclasses.replace(network, curve=np.arange(units) % 3 * (order > 3))
    u, y = rng.standard_normal((rows, inputs)), rng.standard_normal((rows, outputs))
    return network, u, y, np.where(rng.random(y.shape) < 0.3, y, np.nan)


def plain_run(network, u, fed):
    x, outputs = np.zeros(len(network.gain)), []
    for row, measured in zip(u, fed, strict=True):
        source = np.r_[x, row, 1.0]
        drive = source @ network.hidden
        curves = np.array([np.tanh(drive), np.sqrt(1 + drive**2) - 1, drive.clip(-8, 8) ** 3])
        x, y = np.split(network.system @ np.r_[curves[network.curve, np.arange(len(drive))], source], [len(x)])
        x = x + network.gain @ np.nan_to_num(measured - y)
        outputs.append(y)
    return np.array(outputs)


def unclamped(outputs):
    return np.outer([-np.inf, np.inf], np.ones(outputs))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_run_and_its_member_equal_the_plain_loop(shape):
    network, u, _, fed = case(*shape)
    expected = plain_run(network, u, fed)
    np.testing.assert_allclose(network.run(u, fed), expected, atol=1e-12)
    member = network.member(unclamped(shape[3]))
    run = member.run(member.zero_state(), u, fed)
    np.testing.assert_allclose(run[60:], np.where(np.isnan(fed), expected, fed)[60:], atol=1e-12)


@pytest.mark.parametrize("whitening", [0.0, 0.6])
@pytest.mark.parametrize("shape", SHAPES)
def test_normal_equations_equal_finite_differences(shape, whitening):
    network, u, y, fed = case(*shape, rows=min(300, 70 * shape[0]))  # Few enough for every row to count in J'J.
    counts = np.random.default_rng(0).choice([0.0, 1.0, 2.5], y.shape)
    columns = [
        (network.with_weights(network.weights + d).run(u, fed) - network.with_weights(network.weights - d).run(u, fed))
        / 2e-6
        for d in 1e-6 * np.eye(len(network.weights))
    ]
    rows = np.stack([*columns, y - network.run(u, fed)], axis=2)
    rows[1:] -= whitening * (counts[:-1, :, None] > 0) * rows[:-1]
    expected = np.einsum("ko,koi,koj->ij", counts, rows, rows, optimize=True)
    actual = network.normal_equations(u, fed, y, counts, whitening)
    np.testing.assert_allclose(actual, expected, atol=1e-7 * np.abs(expected).max())


def test_a_long_stretch_has_the_exact_gradient_and_nearly_the_curvature():
    network, u, y, fed = case(3, 5, 1, 1, rows=6_000)
    parts = [np.where(np.arange(6_000)[:, None] // 400 == part, 1.0, 0.0) for part in range(15)]
    exact = sum(network.normal_equations(u, fed, y, counts, 0.0) for counts in parts)
    sampled = network.normal_equations(u, fed, y, np.ones(y.shape), 0.0)
    np.testing.assert_allclose(sampled[-1], exact[-1], atol=1e-9 * exact.max())
    assert 0 < np.linalg.norm(sampled - exact) < 0.15 * np.linalg.norm(exact)


def test_misshapen_arrays_never_reach_the_kernel():
    network, u, _, fed = case(3, 5, 1, 1)
    with pytest.raises(ValueError, match="widths"):
        network.run(u, fed[1:])
    with pytest.raises(ValueError, match="shapes"):
        ne.StateSpace(network.hidden[1:], network.system, network.gain)


HYPERPARAMETERS = {
    "units": 9,
    "density": 0.5,
    "spectral_radius": 0.7,
    "input_scaling": 0.5,
    "feedback_scaling": 0.1,
    "leak_rate": 0.6,
    "input_lags": 2,
    "output_lags": 2,
}


def test_lags_hold_the_past_inputs_and_outputs():
    rng = np.random.default_rng(0)
    member = reservoir.draw(HYPERPARAMETERS, 2, unclamped(1), rng)
    u, y, state = rng.standard_normal((20, 2)), rng.standard_normal((20, 1)), member.zero_state()
    member.run(state, u, y)
    np.testing.assert_array_equal(state[0, 9 : member.units], np.r_[u[-1], u[-2], u[-3], y[-2], y[-3]])


def test_built_in_delays_equal_delayed_copies():
    rng, delays = np.random.default_rng(0), ((0, 0), (1, 1), (0, 7), (1, 12))
    member = reservoir.draw(HYPERPARAMETERS, 4, unclamped(2), rng)
    member = member.with_readout(0.05 * rng.standard_normal(member.readout.shape))
    u = rng.standard_normal((80, 2))
    whole = dead_time.built_in(member, delays)
    expected = member.run(member.zero_state(), dead_time.delayed(u, delays))
    np.testing.assert_allclose(whole.run(whole.zero_state(), u), expected, atol=1e-13)


@pytest.mark.parametrize(("delay", "found"), [(1, ()), (3, ()), (25, ((1, 24),)), (150, ((1, 149),))])
def test_dead_time_is_found_only_where_it_is(delay, found):
    rng = np.random.default_rng(delay)
    u, y = rng.standard_normal((300, 2)).repeat(5, axis=0), np.zeros(1500)
    for k in range(delay, len(y)):
        y[k] = 0.8 * y[k - 1] + 0.1 * u[k - 1, 0] + 0.2 * u[k - delay, 1]
    assert dead_time.find([(u, y[:, None] + 0.01 * rng.standard_normal((1500, 1)))]) == found
