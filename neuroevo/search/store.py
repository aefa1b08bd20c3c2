"""A database of Optuna studies, with tables of our own for their checkpoints."""

import contextlib
import logging
import os
import re
import sqlite3
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import optuna
import sqlalchemy as sql

from neuroevo.errors import InputError
from neuroevo.search import internals

FORMAT = 1
_BUSY_SECONDS = 600
_WAL_BYTE = 18  # Of the header of a SQLite file: "file format write version".
_ELSEWHERE = "Choose another storage or output folder."
_URL = re.compile(r"^[\w+]{2,}:|://|:.*@|password=")
"""Also a mistyped one, which must not become the name of a file."""
_PATH = re.compile(r"([A-Za-z]:|\.\.?|~)?(\\|/(?!/))")
"""A start that only a path has: a drive, the root, or the present or the home folder."""

_TABLES = sql.MetaData()
_FORMAT = sql.Table("neuroevo_format", _TABLES, sql.Column("version", sql.Integer, nullable=False))
CHECKPOINTS = sql.Table(
    "neuroevo_checkpoints",
    _TABLES,
    sql.Column("study_name", sql.String(512), primary_key=True),
    sql.Column("generations", sql.Integer, nullable=False),
    sql.Column("trials", sql.BigInteger, nullable=False),
    sql.Column("evaluations", sql.BigInteger, nullable=False),
    sql.Column("best", sql.Double, nullable=False),
)
STATES = sql.Table(
    "neuroevo_states",
    _TABLES,
    sql.Column("study_name", sql.String(512), primary_key=True),
    sql.Column("part", sql.Integer, primary_key=True),
    sql.Column("data", sql.LargeBinary, nullable=False),  # End to end, the parts are an .npz without pickle.
)


class _InMemory(optuna.storages.RDBStorage):
    """Optuna pickles a storage as its URL, which for one in memory would bring back an empty database."""

    def __getstate__(self) -> dict[Any, Any]:
        with self.engine.connect() as connection:
            sqlite: Any = connection.connection.driver_connection
            return super().__getstate__() | {"content": sqlite.serialize()}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        sqlite = sqlite3.connect(":memory:", check_same_thread=False)
        sqlite.deserialize(state.pop("content"))
        super().__setstate__(state | {"engine_kwargs": state["engine_kwargs"] | {"creator": lambda: sqlite}})
        self.engine_kwargs = state["engine_kwargs"]


class Store:
    """A SQLite or PostgreSQL database, by URL. A path is a SQLite file, and None is a database in memory."""

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        logging.getLogger("sqlalchemy.pool.impl.QueuePool").addFilter(_is_no_interrupt)  # A filter is added only once.
        self.url = locate(location)
        self.server = self.url.get_backend_name() != "sqlite"
        self.path = Path(self.url.database) if self.url.database and not self.server else None
        options: dict[str, Any]
        if self.server:
            options = {"pool_pre_ping": True}  # A long generation may outlast an idle connection.
        elif self.path:
            options = {"connect_args": {"timeout": _BUSY_SECONDS}}
        else:
            options = {"connect_args": {"check_same_thread": False}, "poolclass": sql.StaticPool}
        with self.explained():
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self.engine = sql.create_engine(for_reading(self.url), **options)
            try:
                with self.locked():
                    self._open(options)
            finally:
                self.engine.dispose()
            self.engine = self.storage.engine
            if self.path:  # A study that is read later opens a connection, and Windows cannot move an open file.
                weakref.finalize(self.storage, self.engine.dispose)
            self.bulk = internals.has_known_tables(self.storage)

    def _open(self, options: dict[str, Any]) -> None:
        with self.engine.connect() as connection:
            established = self._check(connection)
            url = self.engine.url.render_as_string(hide_password=False)
            try:
                # Optuna would add its tables first, and only then refuse a schema that it does not know.
                kind = optuna.storages.RDBStorage if self.server or self.path else _InMemory
                self.storage = kind(url, options, skip_table_creation=established)
            except RuntimeError as error:
                raise InputError(f"Cannot use {self} for studies. {error}") from None
        with self.storage.engine.begin() as connection:
            _TABLES.create_all(connection)
            if connection.scalar(sql.select(_FORMAT.c.version)) is None:
                connection.execute(_FORMAT.insert().values(version=FORMAT))

    def _check(self, connection: sql.Connection) -> bool:
        """Refuse a database that is not ours to write. Return whether Optuna has finished setting it up."""
        # SQLite itself fills a cut page with zeros, and takes a file of one byte for an empty database.
        if self.path and self.path.stat().st_size % (connection.exec_driver_sql("PRAGMA page_size").scalar() or 1):
            raise InputError(f"{self} is not a database, or has been cut short. {_ELSEWHERE}")
        inspector = sql.inspect(connection)
        tables = inspector.get_table_names()
        version = connection.scalar(sql.select(_FORMAT.c.version)) if _FORMAT.name in tables else None
        if (version or 0) > FORMAT:
            raise InputError(
                f"{self} is in study format {version}, and this neuroevo reads up to {FORMAT}. Upgrade neuroevo."
            )
        if "studies" in tables:
            foreign = "study_name" not in [column["name"] for column in inspector.get_columns("studies")]
        else:  # A server's database may be shared, but not the table in which Alembic keeps one version.
            foreign = "alembic_version" in tables if self.server else bool(tables)
        if foreign:
            raise InputError(f"{self} is a database of another program. {_ELSEWHERE}")
        return "alembic_version" in tables

    def __str__(self) -> str:
        return str(self.path or self.url.set(query={}).render_as_string(hide_password=True))

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the database's failures into one message, without the tracebacks that hold its password."""
        try:
            yield
        except ImportError as error:
            raise InputError(
                f"Cannot use {self} for studies: {error}. Install neuroevo with its `postgres` extra."
            ) from None
        except (sql.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError, OSError) as error:
            cause = getattr(error.__cause__, "orig", None) or getattr(error, "orig", None) or error
            raise InputError(
                f"Cannot use {self} for studies: {' '.join(str(cause).split())}. "
                "Mend that and run again to go on, or choose another storage."
            ) from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only neuroevo that writes. The lock dies with its process."""
        if self.server:
            with self.engine.begin() as connection:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(zlib.crc32(b"neuroevo"))))
                yield
        elif self.path and os.access(self.path.parent, os.W_OK):
            with filelock.FileLock(f"{self.path}.lock"):
                yield
        else:  # In memory, or where SQLite itself refuses to write.
            yield

    def rest(self) -> None:
        """Close the connections until they are next needed, so that the file can be moved or deleted."""
        if self.server or self.path:
            self.engine.dispose()


def _is_no_interrupt(record: logging.LogRecord) -> bool:
    """SQLAlchemy logs a traceback if Ctrl-C comes while it closes a connection, and then raises it all the same."""
    return not record.exc_info or record.exc_info[0] is not KeyboardInterrupt


def for_reading(url: sql.URL) -> sql.URL:
    """`url`, such that it opens in a folder that cannot be written.

    Release 0.2.0 left its files in WAL mode, in which a reader too must make a log beside the file. Where there is no
    log and none can be made, no one is writing, and SQLite may be told so.
    """
    path = Path(url.database or "")
    read_only = url.get_backend_name() == "sqlite" and path.is_file() and not os.access(path.parent, os.W_OK)
    if not read_only or os.path.exists(f"{path}-wal"):
        return url
    with path.open("rb") as file:
        in_wal_mode = file.read(_WAL_BYTE + 1)[_WAL_BYTE:] == b"\2"
    return url.set(database=path.as_uri(), query={"immutable": "1", "uri": "true"}) if in_wal_mode else url


def locate(location: object) -> sql.URL:
    """No message here repeats `location`, which may hold a password."""
    malformed = InputError(
        "storage must be the path of a SQLite file, or a URL such as sqlite:///studies.db or "
        "postgresql://user:password@host/name. In a password, write @ as %40 and ? as %3F."
    )
    if isinstance(location, str) and _URL.search(location) and not _PATH.match(location):
        try:
            url = sql.make_url(location)
        except (sql.exc.ArgumentError, ValueError):
            raise malformed from None
        if url.get_backend_name() in ("postgres", "postgresql"):
            if re.search("[@?].*@", location):  # Part of the password would be taken for the host.
                raise malformed
            return url if "+" in url.drivername else url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() != "sqlite" or url.host:
            raise malformed
        location = url.database or None
    if location is None or location == ":memory:":
        return sql.URL.create("sqlite")
    if not isinstance(location, str | os.PathLike) or Path(location).is_dir():
        raise malformed
    return sql.URL.create("sqlite", database=str(Path(location).expanduser().resolve()))
