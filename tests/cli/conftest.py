import signal
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

from neuroevo.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder with `log.csv`, a first-order plant that is sampled every 2 s."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 40), 10)
    y = np.tanh(lfilter([0, 0.3], [1, -0.7], u)) + rng.normal(0, 0.01, 400)
    np.savetxt("log.csv", np.c_[2 * np.arange(400), u, y], "%.5f", ",", header="t,u,y", comments="")
    return tmp_path


@pytest.fixture
def small():
    options = "--recipe thesis --selector random --generations 2 --population 10 --networks 1 --workers 1"
    return [*options.split(), "--space", "units=10:20"]


@pytest.fixture
def run():
    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def identify(run, small):
    """Identify `log.csv` on a small budget."""

    def identify(*more, code=0):
        return run("identify", "log.csv", "--input", 2, "--output", 3, *small, *more, code=code)

    return identify


@pytest.fixture
def start():
    """Start the real program, which is killed after the test."""
    processes = []
    # A shell's background job ignores Ctrl-C, and its children would too.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)

    def start(*arguments):
        command = [sys.executable, "-m", "neuroevo", *arguments]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    signal.signal(signal.SIGINT, inherited)
    for process in processes:
        process.kill()
        process.communicate()
