"""`neuroevo design`."""

import json
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import given
from neuroevo.cli.output import check_writable
from neuroevo.cli.terminal import say


def _by_name(option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    """The text after each name's equals sign. A name may hold one itself."""
    found = {}
    for name, _, value in (text.rpartition("=") for text in texts):
        if name in found:
            raise click.BadParameter(f"{name or 'It'} is given twice. Give it once.")
        found[name] = value
    if "" in found and (len(found) > 1 or not str(option.metavar).startswith("[")):
        raise click.BadParameter(f"Write each as {str(option.metavar).replace('[', '').replace(']', '')}.")
    return found


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is no number. Write one with a decimal point, and no unit.") from None


def _limits(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    ranges = {name: text.split(":") for name, text in _by_name(option, texts).items()}
    if any(len(ends) != 2 or not any(ends) for ends in ranges.values()):
        raise click.BadParameter("Write it as COL=LOW:HIGH, such as valve=20:80.")
    return {name: [_number(end) if end.strip() else None for end in ends] for name, ends in ranges.items()}


def _numbers(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """One number for all, or some by name."""
    numbers = {name: _number(text) for name, text in _by_name(option, texts).items()}
    return numbers.get("", numbers)


def _each(flag: str, metavar: str, help: str) -> Any:
    return click.option(flag, multiple=True, callback=_numbers, metavar=metavar, help=help)


@click.command("design")
@click.argument("model_file", metavar="[MODEL]", required=False)
@click.option(
    "--limit",
    "limits",
    multiple=True,
    required=True,
    callback=_limits,
    metavar="COL=LOW:HIGH",
    help="The range of an input that may move, or of an output's band; repeatable. An output's may lack one end.",
)
@click.option("--rows", type=int, required=True, help="The length of the experiment, in samples.")
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The CSV file to write.")
@_each("--rate", "[COL=]NUMBER", "The fastest change of an input, in its units a second.")
@_each("--hold", "[COL=]SECONDS", "The shortest time for which an input stays at any value.")
@_each("--resolution", "[COL=]STEP", "An input takes only multiples of this, such as 1 for a switch.")
@_each("--start", "COL=VALUE", "Where an input stands now, or an output that integrates.")
@click.option("--time-constant", type=float, metavar="SECONDS", help="The plant's, roughly. Needed without a model.")
@click.option("--sample-time", type=float, metavar="SECONDS", help="Between rows, unless the model has its own.")
@click.option("--optimizer", metavar="NAME", help="The plugin that evolves the inputs (cmaes).")
@click.option("--generations", type=int, help="Its budget for each block of moves (30).")
@click.option("--seed", type=int, help="Another gives another design (0).")
@click.option("--plot", type=click.Path(path_type=Path), help="A file for a figure, such as next.png.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def command(model_file: str | None, out: Path, plot: Path | None, as_json: bool, **options: Any) -> None:
    """Write the experiment to run next, within limits.

    It evolves the inputs on which MODEL is least sure. Without a model, it gives plain multi-level steps. Without a
    sample time, all times are in rows.
    """
    model = ne.load_model(model_file) if model_file else None
    check_writable(out, filter(None, [model_file]))
    if plot:
        check_writable(plot, filter(None, [model_file]), "--plot")
    found = ne.design(model, **given(options))
    if plot:
        plot.parent.mkdir(parents=True, exist_ok=True)
        found.plot(plot)
    found.save(out)
    for line in (*str(found).splitlines(), f"Design: {out}"):
        say(line, as_json)
    if as_json:
        click.echo(json.dumps(found.to_dict() | {"out": str(out)}))
