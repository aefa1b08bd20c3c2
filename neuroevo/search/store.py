"""Optuna studies in a database, each with a checkpoint in a table of our own."""

import contextlib
import io
import math
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import optuna
import sqlalchemy as sql

from neuroevo.arrays import State
from neuroevo.errors import InputError
from neuroevo.search import trials

FORMAT = 1
_BUSY_SECONDS = 600

_TABLES = sql.MetaData()
_FORMAT = sql.Table("neuroevo_format", _TABLES, sql.Column("version", sql.Integer, nullable=False))
_CHECKPOINTS = sql.Table(
    "neuroevo_checkpoints",
    _TABLES,
    sql.Column("study_name", sql.String(512), primary_key=True),
    sql.Column("generations", sql.Integer, nullable=False),
    sql.Column("trials", sql.Integer, nullable=False),
    sql.Column("evaluations", sql.BigInteger, nullable=False),
    sql.Column("best", sql.Double, nullable=False),
    sql.Column("state", sql.LargeBinary, nullable=False),  # an .npz without pickle
)


class Checkpoint(NamedTuple):
    """How far a search has come."""

    generations: int = 0
    trials: int = 0
    evaluations: int = 0
    best: float = math.inf


class Store:
    """A database of studies: a SQLAlchemy URL, the path of a SQLite file, or None for one in memory."""

    def __init__(self, location: str | os.PathLike[str] | None) -> None:
        self.url = _url(location)
        self.path = (
            Path(self.url.database) if self.url.get_backend_name() == "sqlite" and self.url.database else None
        )
        options: dict[str, Any] = {}
        if self.path:
            options = {"connect_args": {"timeout": _BUSY_SECONDS}}
        elif self.url.get_backend_name() == "sqlite":
            options = {"connect_args": {"check_same_thread": False}, "poolclass": sql.StaticPool}
        with self.explained():
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self.engine = sql.create_engine(self.url, **options)
            with self.locked():
                self._check_format()
                self.storage = optuna.storages.RDBStorage(
                    self.url.render_as_string(hide_password=False), options
                )
                self.engine.dispose()
                self.engine = self.storage.engine
                self._create_tables()
        self.bulk = self.storage.get_current_version() == trials.BULK_SCHEMA

    def _check_format(self) -> None:
        """Refuse a database that is not ours to write, before anything is written."""
        with self.engine.connect() as connection:
            tables = sql.inspect(connection).get_table_names()
            version = connection.scalar(sql.select(_FORMAT.c.version)) if _FORMAT.name in tables else None
        if (version or 0) > FORMAT:
            raise InputError(
                f"{self} is in study format {version}, and this neuroevo reads up to {FORMAT}. Upgrade neuroevo."
            )
        if self.path and tables and "studies" not in tables and "version_info" not in tables:
            raise InputError(
                f"{self} is a database of another program. Choose another storage or output folder."
            )

    def _create_tables(self) -> None:
        with self.engine.begin() as connection:
            if self.path:  # In write-ahead mode the dashboard can read while a search writes.
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            _TABLES.create_all(connection)
            if connection.scalar(sql.select(_FORMAT.c.version)) is None:
                connection.execute(_FORMAT.insert().values(version=FORMAT))

    def __str__(self) -> str:
        return str(self.path or self.url.set(query={}).render_as_string(hide_password=True))

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the database's failures into one message."""
        try:
            yield
        except (
            sql.exc.SQLAlchemyError,
            optuna.exceptions.StorageInternalError,
            ImportError,
            OSError,
        ) as error:
            cause = getattr(error.__cause__, "orig", None) or getattr(error, "orig", None) or error
            raise InputError(
                f"Cannot use {self} for studies: {str(cause).strip()}. "
                "Mend that and run again to go on, or choose another storage."
            ) from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only neuroevo that writes. The lock dies with its process."""
        if self.path:
            with filelock.FileLock(f"{self.path.resolve()}.lock"):
                yield
        elif self.url.get_backend_name() == "postgresql":
            with self.engine.begin() as connection:
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(zlib.crc32(b"neuroevo"))))
                yield
        else:
            yield


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keep Optuna from announcing a new study in the middle of the progress bar."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _url(location: str | os.PathLike[str] | None) -> sql.URL:
    if not isinstance(location, str) or "://" not in location:
        return sql.URL.create("sqlite", database=None if location is None else os.fspath(location))
    try:
        url = sql.make_url(location)
    except (sql.exc.ArgumentError, ValueError):
        raise InputError(
            "storage is not a database URL. Write it as sqlite:///studies.db or postgresql://user@host/name."
        ) from None
    return url._replace(database=None) if url.database == ":memory:" else url


class Journal:
    """One study and its checkpoint. The study is made if it is new."""

    def __init__(self, store: Store, name: str, attributes: Mapping[str, Any]) -> None:
        self.store, self.name = store, name
        self.saved = Checkpoint()
        """The checkpoint as this process last read or wrote it."""
        self._mine = _CHECKPOINTS.c.study_name == name
        self._widened = False
        with store.explained(), store.locked():
            try:
                self._id = store.storage.get_study_id_from_name(name)
            except KeyError:
                with (
                    store.engine.begin() as connection
                ):  # A study deleted in the dashboard leaves its checkpoint.
                    connection.execute(_CHECKPOINTS.delete().where(self._mine))
                with quietly():
                    self._id = store.storage.create_new_study([optuna.study.StudyDirection.MINIMIZE], name)
            self.study = optuna.load_study(
                study_name=name, storage=store.storage, sampler=optuna.samplers.RandomSampler()
            )
            for key in attributes.keys() - self.study.user_attrs.keys():
                self.study.set_user_attr(key, attributes[key])

    def load(self) -> State | None:
        """Read the checkpoint into `saved`, and return its state, or None if there is none."""
        with self.store.explained(), self.store.engine.connect() as connection:
            row = connection.execute(sql.select(_CHECKPOINTS).where(self._mine)).first()
        if row is None:
            return None
        self.saved = Checkpoint(*row[1:-1])
        with np.load(io.BytesIO(row.state), allow_pickle=False) as arrays:
            return dict(arrays)

    def save(
        self,
        at: Checkpoint,
        state: State,
        finished: Sequence[trials.Finished],
        distributions: trials.Distributions,
    ) -> bool:
        """Store the trials since `saved` and the state after them. False, with nothing stored, if another got there first."""
        blob = io.BytesIO()
        np.savez(blob, allow_pickle=False, **state)
        with self.store.explained(), self.store.locked():
            with self.store.engine.connect() as connection:
                if (
                    connection.scalar(sql.select(_CHECKPOINTS.c.generations).where(self._mine)) or 0
                ) != self.saved.generations:
                    return False
            if not self.store.bulk:
                # These are not one transaction with the checkpoint, so a killed run may have stored some already.
                stored = self.store.storage.get_n_trials(self._id) - self.saved.trials
                trials.add(self.study, finished[max(stored, 0) :], distributions)
            with self.store.engine.begin() as connection:
                if self.store.bulk:
                    if not self._widened:
                        trials.widen(connection, self._id, distributions)
                    trials.insert(connection, self._id, finished, distributions)
                connection.execute(_CHECKPOINTS.delete().where(self._mine))
                connection.execute(
                    _CHECKPOINTS.insert(),
                    {"study_name": self.name, "state": blob.getbuffer(), **at._asdict()},
                )
        self.saved, self._widened = at, True
        return True
