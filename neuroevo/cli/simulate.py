"""`neuroevo simulate`."""

from typing import Any

import click

from neuroevo.cli.recording import Job, recording_options


@click.command("simulate")
@click.option(
    "--bands",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    is_flag=False,
    flag_value=0.9,
    metavar="[LEVEL]",
    help="Add each output's low and high bound, at this level (0.9 if left out).",
)
@recording_options
def command(bands: float | None, **options: Any) -> None:
    """Run a model on a file's inputs, and write its outputs as CSV.

    Columns are found by the names that the model was trained with. A file with another sample time is
    resampled to the model's.
    """
    job = Job(**options)
    job.write(lambda u, _, history: job.model.bands(u, history, bands) if bands else [job.model.simulate(u, history)])
