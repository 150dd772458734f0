"""Whole-model selection, which times the model at a job's end, and what apply-best makes of it."""

import itertools
import json
import os
import sqlite3
from contextlib import closing

import pytest

from programs import need

LAST_ESTIMATE = "SELECT estimated_ms FROM progress ORDER BY trials DESC LIMIT 1"


def change(cli, sql):
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database, database:
        database.executescript(sql)


def time_whole_model(cli):
    """A busy machine's timing is left out, and the same command then tries again."""
    for _ in range(3):
        if cli.query("SELECT * FROM model_best"):
            return
        done = cli.tune("net.onnx", 48, "--threads", 2)
    if not cli.query("SELECT * FROM model_best"):
        assert "too busy" in done.stdout
        pytest.skip("this machine is too busy to time a whole model")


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
    time_whole_model(cli)
    assert cli.value("SELECT count(*) FROM model_best") == cli.value("SELECT count(*) FROM model_tasks")
    assert not cli.query(
        "SELECT task_key, schedule FROM model_best EXCEPT SELECT task_key, schedule FROM trials"
    )
    total = cli.value("SELECT sum(weight * latency_ms) FROM model_best")
    assert cli.value(LAST_ESTIMATE) == pytest.approx(total)
    again = cli.tune("net.onnx", 48, "--threads", 2)
    assert "measured on the whole model" in again.stdout
    untuned = cli.value(LAST_ESTIMATE.replace("estimated_ms", "untuned_ms"))
    assert f"after ({untuned / total:.2f}x)" in again.stdout
    assert cli.value(LAST_ESTIMATE) == pytest.approx(total)


def test_picks_come_before_best_records_and_outlast_upkeep(cli, tuned_net):
    time_whole_model(cli)
    pick_runners_up(cli)
    picked = applied(cli)
    cli.call("tuned", "db", "prune", "--keep", 1)
    cli.call("tuned", "db", "export", "net.onnx", "-o", "small.db")
    cli.call("tuned", "db", "merge", "tuned.db", "--db", "merged.db")
    assert applied(cli, "--db", "small.db") == applied(cli, "--db", "merged.db") == picked

    change(cli, "UPDATE picks SET rival_hash = 'a record that has been beaten since'")
    assert not cli.query("SELECT * FROM model_best")
    assert applied(cli) != picked


def test_a_job_that_was_stopped_before_its_selection_runs_it_next_time(cli, tuned_net):
    change(cli, "DELETE FROM picks")
    time_whole_model(cli)
    assert cli.value("SELECT count(*) FROM trials") == 48


def reach_selection(daemon, runner):
    """The runner does all of a job's trials. Returns the job and the selection's lease."""
    job = daemon.submit("net.onnx", "--trials", 16, "--threads", 1, "--target", "llvm-avx2")
    while True:
        lease = runner.lease()
        if daemon.job(job)["trials_done"] == 16:
            return job, lease
        runner.measure(lease)


def test_another_runner_repeats_a_lost_selection_from_its_start(cli, fleet, net):
    daemon = fleet.daemon("--no-local")
    lost = fleet.scripted(daemon)
    job, lease = reach_selection(daemon, lost)
    assert lost.send(lease, lost.result(lease, lease["trials"][0])).status == 200
    successor = fleet.scripted(daemon)
    lost.leave()
    again = successor.lease()
    assert again["trials"] == lease["trials"]
    successor.measure(again)
    successor.serve()
    assert daemon.wait_for_end(job)["state"] == "done"
    assert cli.value("SELECT count(*) FROM model_best") == cli.value("SELECT count(*) FROM model_tasks")
    assert cli.value("SELECT count(*) FROM trials") == 16


def test_a_job_ends_with_its_records_when_the_only_runner_leaves_its_selection(cli, fleet, net):
    daemon = fleet.daemon("--no-local")
    runner = fleet.scripted(daemon)
    job, _ = reach_selection(daemon, runner)
    runner.leave()
    assert daemon.wait_for_end(job)["state"] == "done"
    assert not cli.query("SELECT * FROM model_best")
    assert cli.value("SELECT count(*) FROM best") == cli.value("SELECT count(*) FROM model_tasks")


def test_the_gain_is_what_the_selection_measures(cli, fleet, net):
    """Each trial is far faster than the last. Inside the model, all but the best take twice as long."""
    job = fleet.daemon(
        "--no-local", command=["net.onnx", "--trials", 24, "--threads", 1, "--target", "llvm-avx2"]
    )
    runner = fleet.scripted(job)
    for done in itertools.count():
        lease = runner.lease()
        if cli.value("SELECT count(*) FROM trials") == 24:
            break
        runner.latency_ms = 100 / 2**done
        runner.measure(lease)
    for trial in lease["trials"]:
        runner.send(lease, runner.result(lease, trial, comparable_ms=0.001, ratio=2, leads=False))
    runner.end(lease)
    assert job.wait() == 0
    gain = cli.value(
        "SELECT total(weight * iif(origin = 'default', 1, 2)) / total(weight)"
        " FROM model_best JOIN trials USING (task_key, schedule)"
    )
    assert gain > 1
    assert f"after ({gain:.2f}x)" in job.log

    daemon = fleet.daemon("--no-local")
    report = daemon.job(1)
    assert report["untuned_ms"] == pytest.approx(gain * report["estimated_ms"])
    assert f"ms ({gain:.2f}x)\n" in daemon.client("status", 1, "--follow").stdout


def answer(runner, lease, **members):
    for trial in lease["trials"]:
        assert runner.send(lease, runner.result(lease, trial, **members)).status == 200
    runner.end(lease)


@pytest.mark.parametrize("disturbed_timings", [1, 3])
def test_a_timing_that_is_far_too_slow_is_taken_again_or_left_out(cli, fleet, net, disturbed_timings):
    daemon = fleet.daemon("--no-local")
    runner = fleet.scripted(daemon)
    job, lease = reach_selection(daemon, runner)
    estimate = cli.value(LAST_ESTIMATE)
    answer(runner, lease, latency_ms=25, comparable_ms=25, ratio=1, leads=False)
    for _ in range(disturbed_timings - 1):
        answer(runner, runner.lease(), latency_ms=25, comparable_ms=25, ratio=1, leads=False)

    is_left_out = disturbed_timings == 3
    if not is_left_out:
        answer(runner, runner.lease(), ratio=1, leads=False)
    report = daemon.wait_for_end(job)
    assert report["state"] == "done"
    assert report["estimated_ms"] == pytest.approx(estimate, rel=0.01)
    assert ("25 times as long" in report["message"]) == is_left_out
    assert bool(cli.query("SELECT * FROM model_best")) != is_left_out


def test_a_timing_whose_threads_lack_cores_is_left_out(cli, net):
    need("taskset")
    one_core = "taskset", "--cpu-list", min(os.sched_getaffinity(0))
    count = len(cli.json("tuned", "tasks", "net.onnx"))
    done = cli.call(*one_core, *cli.command("tuned", "net.onnx", "--trials", count, "--threads", 2))
    assert "could not be timed: the machine is too busy: a thread was kept from its core" in done.stdout
    assert "measured on the whole model" not in done.stdout
    assert not cli.query("SELECT * FROM model_best")


@pytest.mark.parametrize("ratio_of_defaults", [0.9, 1.1])
def test_default_schedules_ship_if_together_they_win_the_last_round(cli, fleet, net, ratio_of_defaults):
    """Each trial is faster than the last. In the first rounds, no task's default is clearly ahead alone."""
    options = "--threads", 1, "--target", "llvm-avx2"
    job = fleet.daemon("--no-local", command=["net.onnx", "--trials", 24, *options])
    runner = fleet.scripted(job)
    while (lease := runner.lease()) and cli.value("SELECT count(*) FROM trials") < 24:
        runner.latency_ms *= 0.95
        runner.measure(lease)
    answer(runner, lease, comparable_ms=0.1, ratio=0.995, leads=False)

    final, tasks = runner.lease(), cli.value("SELECT count(*) FROM model_tasks")
    for index, trial in enumerate(final["trials"]):
        ratio = ratio_of_defaults if index >= 2 * tasks else 1
        runner.send(final, runner.result(final, trial, comparable_ms=0.1 * ratio, ratio=ratio, leads=False))
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as other:  # the picks outlast a lock, too
        other.execute("BEGIN IMMEDIATE")
        runner.end(final)
        job.wait_for_log("lock on the database")
    assert job.wait() == 0

    assert f"after ({max(ratio_of_defaults, 1):.2f}x)" in job.log
    origins = cli.query("SELECT DISTINCT origin FROM model_best JOIN trials USING (task_key, schedule)")
    assert (origins == [("default",)]) == (ratio_of_defaults < 1)
    shipped = applied(cli, *options)
    change(
        cli,
        "UPDATE picks SET schedule = (SELECT schedule FROM trials WHERE task_key = picks.task_key"
        " AND origin = 'default')",
    )
    assert (shipped == applied(cli, *options)) == (ratio_of_defaults < 1)


def test_a_runner_does_not_count_a_selection_as_trials(cli, fleet, net):
    daemon = fleet.daemon("--no-local")
    runner = fleet.runner(daemon)
    report = daemon.wait_for_end(
        daemon.submit("net.onnx", "--trials", 16, "--threads", 1, "--target", "llvm-avx2")
    )
    assert report["state"] == "done"
    assert cli.query("SELECT * FROM model_best") or "too busy" in report["message"]
    assert runner.stop() == 0
    assert "trials measured: 16\n" in runner.log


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
