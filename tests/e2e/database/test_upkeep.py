"""tuned db merge, export and prune, and the queries that the manual shows."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from programs import EXAMPLES

BEST = "SELECT task_key, threads, schedule, latency_ms FROM best ORDER BY 1, 2"


def execute(path, sql):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(sql).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


def test_merging_into_nothing_copies_everything(cli, tuned_net):
    (cli.folder / "tuned.db").rename(cli.folder / "it's 100%.db")
    assert "48 new records" in cli.call("tuned", "db", "merge", "it's 100%.db").stdout
    for view in "trials", "best", "jobs", "model_tasks", "progress":
        sql = f"SELECT * FROM {view}"
        assert sorted(cli.query(sql)) == sorted(execute(cli.folder / "it's 100%.db", sql))


def test_merging_again_changes_nothing(cli, tuned_net, matmul):
    cli.tune(matmul, 6, "--threads", 1, "--db", "other.db")
    cli.call("tuned", "db", "merge", "other.db")
    once = dump(cli.folder / "tuned.db")
    assert (
        cli.call("tuned", "db", "merge", "other.db", "tuned.db").stdout.count(" 0 new records, 0 now best")
        == 2
    )
    assert dump(cli.folder / "tuned.db") == once
    assert cli.query("SELECT model, trials_done FROM jobs ORDER BY id") == [("net.onnx", 48), (matmul, 6)]
    assert cli.apply(matmul, "--require-tuned") == cli.apply("net.onnx", "--require-tuned") == {"exact"}


@pytest.mark.parametrize(
    ("latency", "cache_mode", "wins"),
    [
        ("latency_ms / 2", "cache_mode", True),
        ("latency_ms * 2", "cache_mode", False),
        ("latency_ms / 2", "'cold'", False),
    ],
)
def test_faster_best_of_equal_cache_mode_wins(cli, matmul, latency, cache_mode, wins):
    cli.tune(matmul, 1, "--threads", 1)
    other = shutil.copy(cli.folder / "tuned.db", cli.folder / "other.db")
    execute(other, "UPDATE records SET schedule = schedule || ' ', schedule_hash = 'another'")
    execute(other, f"UPDATE incumbents SET latency_ms = {latency}, cache_mode = {cache_mode}")
    expected = execute(other, BEST) if wins else cli.query(BEST)
    cli.call("tuned", "db", "merge", "other.db")
    assert cli.query(BEST) == expected
    assert cli.query("SELECT trials_done, trials_wanted FROM jobs") == [(2, 2)]
    # A time that grew since then does not let the same old record in again.
    execute(cli.folder / "tuned.db", "UPDATE incumbents SET latency_ms = 1000")
    assert "0 now best" in cli.call("tuned", "db", "merge", "other.db").stdout


def test_later_copy_of_a_job_brings_its_best_and_state_and_an_earlier_one_does_not(cli, matmul):
    cli.tune(matmul, 1, "--threads", 1)
    execute(cli.folder / "tuned.db", "UPDATE job_states SET state = 'stopped', trials_wanted = 99")
    execute(cli.folder / "tuned.db", "UPDATE incumbents SET latency_ms = 1e-6")
    for name in "early.db", "late.db":
        shutil.copy(cli.folder / "tuned.db", cli.folder / name)
    late = cli.folder / "late.db"
    cli.tune(matmul, 6, "--threads", 1, "--db", late)
    # The machine was slower by then, so the winner's latency is the greater one.
    winner = "(SELECT max(id) FROM records WHERE status = 'ok')"
    execute(late, f"UPDATE incumbents SET record = {winner}, latency_ms = 5")
    for source, bests in ("late.db", 1), ("early.db", 0), ("late.db", 0):
        assert f" {bests} now best" in cli.call("tuned", "db", "merge", source).stdout
        for view in "trials", "best", "jobs", "progress":
            assert cli.query(f"SELECT * FROM {view}") == execute(late, f"SELECT * FROM {view}")


def test_best_that_stays_takes_the_later_latency(cli, matmul):
    cli.tune(matmul, 1, "--threads", 1)
    early = shutil.copy(cli.folder / "tuned.db", cli.folder / "early.db")
    late = shutil.copy(early, cli.folder / "late.db")
    cli.tune(matmul, 2, "--threads", 1, "--db", late)
    execute(late, "UPDATE incumbents SET record = 1, latency_ms = 5")
    assert cli.call("tuned", "db", "merge", late, early).stdout.count(" 0 now best") == 2
    assert cli.query("SELECT trial, latency_ms FROM best") == [(1, 5)]


def test_records_that_return_after_a_prune_are_not_counted_twice(cli, matmul):
    cli.tune(matmul, 8, "--threads", 1)
    whole = shutil.copy(cli.folder / "tuned.db", cli.folder / "whole.db")
    cli.call("tuned", "db", "prune", "--keep", 0)
    cli.call("tuned", "db", "merge", whole)
    assert cli.query("SELECT trials_done, (SELECT count(*) FROM trials) FROM jobs") == [(8, 8)]


@pytest.mark.parametrize(
    ("change", "states"),
    [
        ("device = '', state = 'waiting'", []),
        ("threads = 0, state = 'waiting'", []),
        ("state = 'waiting'", [("interrupted",)]),
        ("state = 'running'", [("interrupted",)]),
        ("state = 'cancelled'", [("cancelled",)]),
    ],
)
def test_unfinished_jobs_of_another_file_do_not_run_here(cli, matmul, change, states):
    cli.tune(matmul, 0, "--db", "other.db")
    execute(cli.folder / "other.db", f"UPDATE job_states SET {change}")
    cli.call("tuned", "db", "merge", "other.db")
    assert cli.query("SELECT state FROM jobs") == states


def test_rows_that_are_still_in_the_log_are_merged_and_exported(cli, tuned_net):
    with closing(sqlite3.connect(cli.folder / "tuned.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; UPDATE incumbents SET latency_ms = 7")
        cli.call("tuned", "db", "merge", "tuned.db", "--db", "merged.db")
        cli.call("tuned", "db", "export", "-o", "exported.db")
        cli.refuses("tuned", "db", "export", "--db", "merged.db", "-o", "tuned.db", saying=["in use"])
    for name in "merged.db", "exported.db":
        assert execute(cli.folder / name, "SELECT DISTINCT latency_ms FROM best") == [(7,)]


def test_export_is_small_stable_and_enough_to_build_with(cli, tuned_net, matmul):
    best = cli.query(BEST)
    cli.call("tuned", "db", "export", "net.onnx", "-o", "first.db")
    cli.tune(matmul, 4, "--threads", 1)
    cli.call("tuned", "db", "prune", "--keep", 2)
    cli.call("tuned", "db", "export", "net.onnx", "-o", "net.db")
    exported = (cli.folder / "net.db").read_bytes()
    assert exported == (cli.folder / "first.db").read_bytes()
    assert len(exported) < 64_000
    assert exported[18:20] == b"\1\1"  # no log, so a read-only folder will do
    assert execute(cli.folder / "net.db", BEST) == best
    assert execute(cli.folder / "net.db", "SELECT count(*) FROM trials") == [(len(best),)]
    assert execute(cli.folder / "net.db", "PRAGMA foreign_key_check") == []
    cli.apply("net.onnx", output="whole.so")
    whole = (cli.folder / "whole.so").read_bytes()
    assert cli.apply("net.onnx", "--db", "net.db", "--require-tuned", output="whole.so") == {"exact"}
    assert (cli.folder / "whole.so").read_bytes() == whole
    cli.tune("net.onnx", len(best) + 4, "--threads", 2, "--db", "net.db")
    assert execute(cli.folder / "net.db", "SELECT count(*) FROM trials") == [(len(best) + 4,)]


def test_export_as_json_lines_takes_filters(cli, tuned_net, matmul):
    cli.tune(matmul, 2, "--threads", 1)
    cli.call("tuned", "db", "export", "--threads", 1, "--target", "native", "-o", "best.jsonl")
    [record] = map(json.loads, (cli.folder / "best.jsonl").read_text().splitlines())
    [(key, schedule)] = cli.query("SELECT task_key, schedule FROM best WHERE threads = 1")
    assert (record["task_key"], record["schedule"]) == (key, json.loads(schedule))


def test_prune_keeps_what_builds_and_resumes(cli, matmul):
    cli.tune(matmul, 24, "--threads", 1)
    best = cli.query(BEST)
    ranked = cli.query("SELECT id FROM trials ORDER BY comparable_ms, id LIMIT 3")
    ranked += cli.query("SELECT trial FROM best UNION SELECT id FROM trials WHERE origin = 'default'")
    assert f"deleted {24 - len(set(ranked))} records" in cli.call("tuned", "db", "prune", "--keep", 3).stdout
    assert set(cli.query("SELECT id FROM trials")) == set(ranked)
    assert cli.query(BEST) == best
    cli.tune(matmul, 28, "--threads", 1)
    assert cli.value("SELECT count(*) FROM trials") == len(set(ranked)) + 4


def test_mistakes_change_nothing(cli, tuned_net, matmul):
    cli.refuses(
        "tuned",
        "db",
        "merge",
        "tuned.db",
        "net.onnx",
        "--db",
        "new.db",
        saying=["net.onnx", "not a tuned database"],
    )
    cli.refuses("tuned", "db", "merge", "missing.db", saying=["missing.db", "No such file"])
    cli.refuses("tuned", "db", "export", "-o", "./tuned.db", saying=["destroy the input tuned.db"])
    cli.refuses("tuned", "db", "export", matmul, "-o", "out.db", saying=["no best record"])
    cli.refuses("tuned", "db", "export", "-o", "nowhere/out.db", saying=["nowhere/out.db"])
    cli.refuses("tuned", "db", "prune", "--keep", 1, "--db", "missing.db", saying=["missing.db"])
    for words in [], ["tidy"], ["merge"], ["prune"], ["export", "-o", "net.onnx"]:
        cli.refuses("tuned", "db", *words, saying=[], status=2)
    assert "from 0 to" in cli.call("tuned", "db", "prune", "--keep", "-1", status=2).stderr


def test_queries_of_the_manual_run(cli, tuned_net):
    execute(cli.folder / "tuned.db", "UPDATE job_states SET model = 'resnet18.onnx'")
    execute(cli.folder / "tuned.db", "UPDATE records SET status = 'crash' WHERE id = 48")
    queries = re.findall(r"```sql\n(.*?)```", (EXAMPLES.parent / "docs/database.md").read_text(), re.DOTALL)
    assert queries
    for sql in queries:
        assert cli.query(sql), sql
