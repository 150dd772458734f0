"""A job outlives its runners, their links, its daemon and its disk. scripts/soak repeats the kills."""

import errno
import itertools
import random
import signal
import threading
from collections import Counter
from pathlib import Path

import pytest

from programs import HANG_SECONDS, wait_for
from relay import Relay

TRIALS = 32
IMPATIENT = ("--no-local", "--runner-timeout", "2s")
SMALL_JOB = ("--threads", 1, "--search", "quick", "--seed", 1)
SCRIPTED_JOB = (*SMALL_JOB, "--target", "llvm-avx2")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("--moments")))


def assert_whole(cli, daemon, job, trials, acknowledged):
    """The job has ended with exactly its trials, and they include every result that a runner was told of."""
    report = daemon.wait_for_end(job)
    assert (report["state"], report["trials_done"]) == ("done", trials), report
    assert cli.query("SELECT state, trials_done FROM jobs") == [("done", trials)]
    assert cli.query("SELECT count(*), count(DISTINCT schedule) FROM trials") == [(trials, trials)]
    stored = Counter(cli.query("SELECT status, latency_ms FROM trials"))
    promised = Counter((result["status"], result.get("latency_ms")) for result in acknowledged())
    assert promised
    assert promised - stored == Counter()
    assert cli.query("PRAGMA integrity_check") == [("ok",)]
    assert cli.query("PRAGMA foreign_key_check") == []


class Scene:
    """A job on two real runners, each behind a relay. At a seeded message, one of them is struck."""

    def __init__(self, fleet, model, seed, strike):
        chance = random.Random(seed)
        # A relay is watched twice for each message, so this is before the last result.
        self.moment = chance.randrange(2 * TRIALS - 8)
        self.delay_seconds = chance.choice([0, chance.uniform(0, 0.01), chance.uniform(0, 0.1)])
        self.messages, self.strike, self.struck = itertools.count(), strike, threading.Event()
        self.cli, self.daemon = fleet.cli, fleet.daemon(*IMPATIENT)
        relays = [fleet.adopt(Relay(self.daemon, self.watch)) for _ in range(2)]
        self.runners = {relay: fleet.runner(self.daemon, url=relay.url) for relay in relays}
        wait_for(lambda: all(relay.joins for relay in relays))
        self.job = self.daemon.submit(model, "--trials", TRIALS, *SMALL_JOB)
        assert self.struck.wait(HANG_SECONDS)

    def watch(self, relay):
        if next(self.messages) != self.moment:
            return
        self.relay, self.runner = relay, self.runners[relay]
        if self.delay_seconds:
            threading.Timer(self.delay_seconds, self.fire).start()
        else:
            self.fire()

    def fire(self):
        self.strike(self)
        self.struck.set()

    def wait_until_forgotten_and_back(self, recover):
        joins = self.relay.joins
        wait_for(lambda: len(self.daemon.runners()) < 2)
        recover()
        self.runner.wait_until(lambda: self.relay.joins > joins)

    def check(self):
        def acknowledged():
            return [result for relay in self.runners for result in list(relay.acknowledged.values())]

        assert_whole(self.cli, self.daemon, self.job, TRIALS, acknowledged)
        assert self.cli.failures() == []
        assert self.cli.value("SELECT count(*) FROM best") == 1


def test_kill_of_a_runner(fleet, matmul, seed):
    scene = Scene(fleet, matmul, f"runner {seed}", lambda scene: scene.runner.send_signal(signal.SIGKILL))
    scene.check()
    assert scene.runner.wait() == -signal.SIGKILL


def test_kill_of_the_daemon(fleet, matmul, seed):
    scene = Scene(fleet, matmul, f"daemon {seed}", lambda scene: scene.daemon.send_signal(signal.SIGKILL))
    assert scene.daemon.wait() == -signal.SIGKILL
    scene.daemon.restart()
    scene.check()
    assert all(runner.is_alive() for runner in scene.runners.values())


def test_frozen_runner_is_forgotten_and_comes_back(fleet, matmul):
    scene = Scene(fleet, matmul, "freeze", lambda scene: scene.runner.signal_group(signal.SIGSTOP))
    scene.wait_until_forgotten_and_back(lambda: scene.runner.signal_group(signal.SIGCONT))
    scene.check()


def test_cut_link_delays_only_its_own_runner(fleet, matmul):
    scene = Scene(fleet, matmul, "cut", lambda scene: scene.relay.is_up.clear())
    scene.check()
    scene.wait_until_forgotten_and_back(scene.relay.is_up.set)
    scene.check()


def test_results_that_arrive_twice_count_once(cli, fleet, matmul):
    daemon = fleet.daemon("--no-local")
    relay = fleet.adopt(Relay(daemon, copies=2))
    fleet.runner(daemon, url=relay.url)
    job = daemon.submit(matmul, "--trials", 12, *SMALL_JOB)
    daemon.wait_for_end(job)
    wait_for(lambda: len(relay.acknowledged) >= 12)
    assert_whole(cli, daemon, job, 12, lambda: list(relay.acknowledged.values()))


def test_late_and_changed_results_are_not_stored(cli, fleet, matmul):
    daemon = fleet.daemon(*IMPATIENT)
    job = daemon.submit(matmul, "--trials", TRIALS, *SCRIPTED_JOB)
    slow = fleet.scripted(daemon, name="slow")
    while len((lease := slow.lease())["trials"]) < 3:
        slow.measure(lease)
    first, second, *_, last = lease["trials"]
    assert slow.send(lease, slow.result(lease, last)).status == 200
    assert slow.send(lease, slow.result(lease, first)).status == 200
    changed = slow.result(lease, first, latency_ms=7.0)
    assert daemon.request("POST", f"{slow.path}/leases/{lease['lease']}/results", changed).status == 200
    wait_for(lambda: daemon.runners() == [])
    assert slow.send(lease, slow.result(lease, second, latency_ms=7.0)).status == 410
    slow.join()
    assert slow.send(lease, slow.result(lease, second, latency_ms=7.0)).status == 409
    other = fleet.scripted(daemon, name="other", latency_ms=2.0).serve()
    assert_whole(cli, daemon, job, TRIALS, lambda: slow.acknowledged + other.acknowledged)
    assert cli.value("SELECT count(*) FROM trials WHERE latency_ms = 7") == 0
    assert cli.value("SELECT count(*) FROM trials WHERE runner = 'slow'") == len(slow.acknowledged)


def test_candidate_that_keeps_killing_runners_is_given_up(cli, fleet, matmul):
    daemon = fleet.daemon(*IMPATIENT)
    job = daemon.submit(matmul, "--trials", 8, *SCRIPTED_JOB)
    deadly, deaths, acknowledged = None, 0, []
    while not daemon.job(job)["ended"]:
        runner = fleet.scripted(daemon)
        is_alive = True
        while is_alive and not daemon.job(job)["ended"]:
            if not (lease := runner.poll()):
                continue
            runner.bundle(lease)
            for trial in lease["trials"]:
                if deadly is None and len(runner.acknowledged) == 2:
                    deadly = trial
                if not (is_alive := trial != deadly):
                    deaths += 1
                    break
                runner.send(lease, runner.result(lease, trial))
        acknowledged += runner.acknowledged
        assert deaths <= 3
    assert deaths == 3
    assert_whole(cli, daemon, job, 8, lambda: acknowledged)
    [(status, error, _)] = cli.failures()
    assert status == "crash"
    assert "runner" in error


def test_full_disk_stops_the_job_and_not_the_daemon(cli, fleet, matmul):
    (cli.folder / "disk").mkdir()
    small_disk = fleet.namespace("--mount", "mount -t tmpfs -o size=16m tmpfs disk")
    daemon = fleet.daemon("--no-local", "--db", "disk/tuned.db", wrapper=small_disk)
    ballast = Path(f"/proc/{daemon.process.pid}/cwd/disk/ballast")
    runner = fleet.scripted(daemon)
    job = daemon.submit(matmul, "--trials", TRIALS, *SCRIPTED_JOB)
    runner.measure(runner.lease())
    with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        ballast.write_bytes(bytes(16 << 20))
    runner.serve()
    report = daemon.wait_for_end(job)
    assert report["state"] == "failed"
    assert "full" in report["message"]
    assert 0 < report["trials_done"] == len(runner.acknowledged) < TRIALS
    assert "full" in daemon.client("status").stdout
    assert "full" in daemon.client("status", job, "--follow", status=1).stderr
    inside = [
        "nsenter",
        "--target",
        daemon.process.pid,
        "--user",
        "--mount",
        "--preserve-credentials",
        "--wd",
    ]
    checks = "PRAGMA integrity_check; SELECT count(*) FROM trials"
    assert cli.call(*inside, "sqlite3", "disk/tuned.db", checks).stdout == f"ok\n{report['trials_done']}\n"

    ballast.unlink()
    assert daemon.submit(matmul, "--trials", TRIALS, *SCRIPTED_JOB) == job
    daemon.wait_for_end(job)
    daemon.client("pull", "-o", "tuned.db")
    assert_whole(cli, daemon, job, TRIALS, lambda: runner.acknowledged)


def state_of(daemon, name):
    return next((runner["state"] for runner in daemon.runners() if name in runner["name"]), None)


@pytest.mark.parametrize("calibration_ms", [0.25, 4.0])
def test_outlier_is_reported_and_kept_out_of_best(cli, fleet, matmul, calibration_ms):
    daemon = fleet.daemon("--no-local")
    usual = fleet.scripted(daemon, name="usual")
    job = daemon.submit(matmul, "--trials", TRIALS, *SCRIPTED_JOB)
    usual.measure(usual.lease())
    odd = fleet.scripted(daemon, name="odd", calibration_ms=calibration_ms, latency_ms=0.001).serve()
    wait_for(lambda: state_of(daemon, "odd") == "outlier")
    [report] = [runner for runner in daemon.runners() if runner["name"] == "odd"]
    assert (report["calibration_ms"], report["kind_ms"]) == (calibration_ms, 1)
    assert f"runner odd: {report['problem']}" in daemon.client("status").stdout
    usual.serve()
    assert_whole(cli, daemon, job, TRIALS, lambda: usual.acknowledged)
    assert odd.acknowledged == []
    assert cli.query("SELECT DISTINCT runner FROM trials") == [("usual",)]
    assert cli.value("SELECT latency_ms FROM best") >= 1


def test_real_runner_that_is_slower_than_its_kind_is_an_outlier(fleet, matmul):
    daemon = fleet.daemon("--no-local")
    fast = fleet.scripted(daemon, name="fast", device="board", calibration_ms=1e-4)
    job = daemon.submit(matmul, "--trials", 4, *SCRIPTED_JOB)
    fast.lease()
    fast.leave()
    fleet.runner(daemon, "--device", "board")
    daemon.wait_until(lambda: [runner["state"] for runner in daemon.runners()] == ["outlier"])
    report = daemon.job(job)
    assert (report["state"], report["trials_done"]) == ("waiting", 0)
    assert "outlier" in report["message"]


def test_emulator_that_claims_a_real_device_measures_nothing_for_it(cli, fleet, matmul):
    emulator = fleet.emulator()
    daemon = fleet.daemon("--no-local")
    fleet.runner(daemon, "--device", "board", wrapper=emulator)
    real = fleet.scripted(daemon, name="real", device="board").serve()
    daemon.wait_until(lambda: state_of(daemon, "(emulated)") == "outlier")
    job = daemon.submit(matmul, "--trials", 4, "--device", "board", *SCRIPTED_JOB)
    assert_whole(cli, daemon, job, 4, lambda: real.acknowledged)
    assert cli.query("SELECT DISTINCT runner FROM trials") == [("real",)]


def test_emulator_with_a_key_of_its_own_is_still_labelled(cli, fleet, matmul):
    emulator = fleet.emulator()
    daemon = fleet.daemon("--no-local")
    fleet.runner(daemon, "--device", "board", wrapper=emulator)
    job = daemon.submit(matmul, "--trials", 1, "--device", "board", "--target", "llvm-avx2", "--threads", 1)
    daemon.wait_until(lambda: daemon.job(job)["ended"])
    assert cli.json("apply-best", matmul, "-o", "model.so", "--require-tuned")["emulated"] is True
