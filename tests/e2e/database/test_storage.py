"""A database that another program locks, deletes or replaces while tuned uses it."""

import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from programs import HANG_SECONDS

LOCKED = "waiting for another program to release its lock on the database"
JOB = ("--threads", 1, "--search", "quick", "--seed", 1)
SCRIPTED_JOB = (*JOB, "--target", "llvm-avx2")


@contextmanager
def locked(cli, begin="BEGIN IMMEDIATE"):
    with closing(sqlite3.connect(cli.folder / "tuned.db", HANG_SECONDS, isolation_level=None)) as database:
        database.executescript(begin)
        yield database


def count_trials(database):
    return database.execute("SELECT count(*) FROM trials").fetchone()[0]


def test_a_locked_daemon_answers_and_takes_the_result_later(cli, fleet, matmul):
    daemon = fleet.daemon("--no-local")
    runner = fleet.scripted(daemon)
    job = daemon.submit(matmul, "--trials", 6, *SCRIPTED_JOB)
    lease = runner.lease()
    assert runner.bundle(lease).status == 200
    result = runner.result(lease, lease["trials"][0])

    with locked(cli):
        reply = runner.send(lease, result)
        assert (reply.status, reply.headers["Retry-After"], reply.json()["error"]) == (503, "1", LOCKED)
        assert daemon.get("/health")["status"] == "ok"
        assert runner.heartbeat().json() == {"lease": lease["lease"]}
        report = daemon.job(job)
        assert (report["state"], report["message"], report["trials_done"]) == ("waiting", LOCKED, 0)
        assert f"job {job}: {LOCKED}" in daemon.client("status").stdout
        daemon.wait_for_log(LOCKED)

    assert runner.send(lease, result).status == 200
    runner.end(lease)
    runner.serve()
    assert daemon.wait_for_end(job)["state"] == "done"
    assert cli.query("SELECT latency_ms FROM trials WHERE id = 1") == [(result["latency_ms"],)]
    assert cli.query("SELECT state, trials_done FROM jobs") == [("done", 6)]


def test_a_runner_keeps_its_result_for_longer_than_any_outage(cli, fleet, matmul):
    """A runner gives up on a daemon that is down after twice its time-out."""
    daemon = fleet.daemon("--no-local", "--runner-timeout", "2s")
    runner = fleet.runner(daemon)
    job = daemon.submit(matmul, "--trials", 100000, *JOB)
    daemon.wait_for_trials(job, 1)

    with locked(cli) as database:
        daemon.wait_until(lambda: daemon.job(job)["message"] == LOCKED)
        daemon.wait_until(lambda: daemon.runners()[0]["state"] == "measuring")
        before = count_trials(database)
        time.sleep(5)

    daemon.wait_for_trials(job, before + 1)
    assert "lost lease" not in runner.log
    assert "is lost" not in daemon.log


def test_a_submission_waits_and_a_cancellation_is_stored_later(cli, fleet, matmul):
    daemon = fleet.daemon("--no-local")
    first = daemon.submit(matmul, "--device", "first", *SCRIPTED_JOB)

    with locked(cli):
        client = fleet.start("tuned", "submit", matmul, "--device", "second", *daemon.client_options())
        client.wait_for_log(LOCKED)
        assert "cancelled" in daemon.client("cancel", first).stdout

    assert client.wait() == 0
    expected = [("first", "cancelled"), ("second", "waiting")]
    daemon.wait_until(lambda: cli.query("SELECT device, state FROM jobs ORDER BY id") == expected)


def test_a_daemon_starts_beside_another_writer(cli, fleet, matmul):
    daemon = fleet.daemon("--no-local")
    job = daemon.submit(matmul, "--trials", 2, "--search", "quick", "--target", "llvm-avx2")

    with locked(cli):
        daemon.restart()
        fleet.scripted(daemon).serve()
        daemon.wait_until(lambda: daemon.job(job)["message"] == LOCKED)

    assert daemon.wait_for_end(job)["state"] == "done"
    assert cli.query("SELECT device, trials_done FROM jobs") == [("scripted-1", 2)]


def test_a_local_job_waits_goes_on_and_can_be_stopped(cli, fleet, matmul):
    job = fleet.start("tuned", matmul, "--trials", 100000, *JOB)
    job.wait_until(cli.trials_so_far)
    with locked(cli) as database:
        job.wait_for_log(LOCKED)
        before = count_trials(database)
    job.wait_until(lambda: cli.trials_so_far() > before)
    job.wait_for_log("free again")

    waits = job.log.count(LOCKED)
    with locked(cli):
        job.wait_until(lambda: job.log.count(LOCKED) > waits)
        assert job.stop(signal.SIGINT) == 130
    assert cli.query("PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    "begin",
    ["BEGIN EXCLUSIVE", "BEGIN; SELECT * FROM jobs", "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE"],
)
def test_a_local_job_waits_to_begin(cli, fleet, matmul, begin):
    cli.tune(matmul, 1, *JOB)
    command = "tuned", matmul, "--trials", 2, *JOB

    with locked(cli, begin):
        stopped, patient = fleet.start(*command), fleet.start(*command)
        stopped.wait_for_log(LOCKED)
        patient.wait_for_log(LOCKED)
        assert stopped.stop(signal.SIGINT) == 130
        assert "locked" in cli.call(*command, "--time-limit", "0.3s", status=1).stderr

    assert patient.wait() == 0
    assert cli.query("SELECT state, trials_done FROM jobs") == [("done", 2)]


def delete(folder):
    (folder / "tuned.db").unlink()


def delete_log(folder):
    (folder / "tuned.db-wal").unlink()


def move(folder):
    (folder / "tuned.db").rename(folder / "moved.db")


def replace(folder):
    shutil.copy(folder / "other.db", folder / "next.db").rename(folder / "tuned.db")


def overwrite(folder):
    shutil.copyfile(folder / "other.db", folder / "tuned.db")


@pytest.mark.parametrize("harm", [delete, delete_log, move, replace, overwrite])
def test_a_daemon_whose_database_has_gone_says_so(cli, fleet, matmul, harm):
    assert fleet.daemon("--no-local", "--db", "other.db").stop() == 0
    daemon = fleet.daemon("--no-local")
    runner = fleet.scripted(daemon)
    job = daemon.submit(matmul, "--trials", 2, *SCRIPTED_JOB)
    runner.measure(runner.lease())
    lease = runner.lease()

    harm(cli.folder)
    assert runner.send(lease, runner.result(lease, lease["trials"][0])).status in (409, 507)
    daemon.wait_for_log("while it was in use")
    assert daemon.request("GET", "/health").status == 500
    reply = daemon.request("GET", f"/v1/jobs/{job}").json()
    assert "error" in reply or reply["state"] == "failed"
    assert "while it was in use" in (reply.get("error") or reply["message"])
    for words in ("submit", matmul), ("pull", "-o", "pulled.db"):
        assert "while it was in use" in daemon.client(*words, status=1).stderr
    assert daemon.stop() == 1

    if harm in (replace, overwrite):
        assert (cli.folder / "tuned.db").read_bytes() == (cli.folder / "other.db").read_bytes()
    if harm is move:
        (cli.folder / "moved.db").rename(cli.folder / "tuned.db")
    if harm is not delete:
        assert cli.query("PRAGMA integrity_check") == [("ok",)]
        assert cli.value("SELECT count(*) FROM trials") == (harm in (move, delete_log))
    assert not list(cli.folder.glob("tuned.db-*"))


def test_a_job_that_was_done_is_not_once_its_records_have_gone(cli, fleet, matmul):
    daemon = fleet.daemon("--no-local")
    fleet.scripted(daemon).serve()
    job = daemon.submit(matmul, "--trials", 1, *SCRIPTED_JOB)
    assert daemon.wait_for_end(job)["state"] == "done"

    delete(cli.folder)
    assert daemon.job(job)["state"] == "failed"
    assert "was deleted" in daemon.client("status", job, "--follow", status=1).stderr


def test_a_local_job_whose_database_is_deleted_fails(cli, fleet, matmul):
    job = fleet.start("tuned", matmul, "--trials", 100000, *JOB)
    job.wait_until(cli.trials_so_far)
    delete(cli.folder)
    assert job.wait() == 1
    assert "error: tuned.db: the database was deleted" in job.log
