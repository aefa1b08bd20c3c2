"""`neuroevo plugins`."""

import click

from neuroevo.cli.terminal import say, say_table
from neuroevo.errors import InputError


@click.command("plugins")
def command() -> None:
    """List what the installed plugins provide."""
    from neuroevo import registry

    rows = [
        (kind, name, entry.plugin)
        for kind, entries in registry.installed().entries.items()
        for name, entry in entries.items()
    ]
    say_table([("kind", "name", "plugin"), *rows])
    for kind, name, _ in rows:
        try:
            if not registry.installed().entries[kind][name].built_in:  # Those would only make the list slow.
                registry.find(kind, name)
        except InputError as error:
            say(f"Warning: {error}")
