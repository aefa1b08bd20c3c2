"""The examples in README.md and docs/ run.

A page's blocks run in order, in one namespace and one empty folder, without NEUROEVO_DATA_DIR: all of a ```python
block, and the lines of a ```sh block that start with `neuroevo`. A ```toml block whose first line is a comment with a
file's name is saved as that file. Other blocks, such as ```text, are skipped, and so is one that
follows the line `<!-- not run -->`. Each search is cut to a few generations, whatever its budget.
"""

import dataclasses
import re
import shlex
import sys
import types
from pathlib import Path

import pytest
from click.testing import CliRunner

from neuroevo import registry
from neuroevo.cli import main
from neuroevo.identification import stages

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?( *)```(\w*)\n(.*?)^\2```", re.MULTILINE | re.DOTALL)
GENERATIONS = 4


def blocks(page):
    """The language and the code of each block to run. Blank lines in front keep the page's line numbers."""
    text = page.read_text("utf-8")
    return [
        (found[3], "\n" * text.count("\n", 0, found.start(4)) + re.sub(f"(?m)^{found[2]}", "", found[4]))
        for found in BLOCK.finditer(text)
        if not found[1] and found[3] in ("python", "sh", "toml")
    ]


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if found := re.match(r"(?:\.venv/bin/)?neuroevo (.*?)(?: [>|] .*)?$", line):
            yield shlex.split(found[1], comments=True)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """The namespace of a page, which leaves no plugin or file behind."""
    resolve = stages.resolve

    def hurried(data, options):
        settings = resolve(data, options)
        cut = {name: min(getattr(settings, name), GENERATIONS) for name in ("generations", "stage2_generations")}
        return dataclasses.replace(settings, **cut)

    monkeypatch.setattr(stages, "resolve", hurried)
    monkeypatch.delenv("NEUROEVO_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
    yield vars(sys.modules["example"])
    registry.installed.cache_clear()


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if blocks(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, sandbox):
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), sandbox)
        if language == "toml" and (named := re.match(r"\s*# (\S+\.toml)\n", code)):
            Path(named[1]).write_text(code.lstrip(), "utf-8")
        for arguments in commands(code) if language == "sh" else ():
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"neuroevo {shlex.join(arguments)}\n{result.output}"
