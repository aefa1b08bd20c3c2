"""Options that several commands share."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from neuroevo.text import value_of

DEFAULT_OUT = "neuroevo-out"


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator, in the order of the help."""

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def out_option(files: str) -> Callable[[Any], Any]:
    folder = click.Path(file_okay=False, path_type=Path)
    return click.option("--out", type=folder, default=DEFAULT_OUT, show_default=True, help=f"The folder for {files}.")


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user typed. The defaults of the others are the API's to decide."""
    return {name: value for name, value in options.items() if value not in (None, (), {})}


def assignments(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    """Parse a repeated NAME=VALUE option."""
    pairs = [text.partition("=") for text in texts]
    for name, _, value in pairs:
        if not name or not value:
            raise click.BadParameter(f"Write it as {option.metavar}.")
    return {name: value_of(value) for name, _, value in pairs}


file_options = together(
    click.option("--separator", metavar="CHAR", help="Between cells: a character, 'tab' or 'space'."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark, '.' or ','."),
    click.option("--encoding", metavar="CODEC", help="Of a text file, such as cp1251."),
    click.option("--header", type=int, metavar="ROW", help="The row of names, from 1; 0 for none."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    click.option("--date-order", metavar="ORDER", help="dmy, mdy or ymd, for dates such as 01/02/03."),
    click.option("--time-unit", metavar="UNIT", help="Of a numeric time: ns, us, ms, s, min, h or d."),
    click.option("--missing", multiple=True, metavar="CELL", help="What stands for no measurement."),
    click.option("--max-gap", type=float, metavar="SECONDS", help="The longest gap to bridge."),
)
"""The fields of `neuroevo.data.options.Options`, which settle what a file leaves open."""
