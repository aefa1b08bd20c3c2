import shutil
from pathlib import Path

import pandas as pd

import neuroevo as ne

GRID = """
recipes = ["thesis"]
selectors = ["random", "srg"]
seeds = [3, 5]
generations = 2
population = 4
networks = 1
workers = 1
space = { units = [10, 20] }
datasets = [{ path = "log.csv", inputs = "u", outputs = "y" }]
"""


def test_files_and_names_then_a_report_without_the_data(run, small):
    methods = ["--optimizer", "qiea", "--optimizer", "cmaes", "--optimizer-option", "cmaes.sigma=0.2", "--seeds", 1]
    shown = run("compare", "log.csv", "duffing", "--input", "u", "--output", "y", *small, *methods, "--progress")
    assert "thesis cmaes+random" in shown.stdout
    assert "8/8" in shown.stderr
    assert "Stage" not in shown.stderr
    table = pd.read_csv("neuroevo-out/comparison.csv")
    assert table["dataset"].tolist() == ["log", "log", "duffing", "duffing"]
    for name in ("log.csv", "neuroevo-out/comparison.csv", "neuroevo-out/comparison.html"):
        Path(name).unlink()
    run("compare")
    assert sorted(pd.read_csv("neuroevo-out/comparison.csv")["test_rmse"]) == sorted(table["test_rmse"])
    assert "Friedman" in Path("neuroevo-out/comparison.html").read_text()


def test_two_settings_of_one_optimizer_on_two_files_of_one_name(run, small):
    Path("old").mkdir()
    pd.read_csv("log.csv")[50:].to_csv("old/log.csv", index=False)
    methods = ["--optimizer", "qiea:crossover=0.1", "--optimizer", "qiea:crossover=0.9", "--seeds", "4,"]
    run("compare", "log.csv", "old/log.csv", "--input", "u", "--output", "y", *small, *methods)
    table = pd.read_csv("neuroevo-out/comparison.csv")
    assert set(table["dataset"]) == {"log.csv", "old/log.csv"} and set(table["seed"]) == {4}
    assert table["method"].nunique() == 2 and not table["aside"].any()
    assert "give it as --out" in run("compare", "neuroevo-out", code=2).stderr


def test_a_toml_file_whose_options_the_command_line_overrides(run):
    Path("grids").mkdir()
    shutil.move("log.csv", "grids")
    Path("grids/grid.toml").write_text(GRID)
    run("compare", "grids/grid.toml", "--generations", 3, "--out", "out")
    table = pd.read_csv("out/comparison.csv")
    assert table[["seed", "stage1_evaluations"]].to_numpy().tolist() == [[3, 12], [3, 12], [5, 12], [5, 12]]
    assert ne.compare("grids/grid.toml", seeds=[5]).runs["stage1_evaluations"].tolist() == [8, 8]


def test_it_fails_only_if_every_run_does(run, small, monkeypatch):
    monkeypatch.setattr(ne.Problem, "score", lambda *_: 1 / 0)
    shown = run("compare", "duffing", *small, "--seeds", 1, code=1)
    assert "Failed: duffing, thesis qiea+random, seed 0: ZeroDivisionError" in shown.stderr
    assert pd.read_csv("neuroevo-out/comparison.csv")["test_rmse"].isna().all()


def test_bad_input_leaves_nothing(run):
    Path("grid.toml").write_text("seeds = 2")
    Path("broken.toml").write_text("seeds = [")
    for arguments, message in {
        "": "no database",
        "--seeds 2": "nothing runs",
        "duffing --input u": "options for files",
        "grid.toml": "names no datasets",
        "broken.toml": "Cannot read the grid",
        "grid.toml duffing": "only SOURCE",
        "duffing --selector srgg": "Did you mean",
        "duffing --optimizer-option qiea=1 --optimizer-option qiea.quantum=2": "OPTIMIZER.NAME",
    }.items():
        assert message in run("compare", *arguments.split(), code=2).stderr
    assert not Path("neuroevo-out").exists()
