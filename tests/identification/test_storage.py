import contextlib
import io
import logging
import os
import pickle
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import traceback
from urllib.parse import quote

import numpy as np
import optuna
import pytest
import sqlalchemy as sql

import neuroevo as ne
from identification.studying import identify, kill, outcome, race
from neuroevo.search.store import locate


def execute(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def assert_refused_and_untouched(database, message):
    before = database.read_bytes()
    with pytest.raises(ne.InputError, match=message):
        identify(database)
    assert database.read_bytes() == before


@pytest.mark.parametrize("size", [1, 100, 4096, 50_000, -4096, -512, -1])
def test_a_truncated_database_is_refused(database, size):
    identify(database)
    database.write_bytes(database.read_bytes()[:size])
    assert_refused_and_untouched(database, "cut short|malformed")


def test_a_file_that_is_no_database_is_refused(database):
    database.write_text("u,y\n" * 1024)
    assert_refused_and_untouched(database, "not a database")


@pytest.mark.parametrize("table", ["invoices", "studies", "alembic_version"])
def test_another_program_s_database_is_refused(database, table):
    execute(database, f"CREATE TABLE {table} (id INTEGER)")
    assert_refused_and_untouched(database, "another program")


def test_a_newer_format_is_refused(database):
    identify(database)
    execute(database, "UPDATE neuroevo_format SET version = 2")
    assert_refused_and_untouched(database, "study format 2.*Upgrade neuroevo")


def test_a_newer_optuna_s_database_is_refused(database):
    optuna.storages.RDBStorage(f"sqlite:///{database}").engine.dispose()
    execute(database, "UPDATE alembic_version SET version_num = 'v9'")
    execute(database, "DROP TABLE trial_heartbeats")
    assert_refused_and_untouched(database, "updating optuna")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A checkpoint ran code.",)


def test_a_damaged_or_pickled_checkpoint_is_refused(database):
    identify(database)
    pickled = io.BytesIO()
    np.savez(pickled, generation=np.array([Trap()]))
    for data in (b"", b"PK\x03\x04 and no more", pickled.getvalue()):
        execute(database, "UPDATE neuroevo_states SET data = ?", data)
        assert_refused_and_untouched(database, "is damaged")


def test_a_user_s_optuna_database_can_be_shared(database, unbroken):
    theirs = optuna.create_study(storage=f"sqlite:///{database}")
    theirs.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    assert outcome(identify(database)) == unbroken
    assert len(theirs.trials) == 2


def test_the_one_file_holds_everything_once_a_call_returns(tmp_path, unbroken, evaluations):
    path = tmp_path / "new folder" / "a {b}?%20#é.db"
    result = identify(path)
    evaluations.clear()
    assert outcome(identify(shutil.copy(path, tmp_path / "copy.db"))) == outcome(result) == unbroken
    assert not evaluations


@pytest.mark.parametrize("storage", [":memory:", "sqlite://", "sqlite:///:memory:"])
def test_memory_makes_no_file(tmp_path, monkeypatch, unbroken, storage):
    monkeypatch.chdir(tmp_path)
    assert outcome(identify(storage)) == unbroken
    assert not list(tmp_path.iterdir())


def test_a_pickled_result_keeps_the_studies_that_were_in_memory(unbroken):
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(identify()))))
    assert outcome(copy) == unbroken and copy.stage1.user_attrs


@pytest.mark.parametrize("path", [r"C:\Users\me@plant\s.db", r"\\server\a:b@c\s.db", "/runs/12:00/me@plant.db"])
def test_a_path_may_hold_an_at_sign(path):
    assert locate(path).get_backend_name() == "sqlite"


BROWSE = """
import os, sys
import neuroevo as ne
from neuroevo.cli.dashboard import _existing

assert not os.access(sys.argv[1], os.W_OK)
print(len(_existing(sys.argv[1]).get_all_studies()), len(ne.compare(storage=sys.argv[1] + "/studies.db").runs))
"""


@pytest.mark.parametrize("mode", [None, "WAL"], ids=["today's", "release 0.2.0's"])
def test_a_folder_that_cannot_be_written_can_be_browsed(tmp_path, mode):
    # Root may write anywhere, until it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("setpriv is not installed")
    folder = tmp_path / "a b?#%20"
    identify(folder / "studies.db")
    assert execute(folder / "studies.db", "PRAGMA journal_mode") == [("delete",)], "WAL fails on network drives"
    if mode:
        execute(folder / "studies.db", f"PRAGMA journal_mode={mode}")
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    done = subprocess.run([*as_user, sys.executable, "-c", BROWSE, folder], capture_output=True, text=True)
    assert done.stdout == "2 1\n", done.stderr


@pytest.mark.parametrize("storage", [3, "", ".", "sqlite:studies.db", "sqlite://studies.db", "nonsense://"])
def test_what_is_no_storage_is_refused(tmp_path, monkeypatch, storage):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ne.InputError, match="storage must be"):
        identify(storage)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def dead_end():
    """An address on loopback that is ours and refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def refusal(storage):
    """The whole traceback."""
    with pytest.raises(ne.InputError) as caught:
        identify(storage)
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://me:{secret}@{host}/db",
        "postgres://me:{secret}%40%2F{{0}}:#{secret}@{host}/db",
        "postgresql://me@{host}/db?password={secret}",
        "postgresql://me:{secret}@{secret}@{host}/db",
        "postgresql://{host}/db?password={secret}@{secret}",
        "postgresql://me:{secret}/db",
        "postgresql+nodriver://me:{secret}@{host}/db",
        "postgresql:/me:{secret}@{host}/db",
        "postgresql//me:{secret}@{host}/db",
        "host=127.0.0.1 password={secret}",
    ],
)
def test_no_failure_shows_a_password(tmp_path, monkeypatch, caplog, capfd, dead_end, template):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    secret = secrets.token_hex()
    shown = refusal(template.format(secret=secret, host=dead_end))
    assert secret not in shown + caplog.text + "".join(capfd.readouterr())
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_names_the_extra(monkeypatch, dead_end):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "`postgres` extra" in refusal(f"postgresql://me@{dead_end}/db")


@pytest.fixture
def postgres():
    """The URL of an empty schema on the server of NEUROEVO_TEST_POSTGRES."""
    if not os.environ.get("NEUROEVO_TEST_POSTGRES"):
        pytest.skip("NEUROEVO_TEST_POSTGRES is not set")
    url, schema = sql.make_url(os.environ["NEUROEVO_TEST_POSTGRES"]), f"test_{secrets.token_hex(6)}"
    engine = sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool)
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        yield url.update_query_dict({"options": f"-csearch_path={schema}"})
        connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")


def test_postgresql_resumes_and_extends(postgres, unbroken, evaluations):
    url = postgres.render_as_string(hide_password=False)
    kill(url, "CREATE TABLE", 5)
    kill(url, "INSERT INTO trial_values", 3)
    identify(url, stage2_generations=2)
    assert outcome(identify(url)) == unbroken
    assert len(evaluations) == (4 + 6) * 4


def test_processes_share_a_fresh_postgresql(postgres, unbroken, evaluations):
    url = postgres.render_as_string(hide_password=False)
    race(url, seeds=[0, 0, 1])
    assert outcome(identify(url)) == unbroken
    assert not evaluations


def test_postgresql_s_password_appears_nowhere(postgres, caplog, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    in_query = postgres._replace(password=None).update_query_dict({"password": postgres.password})
    wrong = postgres.set(password=f"not {postgres.password}")
    shown = refusal(wrong.render_as_string(hide_password=False))
    assert "authentication failed" in shown
    for url in (postgres, in_query):
        result = identify(url.render_as_string(hide_password=False), progress=True)
        shown += repr([result, vars(result), result.stage1.user_attrs, result.stage2.user_attrs])
    shown += caplog.text + "".join(capfd.readouterr())
    assert postgres.password not in shown
    assert quote(postgres.password, safe="") not in shown
    assert not list(tmp_path.iterdir())
