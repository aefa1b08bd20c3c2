"""`neuroevo identify`."""

import itertools
import json
import shlex
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.cli.options import given, out_option
from neuroevo.cli.output import check_writable, making_room
from neuroevo.cli.searching import DATA, budget_options, cluster, data_options, load_data
from neuroevo.cli.terminal import say, say_notes, say_table
from neuroevo.text import number, percent, without_passwords

DOUBT = "The result is wrong if"


class _Recorded(click.Command):
    """A command that keeps its arguments as they were typed, for the report."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = shlex.join(["neuroevo", "identify", *map(without_passwords, args)])
        return super().parse_args(ctx, args)


@click.command("identify", cls=_Recorded)
@click.argument("source", nargs=-1, required=True)
@out_option("studies.db, model.npz and report.html")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@data_options
@click.option("--recipe", metavar="NAME", help="auto or thesis.")
@click.option("--family", multiple=True, metavar="NAME", help="Such as linear, or state-space:order=4; repeatable.")
@click.option("--equations", metavar="FILE", help="Fit the parameters of your own equations, from a TOML file.")
@click.option("--posterior", is_flag=True, help="Sample those parameters, and plot them in the report.")
@click.option("--optimizer", metavar="NAME", help="Stage 1's. `neuroevo plugins` lists them.")
@click.option("--selector", metavar="NAME", help="How stage 2 chooses the network.")
@click.option("--max-weights", type=int, metavar="N", help="The best model of at most this size.")
@click.option("--seed", type=int, help="One seed gives one model (default 0).")
@budget_options
def command(
    source: tuple[str, ...], out: Path, as_json: bool, posterior: bool, scheduler: str | None, **options: Any
) -> None:
    """Find a simulator, and report whether to trust it.

    SOURCE is a dataset's name, or one or more files that are each an experiment, or that each have some of the
    signals. `neuroevo inspect` helps to choose columns. After an interruption, the same command goes on where it
    stopped.

    \b
      neuroevo identify stirred-tank
      neuroevo identify log.csv --time Time --input Q1 --output T1 --output T2
      neuroevo identify log.csv --equations tanks.toml
    """
    model, report, studies = out / "model.npz", out / "report.html", out / "studies.db"
    linear = out / "linear.npz"
    for path in (model, linear, report, studies):
        check_writable(path, source + options["test"])
    if posterior and not options["equations"]:
        raise click.UsageError("--posterior samples the parameters of your own equations. Give --equations too.")
    reading = given({name: options.pop(name) for name in DATA})
    data = _load_for(options["equations"], source, reading) if options["equations"] else load_data(source, reading)
    say_notes(note for note in data.notes if DOUBT not in note)  # Those came as warnings.
    options = {"storage": studies} | given(options)
    with cluster(scheduler) as executor:
        result = ne.identify(data, executor=executor, **options)
    advised = any(map(_advises_linear, result.verdicts.values()))
    with making_room(model, report, data.fingerprint(), linear):
        result.model.save(model)
        if advised:
            result.linear_model.save(linear)
        result.report(report, click.get_current_context().meta["typed"], posterior)
    say(_extent(data), as_json)
    _summarise(result, err=as_json)
    say(f"Model:  {model}", as_json)
    if advised:
        say(f"Linear: {linear}", as_json)
    say(f"Report: {report}", as_json)
    if as_json:
        from neuroevo.model import process

        summary = {
            "scores": {split: scores.to_dict() for split, scores in result.scores.items()},
            "verdicts": {name: verdict.to_dict() for name, verdict in result.verdicts.items()},
            "process": process.to_dict(result.process),
            "parameters": result.parameters.to_dict("index"),
            "remarks": result.remarks,
            "cautions": result.cautions,
            "notes": data.notes,
            "hyperparameters": result.hyperparameters,
            "studies": {"stage1": result.stage1.study_name, "stage2": result.stage2.study_name},
            "model": str(model),
            "linear_model": str(linear) if advised else None,
            "description": result.model.describe().splitlines(),
            "report": str(report),
        }
        click.echo(json.dumps(summary))


def _load_for(file: str, source: tuple[str, ...], options: dict[str, Any]) -> "ne.Dataset":
    """Equations name their own inputs and outputs, unless the options do."""
    from neuroevo import registry
    from neuroevo.model.equations.reading import read_equations
    from neuroevo.model.equations.system import no_column

    equations = read_equations(file)
    if len(source) == 1 and registry.names_dataset(source[0]):
        return load_data(source, options)
    if not (equations.inputs or "inputs" in options):
        raise ne.InputError(f"The equations in {file} read no input. Name a column of the log in one of them.")
    names = {"inputs": equations.inputs, "outputs": list(equations.outputs)}
    names = {side: own for side, own in names.items() if side not in options}
    try:
        return load_data(source, options | {side: list(map(equations.header, own)) for side, own in names.items()})
    except ne.InputError as error:
        for name in itertools.chain(*names.values()):
            if f"no column {equations.header(name)!r}" in str(error):
                raise no_column(equations, name, str(error)) from None
        raise


def _advises_linear(verdict: Any) -> bool:
    return verdict.grade == "linear" or verdict.rmse["linear"] < verdict.rmse["model"]


def _extent(data: "ne.Dataset") -> str:
    """The rows, the sample time and the duration, which show at a glance whether the clock was read rightly."""
    from neuroevo.data.extent import extent

    rows = [len(record.u) for record in data.records]
    said = extent(rows, data.sample_time)
    if data.sample_time is None:
        return f"{said} For a file, --sample-time gives it."
    return f"{said} If that is wrong, give --time-unit." if any("--time-unit" in note for note in data.notes) else said


def _summarise(result: "ne.Result", err: bool) -> None:
    rows = [["RMSE", *result.scores, "linear ARX", "the mean", "fit"]]
    for name, verdict in result.verdicts.items():
        errors = [scores.outputs[name].rmse for scores in result.scores.values()]
        errors += [verdict.rmse["linear"], verdict.rmse["mean"]]
        rows.append([name, *map(number, errors), percent(verdict.fit["model"])])
    say_table(rows, err)
    say(f"The last three columns are of the {verdict.split} rows.", err)
    say("", err)
    for line in result.model.describe().splitlines():
        say(line, err)
    say("", err)
    for name, verdict in result.verdicts.items():
        say(f"{name}: {verdict}", err)
    for caution in result.cautions:
        say(f"Caution: {caution}", err)
    say("", err)
    _say_process(result, err)
    if result.settings.equations:
        _say_parameters(result, err)


def _say_parameters(result: "ne.Result", err: bool) -> None:
    from neuroevo.model.process import Estimate

    rows = [[name, Estimate(*numbers)] for name, *numbers in result.parameters.itertuples()]
    say_table([["Parameter", "with its 90% interval"], *rows], err)
    for remark in result.remarks:
        say(remark, err)
    say("", err)


def _say_process(result: "ne.Result", err: bool) -> None:
    told = {pair: numbers for pair, numbers in result.process.items() if numbers.structure}
    if not told:
        return
    time, units = "s" if result.data.sample_time else "rows", result.data.units
    rows = [["With 90% intervals", "gain", f"time constant, {time}", f"dead time, {time}"]]
    for (output, input), numbers in told.items():
        unit = f" {units[output]} / {units[input]}" if units.get(output) and units.get(input) else ""
        rows.append(
            [f"{input} to {output}", f"{numbers.gain}{unit}", str(numbers.time_constant), str(numbers.dead_time)]
        )
    say_table(rows, err)
    for (output, input), numbers in result.process.items():
        if numbers.words():
            say(f"{input} to {output}: {numbers.words()}", err)
    say("", err)
