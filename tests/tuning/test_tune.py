import json
from dataclasses import replace

import control
import numpy as np
import pytest
from click.testing import CliRunner

import neuroevo as ne
from logs import identified, loop, noisy, plant, steps
from neuroevo.cli import main
from neuroevo.tuning import design

S = control.tf("s")
FREQUENCIES = np.geomspace(1e-4, np.pi, 2000)


def pid(kp, ti, td):
    return kp * (1 + 1 / (ti * S) + td * S / (1 + td * S / 10))


@pytest.fixture(scope="module")
def model():
    """The plant of `logs`, with a gain of -2, five more rows of dead time, and a row every 2 s."""
    rng = np.random.default_rng(0)
    u = steps(rng)
    found = identified(u, noisy(rng, -plant(np.r_[np.full(5, u[0]), u[:-5]])), sample_time=2.0).model
    return replace(found, units={"valve": "%", "level": "cm"})


def test_the_design_is_that_of_the_textbook_for_a_pure_integrator_with_delay():
    """Åström and Hägglund's AMIGO rule for exp(-L s) / s is fitted to this design: kp = 0.35 / L, ti = 13.4 L."""
    found = design.design((np.exp(-10j * FREQUENCIES) / (1j * FREQUENCIES))[None], FREQUENCIES, 1.4, False)
    assert 0.025 < found.kp < 0.036 and 0.0002 < found.kp / found.ti < 0.0005


@pytest.mark.parametrize("derivative", [False, True])
def test_margins_are_python_controls(derivative):
    process = 2 / (20 * S + 1) / (5 * S + 1) / (2 * S + 1) ** 2
    found = design.design(process(1j * FREQUENCIES)[None], FREQUENCIES, 1.6, derivative)
    system = process * pid(*found)
    gain, phase, distance, _, crossover, _ = control.stability_margins(system)
    ours = design.margins(system(1j * FREQUENCIES), FREQUENCIES)
    np.testing.assert_allclose(ours, [1 / distance, gain, phase, crossover], rtol=0.005)
    assert 1.5 < ours.peak <= 1.6 and bool(found.td) == derivative
    assert control.feedback(system).poles().real.max() < 0


@pytest.mark.parametrize("controller", ["pi", "pid"])
@pytest.mark.parametrize("peak", [1.4, 1.8])
def test_the_settings_hold_on_the_true_plant(model, controller, peak):
    tuning = ne.tune(model, controller=controller, peak=peak)
    true = -2 / (-2 / np.log(0.9) * S + 1) * control.tf(*control.pade(11, 6))
    gain, phase, distance, *_ = control.stability_margins(true * pid(tuning.kp, tuning.ti, tuning.td))
    assert 0.85 * peak < 1 / distance < peak and tuning.worst_sensitivity_peak == pytest.approx(peak, rel=0.05)
    assert (tuning.gain_margin, tuning.phase_margin) == pytest.approx((gain, phase), rel=0.05)
    assert (tuning.direction, tuning.gain_unit, tuning.ki) == ("direct", "% / cm", tuning.kp / tuning.ti)
    target, output = (series.y for series in tuning.figures()["output"].series)
    half, size = len(target) // 2, np.ptp(target)
    assert np.abs(output - target)[[half - 1, -1]].max() < 0.02 * size < 0.1 * np.abs(output - target)[half:].max()


def test_an_integrator_is_tuned_from_one_step(rng):
    u = 40 + 5.0 * (np.arange(300) >= 60)
    y = noisy(rng, 0.01 * np.cumsum(plant(np.r_[np.zeros(4), u[:-4] - 40])))
    tuning = ne.tune(identified(u, y, sample_time=1).model)
    system = 0.02 / S / (9.5 * S + 1) * control.tf(*control.pade(4, 4)) * pid(tuning.kp, tuning.ti, 0)
    assert control.feedback(system).poles().real.max() < 0 and 1.15 < 1 / control.stability_margins(system)[2] < 1.45
    target, output = (series.y for series in tuning.figures()["output"].series)
    assert abs(output[-1] - target[-1]) < 0.05 * np.ptp(target)


def test_an_inverse_response_in_a_short_log_gets_the_right_direction(rng):
    response = control.step_response(control.tf([-17, 1.4], [200, 28.5, 1]), np.arange(110.0)).outputs
    result = identified(40 + 10.0 * (np.arange(135) >= 22), noisy(rng, np.r_[np.zeros(25), 10 * response], 0.3))
    assert result.verdicts["level"].gains["valve"].value == pytest.approx(1.4, rel=0.1)
    assert ne.tune(result.model).direction == "reverse"


def test_it_says_where_in_the_range_they_fail(rng):
    u = steps(rng)
    model = identified(u, noisy(rng, plant(u - 0.9 * u**2)), generations=3, stage2_generations=3).model
    assert any("fail near 'valve' = 0.8" in each and "changes its sign" in each for each in ne.tune(model).cautions)


def test_it_refuses_what_the_verdict_does_not_endorse(rng, model):
    with pytest.raises(ne.InputError, match=r"does not endorse.*follows 'level'"):
        ne.tune(identified(*loop(rng, np.zeros(1000))).model)
    with pytest.raises(ne.InputError, match="carries no verdict"):
        ne.tune(replace(model, verdicts={}))
    u = np.column_stack([steps(rng), steps(rng)])
    idle = identified(u, noisy(rng, plant(u[:, 0])), inputs=["valve", "lamp"]).model
    for options, words in [({"input": "lamp"}, "no lasting effect"), ({}, "Name the input"), ({"peak": 1}, "peak")]:
        with pytest.raises(ne.InputError, match=words):
            ne.tune(idle, **options)


def test_the_command_prints_the_settings_and_draws_the_loop(model, tmp_path):
    model.save(tmp_path / "model.npz")
    done = CliRunner().invoke(
        main, ["tune", str(tmp_path / "model.npz"), "--input", "valve", "--output", "level", "--json"]
    )
    found = json.loads(done.stdout)
    assert (found["kp"], found["ti"], found["td"]) == (ne.tune(model).kp, ne.tune(model).ti, 0)
    assert "direct acting" in done.stderr and (tmp_path / "tuning.png").read_bytes().startswith(b"\x89PNG")
