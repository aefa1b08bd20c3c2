import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import neuroevo as ne
import plain
from neuroevo.model.member import BLOCK_ROWS


def expected_run(model, u, history):
    return np.sum(model.shares[:, None] * plain.simulate(model, u, history), axis=0)


def test_a_simulation_is_the_weighted_mean_of_the_members(model, u, history):
    history[1][4, 0] = np.nan
    np.testing.assert_allclose(model.simulate(u, history), expected_run(model, u, history), rtol=1e-13)


def test_members_that_run_side_by_side_give_the_same_bits(model, u, y, history, monkeypatch):
    model = replace(model, members=model.members * 9, shares=np.tile(model.shares, (9, 1)) / 9)
    in_turn = model.simulate(u, history), model.predict(u, y, 3, history)
    monkeypatch.setattr("neuroevo.model.model._LONG", 1)
    np.testing.assert_array_equal((model.simulate(u, history), model.predict(u, y, 3, history)), in_turn)


def test_without_a_history_a_model_starts_at_rest(model, u):
    y = model.simulate(u[:1].repeat(50, axis=0))
    assert np.ptp(y, axis=0).max() < 1e-7
    np.testing.assert_array_equal(model.simulate(u, (u[:0], u[:0])), model.simulate(u))


def test_an_integrator_does_not_start_at_its_clamp(model, u):
    weights, readout = np.array([[0.0, 0, 0, 0, 1, 0]]), np.array([[1.0, 1, 0, 0], [0, 0, 0, 0]])
    member = ne.Member(weights, np.ones(1), np.ones(1, bool), readout, np.array([[-50.0, -50], [50, 50]]))
    with pytest.warns(ne.NeuroevoWarning, match="does not come to rest"):
        y = replace(model, members=(member,), shares=np.ones((1, 2))).simulate(np.full((3, 2), 2.5))
    np.testing.assert_allclose(y[:, 0], [110, 120, 130])


def test_a_simulation_keeps_no_state_and_changes_no_argument(model, u, history):
    given = [u.copy(), *map(np.copy, history)]
    first = model.simulate(u, history), model.simulate(u)
    model.stepper(history).step([5, 5])
    np.testing.assert_array_equal((model.simulate(u, history), model.simulate(u)), first)
    np.testing.assert_array_equal(np.vstack([u, *history]), np.vstack(given))


@pytest.mark.parametrize("from_rest", [False, True])
def test_steps_are_the_simulation(model, u, history, from_rest):
    history = None if from_rest else history
    state, stepper = model.initial_state(history, u0=u[0]), model.stepper(history)
    for row, expected in zip(u, model.simulate(u, history), strict=True):
        state, y = model.step(state, row)
        np.testing.assert_allclose([y, stepper.step(row)], [expected, expected], rtol=1e-13)
    np.testing.assert_array_equal(stepper.state, state)
    stepper.reset(history)
    np.testing.assert_allclose(stepper.step(u[0]), model.simulate(u, history)[0], rtol=1e-13)


def test_a_batch_of_states_steps_as_each_alone(model, u, rng):
    states = np.array([model.initial_state(u0=row) for row in u[:9]])
    before, disturbances = states.copy(), rng.normal(size=(9, 2))
    after, y = model.step(states, u[:9], disturbances)
    for i in range(9):
        alone = model.step(states[i], u[i], disturbances[i])
        np.testing.assert_allclose(after[i], alone[0], atol=1e-14)
        np.testing.assert_allclose(y[i], model.step(states[i], u[i])[1] + disturbances[i])
    np.testing.assert_array_equal(model.step(states, u[0])[1], model.step(states, u[[0] * 9])[1])
    np.testing.assert_array_equal(states, before)


def test_a_disturbance_is_fed_back(model, u, history):
    model = replace(model, members=model.members[:1], shares=np.ones((1, 2)))
    state, y = model.step(model.initial_state(history), u[0], [3.0, -1.0])
    longer = np.vstack([history[0], u[0]]), np.vstack([history[1], y])
    np.testing.assert_allclose(model.step(state, u[1])[1], model.simulate(u[1:2], longer)[0])


@pytest.mark.parametrize("steps", [1, 2, 7, 39, 40, 1_000])
def test_a_prediction_is_a_free_run_from_the_last_output_it_may_know(model, u, y, history, steps):
    predicted = model.predict(u, y, steps, history)
    for t in range(0, 40, 3):
        known = max(t + 1 - steps, 0)
        past = np.vstack([history[0], u[:known]]), np.vstack([history[1], y[:known]])
        np.testing.assert_allclose(predicted[t], expected_run(model, u[known : t + 1], past)[-1], rtol=1e-13)


def test_predictions_across_batches_and_blocks(model, rng, history):
    u, y = rng.normal(size=(BLOCK_ROWS + 500, 2)), rng.normal([100, -4], 1, (BLOCK_ROWS + 500, 2))
    predicted = model.predict(u, y, 3, history)
    for t in (242, 243, BLOCK_ROWS + 2, BLOCK_ROWS + 3, len(u) - 1):
        past = np.vstack([history[0], u[: t - 2]]), np.vstack([history[1], y[: t - 2]])
        np.testing.assert_allclose(predicted[t], model.simulate(u[t - 2 : t + 1], past)[-1], rtol=1e-12)


def test_a_prediction_with_nothing_measured_is_the_simulation(model, u):
    np.testing.assert_allclose(model.predict(u, np.full((40, 2), np.nan), 4), model.simulate(u), rtol=1e-13)


def test_a_stepper_that_observes_predicts_one_step_ahead(model, u, y):
    stepper = model.stepper()
    for row, measured, expected in zip(u, y, model.predict(u, y), strict=True):
        np.testing.assert_allclose(stepper.step(row), expected, rtol=1e-13)
        stepper.observe(measured)


def test_tables_are_matched_by_name_and_keep_their_index(model, u, y, history):
    def table(u, y):
        columns = {"Temperature": y[:, 1], "HEAT [W]": u[:, 1], "note": "text", "level": y[:, 0], "valve": u[:, 0]}
        return pd.DataFrame(columns, index=pd.date_range("2020-01-01", periods=len(u), freq="s"))

    log, past = table(u, y), (table(*history),) * 2
    pairs = [
        (model.simulate(log, past), model.simulate(u, history)),
        (model.predict(log, log, 3, past), model.predict(u, y, 3, history)),
        *zip(model.bands(log, past), model.bands(u, history), strict=True),
    ]
    for frame, array in pairs:
        pd.testing.assert_frame_equal(frame, pd.DataFrame(array, log.index, ["level", "temperature"]))
    for row in (log.iloc[0], log.iloc[:1], log.iloc[0].to_dict(), list(u[0])):
        np.testing.assert_allclose(model.stepper(past).step(row), pairs[0][1][0])
    with pytest.raises(ne.InputError, match="no column 'valve'"):
        model.simulate(log.drop(columns="valve"))


def test_arrays_of_any_type_and_layout_give_one_answer(model, u):
    u = np.round(u)
    expected = model.simulate(u)
    read_only = np.broadcast_to(u, u.shape)
    for other in (u.astype("i1"), u.astype("f4"), u.astype(">f8"), u.T.copy().T, read_only, u.tolist()):
        np.testing.assert_array_equal(model.simulate(other), expected)
        np.testing.assert_allclose(model.stepper().step(other[0]), expected[0])
    np.testing.assert_array_equal(model.simulate(pd.DataFrame(u)), expected)


def test_an_input_dropped_as_constant_may_still_be_given(model, u):
    model, wide = replace(model, dropped=(1,)), np.insert(u, 1, 7.0, axis=1)
    np.testing.assert_array_equal(model.simulate(wide), model.simulate(u))
    np.testing.assert_array_equal(model.stepper().step(wide[0]), model.stepper().step(u[0]))


def test_no_rows_give_no_rows(model, u):
    results = [model.simulate(u[:0]), model.predict(u[:0], u[:0]), *model.bands(u[:0])]
    assert [result.shape for result in results] == [(0, 2)] * 5


MISUSE = {
    "takes 2": lambda model, u: model.simulate(u[:, :1]),
    "'heat' is nan in row 2": lambda model, u: model.simulate([[0, 0], [0, np.nan]]),
    "holds text": lambda model, u: model.simulate([["a", "b"]]),
    "must be a pair": lambda model, u: model.simulate(u, history=u),
    "40 rows of inputs and 39": lambda model, u: model.simulate(u, (u, u[1:])),
    "never inf": lambda model, u: model.predict(u, u * np.inf),
    "steps must be": lambda model, u: model.predict(u, u, steps=0),
    "level must be": lambda model, u: model.bands(u, level=90),
    "not one of this model's": lambda model, u: model.step(model.initial_state()[:8], u[0]),
    "Get one from": lambda model, u: model.step(model.initial_state() * np.nan, u[0]),
    "finite number for each": lambda model, u: model.step(model.initial_state(), u[:3]),
    "disturbance must be": lambda model, u: model.step(model.initial_state(), u[0], [np.nan, 0]),
    "has 1 column": lambda model, u: model.stepper().step(1.0),
    "differ in length": lambda model, u: model.stepper().step([1.0, [2.0, 3.0]]),
    "complex": lambda model, u: model.stepper().step([1j, 0]),
    "one finite number": lambda model, u: model.stepper().step([0, np.inf]),
    "u must hold": lambda model, u: model.stepper().step(np.ma.array([1.0, 2.0], mask=[0, 1])),
    "one number or NaN": lambda model, u: model.stepper().observe([0, np.inf]),
}


@pytest.mark.parametrize("message", MISUSE)
def test_misuse_is_named(model, u, message):
    with pytest.raises(ne.InputError, match=message):
        MISUSE[message](model, u)


def test_a_model_refuses_parts_that_do_not_fit(model, rng):
    narrow = plain.random_member(rng, inputs=1)
    for change in ({"members": ()}, {"members": (narrow,) * 3}, {"shares": np.ones((3, 1))}):
        with pytest.raises(ValueError, match=r"needs members|has shape"):
            replace(model, **change)


def test_warnings_name_the_input_out_of_range_and_the_clamped_output(model, u, history):
    with warnings.catch_warnings(action="error"):
        model.simulate(u, history)
    u[:3, 1] = 9
    with pytest.warns(ne.NeuroevoWarning, match="'heat' leaves its training range, -6 to 6, in 3 of 40"):
        model.simulate(u, history)
    tight = tuple(replace(m, clamp=np.array([[-np.inf, -1e-9], [np.inf, 1e-9]])) for m in model.members)
    with pytest.warns(ne.NeuroevoWarning, match="'temperature' is held at the model's bound in 37 of 37"):
        replace(model, members=tight).simulate(u[3:], history)
