"""Measures the service: a loopback runner's trial rate, and a daemon under a fleet of simulated runners.

The results are Markdown, on standard output. It needs only Python's own library and the built programs.
"""

import argparse
import http.client
import json
import os
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.results import Record

POLL_SECONDS = 0.1
SAMPLE_SECONDS = 1.0  # the samples start programs, on the cores that the daemon builds on
HANG_SECONDS = 600
CALIBRATION_MS = 1.0
MEMORY_ROWS = 10
SIMULATED_MACHINE: Record = {
    "device": "simulated",
    "processor": "Simulated processor",
    "architecture": "x86_64",
    "features": ["avx2", "fma", "f16c"],
    "emulated": False,
    "cpus": [0],
    "l1_bytes": 32768,
    "l2_bytes": 524288,
    "l3_bytes": 0,
}


class Connection:
    """To a daemon, kept open."""

    def __init__(self, url: str) -> None:
        self.http = http.client.HTTPConnection(url.removeprefix("http://"), timeout=HANG_SECONDS)

    def request(self, method: str, path: str, body: Record | None = None) -> tuple[int, bytes]:
        content = None if body is None else json.dumps(body).encode()
        self.http.request(method, path, content, {"Content-Type": "application/json"})
        reply = self.http.getresponse()
        status, data = reply.status, reply.read()
        if status not in (200, 204, 409):
            raise BenchError(f"{method} {path}: status {status}: {data.decode()}")
        return status, data

    def json(self, path: str, body: Record | None = None) -> Record:
        """Empty if there is no content."""
        record: Record = json.loads(self.request("GET" if body is None else "POST", path, body)[1] or "{}")
        return record

    def metrics(self) -> dict[str, float]:
        lines = self.request("GET", "/metrics")[1].decode().splitlines()
        rows = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in rows}


@contextmanager
def background(log: Path, *words: object) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as file, subprocess.Popen(list(map(str, words)), stderr=file) as process:
        try:
            yield process
        finally:
            process.terminate()


def pause(process: subprocess.Popen[bytes], log: Path) -> None:
    if process.poll() is not None:
        raise BenchError(f"a program ended early:\n{log.read_text()}")
    time.sleep(POLL_SECONDS)


@contextmanager
def daemon(folder: Path) -> Iterator[str]:
    """Its URL. The benchmark's own connections may be idle for long."""
    log = folder / "daemon.log"
    options = ["--no-local", "--listen", "127.0.0.1:0", "--idle-timeout", HANG_SECONDS]
    with background(log, BUILD / "tuned", "serve", *options, "--db", folder / "daemon.db") as process:
        while not (found := re.search(r"listening on (http://\S+:\d+)\D", log.read_text())):
            pause(process, log)
        yield found[1]


def count_trials(database: Path) -> int:
    with closing(sqlite3.connect(database)) as connection:
        return int(connection.execute("SELECT count(*) FROM trials").fetchone()[0])


def local_rate(job: list[object], folder: Path) -> float:
    start = time.monotonic()
    call(BUILD / "tuned", *job, "--db", folder / "local.db")
    return count_trials(folder / "local.db") / (time.monotonic() - start)


def loopback_rate(job: list[object], folder: Path) -> float:
    """As the local rate does, it counts the programs' start and the loading of the model."""
    start, log = time.monotonic(), folder / "runner.log"
    with daemon(folder) as url, background(log, BUILD / "tuned-runner", "--server", url) as runner:
        path = f"/v1/jobs/{int(call(BUILD / 'tuned', 'submit', *job, '--server', url))}"
        connection = Connection(url)
        while not (report := connection.json(path))["ended"]:
            pause(runner, log)
        seconds = time.monotonic() - start
    check_end(report)
    return count_trials(folder / "daemon.db") / seconds


def check_end(report: Record) -> None:
    if report["state"] != "done":
        raise BenchError(
            f"the job is {report['state']} after {report['trials_done']} trials: {report['message']}"
        )


def compare_rates(arguments: argparse.Namespace, folder: Path) -> None:
    rows = []
    for index in range(arguments.rounds):
        job = [
            arguments.model,
            "--trials",
            arguments.trials,
            "--threads",
            arguments.threads,
            "--seed",
            index + 1,
        ]
        place = folder / f"round-{index}"
        place.mkdir()
        order = [local_rate, loopback_rate][:: -1 if index % 2 else 1]
        rates = {measure: measure(job, place) for measure in order}
        rows.append((rates[local_rate], rates[loopback_rate]))
    print(f"\n{arguments.model.name}, {arguments.trials} trials, threads {arguments.threads}:\n")
    print("| seed | local, trials/s | one loopback runner, trials/s | ratio |\n|---|---|---|---|")
    for seed, (local, loopback) in enumerate(rows, 1):
        print(f"| {seed} | {local:.1f} | {loopback:.1f} | {loopback / local:.2f} |")
    print(f"\nThe median ratio is {statistics.median(loopback / local for local, loopback in rows):.2f}.")


class SimulatedRunner:
    """Speaks the real protocol and fetches every bundle, but runs nothing: its times are made up."""

    def __init__(self, url: str, number: int, trial_seconds: float) -> None:
        self.connection, self.trial_seconds = Connection(url), trial_seconds
        self.random = random.Random(number)
        names = {"name": f"simulated-{number}", "host": f"simulated-{number}"}
        self.path = f"/v1/runners/{self.connection.json('/v1/runners', SIMULATED_MACHINE | names)['id']}"

    def result(self, trial: int, is_calibration: bool) -> Record:
        latency = CALIBRATION_MS if is_calibration else self.random.lognormvariate(0, 0.5)
        timing = {"latency_ms": latency, "comparable_ms": latency, "spread": 0.01, "repeats": 10}
        return {"trial": trial, "status": "ok", "cache_mode": "warm", "ratio": 0, "leads": True} | timing

    def answer(self, lease: Record) -> None:
        path = f"{self.path}/leases/{lease['lease']}"
        self.connection.request("GET", f"{path}/bundle")
        for trial in lease["trials"]:
            time.sleep(self.trial_seconds)
            self.connection.request("POST", f"{path}/results", self.result(trial, lease["calibration"]))
        self.connection.request("POST", f"{path}/end", {})

    def serve(self, stopping: threading.Event) -> None:
        with closing(self.connection.http):
            while not stopping.is_set():
                if lease := self.connection.json(f"{self.path}/leases", {}):
                    self.answer(lease)
            self.connection.request("DELETE", self.path)


def command_ms(*words: str) -> float:
    start = time.monotonic()
    subprocess.run([BUILD / "tuned", *words], stdout=subprocess.DEVNULL, check=True)
    return 1e3 * (time.monotonic() - start)


@dataclass
class Samples:
    request_ms: list[float] = field(default_factory=list)
    command_ms: list[float] = field(default_factory=list)
    start_ms: list[float] = field(default_factory=list)
    memory: list[tuple[int, float]] = field(default_factory=list)  # trials, bytes
    metrics: dict[str, float] = field(default_factory=dict)

    def take(self, url: str, job: int) -> Record:
        """Each request is on a new connection, as a client's is."""
        connection = Connection(url)
        with closing(connection.http):
            start = time.monotonic()
            report = connection.json(f"/v1/jobs/{job}")
            self.request_ms.append(1e3 * (time.monotonic() - start))
            self.metrics = connection.metrics()
        self.memory.append((report["trials_done"], self.metrics["process_resident_memory_bytes"]))
        self.command_ms.append(command_ms("status", "--server", url))
        self.start_ms.append(command_ms("--version"))
        return report


def latency_row(name: str, times: list[float]) -> str:
    ordered = sorted(times)
    figures = [statistics.median(ordered), ordered[len(ordered) * 99 // 100], ordered[-1]]
    return f"| {name} | {len(ordered)} | {' | '.join(f'{figure:.1f}' for figure in figures)} |"


def print_load(arguments: argparse.Namespace, samples: Samples, seconds: float) -> None:
    metrics, trials = samples.metrics, samples.memory[-1][0]
    print(f"\n{arguments.model.name}, {arguments.runners} simulated runners, which report made-up times")
    print(f"after {arguments.trial_ms:g} ms a trial.")
    print(f"{trials} trials in {seconds:.0f} s, {trials / seconds:.1f} a second.")
    print("\n| call | samples | median, ms | 99th percentile | most |\n|---|---|---|---|---|")
    print(latency_row("`GET /v1/jobs/ID`", samples.request_ms))
    print(latency_row("`tuned status`, with the program's start", samples.command_ms))
    print(latency_row("`tuned --version`, which is that start alone", samples.start_ms))
    print("\n| trials | daemon's resident memory, MB: median | most |\n|---|---|---|")
    for row in range(MEMORY_ROWS):
        low, high = trials * row // MEMORY_ROWS, trials * (row + 1) // MEMORY_ROWS
        if sizes := [size / 1e6 for done, size in samples.memory if low < done <= high]:
            print(f"| {low + 1} to {high} | {statistics.median(sizes):.0f} | {max(sizes):.0f} |")
    print("\n| daemon's work | seconds | ms a trial |\n|---|---|---|")
    spent = {
        work: metrics[f'tuned_busy_seconds_total{{work="{work}"}}'] for work in ("search", "build", "http")
    }
    for work, busy in (
        spent | {"processor time, without builders": metrics["process_cpu_seconds_total"]}
    ).items():
        print(f"| {work} | {busy:.1f} | {1e3 * busy / trials:.2f} |")
    bundles, kb = metrics["tuned_bundles_total"], metrics["tuned_bundle_bytes_total"] / 1e3
    print(f"\n{bundles:.0f} bundles of {kb / bundles:.0f} kB on average, {kb / trials:.1f} kB a trial.")
    print(f"Leases lost: {metrics['tuned_leases_lost_total']:.0f}.")


def load_daemon(arguments: argparse.Namespace, folder: Path) -> None:
    samples, stopping = Samples(), threading.Event()
    options = ["--trials", arguments.fleet_trials, "--target", "llvm-avx2", "--threads", 1, "--seed", 1]
    with daemon(folder) as url, ThreadPoolExecutor(arguments.runners) as pool:
        try:
            runners = [
                pool.submit(SimulatedRunner(url, number, arguments.trial_ms / 1e3).serve, stopping)
                for number in range(arguments.runners)
            ]
            job = int(call(BUILD / "tuned", "submit", arguments.model, *options, "--server", url))
            start = time.monotonic()
            while not (report := samples.take(url, job))["ended"] and not any(r.done() for r in runners):
                time.sleep(SAMPLE_SECONDS)
            seconds = time.monotonic() - start
        finally:
            stopping.set()
        for runner in runners:
            runner.result()
    check_end(report)
    print_load(arguments, samples, seconds)


def main() -> None:
    parts = {"rate": compare_rates, "load": load_daemon}
    parser = argparse.ArgumentParser(prog="bench/run fleet", description=__doc__)
    add = parser.add_argument
    add("model", type=Path, nargs="?", default=ROOT / "bench/te/conv_56x56x64.te", help="(a convolution)")
    add("--only", choices=list(parts), help="one of the two parts")
    add("--trials", type=int, default=500, help="rate: of each job (%(default)s)")
    add("--threads", type=int, default=1, help="rate: as for tuned (%(default)s)")
    add("--rounds", type=int, default=5, help="rate: pairs of jobs, in alternating order (%(default)s)")
    add("--runners", type=int, default=100, help="load: simulated runners (%(default)s)")
    add("--fleet-trials", type=int, default=20000, help="load: of the job (%(default)s)")
    add("--trial-ms", type=float, default=50, help="load: a runner's pause for each trial (%(default)s)")
    arguments = parser.parse_args()
    if min(arguments.trials, arguments.rounds, arguments.runners, arguments.fleet_trials) < 1:
        parser.error("every count must be at least 1")
    os.environ.pop("TUNED_TOKEN", None)  # its daemons are its own
    with tempfile.TemporaryDirectory(prefix="tuned-fleet-") as folder:
        try:
            for name in [arguments.only] if arguments.only else parts:
                parts[name](arguments, Path(folder))
        except (BenchError, OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
