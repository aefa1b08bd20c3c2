"""What users install runs outside the checkout. The dependencies are borrowed from this environment."""

import csv
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
JOB = "identify stirred-tank --generations 1 --population 10 --time-limit 0.1 --workers 1 --json"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}", "-c", "user.name=t", "-c", "user.email=t@t"]
    run("git", "init", folder)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "--message", "Snapshot")
    return f"git+{folder.as_uri()}"


def environment(tmp_path, *sources):
    """A new environment with `sources`: its folder, its packages, and options to run outside the checkout."""
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # A path in a .pth file is searched last, and its own .pth files, which lead to the checkout, are not read.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(*PIP, "--python", home, "install", *OFFLINE, "--ignore-installed", *sources)
    for compiled in ROOT.glob("neuroevo/**/*.nb[ci]"):  # Numba checks these against the source, and saves time.
        (packages / compiled.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(compiled, packages / compiled.relative_to(ROOT))
    return home, packages, {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_runs_the_main_job(source, tmp_path):
    home, packages, outside = environment(tmp_path, source(tmp_path / "source"))
    installed = {path.name for path in packages.iterdir() if path.suffix not in (".pth", ".dist-info")}
    assert installed == {"neuroevo", "neuroevo_plugins"}
    assert str(packages) in run(home / "bin/python", "-c", "import neuroevo; print(neuroevo)", **outside)
    found = json.loads(run(home / "bin/neuroevo", *JOB.split(), **outside))
    assert found["scores"]["test"]["rmse"] > 0
    assert "<svg" in (tmp_path / found["report"]).read_text("utf-8")


def test_the_example_plugin_installs_and_serves_identify_and_compare(tmp_path):
    home, _, outside = environment(tmp_path, ROOT, ROOT / "plugins/example")
    job = "cubic --recipe thesis --optimizer qiea-b --selector committee --generations 2 --population 6 --networks 1"
    job += " --stage2-population 4 --workers 2"
    found = json.loads(run(home / "bin/neuroevo", "identify", *job.split(), "--json", **outside))
    assert "qiea-b+committee" in found["studies"]["stage2"] and found["scores"]["test"]["fit"] > 0
    run(home / "bin/neuroevo", "compare", *job.split(), "--selector", "random", "--seeds", "1", **outside)
    rows = list(csv.DictReader((tmp_path / "neuroevo-out/comparison.csv").read_text("utf-8").splitlines()))
    assert {row["selector"] for row in rows if not row["error"]} == {"committee", "random"}
    # The exporters' templates must be in the wheel too.
    assert "model.c" in run(home / "bin/neuroevo", "export", found["model"], "--format", "c", **outside)
