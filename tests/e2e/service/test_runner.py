"""tuned-runner, against the real daemon and against a mock that misbehaves."""

import json
import os
import re
import signal
import socket
import struct
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from fleet import Fleet
from programs import Programs, children, has_ended, wait_for

CPUS = sorted(os.sched_getaffinity(0))
WELCOME = {"id": "abc", "name": "mocked", "heartbeat_seconds": 0.05}


class Bundle(NamedTuple):
    encoded: bytes
    trials: list


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = "leave" if self.command == "DELETE" else urlsplit(self.path).path.rsplit("/", 1)[1]
        queued = self.server.queued.get(route)
        status, body = queued.pop(0) if queued else self.server.usual.get(route, (404, "<html>"))
        self.server.seen.append((route, json.loads(sent or "null"), self.path))
        kind = {bytes: "application/octet-stream", str: "text/html", dict: "application/json"}[type(body)]
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_DELETE = answer

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """A route is a path's last word. It answers from `queued` first, and then as in `usual`."""

    token = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.queued = [], {}
        self.usual = {"runners": (200, WELCOME), "leases": (204, b""), "heartbeat": (200, {"lease": 7})}
        self.usual |= {route: (200, {}) for route in ("results", "end", "leave")}

    def client_options(self):
        return ["--server", self.url]

    def offer(self, bundle):
        self.usual["bundle"] = (200, bundle.encoded)
        self.queued["leases"] = [(200, {"lease": 7, "calibration": False, "trials": bundle.trials})]

    def bodies(self, route):
        return [body for name, body, _ in self.seen if name == route]


@pytest.fixture
def mock():
    with Mock() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def bundle(build, tmp_path_factory):
    """A real one: a daemon's calibration kernel."""
    folder = tmp_path_factory.mktemp("bundle")
    with closing(Fleet(Programs(build, folder), folder)) as fleet:
        daemon = fleet.daemon("--no-local")
        real = fleet.runner(daemon)
        real.wait_until(daemon.runners)
        [ours] = daemon.runners()
        scripted = fleet.scripted(daemon, architecture=ours["architecture"], features=ours["features"])
        replies = []
        wait_for(lambda: replies.append(scripted.ask()) or replies[-1].status == 200)
        lease = replies[-1].json()
        return Bundle(scripted.bundle(lease).body, [41 + trial for trial in range(len(lease["trials"]))])


@pytest.fixture
def closed_port():
    """Ours, so that nothing else answers there, though a daemon may still take it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def worker_of(runner):
    runner.wait_for_log("joined")
    [worker] = children(runner.process.pid)
    return worker


def test_links_no_compiler_and_no_database(cli):
    heavy = re.compile("llvm|xgboost|sqlite", re.IGNORECASE)
    assert len({name.lower() for name in heavy.findall(cli.call("ldd", cli.build / "tuned").stdout)}) == 3
    assert not heavy.search(cli.call("ldd", cli.build / "tuned-runner").stdout)
    symbols = cli.call("nm", cli.build / "tuned-runner").stdout
    assert "agent_run" in symbols
    assert not re.search(r" (LLVM[A-Z]|XGB|sqlite3_)", symbols)


def test_starts_before_the_daemon_and_outlives_its_restart(cli, fleet, matmul, closed_port):
    options = ["--name", "early", "--device", "board", "--cpus", CPUS[-1]]
    runner = fleet.runner(Mock, *options, url=f"127.0.0.1:{closed_port}/", token="hush-hush")
    runner.wait_for_log("Connection refused; trying again")
    daemon = fleet.daemon("--no-local", port=closed_port, token="hush-hush")
    assert daemon.wait_for_end(daemon.submit(matmul, "--trials", 4))["state"] == "done"
    daemon.restart()
    assert daemon.wait_for_end(daemon.submit(matmul, "--trials", 8))["state"] == "done"
    found = cli.query("SELECT runner, device, threads, status, count(*) FROM trials GROUP BY 1, 2, 3, 4")
    assert found == [("early", "board", 1, "ok", 8)]
    assert [(each["cpus"], each["cores"]) for each in daemon.runners()] == [([CPUS[-1]], 1)]
    assert os.sched_getaffinity(worker_of(runner)) == {CPUS[-1]}
    assert runner.stop() == 0
    assert daemon.runners() == []
    assert runner.log.count("joined") == 2
    assert "hush" not in runner.log
    assert all(re.match(r"\d{4}-\d\d-\d\dT[\d:]{8}Z \S", line) for line in runner.log.splitlines())


def test_describes_its_machine(fleet, mock):
    fleet.runner(mock).wait_for_log("joined")
    [machine] = mock.bodies("runners")
    assert (machine["name"], machine["architecture"]) == (socket.gethostname(), os.uname().machine)
    assert machine["cpus"] == CPUS
    assert not machine["emulated"]
    assert ("avx2" in machine["features"]) == (" avx2" in Path("/proc/cpuinfo").read_text())


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_says_goodbye_in_the_middle_of_a_lease(fleet, mock, bundle, number, status):
    runner = fleet.runner(mock)
    worker = worker_of(runner)
    os.kill(worker, signal.SIGSTOP)
    mock.offer(bundle)
    runner.wait_until(lambda: mock.bodies("heartbeat"))
    assert runner.stop(number) == status
    assert (len(mock.bodies("leave")), mock.bodies("results"), mock.bodies("end")) == (1, [], [])
    assert has_ended(worker)


def test_its_worker_is_confined_and_dies_with_it(fleet, mock):
    runner = fleet.runner(mock, token="hush-hush")
    worker = worker_of(runner)
    for thread in Path(f"/proc/{worker}/task").iterdir():
        assert {"Seccomp:\t2", "NoNewPrivs:\t1"} <= set((thread / "status").read_text().splitlines())
    assert not Path(f"/proc/{worker}/environ").read_bytes().strip(b"\0")
    runner.kill()
    wait_for(lambda: has_ended(worker))


@pytest.mark.parametrize("news", [(200, {"lease": 0}), (410, {"error": "who?"})])
def test_drops_a_measurement_whose_lease_is_gone(fleet, mock, bundle, news):
    runner = fleet.runner(mock)
    os.kill(worker_of(runner), signal.SIGSTOP)
    mock.queued["heartbeat"] = [(503, "busy"), news]
    mock.offer(bundle)
    runner.wait_for_log("lost lease 7, with 0 of")
    mock.offer(bundle)
    runner.wait_until(lambda: mock.bodies("end"))
    assert mock.bodies("end") == [{}]
    assert [result["status"] for result in mock.bodies("results")] == ["ok"] * len(bundle.trials)


def test_sends_a_result_again_after_an_outage(fleet, mock, bundle):
    mock.usual["runners"] = (200, WELCOME | {"heartbeat_seconds": 60})
    mock.queued["results"] = [(502, "proxy")]
    mock.offer(bundle)
    fleet.runner(mock).wait_until(lambda: mock.bodies("end"))
    first, *taken = mock.bodies("results")
    assert first == taken[0]
    assert [result["trial"] for result in taken] == bundle.trials


def with_two_threads(encoded):
    """A plan of trials starts with no memory, no weights, its thread count and no inputs (runtime/plan.h)."""
    plan = re.search(
        rb"\0{16}\x01\0{7}[\x03-\x7f]\0{3}(?:[^\0]\0{3}){5}", encoded[encoded.index(b".shstrtab") :]
    )
    return encoded.replace(plan[0], struct.pack("<QQi", 0, 0, 2) + plan[0][20:])


def test_refuses_bad_bundles_and_goes_on(fleet, mock, bundle):
    runner = fleet.runner(mock, "--cpus", CPUS[0])
    sound, trials = bundle
    cases = [
        (b"", trials, "damaged"),
        (sound[:-9], trials, "damaged"),
        (with_two_threads(sound), trials, "needs 2 threads"),
        (sound.replace(b"\x7fELF", b"\x7fELK"), trials, "cannot load"),
        (sound, [], "its lease names 0"),
    ]
    for count, (*damaged, reason) in enumerate(cases):
        mock.offer(Bundle(*damaged))
        runner.wait_until(lambda count=count: len(mock.bodies("end")) > count)
        assert reason in mock.bodies("end")[count]["error"]
        runner.wait_for_log(reason)
    assert mock.bodies("results") == []
    mock.offer(bundle)
    runner.wait_until(lambda: mock.bodies("results"))


def test_rejoins_whatever_the_daemon_says_later(fleet, mock):
    mock.queued["leases"] = [
        (200, {"lease": "x"}),
        (500, {"error": "\x1b[2J\nforged"}),
        (410, {"error": "who?"}),
    ]
    mock.queued["runners"] = [(200, WELCOME), (401, {"error": "no"})]
    runner = fleet.runner(mock)
    runner.wait_until(lambda: runner.log.count("joined") == 2)
    assert "does not answer like a tuned daemon" in runner.log
    assert r"\x1b[2J\x0aforged" in runner.log


@pytest.mark.parametrize(
    ("replies", "saying"),
    [
        ({"runners": (401, {"error": "no"})}, "needs a token"),
        (
            {"runners": (403, {"error": "not from there", "hint": "from here"})},
            "not from there\n  try: from here",
        ),
        ({"runners": (404, {"error": "?"}), "health": (200, {"protocol": 2})}, "speaks protocol version 2"),
        ({"runners": (200, "<html>")}, "is not a tuned daemon"),
        ({"runners": (404, "x" * 200_000)}, "is not a tuned daemon"),
        ({"runners": (307, "")}, "redirects are not followed"),
        ({"runners": (200, WELCOME | {"id": "../jobs"})}, "does not answer like a tuned daemon"),
    ],
)
def test_gives_up_if_it_can_never_join(cli, mock, replies, saying):
    mock.usual |= replies
    cli.refuses("tuned-runner", "--server", mock.url, saying=[saying])
    assert {route for route, _, _ in mock.seen} <= {"runners", "health"}


def test_only_a_remote_address_goes_through_a_proxy_and_gets_a_warning(cli, mock):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment["http_proxy"] = mock.url
    for server, path in [(f"{mock.url}/under/", "/under"), ("lab.invalid", "http://lab.invalid:9190")]:
        mock.queued["runners"] = [(403, {"error": "enough"})]
        done = cli.call("tuned-runner", "--server", server, env=environment, status=1)
        assert mock.seen[-1][2] == f"{path}/v1/runners"
        assert done.stderr.count("is plain HTTP") == (server == "lab.invalid")


def test_exits_when_idle_but_not_during_a_lease(fleet, mock, bundle):
    mock.queued["results"] = [(503, "busy")] * 10  # which outlasts the idle time
    mock.usual["runners"] = (200, WELCOME | {"heartbeat_seconds": 60})
    mock.offer(bundle)
    runner = fleet.runner(mock, "--idle-exit", "2s")
    assert runner.wait() == 0
    assert [route for route, _, _ in mock.seen if route in ("end", "leave")] == ["end", "leave"]
    assert "idle for 2 s" in runner.log


def test_idle_exit_fails_if_there_was_no_daemon(cli, closed_port):
    words = ["--server", f"127.0.0.1:{closed_port}", "--idle-exit", "0.2"]
    cli.refuses("tuned-runner", *words, saying=["no daemon was joined"])


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["--cpus", "1-0"], "--cpus takes"),
        (["--cpus", "0,"], "--cpus takes"),
        (["--cpus", ""], "--cpus takes"),
        (["--cpus", "99999"], "--cpus takes"),
        (["--cpus", f"{CPUS[0]},1023"], "may not use CPU 1023"),
        (["--idle-exit", "soon"], "--idle-exit takes"),
        (["--name", ""], "--name takes"),
        (["--device", "k" * 101], "--device takes"),
        (["--server", "ftp://127.0.0.1"], "HTTP or HTTPS"),
        (["walk"], 'unknown command "walk"'),
    ],
)
def test_wrong_usage(cli, mock, words, saying):
    assert saying in cli.call("tuned-runner", "--server", mock.url, *words, status=2).stderr
    assert mock.seen == []


def test_takes_its_options_from_a_file(cli, fleet, mock):
    (cli.folder / "runner.json").write_text(
        json.dumps({"server": mock.url, "name": "filed", "cpus": CPUS[0]})
    )
    fleet.start("tuned-runner", "--config", "runner.json").wait_for_log("joined")
    assert [(each["name"], each["cpus"]) for each in mock.bodies("runners")] == [("filed", CPUS[:1])]
