"""What submit, status, cancel and pull print and write, and how they fail."""

import json
import os
import pty
import re
import resource
import signal
import socket
import sqlite3
import subprocess
import termios
import threading
from contextlib import closing

import pytest

from programs import HANG_SECONDS, read_terminal
from relay import Canned

SCRIPTED = ("--no-local", "--target", "llvm-avx2", "--search", "quick", "--seed", 1, "--db", "daemon.db")
NASTY = "it's\x1b[2J\n100%s"
JOB = {"id": 7, "model": "m.onnx", "state": "running", "ended": False, "trials_done": 1, "trials_wanted": 9}


def rows(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchall()


def test_submit_sends_tasks_and_only_the_options_that_were_given(cli, fleet, net):
    server = fleet.adopt(Canned(JOB))
    done = cli.call("tuned", "submit", cli.folder / "net.onnx", "--server", server.url)
    assert (done.stdout, done.stderr) == ("7\n", "")
    options = ["--trials", 0, "--threads", 3, "--seed", 2**64 - 1, "--time-limit", "2m", "--precision", "f32"]
    cli.call("tuned", "submit", "net.onnx", "--server", server.url, *options)
    plain, full = map(json.loads, server.bodies)
    assert plain.keys() == {"model", "tasks", "weight_bytes", "wiring", "precision"}  # it shapes the tasks
    assert plain["model"] == "net.onnx"
    assert len(plain["tasks"]) == len(cli.json("tuned", "tasks", "net.onnx"))
    given = {"trials": 0, "threads": 3, "seed": str(2**64 - 1), "time_limit_seconds": 120, "precision": "f32"}
    assert full == plain | given


def test_submit_speaks_of_a_job_only_if_it_waits_or_has_ended(fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED, "--trials", 2)
    runner = fleet.scripted(daemon)
    assert (
        "waiting for a runner of device absent"
        in daemon.client("submit", matmul, "--device", "absent").stderr
    )
    started = daemon.client("submit", matmul)
    assert started.stderr == ""
    runner.serve()
    daemon.wait_for_end(int(started.stdout))
    assert daemon.client("submit", matmul).stderr.startswith("job 2: done, 2/2 trials")


def test_status_shows_jobs_tasks_and_runners(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    assert daemon.client("status").stdout == "no jobs\n\nno runners\n"
    assert json.loads(daemon.client("status", "--json").stdout) == []
    fleet.scripted(daemon, name="bench-1", emulated=True).serve()
    job, waiting = daemon.submit(matmul, "--trials", 3), daemon.submit(matmul, "--target", "llvm-neon")
    report = daemon.wait_for_end(job)
    broken = fleet.scripted(daemon, name="bench-2")
    while daemon.runners()[1]["state"] != "broken":
        broken.end(broken.ask().json(), error="no room for the code")

    text = daemon.client("status").stdout
    assert re.search(
        rf"^ *{job} +matmul.te +done +3/3 +1.00 ms +1.00 ms +llvm-avx2 +1 +scripted-1$", text, re.MULTILINE
    )
    assert re.search(rf"^job {waiting}: .*llvm-neon", text, re.MULTILINE)
    assert re.search(r"^bench-1 \(emulated\) +idle +- +3 ", text, re.MULTILINE)
    assert re.search(r"^runner bench-2: .*no room for the code", text, re.MULTILINE)
    assert text.endswith("\n\n" + daemon.client("status", "--runners").stdout)
    text = daemon.client("status", job).stdout
    assert "estimated latency 1.00 ms, untuned 1.00 ms (1.00x)\n" in text
    assert re.search(
        r"^0 +matmul +48x80 +1 +1.00 ms +1.00 ms +0.7 +100.0% +3 +arithmetic +matmul$", text, re.MULTILINE
    )

    assert json.loads(daemon.client("status", job, "--json").stdout) == report
    assert json.loads(daemon.client("status", "--runners", "--json").stdout) == daemon.runners()
    first, _ = json.loads(daemon.client("status", "--json").stdout)
    columns = ["id", "model", "target", "threads", "device", "state", "trials_done", "trials_wanted"]
    stored = rows(cli.folder / "daemon.db", f"SELECT {', '.join(columns)} FROM jobs ORDER BY id")
    assert tuple(first[column] for column in columns) == stored[0]
    for command in "status", "cancel":
        cli.refuses("tuned", command, 99, "--server", daemon.url, saying=["99"])


def test_text_from_the_daemon_cannot_drive_a_terminal(cli, fleet):
    job = JOB | dict.fromkeys(["model", "state", "message", "target", "device"], NASTY)
    job |= {
        "ended": True,
        "tasks": [dict.fromkeys(["name", "nodes", "limit", "latency_ms"], NASTY), 5],
        "seconds": 1e300,
    }
    runner = dict.fromkeys(["name", "state", "problem", "device", "processor"], NASTY)
    server = fleet.adopt(Canned(job | {"jobs": [job], "runners": [runner]}))
    for words, status in (["status"], 0), (["status", 7], 0), (["cancel", 7], 0), (["status", 7, "-f"], 1):
        done = cli.call("tuned", *words, "--server", server.url, status=status)
        assert "it's\\x1b[2J\\x0a100%s" in done.stdout
        assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("state", "status"),
    [("done", 0), ("exhausted", 0), ("stopped", 0), ("failed", 1), ("cancelled", 1), ("interrupted", 1)],
)
def test_follow_prints_each_change_and_exits_as_the_job_ended(cli, fleet, state, status):
    reports = [JOB, JOB | {"state": state, "ended": True, "message": "the reason"}]
    server = fleet.adopt(Canned(JOB, *reports))
    done = cli.call("tuned", "status", 7, "--follow", "--json", "--server", server.url, status=status)
    assert list(map(json.loads, done.stdout.splitlines())) == reports
    assert (f"{state}: the reason" in done.stderr) == bool(status)


def test_follow_redraws_within_a_terminal(cli, fleet):
    tasks = [{"name": f"task{n}", "weight": 1, "latency_ms": n + 1, "flops": 1e6} for n in range(30)]
    job = JOB | {"tasks": tasks, "message": "a message"}
    server = fleet.adopt(Canned(job, job, job | {"state": "done", "ended": True}))
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (12, 60))
    words = ["tuned", "status", 7, "--follow", "--server", server.url]
    with cli.start(*words, stdout=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        written = read_terminal(ours)
        assert process.wait() == 0
    *live, last = written.decode().split("\r\x1b[11A")
    assert [picture.count("\n") for picture in live] == [11, 11]
    assert all("task29" in picture and "and 25 more" in picture for picture in live)
    assert all(picture.rfind("\x1b[?7h") > picture.rfind("\x1b[?7l") for picture in live)
    assert all(re.search(rf"^ ?{n}  task{n} ", last, re.MULTILINE) for n in range(30))


def test_follow_rides_out_a_restart_and_ctrl_c_leaves_the_job_alone(fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    job = daemon.submit(matmul, "--trials", 3)
    patient, impatient = (fleet.start("tuned", "status", job, "-f", "--server", daemon.url) for _ in range(2))
    for follower in patient, impatient:
        follower.wait_for_log("waiting, 0/3 trials")
    assert impatient.stop(signal.SIGINT) == 130
    assert daemon.stop() == 0
    patient.wait_for_log("trying again")
    daemon.restart()
    fleet.scripted(daemon).serve()
    assert patient.wait() == 0
    assert "done, 3/3 trials" in patient.log
    assert "\x1b" not in patient.log


def test_repeated_pulls_keep_up_with_the_daemon(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    daemon.submit(matmul, "--target", "llvm-neon")  # it never gets a device, and so is never pulled
    runner = fleet.scripted(daemon)
    job = daemon.submit(matmul, "--trials", 1000)

    def pull_and_compare():
        daemon.client("pull", "-o", "all.db")
        daemon.client("pull", "-o", "best.db", "--best")
        best = "SELECT task_key, schedule, latency_ms, comparable_ms FROM best"
        assert rows(cli.folder / "best.db", best) == rows(cli.folder / "daemon.db", best)
        for sql in f"SELECT * FROM jobs WHERE id = {job}", "SELECT * FROM trials", "SELECT * FROM best":
            assert rows(cli.folder / "all.db", sql) == rows(cli.folder / "daemon.db", sql)

    # Each winner is ahead side by side, on a machine that has got slower.
    for step in range(1, 4):
        lease = runner.lease()
        runner.send(lease, runner.result(lease, lease["trials"][0], latency_ms=step, comparable_ms=1 / step))
        runner.end(lease)
        pull_and_compare()
    daemon.client("cancel", job)
    pull_and_compare()
    for sql in f"SELECT * FROM job_tasks WHERE job = {job}", "SELECT * FROM progress":
        assert rows(cli.folder / "all.db", sql) == rows(cli.folder / "daemon.db", sql)
    assert rows(cli.folder / "all.db", "SELECT state FROM jobs") == [("cancelled",)]
    assert rows(cli.folder / "best.db", "SELECT state FROM jobs") == [("cancelled",)]
    assert daemon.client("pull", "-o", "all.db").stdout == "all.db: 0 new records, 0 now best\n"
    assert [name for name in cli.names() if "daemon" not in name] == ["all.db", "best.db", matmul]


def test_pull_adds_to_a_database_that_is_in_use(cli, fleet, tuned_net, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    fleet.scripted(daemon).serve()
    daemon.wait_for_end(daemon.submit(matmul, "--trials", 5))
    with closing(sqlite3.connect(cli.folder / "tuned.db", isolation_level=None)) as user:
        user.executescript("PRAGMA journal_mode = WAL; UPDATE job_states SET model = 'renamed'")
        assert daemon.client("pull", "-o", "tuned.db").stdout == "tuned.db: 5 new records, 1 now best\n"
        assert user.execute("SELECT model, trials_done FROM jobs").fetchall() == [
            ("renamed", 48),
            (matmul, 5),
        ]
    assert cli.apply("net.onnx", "--require-tuned") == {"exact"}


def test_daemon_on_a_pulled_file_does_not_take_over_the_jobs(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    job = daemon.submit(matmul, "--device", "absent", "--threads", 1)
    daemon.client("pull", "-o", "tuned.db")
    second = fleet.daemon("--no-local")
    assert "submit it to go on here" in second.job(job)["message"]
    assert "cancelled" in second.client("cancel", job).stdout
    assert daemon.job(job)["state"] == "waiting"


def test_pull_into_a_daemons_database_leaves_its_jobs_going(cli, fleet, matmul):
    ours, theirs = fleet.daemon(*SCRIPTED), fleet.daemon(*SCRIPTED[:-2])
    setting = ["--device", "scripted-1", "--threads", 1]
    job = ours.submit(matmul, "--trials", 6, *setting)
    fleet.scripted(theirs).serve()
    theirs.wait_for_end(theirs.submit(matmul, "--trials", 2, *setting))
    theirs.client("pull", "-o", "daemon.db")
    ours.restart()
    fleet.scripted(ours).serve()
    assert ours.wait_for_end(job)["trials_done"] == 6
    assert rows(cli.folder / "daemon.db", "SELECT count(*) FROM trials") == [(6,)]


def test_failed_pull_changes_nothing(cli, fleet, tuned_net):
    whole = (cli.folder / "tuned.db").read_bytes()
    middle = len(whole) // 8192 * 4096
    damaged = [b"", b"<html>" * 200, whole[:middle], whole[:middle] + bytes(4096) + whole[middle + 4096 :]]
    for reply in damaged:
        server = fleet.adopt(Canned(reply))
        for options in ["-o", "new.db"], ["-o", "new.db", "--best"], ["-o", "tuned.db"]:
            cli.refuses(
                "tuned", "pull", *options, "--server", server.url, saying=["the server sent no database"]
            )
    pull = ["tuned", "pull", "--server", fleet.adopt(Canned(whole)).url, "-o"]
    rows(cli.folder / "foreign.db", "CREATE TABLE t(x)")
    (cli.folder / "gone.db-wal").write_bytes(b"left behind")
    for name in "net.onnx", "foreign.db", ".":
        cli.refuses(*pull, name, saying=[f"{name} is not a tuned database", "-o"])
    cli.refuses(*pull, "gone.db", saying=["-wal"])
    cli.refuses(*pull, "nowhere/new.db", saying=["nowhere/new.db"])
    cli.refuses(
        *pull,
        "new.db",
        saying=["too large"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
    )


def test_ctrl_c_during_a_pull_leaves_nothing(cli, fleet):
    asked, over = threading.Event(), threading.Event()
    server = fleet.adopt(Canned(lambda: asked.set() or over.wait(HANG_SECONDS)))
    with cli.start(
        "tuned", "pull", "-o", "new.db", "--server", server.url, stderr=subprocess.DEVNULL
    ) as pull:
        assert asked.wait(HANG_SECONDS)
        pull.send_signal(signal.SIGINT)
        assert pull.wait(HANG_SECONDS) == 130
    over.set()
    assert cli.names() == []


@pytest.mark.parametrize(("host", "warns"), [("192.0.2.1", True), ("127.0.0.1", False)])
def test_token_over_plain_http_gets_a_warning(cli, fleet, host, warns):
    alone = fleet.namespace("--net", "ip link set lo up && ip address add 192.0.2.1/32 dev lo")
    environment = {"PATH": os.environ["PATH"], "TUNED_TOKEN": "a-secret-of-some-length"}
    done = cli.call(
        *alone, cli.build / "tuned", "status", "--server", f"http://{host}:9190", status=1, env=environment
    )
    assert ("can read the token" in done.stderr) == warns
    assert "secret" not in done.stderr


def test_mistakes_are_named(cli, fleet, matmul):
    with socket.socket() as reserved:  # bound, so that no one else can listen there
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        nobody = ["--server", f"http://{address}"]
        for words in (
            ["submit", matmul],
            ["status"],
            ["status", 1, "-f"],
            ["cancel", 1],
            ["pull", "-o", "a.db"],
        ):
            cli.refuses("tuned", *words, *nobody, saying=[address])
        cli.refuses("tuned", "submit", "missing.onnx", *nobody, saying=["missing.onnx"])
        usages = [["submit"], ["submit", matmul, matmul], ["submit", matmul, "--db", "a.db"], ["pull"]]
        usages += [["status", "x"], ["status", "-f"], ["status", 1, "--runners"], ["cancel"], ["cancel", 0]]
        for words in usages:
            cli.refuses("tuned", *words, *nobody, saying=[], status=2)
    stranger = fleet.adopt(Canned({"hello": "world"}))
    for words in ["submit", matmul], ["status"], ["status", 1], ["cancel", 1]:
        cli.refuses("tuned", *words, "--server", stranger.url, saying=["--server"])
