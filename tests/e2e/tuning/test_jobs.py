"""A job's trials: how they are counted, stopped and resumed."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest

from programs import EXAMPLES, HANG_SECONDS, assert_no_sanitizer_report, children, has_ended, wait_for

TRIALS = "SELECT id, task_key, schedule, status, created_at FROM trials ORDER BY id"
NEVER_REACHED = 1_000_000


def assert_job_has(cli, trials):
    assert cli.query("SELECT trials_done, trials_wanted FROM jobs") == [(trials, trials)]
    assert cli.query("SELECT count(*), count(DISTINCT task_key || schedule) FROM trials") == [
        (trials, trials)
    ]


def test_trials_is_a_total_over_all_runs(cli, matmul):
    cli.tune(matmul, 7)
    assert_job_has(cli, 7)
    first = cli.query(TRIALS)
    cli.tune(matmul, 7)
    cli.tune(matmul, 3)
    assert cli.query(TRIALS) == first
    cli.tune(matmul, 20)
    assert_job_has(cli, 20)
    assert cli.query(TRIALS)[:7] == first


def test_budget_below_the_task_count(cli, net):
    assert len(cli.json("tuned", "tasks", "net.onnx")) > 2
    cli.tune("net.onnx", 2)
    assert_job_has(cli, 2)
    cli.refuses("apply-best", "net.onnx", "-o", "model.so", "--require-tuned", saying=["tuned"])
    assert {"exact", "default"} <= cli.apply("net.onnx")
    cli.check(net.inputs, net.outputs)


def test_each_model_is_a_job(cli, matmul):
    cli.tune(matmul, 3, EXAMPLES / "shortest_paths.te")
    assert cli.query("SELECT count(*) FROM trials GROUP BY job") == [(3,), (3,)]


def test_job_that_runs_out_of_candidates_says_so(cli):
    (cli.folder / "tiny.te").write_text("input a: f32[1]\noutput b[i:1] = a[i] + 1.0\n")
    done = cli.tune("tiny.te", NEVER_REACHED, "--threads", 1)
    assert "ended early" in (done.stdout + done.stderr).lower()
    assert cli.apply("tiny.te", "--require-tuned") == {"exact"}


def test_time_limit_stops_cleanly(cli, net):
    done = cli.tune("net.onnx", NEVER_REACHED, "--time-limit", "2s")
    assert "time limit" in done.stdout + done.stderr
    trials = cli.value("SELECT count(*) FROM trials")
    assert cli.query("SELECT trials_done, trials_wanted FROM jobs") == [(trials, NEVER_REACHED)]
    cli.tune("net.onnx", trials + 3)
    assert_job_has(cli, trials + 3)


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)],
    ids=["ctrl-c", "sigint", "kill-9"],
)
def test_same_command_goes_on_after_a_signal(cli, net, send, number, status):
    command = ["tuned", "net.onnx", "--trials", 48, "--seed", 1]
    with cli.start(*command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: cli.trials_so_far() >= 3 or process.poll() is not None)
        seen, workers = cli.query(TRIALS), children(process.pid)
        send(process.pid, number)
        _, errors = process.communicate(timeout=HANG_SECONDS)
    assert process.returncode == status, errors
    assert_no_sanitizer_report(errors)
    assert workers
    wait_for(lambda: all(map(has_ended, workers)))
    assert cli.value("PRAGMA integrity_check") == "ok"
    assert cli.trials_so_far() < 48

    cli.call(*command)
    assert_job_has(cli, 48)
    assert set(seen) <= set(cli.query(TRIALS))
    assert cli.failures() == []
    cli.apply("net.onnx", "--require-tuned")
    cli.check(net.inputs, net.outputs)


def test_job_outlives_its_workers(cli, net):
    with cli.start("tuned", "net.onnx", "--trials", 40, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: cli.trials_so_far() >= 3 or process.poll() is not None)
        workers = children(process.pid)
        assert workers
        for worker in workers:
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        _, errors = process.communicate(timeout=HANG_SECONDS)
    assert process.returncode == 0, errors
    assert_job_has(cli, 40)
    cli.apply("net.onnx")
    cli.check(net.inputs, net.outputs)
