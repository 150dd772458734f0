"""A daemon's jobs, from their submission to a library."""

import json
import shutil
import signal
from pathlib import Path

import onnx
import pytest
from onnx.numpy_helper import to_array

from fleet import AVX2, AVX512
from programs import ROOT, wait_for

QUICK = ("--search", "quick", "--seed", 1)
SCRIPTED = ("--no-local", "--target", "llvm-avx2", *QUICK)
ENDLESS = 100_000


def write_product(cli, rows):
    name = f"product{rows}.te"
    (cli.folder / name).write_text(
        f"input a: f32[{rows}, 96]\ninput b: f32[96, 80]\n"
        f"output c[i:{rows}, j:80] = sum(k:96) a[i, k] * b[k, j]\n"
    )
    return name


def test_network_tuned_on_two_runners_is_right(cli, fleet, net):
    daemon = fleet.daemon("--no-local", "--db", "daemon.db", *QUICK)
    for _ in range(2):
        fleet.runner(daemon)
    daemon.wait_until(lambda: [runner["state"] for runner in daemon.runners()] == ["idle", "idle"])
    names = [runner["name"] for runner in daemon.runners()]
    job = daemon.client("submit", "net.onnx", "--trials", 32, "--threads", 1, "--follow").stdout
    daemon.client("pull", "-o", "tuned.db")
    assert cli.query("SELECT id, state, trials_done FROM jobs") == [(int(job), "done", 32)]
    assert cli.failures() == []
    assert cli.query("SELECT DISTINCT runner FROM trials ORDER BY 1") == [(name,) for name in sorted(names)]
    assert cli.apply("net.onnx", "--require-tuned") == {"exact"}
    cli.check(net.inputs, net.outputs)


def test_model_with_external_weights_is_tuned_by_a_daemon_that_cannot_see_them(cli, fleet, tmp_path_factory):
    case = shutil.copytree(ROOT / "tests/cases/external_data", cli.folder / "secret place")
    daemon = fleet.daemon(*QUICK, cwd=tmp_path_factory.mktemp("elsewhere"))
    daemon.client("submit", "secret place/model.onnx", "--trials", 4, "--threads", 1, "--follow")
    assert b"secret place" not in daemon.request("GET", "/v1/database").body
    daemon.client("pull", "--best", "-o", "tuned.db")
    assert cli.apply(case / "model.onnx", "--require-tuned") == {"exact"}
    graph = onnx.load(str(case / "model.onnx")).graph
    data = {path.stem: to_array(onnx.load_tensor(str(path))) for path in case.glob("test_data_set_0/*.pb")}
    cli.check({graph.input[0].name: data["input_0"]}, {graph.output[0].name: data["output_0"]})


@pytest.mark.parametrize("is_emulated", [False, True])
def test_daemon_for_avx512_starts_on_any_processor(cli, fleet, matmul, is_emulated):
    wrapper = fleet.namespace("--net", "ip link set lo up") + (fleet.emulator() if is_emulated else [])
    daemon = fleet.daemon(
        "--target", "llvm-avx512", "--trials", 20000, command=[], listen=False, wrapper=wrapper
    )
    assert daemon.words == ["tuned", "--target", "llvm-avx512", "--trials", 20000]
    assert daemon.url == "http://127.0.0.1:9190"

    def client(*words):
        inside = ["nsenter", "--target", daemon.process.pid, "--user", "--net", "--preserve-credentials"]
        return cli.call(*inside, cli.build / "tuned", *words, env=daemon.environment)

    submitted = client("submit", matmul)
    assert submitted.stdout == "1\n"
    if not is_emulated and set(AVX512) <= set(Path("/proc/cpuinfo").read_text().split()):
        wait_for(lambda: json.loads(client("status", 1, "--json").stdout)["trials_done"] > 0)
    else:
        assert "llvm-avx512" in submitted.stderr
        assert json.loads(client("status", 1, "--json").stdout)["state"] == "waiting"
    [job] = json.loads(client("status", "--json").stdout)
    assert (job["target"], job["trials_wanted"], job["ended"]) == ("llvm-avx512", 20000, False)
    if not is_emulated:  # qemu-x86_64 7.2 misaligns a signal handler's stack, which libuv's does not survive
        assert daemon.stop() == 0


def test_options_that_a_submission_omits_come_from_the_daemon(fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED, "--trials", 77, "--threads", 3, "--device", "usual")

    def setting(*options):
        job = daemon.job(daemon.submit(matmul, *options))
        return [job[key] for key in ("target", "trials_wanted", "threads", "device")]

    assert setting() == ["llvm-avx2", 77, 3, "usual"]
    assert setting("--threads", 2, "--trials", 2000) == ["llvm-avx2", 2000, 2, "usual"]
    assert setting("--target", "llvm-neon", "--device", "board") == ["llvm-neon", 77, 3, "board"]


def test_same_submission_is_the_same_job_and_more_trials_tune_on(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    job = daemon.submit(matmul, "--trials", 4)
    assert daemon.submit(matmul, "--trials", 4) == job
    runner = fleet.scripted(daemon, cpus=[0, 1, 2]).serve()
    for trials in 4, 4, 9, 5:
        assert daemon.submit(matmul, "--trials", trials) == job
        assert daemon.wait_for_end(job)["state"] == "done"
    wait_for(lambda: len(runner.acknowledged) >= 9)
    assert len(runner.acknowledged) == cli.value("SELECT count(*) FROM trials") == 9
    assert cli.query("SELECT id, threads, device, trials_done FROM jobs") == [(job, 3, "scripted-1", 9)]


def test_cancelled_job_stays_so_until_it_is_submitted_again(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    runner = fleet.scripted(daemon)
    job, waiting = daemon.submit(matmul, "--trials", ENDLESS), daemon.submit(matmul, "--device", "absent")
    runner.measure(runner.lease())
    lease, done = runner.lease(), len(runner.acknowledged)
    for each in job, job, waiting:
        assert "cancelled" in daemon.client("cancel", each).stdout
    assert runner.heartbeat().json() == {"lease": 0}
    assert runner.send(lease, runner.result(lease, lease["trials"][0])).status == 409
    daemon.restart()
    assert [daemon.job(each)["state"] for each in (job, waiting)] == ["cancelled"] * 2
    assert cli.value("SELECT count(*) FROM trials") == done
    runner.serve()
    assert daemon.submit(matmul, "--trials", done + 2) == job
    assert daemon.wait_for_end(job)["trials_done"] == done + 2
    assert "done" in daemon.client("cancel", job).stdout


def test_time_limit_stops_a_job_cleanly(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    fleet.scripted(daemon).serve()
    daemon.client("submit", matmul, "--trials", ENDLESS, "--time-limit", "0.5s", "--follow")
    assert cli.query("SELECT state, trials_done = (SELECT count(*) FROM trials) FROM jobs") == [
        ("stopped", 1)
    ]


def test_two_jobs_share_one_runner(cli, fleet):
    daemon = fleet.daemon(*SCRIPTED, "--trials", ENDLESS)
    fleet.scripted(daemon).serve()
    first = daemon.submit(write_product(cli, 48))
    daemon.wait_for_trials(first, 32)
    second = daemon.submit(write_product(cli, 56))
    daemon.wait_for_trials(second, 1)
    start = cli.value(f"SELECT min(id) FROM trials WHERE job = {second}")
    wait_for(lambda: cli.trials_so_far() >= start + 96)
    shares = dict(
        cli.query(f"SELECT job, count(*) FROM trials WHERE id - {start} BETWEEN 0 AND 95 GROUP BY job")
    )
    assert min(shares.get(job, 0) for job in (first, second)) >= 16, shares


def test_task_that_another_job_has_tuned_is_reused(cli, fleet, net):
    (cli.folder / "task.te").write_text(cli.call("tuned", "tasks", "net.onnx", "--show", 0).stdout)
    daemon = fleet.daemon(*SCRIPTED)
    fleet.scripted(daemon).serve()
    [tuned] = daemon.wait_for_end(daemon.submit("task.te", "--trials", 8))["tasks"]
    others = len(cli.json("tuned", "tasks", "net.onnx")) - 1
    report = daemon.wait_for_end(daemon.submit("net.onnx", "--trials", others))
    assert {task["key"]: task["trials"] for task in report["tasks"] if task["trials"] != 1} == {
        tuned["key"]: 8
    }
    assert report["estimated_ms"] > 0
    assert report["untuned_ms"] == pytest.approx(report["estimated_ms"], rel=0.01)
    labels = [{key: task[key] for key in ("number", "name", "shapes", "nodes")} for task in report["tasks"]]
    listed = cli.json("tuned", "tasks", "net.onnx")
    assert all(label.items() <= task.items() for label, task in zip(labels, listed, strict=True))


def test_runners_of_two_kinds_serve_two_jobs_at_once(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED, "--trials", 20)
    old = fleet.scripted(daemon, name="old", device="old", calibration_ms=9.0, latency_ms=9.0)
    new = fleet.scripted(daemon, name="new", device="new", features=AVX512)
    jobs = [daemon.submit(matmul, "--device", "old"), daemon.submit(matmul, "--target", "llvm-avx512")]
    leases = old.lease(), new.lease()
    assert [runner["job"] for runner in daemon.runners()] == jobs
    assert new.send(leases[0], new.result(leases[0], leases[0]["trials"][0])).status == 409
    for runner, lease in zip((old, new), leases, strict=True):
        runner.measure(lease)
        runner.serve()
    assert [daemon.wait_for_end(job)["state"] for job in jobs] == ["done", "done"]
    kinds = (
        "SELECT job, target, device, runner, round(latency_ms), count(*) FROM trials GROUP BY 1, 2, 3, 4, 5"
    )
    assert cli.query(kinds) == [
        (jobs[0], "llvm-avx2", "old", "old", 9, 20),
        (jobs[1], "llvm-avx512", "new", "new", 1, 20),
    ]
    assert cli.query("SELECT device, round(latency_ms) FROM best ORDER BY 1") == [("new", 1), ("old", 9)]


def test_runner_that_cannot_run_a_job_gets_none_of_it(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    capable = {"device": "wanted", "features": AVX512, "cpus": [0, 1]}
    lacks = [{"features": AVX2}, {"cpus": [0]}, {"architecture": "aarch64"}, {"device": "other"}]
    others = [fleet.scripted(daemon, **capable | lack).serve() for lack in lacks]
    done = daemon.client(
        "submit", matmul, "--target", "llvm-avx512", "--threads", 2, "--device", "wanted", "--trials", 20
    )
    for need in "waiting", "llvm-avx512", "2 cores", "wanted":
        assert need in done.stderr
    fleet.scripted(daemon, name="capable", **capable).serve()
    assert daemon.wait_for_end(int(done.stdout))["state"] == "done"
    assert [runner.acknowledged for runner in others] == [[]] * len(others)
    assert cli.query("SELECT DISTINCT runner FROM trials") == [("capable",)]


def test_one_model_is_tuned_on_a_runner_that_dials_in(cli, fleet, matmul):
    tuning = fleet.daemon("--no-local", "--trials", 6, "--threads", 1, *QUICK, command=[matmul])
    fleet.runner(tuning, "--device", "board")
    assert tuning.wait() == 0
    assert "6 of 6 trials" in tuning.log
    assert cli.query("SELECT device, status, count(*) FROM trials GROUP BY 1, 2") == [("board", "ok", 6)]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_daemon_stops_cleanly_and_its_jobs_go_on(cli, fleet, matmul, number, status):
    daemon = fleet.daemon(*SCRIPTED)
    runner = fleet.scripted(daemon)
    job, waiting = daemon.submit(matmul, "--trials", 20), daemon.submit(matmul, "--target", "llvm-neon")
    runner.measure(runner.lease())
    runner.lease()
    assert daemon.stop(number) == status
    assert cli.names() == [matmul, "tuned.db"]
    assert cli.value("SELECT count(*) FROM trials") == len(runner.acknowledged)
    daemon.restart()
    runner.serve()
    assert daemon.wait_for_end(job)["state"] == "done"
    assert cli.value("SELECT count(*) FROM trials") == 20
    assert daemon.job(waiting)["state"] == "waiting"


def test_sqlite3_reads_while_the_daemon_writes(cli, fleet, matmul):
    daemon = fleet.daemon(*SCRIPTED)
    fleet.scripted(daemon).serve()
    job = daemon.submit(matmul, "--trials", ENDLESS)
    counts = set()

    def has_seen_it_grow():
        sql = "SELECT trials_done, (SELECT count(*) FROM trials) FROM jobs"
        counted, stored = cli.call("sqlite3", "tuned.db", sql).stdout.split("|")
        assert int(counted) == int(stored)
        counts.add(int(stored))
        return len(counts) > 3

    wait_for(has_seen_it_grow)
    assert daemon.job(job)["state"] == "running"
