"""`family=`: any optimizer searches any families, and the model says what it is."""

import inspect

import numpy as np
import pytest
from scipy import signal

import neuroevo as ne
from neuroevo import registry
from neuroevo.identification.settings import OPTIONS

SMALL = {"generations": 2, "population": 4, "workers": 1, "progress": False}
BOTH = {"family": ["linear", "reservoir"], "space": {"units": (8, 12)}}
POLES, GAIN = (0.8, 0.5), 2.0


def plant(dead_time=1, rows=600):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, rows // 4).repeat(4)
    denominator = np.poly(POLES)
    y = signal.lfilter([0] * dead_time + [GAIN * denominator.sum()], denominator, u)
    return ne.Dataset.from_arrays(u, y + rng.normal(0, 0.01, rows), sample_time=2.0)


def outcome(result):
    trials = [(trial.params, trial.value) for trial in result.stage1.trials + result.stage2.trials]
    return trials, result.model.simulate(np.linspace(-0.5, 0.5, 20)).tolist()


def test_linear_gives_one_small_model_with_the_poles_and_the_gain_of_the_plant(tmp_path):
    result = ne.identify(plant(), family="linear:order=2", **SMALL)
    result.model.save(tmp_path / "model.npz")
    model = ne.load_model(tmp_path / "model.npz")
    assert [(each.family, each.order) for each in model.members] == [("linear", 2)]
    system = model.linearize(order=2)
    assert isinstance(system, signal.StateSpace)
    np.testing.assert_allclose(sorted(np.linalg.eigvals(system.A)), sorted(POLES), atol=0.03)
    assert signal.dstep(system, n=200)[1][0][-1, 0] == pytest.approx(GAIN, rel=0.01)
    assert "linear: 100% of y; 1 member, order 2, " in model.describe()

    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "linear: 100% of y" in page
    assert "spectral_radius" not in page


def test_a_dead_time_is_one_line_in_front_of_the_members():
    model = ne.identify(plant(dead_time=40, rows=1_200), family="linear:order=2", **SMALL).model
    longest = max(rows for _, rows in model.delays)
    assert 36 <= longest <= 40
    assert all(member.units < 10 for member in model.members)
    assert f"u {longest} rows ({2 * longest} s)" in model.describe()
    response = model.simulate(np.r_[np.zeros(10), np.full(100, 0.5)])[10:, 0]
    assert np.abs(response[:38]).max() < 0.05
    assert response[-1] == pytest.approx(GAIN / 2, rel=0.03)


def test_a_trial_holds_the_genes_of_its_own_family():
    result = ne.identify(plant(), family=["state-space:order=3,steps=4", "reservoir:units=[8,12]"], **SMALL)
    assert len(result.stage1.trials) == 2 * 2 * 4
    for trial in result.stage1.trials:
        family = trial.params["family"]
        assert {name.partition(".")[0] for name in trial.params} == {"family", family}
        assert (
            trial.params["state-space.order"] == 3 if family == "state-space" else trial.params["reservoir.units"] < 13
        )
    assert result.scores["test"].fit > 95


def test_the_default_selector_records_its_candidates_genes():
    trials = ne.identify(plant(), stage2_generations=2, space={"units": (8, 12)}, **SMALL).stage2.trials
    genes = {"linear": "order", "state-space": "tanh_units", "reservoir": "units", "process": "generation"}
    genes["hammerstein-wiener"] = "curve"
    assert {trial.params["family"] for trial in trials} == set(genes)
    assert all(genes[trial.params["family"]] in trial.params for trial in trials)


@pytest.mark.parametrize("optimizer", [name for name in registry.names("optimizer") if name != "tpe"])
def test_every_optimizer_resumes_exactly(optimizer, database):
    options = SMALL | BOTH | {"optimizer": optimizer, "population": 6}
    ne.identify(plant(rows=200), storage=database, **options | {"generations": 1})
    resumed = ne.identify(plant(rows=200), storage=database, **options | {"workers": 2})
    assert outcome(resumed) == outcome(ne.identify(plant(rows=200), **options))


def test_a_sampler_goes_on_from_each_familys_own_trials(database):
    options = SMALL | BOTH | {"optimizer": "tpe", "storage": database}
    ne.identify(plant(rows=200), **options | {"generations": 1})
    trials = ne.identify(plant(rows=200), **options).stage1.trials
    assert [trial.params["family"] for trial in trials] == 2 * (4 * ["linear"] + 4 * ["reservoir"])


def test_the_thesis_recipe_is_the_reservoir_family():
    options = SMALL | {"recipe": "thesis", "selector": "random", "networks": 1, "space": {"units": (8, 12)}}
    named = ne.identify(plant(), family="reservoir", **options)
    assert named.stage2.study_name == ne.identify(plant(), **options).stage2.study_name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "lineal"}, "Did you mean 'linear'"),
        ({"family": 3}, "no family 3"),
        ({"family": "linear:ordre=2"}, "Did you mean 'order'"),
        ({"family": "linear:order=0"}, "range of 'order'"),
        ({"family": "linear:order=2.5"}, "whole numbers"),
        ({"family": ["linear", "linear:order=2"]}, "given twice"),
        ({"family": "linear", "space": {"units": 20}}, "no parameter of 'linear' called 'units'"),
        ({"family": "linear", "selector": "srg"}, "goes on from a reservoir"),
        ({"stage2_optimizer": "qiea"}, "stage2_optimizer has no effect"),
        ({"family": "linear", "stage2_optimizer_options": {"sigma": 1}}, "has no effect"),
        ({"selector": "srg:candidates=0"}, "candidates must be"),
        ({"famly": "linear"}, "Did you mean 'family'"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(options, message, evaluations):
    with pytest.raises(ne.InputError, match=message):
        ne.identify(plant(), **options)
    assert not evaluations


def test_the_signature_names_every_option():
    assert set(inspect.signature(ne.identify).parameters) == {"data", *OPTIONS, "misspelt"}


def test_compare_takes_each_family_as_a_method():
    families = ["linear", ["linear", "reservoir:units=8"]]
    found = ne.compare(plant(rows=200), families=families, seeds=1, **SMALL | {"generations": 1})
    assert list(found.runs["family"]) == ["linear", "linear+reservoir:units=8"]
    assert list(found.runs["stage1_evaluations"]) == [4, 8]
    assert found.runs["method"].is_unique
    assert (found.runs["test_fit"] > 90).all()
    assert found.figures()


def test_the_linear_baseline_is_handed_over_as_a_model(tmp_path):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, (500, 2))
    y = np.column_stack(
        [signal.lfilter([0] * 9 + [1], [1, -0.7], u[:, 0]), signal.lfilter([0, 2], [1, -1, 0.5], u[:, 1])]
    )
    data = ne.Dataset.from_arrays(u, 5 + y + rng.normal(0, 0.01, y.shape))
    result = ne.identify(data, family="reservoir:units=8", **SMALL)
    result.linear_model.save(tmp_path / "linear.npz")
    model, (record,), (test,) = ne.load_model(tmp_path / "linear.npz"), data.records, data.test
    errors = model.simulate(u[test.rows], (u[test.history], record.y[test.history])) - record.y[test.rows]
    judged = [verdict.rmse["linear"] for verdict in result.verdicts.values()]
    np.testing.assert_allclose(np.sqrt(np.mean(errors**2, axis=0)), judged, rtol=1e-8)
    system = model.linearize()
    gains = system.C @ np.linalg.solve(np.eye(len(system.A)) - system.A, system.B) + system.D
    np.testing.assert_allclose(gains, np.diag([1 / 0.3, 2 / 0.5]), atol=0.05)


@pytest.mark.parametrize(("curve", "needed"), [(np.positive, 0), (np.square, 1)])
def test_beside_process_another_family_gets_a_share_only_by_a_clear_lead(curve, needed):
    rng = np.random.default_rng(0)
    u = rng.uniform(-1, 1, 150).repeat(5)
    y = signal.lfilter([0, 0.4], [1, -0.8], u + 0.7 * curve(u)) + rng.normal(0, 0.02, len(u))
    data = ne.Dataset.from_arrays(u, y)
    options = {"family": ["process:order=1", "state-space:order=1,tanh_units=4,steps=20"], **SMALL, "generations": 1}
    result = ne.identify(data, **options)
    assert {trial.user_attrs["family"] for trial in result.stage2.trials} == {"process", "state-space"}
    shares = zip(result.model.members, result.model.shares[:, 0], strict=True)
    assert sum(share for member, share in shares if member.family != "process") == pytest.approx(needed, abs=0.1)
    assert result.scores["test"].fit > 85


def test_the_process_numbers_keep_to_the_form_of_any_family(plugin):
    class Lags(registry.find("family", "process")):
        def __init__(self):
            super().__init__(order=1)

    plugin("family", Lags)
    structures = [
        ne.identify(plant(), family=family, **SMALL).process["y", "u"].structure for family in ("process", "mine")
    ]
    assert [each.partition(",")[0] for each in structures] == ["second order", "first order"]
