import dataclasses

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.signal import lfilter

import neuroevo as ne
import physics
from neuroevo.model.equations.reading import Equations
from physics import PENDULUM, PERIOD, QUICK, TRUE, dataset, edited

LAG = """
[states]
x = [-2, 2]
[parameters]
gain = [0.1, 10]
tau = [0.05, 5]
[derivatives]
x = "(gain * volts - x) / tau"
[outputs]
position = "x"
"""


def fitted(data, text, **options):
    return ne.identify(data, equations=text, **QUICK | options)


def lagged(u, gain=2.0, tau=0.4, start=0.0):
    pole = np.exp(-PERIOD / tau)
    return lfilter([0, gain * (1 - pole)], [1, -pole], u) + start * pole ** np.arange(len(u))


@pytest.fixture
def lag_log(rng):
    u = physics.levels(rng)
    return dataset(u, lagged(u) + rng.normal(0, 0.02, len(u)))


def test_ranges_alone_give_the_parameters_and_the_initial_state(result):
    table = result.parameters
    assert list(table.columns) == ["value", "low", "high"]
    assert table["value"].to_dict() == pytest.approx(TRUE, rel=0.01)
    assert result.initial_states.iloc[0].tolist() == pytest.approx([0.4, -1.0], abs=0.03)
    assert result.scores["test"].rmse < 0.007
    assert result.remarks == []
    assert result.verdicts["position"].endorses
    assert "shows nothing that the equations leave out" in result.verdicts["position"].reason
    ranges = result.stage1.trials[0].distributions
    assert (ranges["gravity"].log, ranges["damping"].log) == (True, False)


def test_under_white_noise_it_agrees_with_scipys_least_squares(lag_log):
    table = fitted(lag_log, LAG).parameters
    u, y = (each[:300, 0] for each in (lag_log.records[0].u, lag_log.records[0].y))
    best = least_squares(lambda p: lagged(u, *p) - y, [1, 1, 0])
    deviations = np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal() * np.mean(best.fun**2))[:2]
    np.testing.assert_allclose(table["value"], best.x[:2], rtol=1e-4)
    np.testing.assert_allclose((table["high"] - table["low"]) / 2, 1.645 * deviations, rtol=0.1)


def test_intervals_and_the_posterior_allow_for_correlated_errors(rng):
    u, pole = physics.levels(rng, 2_000), 0.9
    noise = lfilter([0.05], [1, -pole], rng.standard_normal(len(u)))
    result = fitted(dataset(u, lagged(u) + noise, test=0), LAG, population=2)
    slopes = least_squares(lambda p: lagged(u, *p) - lagged(u), [2, 0.4, 0]).jac
    effects = np.linalg.pinv(slopes)
    covariance = 0.05**2 / (1 - pole**2) * pole ** np.abs(np.subtract.outer(*[np.arange(len(u))] * 2))
    exact = 2 * 1.645 * np.sqrt((effects @ covariance @ effects.T).diagonal()[:2])
    np.testing.assert_allclose(result.parameters["high"] - result.parameters["low"], exact, rtol=0.2)
    low, middle, high = result.posterior.quantile([0.05, 0.5, 0.95]).to_numpy()
    np.testing.assert_allclose(high - low, exact, rtol=0.35)
    assert np.all(np.abs(middle - result.parameters["value"]) < 0.1 * exact)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6])
def test_the_integrator_holds_its_tolerance_against_solve_ivp(tolerance):
    u, y, states = physics.swinging(noise=0)
    held = [
        (f"{name} = {ends}", f"{name} = {TRUE[name]}")
        for name, ends in zip(TRUE, ["[1, 100]", "[0, 10]", "[1, 100]"], strict=True)
    ]
    text = edited(PENDULUM, *held, ("[-1, 1]", "0.4"), ("[-5, 5]", "-1")) + f"[integration]\ntolerance = {tolerance}"
    model = fitted(dataset(u, y), text).model
    (member,) = model.members
    state = member.after(model.input_scaling.apply(u[:1, None]), np.full((1, 1), np.nan))
    state[0, :2] = member.state_scaling.apply(states[0])
    run = model.output_scaling.undo(member.run(state, model.input_scaling.apply(u[1:, None])))
    assert tolerance / 100 < np.sqrt(np.mean((run[:, 0] - y[1:]) ** 2)) / y.std() < tolerance


def test_stiff_equations_take_few_steps(rng):
    text = edited(
        LAG,
        ("[parameters]", "fast = [-1, 1]\n[parameters]"),
        ('gain * volts - x) / tau"', 'gain * fast - x) / tau"\nfast = "1e6 * (volts - fast - fast^3)"'),
    )
    u = physics.levels(rng, 150)
    y = physics.solved(lambda x, u: [(2 * x[1] - x[0]) / 0.4, 1e6 * (u - x[1] - x[1] ** 3)], [0, 0], u, method="LSODA")
    result = fitted(dataset(u, y[:, 0]), text + "[integration]\ntolerance = 1e-3")
    assert result.parameters["value"].tolist() == pytest.approx([2, 0.4], rel=2e-3)
    scheme = result.model.members[0].scheme
    assert scheme.method == "Rosenbrock" and scheme.steps <= 64


def test_an_input_may_move_linearly_between_rows():
    from scipy.signal import lsim

    t = PERIOD * np.arange(300)
    u = np.sin(7 * t) + np.sin(2.3 * t)
    result = fitted(dataset(u, lsim(([2], [0.4, 1]), u, t)[1]), LAG + '[integration]\ninputs = "linear"')
    assert result.parameters["value"].tolist() == pytest.approx([2, 0.4], rel=1e-3)
    assert result.scores["test"].rmse < 1e-3


def test_a_delay_between_rows_is_fitted(rng):
    u = physics.levels(rng)
    fine = np.pad(u.repeat(10), (43, 0), mode="edge")[:-43]
    pole = np.exp(-PERIOD / 10 / 0.4)
    y = lfilter([0, 2 * (1 - pole)], [1, -pole], fine)[::10]
    result = fitted(dataset(u, y), edited(LAG, ("volts", "delay(volts, lag)"), ("tau = ", "lag = [0, 1]\ntau = ")))
    assert result.parameters["value"].to_dict() == pytest.approx({"gain": 2, "lag": 4.3 * PERIOD, "tau": 0.4}, rel=0.01)
    assert result.scores["test"].rmse < 2e-3


def test_discrete_equations_with_two_outputs_gaps_and_a_constant_input(rng):
    u = physics.levels(rng)
    x = lfilter([0, 0.5], [1, -0.8], u + 3)
    y = np.column_stack([x**2 + 0.3 * u, x]) + rng.normal(0, 0.01, (len(u), 2))
    y[rng.random(y.shape) < 0.3] = np.nan
    data = dataset(
        np.column_stack([np.full(len(u), 3), u]), y, inputs=["Bias", "U [V]"], outputs=["square", "Level [m]"]
    )
    text = """[states]\nx = [-5, 5]\n[parameters]\na = [0, 1]\nb = [0.1, 10]\nd = [-1, 1]
        [next]\nx = "a * x + b * (volts + bias)"\n[outputs]\nlevel = "x"\nsquare = "x^2 + d * volts"
        [columns]\nvolts = "U [V]" """
    result = fitted(data, text)
    assert result.parameters["value"].tolist() == pytest.approx([0.8, 0.5, 0.3], abs=0.01)
    assert result.scores["test"].rmse < 0.02


def test_each_record_has_its_own_initial_state(rng):
    starts = np.linspace(-1.5, 1.5, 6)
    inputs = [physics.levels(rng, 80) for _ in starts]
    result = fitted(dataset(inputs, [lagged(u, start=x) for u, x in zip(inputs, starts, strict=True)]), LAG)
    np.testing.assert_allclose(result.initial_states["x"], starts, atol=1e-3)


def test_a_step_test_is_replayed_from_its_fitted_initial_state(rng):
    u = np.repeat([0.0, 1.0], 60)
    y = physics.solved(physics.pendulum, [0.0, 4.0], u)[:, 0] + rng.normal(0, 0.005, len(u))
    result = fitted(dataset(u, y), PENDULUM)
    assert result.data.is_step_test and result.verdicts["position"].fit["model"] > 97


def test_a_parameter_at_its_bound_is_named(lag_log):
    result = fitted(lag_log, edited(LAG, ("[0.1, 10]", "[0.1, 1.9]")))
    assert result.parameters.loc["gain", "value"] == pytest.approx(1.9)
    assert any("'gain' ended at its upper bound, 1.9" in each for each in result.remarks)


def test_parameters_that_the_log_cannot_tell_are_named(lag_log):
    text = edited(LAG, ("gain * volts", "gain * area * volts"), ("tau = ", "area = [0.1, 10]\nspare = [1, 2]\ntau = "))
    result = fitted(lag_log, text)
    tied, unseen = result.remarks
    assert tied.startswith("The log cannot tell 'gain' and 'area' apart")
    assert unseen.startswith("The log says little of 'spare'")
    widths = result.parameters["high"] / result.parameters["low"]
    assert widths["gain"] > 20 and widths["tau"] < 1.05
    samples = result.posterior
    assert (samples["gain"] * samples["area"]).std() < 0.02 and np.log(samples["gain"]).std() > 0.8


def test_a_second_optimum_is_named(rng):
    text = """[states]\na = 0\nb = 0\n[parameters]\nfirst = [0.05, 5]\nsecond = [0.05, 5]
        [derivatives]\na = "(volts - a) / first"\nb = "(a - b) / second"\n[outputs]\nposition = "b" """
    u = physics.levels(rng)
    y = physics.solved(lambda x, u: [(u - x[0]) / 0.2, (x[0] - x[1]) / 0.9], [0, 0], u)[:, 1]
    result = fitted(dataset(u, y + rng.normal(0, 0.005, len(u))), text)
    assert sorted(result.parameters["value"]) == pytest.approx([0.2, 0.9], rel=0.02)
    assert f"fit as well, with first = {result.parameters.loc['second', 'value']:.4g}" in result.remarks[0]


def test_equations_that_cannot_fit_say_so(lag_log):
    result = fitted(lag_log, edited(LAG, ("gain * volts", "-gain * volts")))
    verdict = result.verdicts["position"]
    assert not verdict.endorses and "the equations cannot follow this log" in verdict.headline
    assert "the values may be wrong" in result.remarks[0]


def test_a_blow_up_is_a_bad_score(lag_log):
    text = edited(LAG, ('- x) / tau"', '- x) / tau + growth * (1 + x^2)"'), ("tau = ", "growth = [0, 30]\ntau = "))
    result = fitted(lag_log, text, population=16, generations=2)
    assert np.inf in [trial.value for trial in result.stage1.trials]
    assert result.parameters["value"].tolist() == pytest.approx([2, 0, 0.4], abs=0.03)
    with pytest.raises(ne.InputError, match="blow up"):
        fitted(lag_log, edited(text, ("[0, 30]", "[500, 900]")), population=2)
    with pytest.raises(ne.InputError, match="blow up"):  # An implicit method would damp a fast mode that grows.
        fitted(lag_log, edited(LAG, ("/ tau", "/ -tau"), ("[0.05, 5]", "[1e-6, 1e-5]")), population=2)


def test_a_network_learns_what_is_left_only_where_that_helps(lag_log, rng, tmp_path):
    small = "state-space:order=1,tanh_units=3"
    whole = fitted(lag_log, LAG, family=small)
    assert whole.model.members[0].network is None and "was dropped" in whole.remarks[-1]

    u = physics.levels(rng, 600)
    data = dataset(u, lagged(u + 0.2 * u**2) + rng.normal(0, 0.01, len(u)))
    alone, both = fitted(data, LAG), fitted(data, LAG, family=small)
    assert "the equations leave something out" in alone.verdicts["position"].reason
    assert both.scores["test"].rmse < 0.3 * alone.scores["test"].rmse
    assert both.parameters.equals(alone.parameters)
    both.model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(ne.load_model(tmp_path / "model.npz").simulate(u), both.model.simulate(u))


@pytest.mark.parametrize("optimizer", ["qiea", "tpe", "random"])
def test_any_optimizer_searches(lag_log, optimizer):
    values = fitted(lag_log, LAG, optimizer=optimizer, population=10).parameters["value"]
    assert values.tolist() == pytest.approx([2, 0.4], rel=0.02)


def test_a_study_resumes_and_other_equations_never_get_it(lag_log, tmp_path):
    storage = tmp_path / "studies.db"
    first = fitted(lag_log, LAG, population=4, storage=storage)
    resumed = fitted(lag_log, LAG, population=4, storage=storage, generations=2, workers=2)
    assert resumed.stage1.study_name == first.stage1.study_name and len(resumed.stage1.trials) == 8
    assert resumed.parameters.equals(fitted(lag_log, LAG, population=4, generations=2).parameters)
    other = fitted(lag_log, edited(LAG, ("gain * volts", "gain * volts / 2")), population=4, storage=storage)
    assert other.parameters.loc["gain", "value"] == pytest.approx(4, rel=0.02)


def test_test_rows_change_nothing(lag_log):
    (record,) = lag_log.records
    other = dataclasses.replace(lag_log, records=[ne.Record(record.u, np.vstack([record.y[:300], -record.y[300:]]))])
    assert fitted(other, LAG).parameters.equals(fitted(lag_log, LAG).parameters)


@pytest.mark.parametrize(
    ("pair", "options", "message"),
    [
        (("/ tau", "/ tua"), {}, r"line 8.*'tua' is no state.*Did you mean 'tau'"),
        (("volts", "current"), {}, r"'current' is no state.*inputs are \['volts'\]"),
        (("position =", "level ="), {}, r"line 10.*outputs are \['position'\]"),
        (("volts", "delay(volts, 1e4)"), {}, "the limit is 2,000"),
        (("x", "x"), {"family": "reservoir"}, "cannot stand beside equations"),
        (("x", "x"), {"family": "state-space:depth=3"}, "no option"),
        (("x", "x"), {"space": {"tau": 1}}, "ranges are those in their file"),
    ],
)
def test_equations_that_do_not_suit_the_log_or_the_options_are_refused(lag_log, pair, options, message):
    with pytest.raises(ne.InputError, match=message):
        fitted(lag_log, Equations(edited(LAG, pair)), **options)


def test_the_examples_suit_their_records(data_dir, request):
    examples = request.config.rootpath / "examples"
    result = fitted(ne.load_dataset("cascaded-tanks"), examples / "tanks.toml", generations=2, population=16)
    assert result.scores["test"].rmse < 0.26
    for name in ("emps", "silverbox"):
        ne.search_hyperparameters(
            ne.load_dataset(name), equations=examples / f"{name}.toml", **QUICK | {"population": 2}
        )
