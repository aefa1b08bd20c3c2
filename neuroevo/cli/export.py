"""`neuroevo export`."""

from pathlib import Path

import click

import neuroevo as ne
from neuroevo.cli.options import out_option
from neuroevo.cli.terminal import say


@click.command("export")
@click.argument("model_file", metavar="MODEL")
@click.option("--format", required=True, metavar="NAME", help="c, c:float=32, fmu, casadi, or a plugin's.")
@out_option("the files")
@click.option("--name", default="model", show_default=True, help="Of the files, and of what is in them.")
def command(model_file: str, format: str, out: Path, name: str) -> None:
    """Write a model as C source, an FMU or a CasADi function.

    It lists the files, and says how far C is from Python and what it needs of a processor.
    """
    files = ne.export(ne.load_model(model_file), format, out, name)
    for path in files:
        say(path, err=False)
    for note in files.notes:
        say(note)
