"""What every command shows: notes, warnings, tables and failures, as plain lines."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import click

from neuroevo.errors import InputError
from neuroevo.text import printable, without_passwords

BAD_INPUT, INTERRUPTED = 2, 130


def say(text: object = "", err: bool = True) -> None:
    """Print one line, by default on stderr, which leaves stdout to results."""
    click.echo(printable(without_passwords(str(text))), err=err)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def say_table(rows: Sequence[Sequence[object]], err: bool = False) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip(), err)


def _writable(stream: Any) -> Any:
    """A stream that takes any text. Windows redirects in a code page such as cp1252, and a closed stream is None."""
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8", errors="backslashreplace")
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return stream


class Program(click.Group):
    """Commands whose foreseeable failures are a line and an exit code, never a traceback."""

    def main(self, *args: Any, **options: Any) -> Any:
        sys.stdout, sys.stderr = _writable(sys.stdout), _writable(sys.stderr)
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        atexit.register(gc.freeze)  # Collecting the libraries' objects at the exit took a quarter of a short command.
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            try:
                return super().invoke(ctx)
            except click.UsageError as error:  # It may quote a misplaced database URL.
                raise click.UsageError(printable(without_passwords(error.format_message())), error.ctx) from None
            except InputError as error:
                say(f"Error: {' '.join(str(error).splitlines())}")
            except BrokenPipeError:  # Such as `| head`, which click ends quietly.
                raise
            except OSError as error:
                say(f"Error: {error}. Mend that, and run the same command again.")
            except KeyboardInterrupt:
                say()
                say("Interrupted. Run the same command to go on.")
                ctx.exit(INTERRUPTED)
        ctx.exit(BAD_INPUT)
