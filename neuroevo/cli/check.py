"""`neuroevo check`."""

import json
import warnings
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import file_options, given, time_option
from neuroevo.cli.output import check_writable
from neuroevo.cli.recording import column_option, renamings
from neuroevo.cli.terminal import say, say_notes

NO_LONGER_FITS = 3


@click.command("check")
@click.argument("model_file", metavar="MODEL")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--report", type=click.Path(path_type=Path), help="The HTML file. By default, check.html beside MODEL.")
@click.option("--no-report", is_flag=True, help="Write no file.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--keep-readings", is_flag=True, help="Judge outliers and a frozen sensor too.")
@column_option
@time_option
@file_options
def command(
    model_file: str,
    files: tuple[str, ...],
    report: Path | None,
    no_report: bool,
    as_json: bool,
    columns: tuple[str, ...],
    **options: Any,
) -> None:
    """Say whether a model still fits a new log, and if not, why and from when.

    It tells a changed plant from a shifted sensor and from inputs outside the valid range. The exit code is 3 if the
    model no longer fits, and 0 if it does or if the log cannot tell.
    """
    model = ne.load_model(model_file)
    report = None if no_report else report or Path(model_file).with_name("check.html")
    if report:
        check_writable(report, (model_file, *files), "--report")
    with warnings.catch_warnings(action="ignore", category=ne.NeuroevoWarning):  # They are among the cautions.
        found = ne.check(model, files, columns=renamings(columns, model), **given(options))
    say_notes(found.notes)
    for name, finding in found.outputs.items():
        say(f"{name}: {finding}", as_json)
    for caution in found.cautions:
        say(f"Caution: {caution}", as_json)
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        found.report(report)
        say(f"Report: {report}", as_json)
    if as_json:
        click.echo(json.dumps(found.to_dict() | {"report": report and str(report)}))
    if found.fits is False:
        raise click.exceptions.Exit(NO_LONGER_FITS)
