import dataclasses

import numpy as np
import pytest

import neuroevo as ne
import plain
from neuroevo.identification.recipes import THESIS

OPTIONS = {
    "recipe": "thesis",
    "generations": 2,
    "population": 20,
    "networks": 2,
    "stage2_generations": 6,
    "stage2_population": 20,
    "space": {"units": 14, "density": 0.4},
    "seed": 3,
    "workers": 1,
    "progress": False,
}
ONCE = OPTIONS | {"stage2_generations": None, "stage2_population": None}
WASHOUT, TRAIN, ESTIMATION = 10, 135, 180


def dataset(u, y):
    return ne.Dataset.from_arrays(u, y, washout=WASHOUT)


@pytest.fixture(scope="module")
def signals():
    return plain.plant(np.random.default_rng(0), 240, 2, 2)


@pytest.fixture(scope="module")
def stage1(signals):
    return ne.search_hyperparameters(dataset(*signals), **OPTIONS)


@pytest.fixture(scope="module")
def problem(stage1):
    return ne.Problem(stage1.data, THESIS.scoring)


@pytest.fixture(scope="module")
def networks(stage1, problem):
    """The ten networks that a selector draws."""
    return [problem.draw(stage1.hyperparameters, np.random.default_rng([3, 0, i])) for i in range(10)]


def validation_rmse(member, signals):
    return plain.thesis_rmse(member, *(signal[:ESTIMATION] for signal in signals), WASHOUT, TRAIN)


def separation(member, u, y):
    """Eq. 78, by comparing every pair of training patterns."""
    start = plain.run(member, u[:WASHOUT], y[:WASHOUT])[-1]
    patterns, states = np.hstack([u[WASHOUT:TRAIN], y[WASHOUT - 1 : TRAIN - 1]]), []
    for pattern in patterns:
        start[member.fed_back] = pattern[member.inputs :]
        states.append(plain.step(member, start, pattern[: member.inputs])[: member.units])
    distances = np.linalg.norm(patterns[:, None] - patterns, axis=2) + np.diag([np.inf] * len(patterns))
    return sum(abs(distances[i, j] - np.linalg.norm(states[i] - states[j])) for i, j in enumerate(distances.argmin(1)))


def test_random_keeps_the_lowest_validation_error_of_ten(stage1, networks, signals):
    result, errors = ne.select_reservoir(stage1, "random"), [validation_rmse(n, signals) for n in networks]
    assert [trial.value for trial in result.stage2.trials] == pytest.approx(errors, 1e-6)
    np.testing.assert_array_equal(result.model.members[0].weights, networks[np.argmin(errors)].weights)
    assert result.scores["validation"].rmse == pytest.approx(min(errors), 1e-6)


def test_srg_sees_the_same_ten_networks_as_random(stage1):
    random, srg = (ne.select_reservoir(stage1, name).stage2.trials for name in ("random", "srg"))
    assert [trial.value for trial in srg] == [trial.value for trial in random]
    assert len({trial.value for trial in srg}) == 10


@pytest.mark.parametrize("repeats", [False, True])
def test_srg_keeps_the_lowest_coefficient(signals, repeats):
    u, y = (signal.copy() for signal in signals)
    if repeats:
        u[60:90], y[60:90] = np.tile(u[60:63], (10, 1)), np.tile(y[60:63], (10, 1))  # One value would be frozen.
    data = dataset(u, y)
    result, problem = ne.identify(data, selector="srg", **ONCE), ne.Problem(data, THESIS.scoring)
    networks = [problem.draw(result.hyperparameters, np.random.default_rng([3, 0, i])) for i in range(10)]
    expected = [separation(n, problem.input_scaling.apply(u), problem.output_scaling.apply(y)) for n in networks]
    assert [trial.user_attrs["srg"] for trial in result.stage2.trials] == pytest.approx(expected, 1e-10)
    np.testing.assert_array_equal(result.model.members[0].weights, networks[np.argmin(expected)].weights)


@pytest.mark.parametrize("optimizer", ["qiea", "cmaes"])
def test_optimize_changes_only_the_connections_and_keeps_the_radius(stage1, networks, signals, optimizer):
    result = ne.select_reservoir(stage1, "optimize", stage2_optimizer=optimizer)
    (member,) = result.model.members
    (recurrent, external), (drawn, drawn_external) = (np.hsplit(m.weights, [14]) for m in (member, networks[0]))
    np.testing.assert_array_equal(recurrent != 0, drawn != 0)
    np.testing.assert_array_equal(external, drawn_external)
    assert plain.radius(recurrent) == pytest.approx(stage1.hyperparameters["spectral_radius"], 1e-10)
    assert validation_rmse(member, signals) == pytest.approx(result.stage2.best_value, 1e-6)
    assert result.stage2.best_value < validation_rmse(networks[0], signals)


def test_optimize_copes_with_a_network_that_has_no_connection(stage1):
    options = OPTIONS | {"space": {"units": 2, "density": 1e-6}}
    assert np.isfinite(ne.identify(stage1.data, selector="optimize", **options).scores["test"].rmse)


@pytest.mark.parametrize("selector", ["random", "srg", "optimize"])
def test_the_test_rows_change_nothing_in_the_model(stage1, signals, selector, tmp_path):
    u, y = (signal.copy() for signal in signals)
    u[ESTIMATION:], y[ESTIMATION:] = -9 * u[ESTIMATION:], 1_000 + y[ESTIMATION:][::-1]
    results = {
        "a": ne.select_reservoir(stage1, selector),
        "b": ne.identify(dataset(u, y), selector=selector, **(OPTIONS if selector == "optimize" else ONCE)),
    }
    for name, result in results.items():
        # Those depend on the verdict on the test rows.
        dataclasses.replace(result.model, verdicts={}, process={}).save(tmp_path / name)
    with np.load(tmp_path / "a") as a, np.load(tmp_path / "b") as b:
        np.testing.assert_equal(dict(a), dict(b))
