"""`neuroevo tune`."""

import json
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import given
from neuroevo.cli.output import check_writable
from neuroevo.cli.terminal import say


@click.command("tune")
@click.argument("model_file", metavar="MODEL")
@click.option("--input", metavar="COL", help="What the controller sets, if the model has several inputs.")
@click.option("--output", metavar="COL", help="What it holds, if the model has several outputs.")
@click.option("--controller", type=click.Choice(["pi", "pid"], case_sensitive=False), help="By default, pi.")
@click.option("--peak", type=float, help="The sensitivity peak: 1.2 is gentle, and 2 aggressive (default 1.4).")
@click.option("--plot", type=click.Path(path_type=Path), help="The figure's file. By default, tuning.png beside MODEL.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
def command(model_file: str, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Give PI or PID settings that are robust over a model's intervals and range."""
    tuning = ne.tune(ne.load_model(model_file), **given(options))
    plot = plot or Path(model_file).with_name("tuning.png")
    check_writable(plot, [model_file])
    plot.parent.mkdir(parents=True, exist_ok=True)
    tuning.plot(plot)
    for line in (*str(tuning).splitlines(), f"Plot: {plot}"):
        say(line, as_json)
    if as_json:
        click.echo(json.dumps(tuning.to_dict() | {"plot": str(plot)}))
