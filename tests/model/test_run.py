"""A member's compiled run against the plain one."""

from dataclasses import replace

import numpy as np
import pytest

import plain
from neuroevo.model.member import BLOCK_ROWS

SHAPES = {
    "one unit": {"units": 1, "inputs": 1, "outputs": 1},
    "a whole vector of units": {"units": 8, "inputs": 1, "outputs": 1},
    "a whole vector in all": {"units": 5, "inputs": 1, "outputs": 1},
    "odd": {"units": 67, "inputs": 3, "outputs": 4},
    "more signals than units": {"units": 3, "inputs": 11, "outputs": 10},
    "some linear": {"units": 19, "linear": 7},
    "all linear": {"units": 9, "linear": 9},
    "no units": {"units": 0},
    "clamped": {"clamp": 0.05},
}
LONG = 1_603  # Six chunks, and a row left over.


def rows_of(member, u, y=None):
    state = member.zero_state()
    rows = np.vstack([states.copy() for _, states in member.blocks(state, u, y)])
    np.testing.assert_array_equal(state[0], rows[-1])
    assert not rows[:, member.fed_back.stop :].any()
    return rows[:, : member.fed_back.stop]


def signals(rng, member, rows, missing):
    u, y = rng.normal(size=(rows, member.inputs)), rng.normal(size=(rows, member.outputs))
    return u, None if missing == 1 else np.where(rng.random(y.shape) < missing, np.nan, y)


def assert_agrees(member, u, y=None, tolerance=1e-12):
    expected = plain.run(member, u, y)
    assert np.abs(rows_of(member, u, y) - expected).max() <= tolerance * np.abs(expected).max()
    return expected


@pytest.mark.parametrize("missing", [0, 0.4, 1])
@pytest.mark.parametrize("rows", [1, 60, LONG])
@pytest.mark.parametrize("shape", SHAPES)
def test_runs_with_measured_partly_missing_and_free_feedback(rng, shape, rows, missing):
    member = plain.random_member(rng, **SHAPES[shape])
    assert_agrees(member, *signals(rng, member, rows, missing))


def test_a_clamp_holds_own_outputs_but_not_measured_ones(rng, u):
    member = plain.random_member(rng, clamp=0.05)
    assert np.abs(member.run(member.zero_state(), u)).max() == 0.05
    np.testing.assert_array_equal(member.run(member.zero_state(), u, 9 * u), 9 * u)


@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize(
    ("spectral_radius", "leak", "linear"),
    [(0.3, 1.0, 0), (0.95, 0.1, 0), (0.99, 0.002, 0), (1.0, 1.0, 13)],
    ids=["fast", "slow", "slower than a chunk", "marginally stable"],
)
def test_long_runs_whatever_the_memory(rng, spectral_radius, leak, linear, missing):
    member = plain.random_member(rng, spectral_radius=spectral_radius, leak=leak, linear=linear)
    if linear:
        member.weights[:, member.fed_back] = 0  # Feedback would move the poles off the circle.
    assert_agrees(member, *signals(rng, member, 2 * LONG, missing))


def test_a_long_run_of_a_bistable_reservoir_remembers_its_last_kick(rng):
    member = plain.random_member(rng, 4, 1, 1, leak=1.0)
    member.weights[:] = np.hstack([2 * np.eye(4), np.ones((4, 1)), np.zeros((4, 2))])
    u = rng.normal(0, 0.01, (2 * LONG, 1))
    u[3], u[1_200], u[2_900] = -5, 5, -5
    x = assert_agrees(member, u)[:, 0]
    assert x[1_199] < -0.9 and x[2_899] > 0.9 and x[-1] < -0.9


def test_a_long_run_whose_memory_is_in_the_fed_back_output(rng):
    # An integrator: the unit copies y(k-1), and the readout adds u.
    member = plain.random_member(rng, 1, 1, 1, linear=1, leak=1.0)
    member = replace(member, weights=np.array([[0.0, 0, 0, 1]]), readout=np.array([[1.0, 1, 0]]))
    u = rng.normal(size=(LONG, 1))
    np.testing.assert_allclose(assert_agrees(member, u)[:, -1], np.cumsum(u), atol=1e-11)


def test_a_large_state_does_not_hide_a_slow_small_one_at_the_seams(rng):
    member = plain.random_member(rng, 2, 1, 1, linear=2, leak=1.0)
    member = replace(member, weights=np.array([[0, 0, 1e3, 0, 0], [0, 0.9, 1.0, 0, 0]]))
    u = rng.normal(size=(LONG, 1))
    np.testing.assert_allclose(rows_of(member, u)[:, 1], plain.run(member, u)[:, 1], atol=1e-10)


def test_each_single_step_of_a_chaotic_run(rng):
    member = plain.random_member(rng, 60, spectral_radius=4.0, leak=1.0)
    u = rng.normal(0, 0.01, (LONG, 2))
    rows = rows_of(member, u)
    assert np.abs(rows - plain.run(member, u)).max() > 0.1, "this network is meant to be chaotic"
    stepped = [plain.step(member, before, row) for before, row in zip(rows[:-1], u[1:], strict=True)]
    assert np.abs(rows[1:] - stepped).max() < 1e-13


@pytest.mark.parametrize(("leak", "missing"), [(1.0, 0.4), (0.001, 1)])
def test_a_run_across_blocks(rng, leak, missing):
    member = plain.random_member(rng, leak=leak)
    assert_agrees(member, *signals(rng, member, BLOCK_ROWS + LONG, missing))


def test_an_unstable_linear_member_stays_finite(rng):
    member = plain.random_member(rng, linear=13, spectral_radius=5.0)
    assert np.isfinite(rows_of(member, rng.normal(size=(LONG, 2)))).all()


def test_arrays_of_any_type_and_layout_are_converted(rng):
    member, u = plain.random_member(rng), rng.integers(-3, 3, (20, 2)).astype(float)
    expected = member.run(member.zero_state(), u)
    read_only = np.broadcast_to(u, u.shape)
    for other in (u.astype(int), u.astype("f4"), u.astype(">f8"), np.asfortranarray(u), read_only):
        np.testing.assert_array_equal(member.run(member.zero_state(), other), expected)


def test_what_does_not_fit_never_reaches_a_kernel(rng, u):
    member = plain.random_member(rng)
    state = member.zero_state()
    for arguments in [(state[:, :8], u), (state.astype("f4"), u), (state, u[:, :1]), (state, u, u[1:])]:
        with pytest.raises(ValueError, match="the state"):
            member.run(*arguments)
    for name in ("weights", "leak", "linear", "readout", "clamp"):
        with pytest.raises(ValueError, match="shapes"):
            replace(member, **{name: getattr(member, name)[..., 1:]})
