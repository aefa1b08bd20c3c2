"""What `simulate` and `filter` share: a model and a file of its inputs go in, and its outputs come out as CSV."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import neuroevo as ne
from neuroevo.analysis.tables import with_offsets, write_csv
from neuroevo.cli.options import file_options, given, time_option, together
from neuroevo.cli.output import check_writable
from neuroevo.cli.terminal import say_notes

column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=COL",
    help="The file's column for an input or output that the model calls NAME; repeatable.",
)
recording_options = together(
    click.argument("model_file", metavar="MODEL"),
    click.argument("files", metavar="FILE...", nargs=-1, required=True),
    click.option("--out", type=click.Path(path_type=Path), help="The CSV file to write, instead of stdout."),
    click.option(
        "--history",
        type=click.IntRange(0),
        default=0,
        metavar="ROWS",
        help="Let the measured outputs of this many first rows set the state. By default it starts at rest.",
    ),
    column_option,
    time_option,
    file_options,
)


def renamings(texts: tuple[str, ...], model: "ne.Model") -> dict[str, str]:
    """The values of `column_option`: the file's column by the model's name."""
    return dict(_renaming(text, (*model.inputs, *model.outputs)) for text in texts)


def _renaming(text: str, names: tuple[str, ...]) -> tuple[str, str]:
    """The model's name and the file's in NAME=COL. Either may hold an equals sign itself."""
    for name in sorted(names, key=len, reverse=True):
        if text.startswith(f"{name}="):
            return name, text.removeprefix(f"{name}=")
    raise click.BadParameter(f"Write it as NAME=COL, with a NAME among {list(names)}.", param_hint="--column")


def _constants(log: "ne.Recording", first: int, names: list[str]) -> dict[str, Any]:
    import numpy as np

    return dict(zip(names, np.vstack([record.y[:, first:] for record in log.records]).T, strict=True))


class Job:
    """A model, and the records to run it on. It takes the values of `recording_options`."""

    def __init__(
        self,
        model_file: str,
        files: tuple[str, ...],
        out: Path | None,
        history: int,
        columns: tuple[str, ...],
        measured: bool = False,
        **options: Any,
    ) -> None:
        if out:
            check_writable(out, (model_file, *files))
        self.model = model = ne.load_model(model_file)
        self.out, self.history, self.source = out, history, " and ".join(files)
        renamed = renamings(columns, model)
        outputs = model.outputs if history or measured or renamed.keys() - model.inputs else ()
        # A file may lack an input that was dropped as constant, as it may an output, so it is read as one.
        log = ne.read_records(files, model, (*outputs, *model.constants), columns=renamed, **given(options))
        model.warn_of_constants(_constants(log, len(outputs), list(model.constants)), self.source)
        self.log = replace(log, records=tuple(ne.Record(each.u, each.y[:, : len(outputs)]) for each in log.records))
        say_notes(note for note in self.log.notes if note not in self.log.doubts)  # Those came as warnings.
        for record in self.log.records if history else ():
            if len(record.u) <= history:
                raise ne.InputError(
                    f"--history {history} leaves no row to simulate in a stretch of {len(record.u):,}. Lower it."
                )
            if not record.observed[:history].any():
                raise ne.InputError(
                    f"--history needs measured outputs, and {self.source} has none in its first {history:,} rows. "
                    "Add the model's output columns, or leave the option out."
                )

    def write(self, run: Callable[[Any, Any, Any], Any], states: Sequence[str] = ()) -> None:
        """`run(u, y, history)` gives a record's outputs (rows, outputs) in a list, alone or before their two bounds.

        The columns of any `states` follow those of the outputs.
        """
        import numpy as np

        log, rows = self.log, self.history
        values = np.hstack(
            [run(r.u[rows:], r.y[rows:], (r.u[:rows], r.y[:rows]) if rows else None) for r in log.records]
        )
        stamps = np.concatenate([stamps[rows:] for stamps in log.stamps])
        columns = [
            (name + suffix, values[part, :, i])
            for i, name in enumerate((*self.model.outputs, *states))
            for part, suffix in enumerate(("", "_low", "_high")[: len(values)])
        ]
        if log.offsets:
            stamps = with_offsets(stamps, np.concatenate([offsets[rows:] for offsets in log.offsets]))
        if log.time or not np.array_equal(stamps, np.arange(len(stamps))):
            columns.insert(0, (log.time or "row", stamps))
        write_csv(columns, self.out)
