"""`neuroevo filter`."""

from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import assignments, file_options, given
from neuroevo.cli.output import check_writable, write_outputs
from neuroevo.cli.terminal import say_notes
from neuroevo.errors import unknown


@click.command("filter")
@click.argument("model_file", metavar="MODEL")
@click.argument("file")
@click.option("--out", type=click.Path(path_type=Path), help="The CSV file to write, instead of stdout.")
@click.option("--level", type=float, help="The share of rows that the intervals should hold (0.9).")
@click.option(
    "--noise",
    multiple=True,
    callback=assignments,
    metavar="OUTPUT=DEVIATION",
    help="A sensor's known noise. That output's interval is then for its true value, and not for a reading.",
)
@click.option("--particles", type=int, help="Copies of the model to run (100).")
@click.option("--seed", type=int, help="Of the particles' noise (0).")
@click.option("--time", metavar="COL", help="The time column, if it is not named as in the training log.")
@file_options
def command(model_file: str, file: str, out: Path | None, noise: dict[str, Any], **options: Any) -> None:
    """Estimate the outputs from a model and sparse measurements.

    This is a soft sensor. It writes each output, and the ends of its interval, for every row as CSV. The file needs
    all of the model's inputs. Its outputs may be noisy, empty on most rows, or absent.
    """
    import numpy as np

    from neuroevo.filtering import soft_sensor

    if out:
        check_writable(out, (model_file, file))
    model = ne.load_model(model_file)
    for name in noise.keys() - model.outputs:
        raise unknown("output", name, model.outputs)
    settings = given({name: options.pop(name) for name in ("level", "particles", "seed")})
    settings["noise"] = [noise.get(name) for name in model.outputs]
    reading: dict[str, Any] = {"time": model.time, "sample_time": model.sample_time} | given(options)
    log = ne.read_records(file, model.inputs, model.outputs, **reading)
    say_notes(log.notes)
    counts = sum(record.observed.sum(axis=0) for record in log.records)
    if not np.any(counts):
        raise ne.InputError(
            f"{file} has no measurement of {list(model.outputs)}. Name its columns so, or use `neuroevo simulate`."
        )
    runs = [soft_sensor(model, record.u, record.y, **settings) for record in log.records]
    write_outputs(model.outputs, [np.array([run.mean, run.low, run.high]) for run in runs], log, out)
