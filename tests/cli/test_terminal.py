import os
import subprocess
import sys
from pathlib import Path

import pytest

from neuroevo import progress

PROGRAM = [sys.executable, "-m", "neuroevo"]


def test_a_name_that_the_code_page_lacks_is_spelled_as_an_escape():
    Path("log.csv").write_text(Path("log.csv").read_text().replace("t,u,y", "t,é,ΔT"), "utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*PROGRAM, "inspect", "log.csv"], capture_output=True, env=environment, check=True)
    assert b"\\u0394T" in done.stdout and "é".encode("cp1252") in done.stdout


def test_it_runs_with_its_streams_closed(identify):
    identify()
    subprocess.run(
        ["sh", "-c", '"$@" >&- 2>&-', "sh", *PROGRAM, "simulate", "neuroevo-out/model.npz", "log.csv"], check=True
    )


@pytest.mark.parametrize("closed", [False, True])
def test_progress_needs_no_stderr(monkeypatch, closed):
    with open(os.devnull, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream if closed else None)
    progress.announce("Waiting.")
    with progress.bar("Stage", 2, shown=True) as bar:
        bar.update()
    assert bar.disable


def test_ctrl_c_while_it_starts_is_no_traceback():
    Path("click.py").write_text("raise KeyboardInterrupt")  # Found first, in the working folder.
    done = subprocess.run([*PROGRAM, "--help"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")
