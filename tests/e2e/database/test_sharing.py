"""Files that are made for sharing hold no local path and no host name."""

import json
import re
import socket
import sqlite3
from contextlib import closing

import pytest

from relay import Canned

HOST = "zebra-7.lab.example"
FOLDER = "Jane Quokka/secret project"
PRIVATE = [b"zebra", b"lab.example", b"jane", b"quokka", b"secret project"]


def execute(path, sql, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql, values).fetchall()


def assert_anonymous(cli, name):
    contents = (cli.folder / name).read_bytes().lower()
    assert [word for word in [*PRIVATE, bytes(cli.folder).lower()] if word in contents] == []


@pytest.fixture
def model(cli, matmul):
    """Its path. It has records from an emulated runner with a host's name."""
    (cli.folder / FOLDER).mkdir(parents=True)
    path = (cli.folder / matmul).rename(cli.folder / FOLDER / "modèle.te")
    cli.tune(path, 3, "--threads", 1)
    execute(cli.folder / "tuned.db", "UPDATE records SET runner = ?", f"{HOST} (emulated) #2")
    return path


def assert_usable(cli, model, name):
    assert_anonymous(cli, name)
    assert execute(cli.folder / name, "SELECT model FROM jobs") == [("modèle.te",)]
    assert execute(cli.folder / name, "SELECT DISTINCT runner FROM trials") == [("remote (emulated)",)]
    assert cli.json("apply-best", model, "--db", name, "--require-tuned", "-o", "m.so")["emulated"]


def test_export(cli, model):
    for name in "out.db", "out.jsonl":
        cli.call("tuned", "db", "export", model, "-o", name)
    assert_usable(cli, model, "out.db")
    assert_anonymous(cli, "out.jsonl")
    assert cli.query("SELECT model FROM jobs") == [(str(model),)]


def test_pull_of_best_records(cli, fleet, model):
    """Also from a server that leaves the names in."""
    careless = fleet.adopt(Canned((cli.folder / "tuned.db").read_bytes()))
    daemon = fleet.daemon("--no-local")
    for number, server in enumerate([daemon, careless]):
        (cli.folder / f"old{number}.db").touch()
        for name in f"new{number}.db", f"new{number}.db", f"old{number}.db":
            cli.call("tuned", "pull", "--best", "-o", name, "--server", server.url)
            assert_anonymous(cli, name)
    for name in "new1.db", "old0.db":
        assert_usable(cli, model, name)
    daemon.client("pull", "-o", "all.db")
    assert HOST.encode() in (cli.folder / "all.db").read_bytes()


def test_report(cli, model):
    details = {
        "element 3 of argument 1 is 2.5, not 2": "element 3 of argument 1 is 2.5, not 2",
        f"Aborted: cannot open '/home/{FOLDER}/x.so': no file": "Aborted: cannot open '…",
        f"exit status 1: {FOLDER}/x.so is missing": "exit status 1: …",
        "cannot load: https://daemon.lab.example:9190 is silent": "cannot load: …",
        "Killed: out of memory on ZEBRA-7, sorry": "Killed: out of memory on …",
        f"Killed: {socket.gethostname()} shuts down": "Killed: …",
    }
    database = cli.folder / "tuned.db"
    same = "job, task_key, target, threads, device, precision, schedule, repeats, cache_mode, origin, round"
    for number, text in enumerate(details):
        sql = f"INSERT INTO records({same}, runner, schedule_hash, status, error) SELECT {same}, ?, ?2, ?2, ?"
        runner = ["local", "jane-laptop", f"{HOST} (emulated) #2"][number % 3]
        execute(database, f"{sql} FROM records WHERE id = 1", runner, f"cause {number}", text)
    execute(
        database,
        "INSERT OR REPLACE INTO submissions(job, request, asked_threads, asked_device, is_open, message)"
        " VALUES(1, '', 0, '', 0, ?)",
        f"{model}: nothing could be measured: {cli.folder}/tuned.db is full",
    )

    cli.call("tuned", "report", "-o", "report.html")
    assert_anonymous(cli, "report.html")
    data = re.search(r'id="data">(.*?)</script>', (cli.folder / "report.html").read_text())
    [job] = json.loads(data[1])["jobs"]
    assert (job["model"], job["message"]) == ("modèle.te", "modèle.te: nothing could be measured: …")
    failures = job["report"]["failures"]
    assert [failure["example"] for failure in failures] == list(details.values())
    assert [failure["runner"] for failure in failures] == ["local", "runner 2", "runner 1 (emulated)"] * 2
