import json

import numpy as np
import pytest
from scipy.signal import lfilter

import neuroevo as ne
from neuroevo.analysis.arx import fit_arx
from neuroevo.analysis.runs import FreeRun
from neuroevo.analysis.verdict import judge

RNG = np.random.default_rng(0)
U = np.repeat(RNG.uniform(-1, 1, 200), 10)
LINEAR = lfilter([0, 0.3], [1, -0.7], U)
BENT = LINEAR + LINEAR**2
NOISE = RNG.normal(0, 0.02, 2000)
TEST = np.arange(2000) >= 1500


def verdict(y, simulated, u=U, margin=1.0):
    data = ne.Dataset.from_arrays(u, y)
    run = FreeRun(data.test[0], y[TEST, None], simulated[TEST, None], np.full((500, 1), margin))
    return judge(data, {"test": [run]}, fit_arx(data, 0))


@pytest.mark.parametrize(
    ("y", "simulated", "grade", "words"),
    [
        (BENT + NOISE, BENT, "good", "better than a linear model"),
        (LINEAR**2 + 5 * NOISE, LINEAR**2, "rough", "left unexplained"),
        (LINEAR + NOISE, LINEAR, "linear", "No better than a linear model"),
        (LINEAR + NOISE, 0.8 * LINEAR, "linear", "Worse than a linear model"),
        (LINEAR + NOISE, 0 * LINEAR, "useless", "A linear model reaches"),
        (LINEAR + NOISE, np.full(2000, np.inf), "useless", "no better than the mean"),
        (NOISE, 0 * NOISE, "useless", "the data cannot tell"),
        (np.where(TEST, 0.5, LINEAR), LINEAR, "unknown", "hardly moves"),
        (np.where(np.arange(2000) >= 1510, np.nan, LINEAR), LINEAR, "unknown", "Only 10 test rows"),
    ],
)
def test_each_case_gets_its_words(y, simulated, grade, words):
    found = verdict(y, simulated)
    assert found.grade == grade
    assert words in str(found)
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_lead_in_one_stretch_is_not_called_better():
    event = 2.0 * (np.abs(np.arange(2000) - 1725) < 10)
    found = verdict(LINEAR + NOISE + event, 0.95 * LINEAR + event)
    assert found.rmse["model"] < 0.5 * found.rmse["linear"]
    assert found.headline == "Not clearly better than a linear model"


def test_a_perfect_run_proves_nothing_while_the_inputs_rest():
    assert "No input moves" in verdict(BENT, BENT, u=np.where(np.arange(2000) > 1400, 0, U)).reason


def test_the_numbers_are_those_of_the_test_rows():
    found = verdict(BENT + NOISE, BENT, margin=0.01)
    assert found.rmse["model"] == pytest.approx(np.sqrt(np.mean(NOISE[TEST] ** 2)))
    assert found.rmse["mean"] == pytest.approx((BENT + NOISE)[TEST].std())
    assert found.coverage == np.mean(np.abs(NOISE[TEST]) <= 0.01)
    assert "band is too narrow" in found.reason
