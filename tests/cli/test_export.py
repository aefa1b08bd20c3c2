import re
from pathlib import Path


def test_it_lists_the_files_that_it_wrote(run, identify):
    identify()
    files = run("export", "neuroevo-out/model.npz", "--format", "c", "--out", "plc", "--name", "oven").stdout.split()
    assert files == ["plc/oven.h", "plc/oven.c"] and "int oven_step(" in Path(files[1]).read_text()
    assert "Did you mean 'fmu'" in run("export", "neuroevo-out/model.npz", "--format", "fmi", code=2).stderr
    assert re.search(r"^exporter +fmu +neuroevo-sysid", run("plugins").stdout, re.MULTILINE)


def test_it_states_the_error_and_the_costs_beside_the_list(run, identify):
    identify()
    shown = run("export", "neuroevo-out/model.npz", "--format", "c:float=32")
    assert len(shown.stdout.split()) == 2
    assert re.search(
        r"(?s)Error against Python in .* at most .*Flash: .*RAM: .*a step: multiplications \d", shown.stderr
    )
