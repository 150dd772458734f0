"""Tuning a model whose sizes are open, and building a library from records at several sizes."""

import json
import os

import numpy as np
import pytest

from graphs import node, save, value, weight

RANDOM = np.random.default_rng(1)
W, V = (RANDOM.standard_normal(shape).astype(np.float32) for shape in [(96, 128), (128, 48)])
DENSE = "input x: f32[m, 96]\nconst w: f32[96, 128]\noutput y[i:m, j:128] = sum(k:96) x[i, k] * w[k, j]\n"
TRAFFIC = "--typical", "m=2@60", "--typical", "m=90@40"
SIZES = [("n0=2",), ("n0=90",)]


@pytest.fixture
def dense(cli):
    (cli.folder / "dense.te").write_text(DENSE)
    return ["dense.te", *cli.bind("--const", {"w": W})]


@pytest.fixture
def layers(cli):
    nodes = map(node, ["a = MatMul x w", "b = Relu a", "y = MatMul b v"])
    return save(cli, *nodes, inputs=[value("x", ["m", 96])], weights=[weight("w", W), weight("v", V)])


def assert_right_at_any_size(cli, compute):
    for rows in 1, 2, 23, 90, 701:
        x = RANDOM.standard_normal((rows, 96)).astype(np.float32)
        cli.check({"x": x}, {"y": compute(x.astype(float))})


def test_records_say_their_sizes_and_serve_a_library_without_typical_ones(cli, dense):
    search = {"batch": 12, "population": 256, "generations": 4, "explore_percent": 25}
    (cli.folder / "direct.json").write_text(json.dumps(search | {"without": ["fast_products"]}))
    done = cli.tune(dense[0], 20, *TRAFFIC, "--threads", 1, "--search", "direct.json")
    assert "average request" in done.stdout
    assert cli.failures() == []
    assert cli.query("SELECT sizes FROM best ORDER BY 1") == SIZES
    assert cli.value("SELECT count(DISTINCT task_key) FROM trials") == 1
    flops = cli.query("SELECT DISTINCT round(gflops * latency_ms * 1e6) FROM trials ORDER BY 1")
    assert flops == [(2 * 2 * W.size,), (90 * 2 * W.size,)]
    average = cli.value("SELECT sum(calls * latency_ms) FROM model_tasks JOIN best USING (task_key, sizes)")
    assert cli.value("SELECT estimated_ms FROM progress ORDER BY trials DESC LIMIT 1") == pytest.approx(
        average
    )

    report = cli.json("apply-best", *dense, "-o", "model.so", "--require-tuned")
    assert [task["source"] for task in report["tasks"]] == ["exact"]
    assert W.nbytes <= report["weight_bytes"] < 1.6 * W.nbytes
    assert_right_at_any_size(cli, lambda x: x @ W)

    assert cli.apply(*dense, "--threads", 2) == {"adapted"}
    assert_right_at_any_size(cli, lambda x: x @ W)


def test_upkeep_and_the_report_keep_sizes_apart(cli, dense):
    cli.tune(dense[0], 6, *TRAFFIC, "--threads", 1)
    cli.tune(dense[0], 10, *TRAFFIC, "--threads", 1)
    assert cli.query("SELECT trials_done FROM jobs") == [(10,)]
    best = cli.query("SELECT sizes, schedule, gflops FROM best ORDER BY 1")

    cli.call("tuned", "db", "export", "-o", "best.jsonl")
    lines = (cli.folder / "best.jsonl").read_text().splitlines()
    assert [(json.loads(line)["sizes"],) for line in lines] == SIZES
    cli.call("tuned", "report", "-o", "report.html")
    assert "n0=90" in (cli.folder / "report.html").read_text()

    cli.call("tuned", "db", "prune", "--keep", 1)
    cli.call("tuned", "db", "export", "-o", "best.db")
    (cli.folder / "tuned.db").unlink()
    cli.call("tuned", "db", "merge", "best.db")
    assert cli.query("SELECT sizes, schedule, gflops FROM best ORDER BY 1") == best
    assert cli.apply(*dense, "--require-tuned") == {"exact"}


def test_a_daemon_tunes_each_size_and_times_the_model_at_the_most_common(cli, fleet, layers):
    daemon = fleet.daemon()
    job = daemon.submit(layers, *TRAFFIC, "--trials", 12, "--threads", 1)
    report = daemon.wait_for_end(job)
    assert report["state"] == "done"
    assert [(task["sizes"], task["calls"]) for task in report["tasks"]] == 2 * [("n0=2", 0.6), ("n0=90", 0.4)]
    assert all(task["latency_ms"] > 0 for task in report["tasks"])
    assert [(task["number"], task["shapes"].split("x")[0]) for task in report["tasks"]] == [
        (number, rows) for number in (0, 1) for rows in ("2", "90")
    ]
    assert report["untuned_ms"] == pytest.approx(sum(t["calls"] * t["untuned_ms"] for t in report["tasks"]))
    assert daemon.submit(layers, *TRAFFIC, "--trials", 12, "--threads", 1) == job
    assert daemon.stop() == 0

    assert cli.failures() == []
    if "busy" not in report["message"]:
        assert cli.query("SELECT sizes FROM model_best") == 2 * [("n0=2",)]
    assert cli.apply(layers, "--require-tuned") == {"exact"}
    assert_right_at_any_size(cli, lambda x: np.maximum(x @ W, 0) @ V)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [(["--dim", "m=1"], ["--variant", "m=24", "--variant", "m=1"]), (["--typical", "m=2"], TRAFFIC)],
)
def test_untuned_is_the_model_s_own_default_whoever_made_the_records(cli, fleet, earlier, later):
    model = save(cli, node("y = MatMul x w"), inputs=[value("x", ["m", 96])], weights=[weight("w", W)])
    daemon = fleet.daemon("--no-local", "--target", "llvm-avx2", "--threads", 1, "--search", "quick")
    for device in "shared", "fresh":
        fleet.scripted(daemon, device=device).serve()
    daemon.wait_for_end(daemon.submit(model, *earlier, "--device", "shared", "--trials", 1))

    def timed_defaults(job):
        return cli.query(
            "SELECT task_key, sizes, schedule FROM job_tasks AS t JOIN records USING (task_key, sizes)"
            f" JOIN jobs AS j USING (device) WHERE t.job = {job} AND j.id = t.job"
            " AND schedule_hash = default_hash ORDER BY 1, 2"
        )

    for device in "shared", "fresh":
        daemon.wait_for_end(daemon.submit(model, *later, "--device", device, "--trials", 2))
    assert timed_defaults(2) == timed_defaults(3)
    assert len(timed_defaults(2)) == 2
    assert timed_defaults(1)[0] not in timed_defaults(2)


@pytest.mark.parametrize(("typical", "favoured"), [("m=64@99", 0), ("m=128@99", 1)])
def test_trials_go_to_the_variants_by_their_shares(cli, typical, favoured):
    model = save(cli, node("y = MatMul x w"), inputs=[value("x", ["m", 96])], weights=[weight("w", W)])
    variants = "--variant", "m=64", "--variant", "m=128"
    cli.refuses("tuned", model, *variants, "--typical", "m=7", saying=["no variant has these sizes"])

    cli.tune(model, 10, *variants, "--typical", typical, "--threads", 1)
    counts = cli.query("SELECT count(*) FROM trials GROUP BY task_key ORDER BY avg(gflops * latency_ms)")
    assert counts[favoured] > counts[1 - favoured]


def test_typical_sizes_that_outgrow_the_memory_are_told_so(cli):
    (cli.folder / "outer.te").write_text(
        "input a: f32[n]\ninput b: f32[m]\noutput y[i:n, j:m] = a[i] * b[j]\n"
    )
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 100e9:
        pytest.skip("half of this machine's memory holds the output")
    done = cli.call("tuned", "outer.te", "--typical", "n=120000,m=120000", "--trials", 2, status=1)
    assert "cannot allocate" in done.stderr
