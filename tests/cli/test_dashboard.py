import json
import os
import re
import signal
import socket
import sqlite3
import urllib.request
from pathlib import Path


def test_it_serves_both_studies_and_their_importances(identify, start):
    identify("--selector", "optimize", "--stage2-generations", 12, "--stage2-population", 10)
    process = start("dashboard", "--port", "0")
    address = re.search(r"http://127\.0\.0\.1:\d+/", process.stderr.readline())[0]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        with opener.open(address + path, timeout=120) as response:
            return response.read()

    assert b"<title>Optuna Dashboard" in get("dashboard")
    first, second = (study["study_id"] for study in json.loads(get("api/studies"))["study_summaries"])
    for study, trials, parameter in ((first, 20, "leak_rate"), (second, 12, "generation")):
        assert len(json.loads(get(f"api/studies/{study}"))["trials"]) == trials
        importances = json.loads(get(f"api/studies/{study}/param_importances"))["param_importances"][0]
        assert parameter in [each["name"] for each in importances]
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0


def test_it_makes_no_database_and_changes_no_other(run):
    sqlite3.connect("other.db").executescript("CREATE TABLE mine (x)").connection.close()
    before = Path("other.db").read_bytes()
    for location in ([], ["."], ["new.db"], ["sqlite:///new.db"], ["other.db"], ["log.csv"]):
        assert "neuroevo identify" in run("dashboard", *location, code=2).stderr
    assert sorted(os.listdir()) == ["log.csv", "other.db"]
    assert Path("other.db").read_bytes() == before


def test_a_port_in_use_is_bad_input(identify, run):
    identify()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in run("dashboard", "--port", taken.getsockname()[1], code=2).stderr
