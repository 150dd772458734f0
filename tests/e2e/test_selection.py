"""Timing the whole model at a job's end, and what apply-best makes of it."""

import json
import sqlite3
from contextlib import closing

import pytest

LAST_ESTIMATE = "SELECT estimated_ms FROM progress ORDER BY trials DESC LIMIT 1"


def change(cli, sql):
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database, database:
        database.executescript(sql)


def applied(cli, *options):
    """The library's bytes."""
    assert cli.apply("net.onnx", *options) == {"exact"}
    return (cli.folder / "model.so").read_bytes()


def pick_runners_up(cli):
    """Whatever the clock chose, every task that has another schedule gets that one."""
    change(
        cli,
        "UPDATE picks SET schedule = coalesce((SELECT schedule FROM trials WHERE task_key = picks.task_key"
        " AND id NOT IN (SELECT trial FROM best)), schedule)",
    )
    assert cli.value("SELECT count(*) FROM model_best WHERE NOT is_task_best") > 0


def test_the_estimate_is_the_whole_model_s(cli, tuned_net):
    assert cli.value("SELECT count(*) FROM model_best") == cli.value("SELECT count(*) FROM model_tasks")
    assert not cli.query(
        "SELECT task_key, schedule FROM model_best EXCEPT SELECT task_key, schedule FROM trials"
    )
    total = cli.value("SELECT sum(weight * latency_ms) FROM model_best")
    assert cli.value(LAST_ESTIMATE) == pytest.approx(total)
    again = cli.tune("net.onnx", 48, "--threads", 2)
    assert "measured on the whole model" in again.stdout
    assert cli.value(LAST_ESTIMATE) == pytest.approx(total)


def test_picks_come_before_best_records_and_outlast_upkeep(cli, tuned_net):
    pick_runners_up(cli)
    picked = applied(cli)
    cli.call("tuned", "db", "prune", "--keep", 1)
    cli.call("tuned", "db", "export", "net.onnx", "-o", "small.db")
    cli.call("tuned", "db", "merge", "tuned.db", "--db", "merged.db")
    assert applied(cli, "--db", "small.db") == applied(cli, "--db", "merged.db") == picked

    change(cli, "UPDATE picks SET rival_hash = 'a record that has been beaten since'")
    assert not cli.query("SELECT * FROM model_best")
    assert applied(cli) != picked


def test_a_job_that_was_cut_short_of_its_finale_holds_it_next_time(cli, tuned_net):
    change(cli, "DELETE FROM picks")
    cli.tune("net.onnx", 48, "--threads", 2)
    assert cli.value("SELECT count(*) FROM model_best") > 0
    assert cli.value("SELECT count(*) FROM trials") == 48


def test_parts_of_the_search_can_be_left_out(cli, net):
    search = {"batch": 4, "population": 16, "generations": 1, "explore_percent": 0}
    parts = ["evolution", "scheduler", "selection"]
    (cli.folder / "plain.json").write_text(json.dumps(search | {"without": parts}))
    cli.tune("net.onnx", 24, "--search", "plain.json")
    assert cli.query("SELECT DISTINCT origin FROM trials") == [("sample",)]
    assert not cli.query("SELECT * FROM model_best")

    (cli.folder / "plain.json").write_text(json.dumps(search | {"without": ["luck"]}))
    done = cli.call("tuned", "net.onnx", "--search", "plain.json", status=1)
    assert "evolution, learning" in done.stderr
