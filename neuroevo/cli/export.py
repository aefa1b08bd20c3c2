"""`neuroevo export`."""

from pathlib import Path

import click

import neuroevo as ne
from neuroevo.cli.options import out_option
from neuroevo.cli.terminal import say


@click.command("export")
@click.argument("model_file", metavar="MODEL")
@click.option("--format", required=True, metavar="NAME", help="c, fmu, or another that `neuroevo plugins` lists.")
@out_option("the files")
@click.option("--name", default="model", show_default=True, help="Of the files, and of what is in them.")
def command(model_file: str, format: str, out: Path, name: str) -> None:
    """Write a model as C source or as an FMU, and list the files."""
    for path in ne.export(ne.load_model(model_file), format, out, name):
        say(path, err=False)
