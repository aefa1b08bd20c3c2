"""`neuroevo simulate`."""

from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import file_options, given
from neuroevo.cli.output import check_writable, write_outputs
from neuroevo.cli.terminal import say_notes


@click.command("simulate")
@click.argument("model_file", metavar="MODEL")
@click.argument("file")
@click.option("--out", type=click.Path(path_type=Path), help="The CSV file to write, instead of stdout.")
@click.option(
    "--history",
    type=click.IntRange(0),
    default=0,
    metavar="ROWS",
    help="Let the measured outputs of this many first rows set the state. By default it starts at rest.",
)
@click.option(
    "--bands",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    is_flag=False,
    flag_value=0.9,
    metavar="[LEVEL]",
    help="Add each output's low and high bound, at this level (0.9 if left out).",
)
@click.option("--time", metavar="COL", help="The time column, if it is not named as in the training log.")
@file_options
def command(model_file: str, file: str, out: Path | None, history: int, bands: float | None, **options: Any) -> None:
    """Run a model on a file's inputs, and write its outputs as CSV.

    Columns are found by the names that the model was trained with. A file with another sample time is
    resampled to the model's.
    """
    import numpy as np

    if out:
        check_writable(out, (model_file, file))
    model = ne.load_model(model_file)
    reading: dict[str, Any] = {"time": model.time, "sample_time": model.sample_time} | given(options)
    log = ne.read_records(file, model.inputs, model.outputs if history else None, **reading)
    say_notes(log.notes)
    _check_history(log, history, file)
    runs = []
    for record in log.records:
        u, past = record.u[history:], (record.u[:history], record.y[:history]) if history else None
        runs.append(np.array(model.bands(u, past, bands) if bands else [model.simulate(u, past)]))
    write_outputs(model.outputs, runs, log, out)


def _check_history(log: "ne.Recording", rows: int, file: str) -> None:
    for record in log.records if rows else ():
        if len(record.u) <= rows:
            raise ne.InputError(
                f"--history {rows} leaves no row to simulate in a stretch of {len(record.u):,}. Lower it."
            )
        if not record.observed[:rows].any():
            raise ne.InputError(
                f"--history needs measured outputs, and {file} has none in its first {rows:,} rows. "
                "Add the model's output columns, or leave the option out."
            )
