"""The routes of docs/api.md, without a client program in between."""

import json
import os
import re
import socket
import sqlite3
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from programs import HANG_SECONDS, need
from wire import ROOT, SUBMISSION, assert_refused, assert_serves, example, head

MANUAL = (ROOT / "docs/api.md").read_text()
AWKWARD = 'a "b" \\n é} 1'
TARGET = {"target": "llvm-avx2", "threads": 1}


def members(name):
    [row] = re.findall(rf"^\| {name} \| (.*) \|$", MANUAL, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", row))


def test_the_curl_example(cli, fleet):
    need("curl")
    daemon = fleet.daemon("--no-local")
    environment = os.environ | {"SERVER": daemon.url, "no_proxy": "*"}
    job = json.loads(cli.call("sh", "-ec", example("api.md", "curl"), env=environment).stdout)
    assert (job["model"], job["state"], job["trials_wanted"]) == ("scale", "waiting", 8)
    assert (job["device"], job["estimated_ms"], job["tasks"][0]["latency_ms"]) == (None, None, None)
    assert job.keys() == members("job") | {"tasks"}
    assert job["tasks"][0].keys() == members("task of a job")
    cancelled = daemon.post(f"/v1/jobs/{job['id']}/cancel")
    assert (cancelled["state"], cancelled["ended"]) == ("cancelled", True)


def test_the_routes_of_a_runner(fleet):
    daemon = fleet.daemon("--no-local", "--runner-timeout", HANG_SECONDS)
    assert_refused(daemon.request("POST", "/v1/runners", {}), 400)
    runner = fleet.scripted(daemon, cpus=[2, 5])
    job = daemon.post("/v1/jobs", SUBMISSION | TARGET | {"trials": 2})["id"]
    lease = runner.lease()
    [listed] = daemon.runners()
    assert listed.keys() == members("machine") | members("runner")
    assert (listed["cores"], listed["state"], listed["job"]) == (2, "measuring", job)
    assert runner.heartbeat().json() == {"lease": lease["lease"]}
    assert runner.bundle(lease).headers["Content-Type"] == "application/octet-stream"

    other, result = lease | {"lease": lease["lease"] + 100}, runner.result(lease, lease["trials"][0])
    assert_refused(runner.bundle(other), 409)
    assert_refused(runner.send(other, result), 409)
    assert_refused(runner.send(lease, result | {"latency_ms": -1}), 400, "latency_ms")
    assert_refused(runner.end(lease, error=5), 400, "string")
    assert runner.send(lease, result).json() == {}
    assert daemon.job(job)["trials_done"] == 1

    assert_refused(daemon.request("POST", f"{runner.path}0/heartbeat", {}), 410)
    assert runner.leave().json() == {}
    assert_refused(runner.heartbeat(), 410)
    assert daemon.runners() == []
    assert runner.joined["id"] not in daemon.log


def read_metrics(daemon):
    """{(name, its labels' values...): value}"""
    samples = {}
    for line in daemon.request("GET", "/metrics").body.decode().splitlines():
        if not line.startswith("#"):
            name, labels, value = re.fullmatch(r"(\w+)(?:\{(.*)\})? (\S+)", line).groups("")
            quoted = re.findall(r'\w+=("(?:[^"\\]|\\.)*")', labels)
            samples[name, *map(json.loads, quoted)] = float(value)
    return samples


def test_metrics(fleet):
    daemon = fleet.daemon("--no-local", "--runner-timeout", HANG_SECONDS)
    runners = [fleet.scripted(daemon, device=device) for device in (AWKWARD, "plain", AWKWARD)]
    runners[0].serve()
    job = daemon.post("/v1/jobs", SUBMISSION | TARGET | {"model": AWKWARD + "\n", "trials": 3})["id"]
    assert daemon.wait_for_end(job)["state"] == "done"
    daemon.request("GET", "/absent")
    samples = read_metrics(daemon)
    assert (samples["tuned_jobs", "done"], samples["tuned_jobs", "running"]) == (1, 0)
    assert samples["tuned_job_trials_done", str(job), AWKWARD + "\n"] == 3
    assert (samples["tuned_trials_total", "ok"], samples["tuned_trials_total", "crash"]) == (3, 0)
    devices = Counter()
    for (name, *labels), value in samples.items():
        if name == "tuned_runners":
            devices[labels[0]] += value
    assert devices == {AWKWARD: 2, "plain": 1}
    assert samples["tuned_http_requests_total", "404"] == 1
    assert samples["tuned_bundle_bytes_total",] > samples["tuned_bundles_total",] >= 2
    assert samples["tuned_busy_seconds_total", "build"] > 0
    assert samples["process_resident_memory_bytes",] > 1e6
    assert {name for name, *_ in samples} == set(re.findall(r"`((?:tuned|process)_\w+)`", MANUAL))


def read_copy(daemon, path):
    """(the trials, the job's count of them, the best records)"""
    content = daemon.request("GET", path).body
    assert content[18:20] == b"\1\1", "it asks for a write-ahead log"
    with closing(sqlite3.connect(":memory:")) as copy:
        copy.deserialize(content)
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        parts = ["count(*) FROM trials", "total(trials_done) FROM jobs", "count(*) FROM best"]
        return tuple(copy.execute(f"SELECT {part}").fetchone()[0] for part in parts)


def test_copies_of_a_database_in_use(cli, fleet, matmul):
    daemon = fleet.daemon("--no-local")
    assert read_copy(daemon, "/v1/database") == read_copy(daemon, "/v1/database?records=best") == (0, 0, 0)
    fleet.scripted(daemon).serve()
    job = daemon.submit(matmul, "--trials", 12, "--target", "llvm-avx2")

    def is_finished():
        before = daemon.job(job)
        trials, counted, _ = read_copy(daemon, "/v1/database")
        assert trials == counted >= before["trials_done"]
        return before["ended"]

    daemon.wait_until(is_finished)
    assert read_copy(daemon, "/v1/database") == (12, 12, 1)
    assert read_copy(daemon, "/v1/database?records=best") == (1, 1, 1)
    # A reader that closes last removes the log, which it would if the copies had cost the daemon its locks.
    assert cli.value("SELECT count(*) FROM trials") == 12
    assert (cli.folder / "tuned.db-wal").exists()


def test_copies_that_nobody_takes(cli, fleet):
    scratch = cli.folder / "scratch"
    scratch.mkdir()
    daemon = fleet.daemon("--no-local", "--idle-timeout", 3, wrapper=["env", f"TMPDIR={scratch}"])
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database:
        database.execute("CREATE TABLE ballast AS SELECT zeroblob(8e6)")  # more than a socket holds

    def open_copies():
        return [
            path
            for path in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
            if scratch in path.resolve().parents
        ]

    with ExitStack() as stack:
        clients = [stack.enter_context(socket.socket()) for _ in range(9)]
        for client in clients:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(HANG_SECONDS)
            client.connect(("127.0.0.1", daemon.port))
            client.sendall(head(daemon, "GET /v1/database"))
        assert Counter(client.recv(12) for client in clients) == {b"HTTP/1.1 200": 8, b"HTTP/1.1 503": 1}
        assert open_copies()
        assert list(scratch.iterdir()) == []
        daemon.wait_until(lambda: daemon.log.count("too slow to take the reply to GET /v1/database") == 8)
        assert len(daemon.request("GET", "/v1/database").body) > 8e6
        assert_serves(daemon)
        assert open_copies() == []
    scratch.rmdir()
    assert_refused(daemon.request("GET", "/v1/database"), 500, "temporary copy")
