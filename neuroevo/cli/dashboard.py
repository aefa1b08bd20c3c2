"""`neuroevo dashboard`."""

import gc
import os
from pathlib import Path
from typing import Any

import click

from neuroevo.cli.options import DEFAULT_OUT
from neuroevo.cli.terminal import say
from neuroevo.errors import InputError

_HOST = "127.0.0.1"  # The dashboard has no login, and can delete studies.


@click.command("dashboard")
@click.argument("storage", default=DEFAULT_OUT)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 for any.")
def command(storage: str, port: int) -> None:
    """Browse the studies in optuna-dashboard, on this machine only.

    STORAGE is an output folder (by default neuroevo-out), a SQLite file or a database URL.
    """
    from socketserver import ThreadingMixIn
    from wsgiref.simple_server import WSGIServer, make_server

    import optuna_dashboard

    class Server(ThreadingMixIn, WSGIServer):
        daemon_threads = True

    application = optuna_dashboard.wsgi(_existing(storage))
    try:
        server = make_server(_HOST, port, application, Server)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
    gc.set_threshold(1_000_000)  # At the default, collecting takes most of the time in which a large study loads.
    with server:
        say(f"The dashboard is at http://{_HOST}:{server.server_port}/ until Ctrl-C.")
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            say()


def _existing(location: str) -> Any:
    """The studies at `location`, opened without making a file or a table."""
    import optuna
    import sqlalchemy as sql

    from neuroevo.search.store import for_reading, locate

    remedy = "Give the --out folder or the --storage of `neuroevo identify`."
    url = locate(Path(location, "studies.db") if os.path.isdir(location) else location)
    try:
        if url.get_backend_name() == "sqlite" and not os.path.isfile(url.database or ""):
            raise InputError(f"There is no database {url.database}. {remedy}")
        url = for_reading(url)
        if not sql.inspect(sql.create_engine(url, poolclass=sql.NullPool)).has_table("studies"):
            raise InputError(f"{location} holds no studies. {remedy}")
        return optuna.storages.RDBStorage(url.render_as_string(hide_password=False), skip_table_creation=True)
    except InputError:
        raise
    except (sql.exc.SQLAlchemyError, ImportError, RuntimeError, ValueError) as error:
        cause = str(getattr(error, "orig", error)).strip()
        raise InputError(f"Cannot open {location}: {cause}. {remedy}") from None
