"""Files that released versions wrote. Every later version must open them whole, so never write them anew.

v1 was written by `neuroevo identify log.csv --input u --output y` with the options of `CALLS`, the last of which left
model.npz. expected.json has what that version read back. v2 has a model of format 2, from the same log.
v3 has two of format 3: a network with each kind of unit, and one from equations.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest

import neuroevo as ne

V1 = Path(__file__).parent / "v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())
SMALL = {"space": {"units": (4, 6)}, "generations": 2, "population": 3, "stage2_generations": 2, "stage2_population": 2}
CALLS = [SMALL | {"recipe": "thesis", "networks": 1}, SMALL]


@pytest.fixture
def storage(tmp_path):
    return f"sqlite:///{shutil.copy(V1 / 'studies.db', tmp_path)}"


def log():
    return ne.read(V1 / "log.csv", inputs=["u"], outputs=["y"])


def trials(study):
    return [[trial.value, trial.params] for trial in study.trials]


def test_the_model_opens_whole():
    model, record = ne.load_model(V1 / "model.npz"), log().records[0]
    assert (model.inputs, model.outputs) == (("u",), ("y",))
    bands = model.bands(record.u[-10:], (record.u[:-10], record.y[:-10]))
    np.testing.assert_allclose(np.array(bands)[:, :, 0], EXPECTED["bands"], atol=1e-9)


def test_a_model_of_format_2_opens_whole():
    folder, record = V1.with_name("v2"), log().records[0]
    model, expected = ne.load_model(folder / "model.npz"), json.loads((folder / "expected.json").read_text())
    bands = model.bands(record.u[-10:], (record.u[:-10], record.y[:-10]))
    np.testing.assert_allclose(np.array(bands)[:, :, 0], expected["bands"], atol=1e-9)
    np.testing.assert_allclose(model.predict(record.u, record.y)[-10:, 0], expected["predicted"], atol=1e-9)
    stored = {"verdict": model.verdicts["y"].to_dict(), "process": model.process["y", "u"].to_dict()}
    assert json.loads(json.dumps(stored)) == {key: expected[key] for key in stored}


@pytest.mark.parametrize("name", ["network", "equations"])
def test_a_model_of_format_3_opens_whole(name):
    folder, record = V1.with_name("v3"), log().records[0]
    model, expected = ne.load_model(folder / f"{name}.npz"), json.loads((folder / "expected.json").read_text())[name]
    bands = model.bands(record.u[-10:], (record.u[:-10], record.y[:-10]))
    np.testing.assert_allclose(np.array(bands)[:, :, 0], expected["bands"], atol=1e-6)
    stored = {"verdict": model.verdicts["y"].to_dict(), "usual_errors": model.usual_errors.tolist()}
    assert json.loads(json.dumps(stored)) == {key: expected[key] for key in stored}
    assert [member.structure() for member in model.members] == expected["members"]


def test_the_studies_and_their_runs_open_whole(storage):
    assert sorted(ne.compare(storage=storage).runs["test_rmse"]) == EXPECTED["test_rmse"]
    names = optuna.get_all_study_names(storage)
    assert {name: trials(optuna.load_study(study_name=name, storage=storage)) for name in names} == EXPECTED["studies"]


@pytest.mark.parametrize("call", CALLS)
def test_a_stored_search_goes_on_or_is_left_whole_if_its_algorithm_has_changed(storage, call):
    result = ne.identify(log(), storage=storage, **call)
    longer = ne.identify(log(), storage=storage, **call | {"stage2_generations": 3}).stage2
    if result.settings.recipe.version == 1 and not result.settings.code:
        assert pytest.approx(result.scores["test"].rmse, rel=1e-6) in EXPECTED["test_rmse"]
        assert len(longer.trials) > len(EXPECTED["studies"][longer.study_name])
    else:
        assert longer.study_name not in EXPECTED["studies"]
    for name, stored in EXPECTED["studies"].items():
        assert trials(optuna.load_study(study_name=name, storage=storage))[: len(stored)] == stored
