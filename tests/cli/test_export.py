import re
from pathlib import Path


def test_it_lists_the_files_that_it_wrote(run, identify):
    identify()
    files = run("export", "neuroevo-out/model.npz", "--format", "c", "--out", "plc", "--name", "oven").stdout.split()
    assert files == ["plc/oven.h", "plc/oven.c"] and "void oven_step(" in Path(files[1]).read_text()
    assert "Did you mean 'fmu'" in run("export", "neuroevo-out/model.npz", "--format", "fmi", code=2).stderr
    assert re.search(r"^exporter +fmu +neuroevo-sysid", run("plugins").stdout, re.MULTILINE)
