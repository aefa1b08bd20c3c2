import os
import subprocess
import sys

import pytest

FILES = {
    "__init__.py": "",
    "constants.py": "GAIN = 2",
    "inner.py": "import numba\nfrom .constants import GAIN\n@numba.njit\ndef scaled(x): return GAIN * x",
    "outer.py": "from neuroevo.numerics.compiling import cached\nfrom kit import inner\n"
    "@cached()\ndef kernel(x): return inner.scaled(x)",
}


@pytest.fixture
def kit(tmp_path):
    (tmp_path / "kit").mkdir()
    for name, text in FILES.items():
        (tmp_path / "kit" / name).write_text(text)
    return tmp_path / "kit"


def call(kit, **environment):
    command = [sys.executable, "-B", "-c", "from kit.outer import kernel; print(kernel(1))"]
    done = subprocess.run(command, cwd=kit.parent, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return int(done.stdout), done.stderr


def test_machine_code_is_kept_until_a_file_that_it_reaches_changes(kit):
    assert "Compiling" in call(kit)[1]
    assert call(kit) == (2, "")
    (kit / "constants.py").write_text("GAIN = 3")
    assert call(kit)[0] == 3


def test_machine_code_for_a_class_that_is_gone_is_compiled_anew(kit):
    source = (
        "import collections\nfrom neuroevo.numerics.compiling import cached\n"
        "Old = collections.namedtuple('Old', 'x')\n@cached()\ndef first(pair): return pair.x\n"
        "def kernel(x): return first(Old(x))"
    )
    for name in ("Old", "Renamed"):
        (kit / "outer.py").write_text(source.replace("Old", name))
        assert call(kit)[0] == 1


def test_it_runs_where_no_cache_can_be_written(kit):
    blocked = kit / "__pycache__"
    blocked.write_text("A file in a folder's place stops root too.")
    value, said = call(kit, HOME=str(blocked), XDG_CACHE_HOME=str(blocked), NUMBA_CACHE_DIR="")
    assert value == 2 and "NUMBA_CACHE_DIR" in said
