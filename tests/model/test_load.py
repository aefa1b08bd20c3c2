"""A model that is shown measurements follows an unmeasured load."""

from dataclasses import replace

import numpy as np
import pytest

from logs import identified, noisy, plant, steps


@pytest.mark.parametrize("pole", [0.9, 1.0], ids=["lag", "integrator"])
def test_a_predictive_controller_settles_without_offset_after_a_load_change(rng, pole):
    u = steps(rng, hold=8)
    u -= u.mean()
    y = plant(u) if pole < 1 else 0.2 * np.cumsum(np.r_[0, u[:-1]])
    model = identified(u, noisy(rng, y)).model

    def offset(model):
        stepper, level = model.stepper((np.zeros(50), np.zeros(50))), 0.0
        for _ in range(700):
            states = np.stack([stepper.state] * 2)
            for _ in range(10):
                states, ends = model.step(states, [[0.0], [1.0]])
            valve = (0.5 - ends[0, 0]) / (ends[1, 0] - ends[0, 0])
            stepper.step(valve)
            stepper.observe(level)
            level = pole * level + 0.2 * (valve + 0.3)
        return abs(level - 0.5)

    assert offset(model) < 2e-3 and offset(replace(model, load_rate=[0.0])) > 0.1


def test_predict_is_the_stepper_that_observes(model, u, y, history):
    model = replace(model, load_rate=[0.1, 0.6])
    stepper, expected = model.stepper(history), []
    for k in range(len(u) - 3):
        stepper.step(u[k])
        stepper.observe(y[k])
        state = stepper.state
        for later in u[k + 1 : k + 4]:
            state, ahead = model.step(state, later)
        expected.append(ahead)
    np.testing.assert_allclose(model.predict(u, y, 3, history)[3:], expected, rtol=1e-10)
