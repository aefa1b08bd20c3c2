"""Units with a hyperbola or a cube, in each place that works them out."""

import dataclasses

import numpy as np
import pytest

import neuroevo as ne
import plain


@pytest.fixture
def member(rng):
    return plain.curved(plain.random_member(rng, units=19, linear=2))


def test_the_run_and_the_step_follow_the_plain_recurrence(member, u):
    rows = plain.run(member, u)
    np.testing.assert_allclose(member.run(member.zero_state(), u), rows[:, member.fed_back], atol=1e-12)
    np.testing.assert_allclose(member.step(rows[:-1], u[1:]), rows[1:], atol=1e-12)


def test_the_tangent_is_the_slope_of_the_step(member, u):
    state = plain.run(member, u)[-1]
    tangent = member.tangent(state[member.memory], u[0])
    above, below = (plain.step(member, state, u[0] + [sign * 1e-6, 0]) for sign in (1, -1))
    np.testing.assert_allclose(tangent.b[:, 0], (above - below)[member.memory] / 2e-6, atol=1e-7)


def test_curves_are_stored_and_an_unknown_one_is_refused(member):
    assert ne.Member.from_arrays(member.to_arrays()).curve.tolist() == member.curve.tolist()
    with pytest.raises(ValueError, match="curve must be"):
        dataclasses.replace(member, curve=member.curve + 1)
