"""`neuroevo filter`."""

from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import assignments, given
from neuroevo.cli.recording import Job, recording_options
from neuroevo.errors import unknown


@click.command("filter")
@click.option("--level", type=float, help="The share of rows that the intervals should hold (0.9).")
@click.option(
    "--noise",
    multiple=True,
    callback=assignments,
    metavar="OUTPUT=DEVIATION",
    help="A sensor's known noise. That output's interval is then for its true value, and not for a reading.",
)
@click.option("--particles", type=int, help="Copies of the model to run (100, or 1,000 for equations).")
@click.option("--seed", type=int, help="Of the particles' noise (0).")
@recording_options
def command(noise: dict[str, Any], **options: Any) -> None:
    """Estimate the outputs from a model and sparse measurements.

    This is a soft sensor. It writes each output, and the ends of its interval, for every row as CSV. The file needs
    all of the model's inputs. Its outputs may be noisy, empty on most rows, or absent. A model from your own
    equations also gets each of its states estimated.
    """
    from neuroevo.filtering import hidden, soft_sensor
    from neuroevo.model.equations.dynamics import equations_of

    settings = given({name: options.pop(name) for name in ("level", "particles", "seed")})
    job = Job(measured=True, **options)
    outputs = job.model.outputs
    for name in noise.keys() - outputs:
        raise unknown("output", name, outputs)
    if not any(record.observed.any() for record in job.log.records):
        raise ne.InputError(
            f"{job.source} has no measurement of {list(outputs)}. Name its columns so, or use `neuroevo simulate`."
        )

    equations = equations_of(job.model.members)
    estimate: Any = hidden.estimate_states if equations else soft_sensor

    def estimates(u: Any, y: Any, history: Any) -> list[Any]:
        found = estimate(job.model, u, y, history, noise=[noise.get(name) for name in outputs], **settings)
        return [found.mean, found.low, found.high]

    job.write(estimates, hidden.state_names(equations, outputs) if equations else ())
