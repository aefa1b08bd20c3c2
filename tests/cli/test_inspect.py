import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from logs import loop, steps

ROWS = 3000


def lagging(signal, delay, pole):
    return lfilter([0] * delay + [1 - pole], [1, -pole], signal)


def plant(seed=0, decoys=4):
    """The level answers the valve after 4 rows, the pump after 1 and the heater after 10."""
    rng = np.random.default_rng(seed)
    names = ["valve", "pump", "heater", *(f"other{i}" for i in range(decoys))]
    log = pd.DataFrame({name: np.repeat(rng.normal(size=ROWS), rng.integers(5, 60, ROWS))[:ROWS] for name in names})
    level = lagging(log.valve, 4, 0.8) - 0.7 * lagging(log.pump, 1, 0.9) + 0.5 * lagging(log.heater, 10, 0.7)
    log["outflow"] = lagging(level, 1, 0.7) + rng.normal(0, 0.01, ROWS)
    log["level [cm]"] = level + rng.normal(0, 0.02, ROWS)
    return log.set_axis(pd.date_range("2024-05-14", periods=ROWS, freq="2s", name="time")).round(4)


@pytest.fixture
def inspect(run):
    def inspect(log, *options):
        log.to_csv("plant.csv")
        return json.loads(run("inspect", "plant.csv", "--json", *options).stdout)

    return inspect


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_each_column_is_described(run, inspect):
    log = plant().assign(mode="auto", dead=888.8)
    log.iloc[1000:1300, log.columns.get_loc("outflow")] = 0.5
    log["level [cm]"] = log["level [cm]"].mask(np.arange(ROWS) % 10 == 5, "Bad")
    log["lab"] = log.outflow[::30]
    log["valve"] = log.valve[log.valve.diff() != 0]
    found = inspect(log)
    columns = by_name(found["columns"])
    assert (found["rows"], found["sample_time"], found["start"]) == (ROWS, 2, "2024-05-14 00:00:00")
    assert (columns["pump"]["low"], columns["pump"]["high"]) == (log.pump.min(), log.pump.max())
    assert (columns["level [cm]"]["unit"], columns["level [cm]"]["missing"]) == ("cm", pytest.approx(0.1))
    assert (columns["outflow"]["stuck"], columns["dead"]["stuck"], columns["pump"]["stuck"]) == (0.1, 1, 0)
    assert (columns["lab"]["step"], columns["lab"]["missing"]) == (60, 0)
    assert columns["valve"]["on_change"] and "'auto'" in found["unread"]["mode"]
    assert run("inspect", "plant.csv").stdout.startswith("3,000 rows, 2 s apart, over 100 min.")


@pytest.mark.parametrize("seed", range(3))
def test_three_inputs_are_found_among_thirty_with_their_delays(inspect, seed):
    log = plant(seed, decoys=25)
    log["valve feedback"] = log.valve + np.random.default_rng(seed).normal(0, 0.1, ROWS)
    inputs = inspect(log, "--output", "level")["inputs"]
    assert {each["name"]: each["delay"] for each in inputs[:3]} == {"valve": 8, "pump": 2, "heater": 20}
    assert [each["name"] for each in inputs if each["follows"]] == ["outflow"]
    assert by_name(inputs)["valve feedback"]["moves_with"] == "valve"
    assert sum(each["chosen"] for each in inputs) == 3


def test_a_long_file_on_change_gives_the_same_inputs(inspect):
    log = plant()
    rows = pd.concat([log[name][log[name].diff() != 0].to_frame("value").assign(tag=name) for name in log])
    assert {each["name"] for each in inspect(rows, "--output", "level")["inputs"][:3]} == {"valve", "pump", "heater"}


def test_the_valve_of_a_loop_at_a_fixed_set_point_follows_the_level(inspect, rng):
    level, valve, state = np.zeros(ROWS), np.zeros(ROWS), 0.0
    for row in range(ROWS):
        level[row] = state + rng.normal(0, 0.05)
        valve[row] = -0.8 * level[row] - 0.1 * level[:row].sum()
        state = 0.9 * state + 0.2 * valve[row] + rng.normal(0, 0.1)
    found = inspect(plant()[["pump"]].assign(valve=valve, level=level), "--output", "level")
    assert by_name(found["inputs"])["valve"]["follows"] and not by_name(found["inputs"])["pump"]["follows"]


def test_the_valve_of_a_loop_whose_set_point_moves_follows_and_is_chosen(inspect, rng):
    valve, level = loop(rng, steps(rng, ROWS))
    found = by_name(inspect(plant()[["pump"]].assign(valve=valve, level=level), "--output", "level")["inputs"])
    assert [(each["chosen"], each["follows"]) for each in map(found.get, ("valve", "pump"))] == [(1, 1), (0, 0)]


def test_an_input_may_act_within_its_row(inspect):
    found = inspect(plant().assign(flow=lambda log: 2 * log.pump + log.other0), "--output", "flow")
    assert {each["name"]: each["delay"] for each in found["inputs"] if each["chosen"]} == {"pump": 0, "other0": 0}


def test_unrelated_signals_give_no_command(run, inspect):
    log = plant(0).assign(**{"level [cm]": plant(1)["level [cm]"]})
    assert inspect(log, "--output", "level")["command"] is None
    assert "No signal's past tells" in run("inspect", "plant.csv", "--output", "level").stdout


@pytest.mark.parametrize("clock", ["dates", "offsets", "none"])
def test_the_command_fits_the_stretch_in_which_something_happens(run, inspect, small, clock):
    rng = np.random.default_rng(0)
    valve = np.r_[np.zeros(1500), np.repeat(rng.normal(size=30), 20), np.zeros(900)]
    log = plant().assign(valve=valve, **{"level [cm]": lagging(valve, 1, 0.8) + rng.normal(0, 0.01, ROWS)})
    log = log.tz_localize("Asia/Kolkata") if clock == "offsets" else log
    found = inspect(log, "--output", "level", *["--time", "none"] * (clock == "none"))
    rows = run(*shlex.split(found["command"])[1:], *small).stdout.split()[0]
    assert len(found["stretches"]) == 1 and 600 < int(rows) < 800


def test_names_in_the_command_stay_text(run, inspect, small):
    names = {"valve": "$(touch made); `touch made`", "pump": "--it's", "heater": "a\x1b[2Jb"}
    inspect(plant().rename(columns=names))
    printed = run("inspect", "plant.csv", "--output", "level").stdout.splitlines()[-1]
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {printed}"], text=True).splitlines()
    assert not Path("made").exists()
    assert "level" in run(*words[1:], *small).stdout and set(words) > {names["valve"], names["pump"], "4"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.csv", "cannot be opened"),
        ("plant.csv --output levle", "Did you mean"),
        ("plant.csv --output mode", "cannot be read"),
        ("plant.csv --output dead", "is constant"),
        ("plant.csv --start 2030-01-01", "No row"),
    ],
)
def test_bad_input_exits_2(run, arguments, words):
    plant().assign(mode="auto", dead=1).to_csv("plant.csv")
    assert words in run("inspect", *arguments.split(), code=2).stderr
