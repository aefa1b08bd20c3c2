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


def _row_range(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int | None, ...] | None:
    if text is None:
        return None
    ends = text.split(":")
    if len(ends) != 2 or not all(end.isdecimal() for end in filter(None, ends)):
        raise click.BadParameter("Write it as FIRST:END, such as 1000:5000 or 1000:.")
    return tuple(int(end) if end else None for end in ends)


time_option = click.option(
    "--time", metavar="COL", help="The time column, if the one that is found is wrong. 'none' takes rows as they stand."
)
file_options = together(
    click.option("--separator", metavar="CHAR", help="Between cells: a character, 'tab' or 'space'."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark, '.' or ','."),
    click.option("--encoding", metavar="CODEC", help="Of a text file, such as cp1251."),
    click.option("--header", type=int, metavar="ROW", help="The row of names, from 1; 0 for none."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or by number from 1."),
    click.option("--date-order", metavar="ORDER", help="dmy, mdy or ymd, for dates such as 01/02/03."),
    click.option("--time-format", metavar="CODES", help="How times are spelled, as for strptime: '%j/%Y %Hh%M'."),
    click.option("--time-zone", metavar="NAME", help="Of date-times without an offset, such as Europe/Berlin."),
    click.option("--time-unit", metavar="UNIT", help="Of a numeric time: ns, us, ms, s, min, h or d."),
    click.option("--missing", multiple=True, metavar="CELL", help="What stands for no measurement."),
    click.option("--max-gap", type=float, metavar="SECONDS", help="The longest gap to bridge."),
    click.option(
        "--tag-column", multiple=True, metavar="COL", help="With one reading a row: what names its signal; repeatable."
    ),
    click.option("--value-column", metavar="COL", help="With one reading a row: what holds its value."),
    click.option("--start", metavar="TIME", help="The first time to read: '2024-03-01 06:00', or a number."),
    click.option("--stop", metavar="TIME", help="The last time to read."),
    click.option("--rows", metavar="FIRST:END", callback=_row_range, help="The rows to read, from 0, without END."),
)
"""The fields of `neuroevo.data.options.Options`, which settle what a file leaves open."""
