"""One study, and the checkpoint that its search resumes from."""

import contextlib
import io
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import optuna
import sqlalchemy as sql

from neuroevo.arrays import State
from neuroevo.errors import InputError
from neuroevo.search import internals, trials
from neuroevo.search.store import CHECKPOINTS, STATES, Store

PART_BYTES = 2**23
"""A state is stored in parts, since a database copies each field whole, several times, and limits its size."""


class Checkpoint(NamedTuple):
    """How far a search has come."""

    generations: int = 0
    trials: int = 0
    evaluations: int = 0
    best: float = math.inf


class Journal:
    """Writes a search's trials and its state together. The study is made if it is new."""

    def __init__(self, store: Store, name: str, attributes: Mapping[str, Any]) -> None:
        self.store, self.name = store, name
        self.saved = Checkpoint()
        """The checkpoint as this process last read or wrote it."""
        self._widened = False
        with store.explained(), store.locked():
            if self._find() is None:
                with store.engine.begin() as connection:  # A deleted study leaves its checkpoint behind.
                    self._forget(connection)
                with quietly():
                    store.storage.create_new_study([optuna.study.StudyDirection.MINIMIZE], name)
            self._id = store.storage.get_study_id_from_name(name)
            self.study = optuna.load_study(
                study_name=name, storage=store.storage, sampler=optuna.samplers.RandomSampler()
            )
            for key in attributes.keys() - self.study.user_attrs.keys():
                self.study.set_user_attr(key, attributes[key])

    def load(self) -> State | None:
        """Read the checkpoint into `saved`, and return its state, or None if there is none."""
        file = io.BytesIO()
        with self.store.explained(), self.store.locked(), self.store.engine.connect() as connection:
            self.saved, self._widened = self._checkpoint(connection), False
            if not self.saved.generations:
                return None
            parts = sql.select(STATES.c.data).where(STATES.c.study_name == self.name).order_by(STATES.c.part)
            file.writelines(connection.scalars(parts.execution_options(yield_per=1)))
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as arrays:
                return dict(arrays)
        except (zipfile.BadZipFile, ValueError, EOFError, TypeError):
            raise InputError(
                f"The checkpoint of the study {self.name!r} in {self.store} is damaged. "
                "Delete that study, or choose another storage."
            ) from None

    def save(
        self, at: Checkpoint, state: State, finished: Sequence[trials.Finished], distributions: trials.Distributions
    ) -> bool:
        """Store the trials since `saved` and the state after them, unless another process got there first."""
        data = _packed(state)
        with self.store.explained(), self.store.locked(), self.store.engine.begin() as connection:
            if self._checkpoint(connection).generations != self.saved.generations:
                return False
            # Trials are ahead of the checkpoint in a copied study, or after a kill in the middle of `add`.
            stored = internals.count(connection, self._id) if self.store.bulk else len(trials.own(self.study))
            finished = finished[max(stored - self.saved.trials, 0) :]
            if not self.store.bulk:
                trials.add(self.study, finished, distributions)
            self._forget(connection)  # Before `insert` counts the trials, as this shuts other writers out.
            if self.store.bulk:
                if not self._widened:
                    internals.widen(connection, self._id, distributions)
                internals.insert(connection, self._id, finished, distributions)
            connection.execute(CHECKPOINTS.insert(), {"study_name": self.name, **at._asdict()})
            for part, start in enumerate(range(0, len(data), PART_BYTES)):
                row = {"study_name": self.name, "part": part, "data": data[start : start + PART_BYTES]}
                connection.execute(STATES.insert(), row)
        self.saved, self._widened = at, True
        return True

    def _find(self) -> int | None:
        try:
            return self.store.storage.get_study_id_from_name(self.name)
        except KeyError:
            return None

    def _checkpoint(self, connection: sql.Connection) -> Checkpoint:
        row = connection.execute(sql.select(CHECKPOINTS).where(CHECKPOINTS.c.study_name == self.name)).first()
        found = Checkpoint(*row[1:]) if row else Checkpoint()
        # SQLite gives a deleted study's id to the next one, which must not get this search's trials.
        if self._find() != self._id or found.generations < self.saved.generations:
            raise InputError(f"The study {self.name!r} was deleted while it ran. Run again to start it anew.")
        return found

    def _forget(self, connection: sql.Connection) -> None:
        for table in (CHECKPOINTS, STATES):
            connection.execute(table.delete().where(table.c.study_name == self.name))


def _packed(state: State) -> memoryview:
    file = io.BytesIO()
    try:
        np.savez(file, allow_pickle=False, **state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The search cannot be saved: {error}. "
            "The plugin's get_state must return a dict of NumPy arrays of numbers."
        ) from None
    return file.getbuffer()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keep Optuna from announcing a new study in the middle of the progress bar."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
