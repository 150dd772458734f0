"""Daemons and runners in the background of a test. The `fleet` fixture starts them, and ends them all.

daemon = fleet.daemon("--no-local")
fleet.runner(daemon, "--device", "board")
job = daemon.submit("matmul.te", "--trials", 8)
assert daemon.wait_for_end(job)["state"] == "done"
"""

import http.client
import itertools
import json
import os
import platform
import re
import shutil
import signal
import ssl
import subprocess
import threading
import uuid
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

from programs import HANG_SECONDS, assert_no_sanitizer_report, wait_for

AVX2 = ["avx2", "fma", "f16c"]
AVX512 = [*AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Process:
    """One of our programs, with both outputs in a log. `wrapper` is a command that runs it, such as qemu."""

    def __init__(self, fleet, words, wrapper=(), token=None, **options):
        self.fleet, self.cli, self.token = fleet, fleet.cli, token
        self.words, self.wrapper = list(words), list(map(str, wrapper))
        self.environment = {name: value for name, value in os.environ.items() if name != "TUNED_TOKEN"}
        self.environment |= {"TUNED_TOKEN": token} if token else {}
        self.options = {"cwd": self.cli.folder, "env": self.environment} | options
        self.log_path = fleet.logs / f"{len(fleet.processes)}-{words[0]}.log"
        fleet.processes.append(self)
        self.start()

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.wrapper + self.cli.command(*self.words),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                **self.options,
            )

    @property
    def log(self):
        """Of all its lives."""
        return self.log_path.read_text(errors="replace")

    def is_alive(self):
        return self.process.poll() is None

    def wait_until(self, condition):
        """Fails at once if the process ends first."""

        def is_met():
            was_alive, met = self.is_alive(), condition()
            assert met or was_alive, f"it ended with status {self.process.returncode}:\n{self.log}"
            return met

        wait_for(is_met)

    def wait_for_log(self, text):
        self.wait_until(lambda: text in self.log)

    def send_signal(self, number):
        self.process.send_signal(number)

    def signal_group(self, number):
        """Its children too, unless they have left its process group."""
        if self.is_alive():
            os.killpg(self.process.pid, number)

    def wait(self):
        return self.process.wait(HANG_SECONDS)

    def stop(self, number=signal.SIGTERM):
        """Returns its exit status."""
        self.send_signal(number)
        return self.wait()

    def kill(self):
        self.stop(signal.SIGKILL)


class Daemon(Process):
    """Is listening once it is made. `url` is what it logged."""

    def __init__(self, fleet, words, ca_file=None, **options):
        self.ca_file, self.lives = ca_file, 0
        super().__init__(fleet, words, **options)

    def start(self):
        super().start()
        self.wait_until(lambda: len(self.addresses()) > self.lives)
        self.url = self.addresses()[self.lives]
        self.port = urlsplit(self.url).port
        self.lives += 1

    def addresses(self):
        return re.findall(r"listening on (https?://\S+:\d+)\D", self.log)

    def restart(self):
        """On the same port. Kills it first if it is alive."""
        self.kill()
        if "--listen" in self.words:
            self.words[self.words.index("--listen") + 1] = urlsplit(self.url).netloc
        self.start()

    def connect(self):
        address = urlsplit(self.url)
        if address.scheme == "http":
            return http.client.HTTPConnection(address.netloc, timeout=HANG_SECONDS)
        context = ssl.create_default_context(cafile=self.ca_file and self.cli.folder / self.ca_file)
        return http.client.HTTPSConnection(address.netloc, timeout=HANG_SECONDS, context=context)

    def request(self, method, path, body=None, headers=None):
        """A body that is not bytes is sent as JSON. A header whose value is None is left out."""
        usual = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if body is not None:
            usual["Content-Type"] = "application/json"
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def get(self, path):
        reply = self.request("GET", path)
        assert reply.status == 200, reply.body
        return reply.json()

    def post(self, path, body=None):
        reply = self.request("POST", path, {} if body is None else body)
        assert reply.status in (200, 201), reply.body
        return reply.json()

    def client_options(self):
        return ["--server", self.url, *(["--ca-file", self.ca_file] if self.ca_file else [])]

    def client(self, *words, **options):
        """Runs `tuned submit`, `status`, `cancel` or `pull` against it."""
        return self.cli.call("tuned", *words, *self.client_options(), env=self.environment, **options)

    def submit(self, model, *options):
        return int(self.client("submit", model, *options).stdout)

    def job(self, job):
        return self.get(f"/v1/jobs/{job}")

    def runners(self):
        return self.get("/v1/runners")["runners"]

    def wait_for_trials(self, job, count):
        def is_there():
            report = self.job(job)
            assert report["trials_done"] >= count or not report["ended"], report
            return report["trials_done"] >= count

        self.wait_until(is_there)

    def wait_for_end(self, job):
        self.wait_until(lambda: self.job(job)["ended"])
        return self.job(job)


def machine(**members):
    """A made-up machine on a host of its own, so that it takes turns with nobody."""
    return {
        "name": "scripted",
        "device": "scripted-1",
        "processor": "Scripted processor",
        "architecture": "x86_64",
        "features": AVX2,
        "emulated": False,
        "cpus": [0],
        "l1_bytes": 32768,
        "l2_bytes": 524288,
        "l3_bytes": 0,
        "host": uuid.uuid4().hex,
    } | members


class ScriptedRunner:
    """Speaks docs/api.md by hand, with made-up times. It runs no code, and sends no heartbeat unasked."""

    def __init__(self, daemon, calibration_ms=1.0, latency_ms=1.0, **members):
        self.daemon, self.machine = daemon, machine(**members)
        self.calibration_ms, self.latency_ms = calibration_ms, latency_ms
        self.acknowledged = []  # results of trials, as they were sent
        self.serials = itertools.count(1)
        self.stopping, self.thread, self.failure = threading.Event(), None, None
        self.join()

    def join(self):
        self.joined = self.daemon.post("/v1/runners", self.machine)
        self.name, self.path = self.joined["name"], f"/v1/runners/{self.joined['id']}"

    def heartbeat(self):
        return self.daemon.request("POST", f"{self.path}/heartbeat", {})

    def ask(self):
        return self.daemon.request("POST", f"{self.path}/leases", {})

    def bundle(self, lease):
        return self.daemon.request("GET", f"{self.path}/leases/{lease['lease']}/bundle")

    def result(self, lease, trial, **members):
        """No two of a runner's trials get the same latency, so each can be found in the database."""
        latency = (
            self.calibration_ms if lease["calibration"] else self.latency_ms + next(self.serials) / 2**20
        )
        timing = {"latency_ms": latency, "comparable_ms": latency, "spread": 0.01, "repeats": 10}
        return (
            {"trial": trial, "status": "ok", "cache_mode": "warm", "ratio": 0, "leads": True}
            | timing
            | members
        )

    def send(self, lease, result):
        reply = self.daemon.request("POST", f"{self.path}/leases/{lease['lease']}/results", result)
        if reply.status == 200 and not lease["calibration"]:
            self.acknowledged.append(result)
        return reply

    def end(self, lease, **members):
        return self.daemon.request("POST", f"{self.path}/leases/{lease['lease']}/end", members)

    def leave(self):
        return self.daemon.request("DELETE", self.path)

    def measure(self, lease):
        """Answers a whole lease, as far as the daemon wants it."""
        if self.bundle(lease).status == 200:
            for trial in lease["trials"]:
                if self.send(lease, self.result(lease, trial)).status != 200:
                    break
        self.end(lease)

    def poll(self):
        """Asks once. Returns a lease of trials, or None; it answers a calibration and rejoins by itself."""
        reply = self.ask()
        if reply.status == 503 and b"the daemon is stopping" in reply.body:
            raise ConnectionAbortedError  # as it would be a moment later
        assert reply.status in (200, 204, 410), reply.body
        if reply.status == 410:
            self.join()
        elif reply.status == 200 and reply.json()["calibration"]:
            self.measure(reply.json())
        elif reply.status == 200:
            return reply.json()
        return None

    def lease(self):
        """Waits for a lease of trials."""
        leases = []
        wait_for(lambda: leases.append(self.poll()) or leases[-1])
        return leases[-1]

    def serve(self):
        """Answers leases on a thread until the test ends, also across the daemon's restarts."""
        self.thread = threading.Thread(target=self.keep_serving, daemon=True)
        self.thread.start()
        return self

    def keep_serving(self):
        while not self.stopping.is_set():
            try:
                if lease := self.poll():
                    self.measure(lease)
            except (OSError, http.client.HTTPException):
                self.stopping.wait(0.05)
            except AssertionError as failure:
                self.failure = None if self.stopping.is_set() else failure
                return

    def stop(self):
        self.stopping.set()
        with suppress(OSError, http.client.HTTPException):
            self.leave()  # which ends the wait for a lease
        if self.thread:
            self.thread.join(HANG_SECONDS)


class Fleet:
    """`logs` is a folder outside the test's own, whose files some tests compare."""

    def __init__(self, cli, logs):
        self.cli, self.logs = cli, logs
        self.processes, self.scripted_runners, self.servers = [], [], []

    def start(self, *words, **options):
        return Process(self, words, **options)

    def daemon(self, *options, port=0, listen=None, command=("serve",), **rest):
        """`command` may be a model, or nothing. With `listen=False` it takes the default address."""
        address = [] if listen is False else ["--listen", listen or f"127.0.0.1:{port}"]
        return Daemon(self, ["tuned", *command, *address, *options], **rest)

    def runner(self, daemon, *options, url=None, **rest):
        """A real one. It may not have joined yet."""
        server = ["--server", url] if url else daemon.client_options()
        return self.start("tuned-runner", *server, *options, **({"token": daemon.token} | rest))

    def scripted(self, daemon, kind=ScriptedRunner, **members):
        """One that has joined, and does nothing until it is told to."""
        self.scripted_runners.append(kind(daemon, **members))
        return self.scripted_runners[-1]

    def adopt(self, server):
        """Closes it at the end of the test."""
        self.servers.append(server)
        return server

    def emulator(self):
        """A wrapper under which our programs see an x86 processor with AVX2, but no AVX-512."""
        if platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"):
            pytest.skip("it needs an x86 build and qemu-x86_64")
        if b"__asan_init" in (self.cli.build / "tuned-runner").read_bytes():
            pytest.skip("AddressSanitizer does not run under qemu")
        return ["qemu-x86_64", "-cpu", "max"]

    def namespace(self, kind, preparation):
        """A wrapper that makes a namespace, such as "--net", and runs a shell command in it first."""
        wrapper = ["unshare", "--map-root-user", kind, "sh", "-c", f'{preparation} && exec "$@"', "sh"]
        trial = subprocess.run([*wrapper, "true"], cwd=self.cli.folder, capture_output=True, check=False)
        if trial.returncode:
            pytest.skip(f"no namespace can be made here: {trial.stderr.decode().strip()}")
        return wrapper

    def close(self):
        for runner in self.scripted_runners:
            runner.stopping.set()
        for process in reversed(self.processes):
            process.signal_group(signal.SIGKILL)
            process.wait()
        for server in self.servers:
            server.close()
        for runner in self.scripted_runners:
            if runner.thread:
                runner.thread.join(HANG_SECONDS)
        for process in self.processes:
            print(
                f"--- {' '.join(map(str, process.words))}\n{process.log}"
            )  # pytest shows it after a failure
        for process in self.processes:
            assert_no_sanitizer_report(process.log)
        for runner in self.scripted_runners:
            assert runner.failure is None, runner.failure
