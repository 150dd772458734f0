"""A database that version 0.1.0 wrote opens whole. Its picks include a Winograd schedule."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from graphs import node, save, value, weight
from network import windows

HERE = Path(__file__).parent

pytestmark = pytest.mark.skipif(
    "avx2" not in Path("/proc/cpuinfo").read_text().split(), reason="the stored schedules are for AVX2"
)

RANDOM = np.random.default_rng(1)
X, W, V, U = (
    RANDOM.standard_normal(shape).astype(np.float32)
    for shape in [(1, 32, 16, 16), (32, 32, 3, 3), (8, 32, 1, 1), (2048, 10)]
)
VIEWS = "trials", "best", "model_best", "jobs", "model_tasks", "progress"
LATER_COLUMNS = "sizes", "calls", "untuned_ms"


@pytest.fixture
def stored(cli):
    """The rows of each view, before any of today's programs has opened the file."""
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database:
        database.executescript((HERE / "format_3.sql").read_text())
    rows = read_views(cli)
    assert all(rows.values())
    return rows


@pytest.fixture
def model(cli):
    nodes = [node("a = Conv x w", pads=[1] * 4)]
    nodes += map(node, ["b = Relu a", "c = Conv b v", "d = Flatten c", "y = MatMul d u"])
    weights = [weight("w", W), weight("v", V), weight("u", U)]
    return save(cli, *nodes, inputs=[value("x", X.shape)], weights=weights)


def read_views(cli):
    """The columns of 0.1.0, which must keep their places."""
    rows = {}
    for view in VIEWS:
        names = [name for (name,) in cli.query(f"SELECT name FROM pragma_table_info('{view}')")]
        count = sum(name not in LATER_COLUMNS for name in names)
        rows[view] = {row[:count] for row in cli.query(f"SELECT * FROM {view}")}
    return rows


def assert_records_build_a_right_library(cli, model):
    hidden = np.maximum(np.einsum("ncyxrs,ocrs->noyx", windows(X.astype(float), 3, 1, 0.0), W), 0)
    expected = np.einsum("ncyx,oc->noyx", hidden, V[:, :, 0, 0]).reshape(1, -1) @ U
    assert cli.apply(model, "--target", "llvm-avx2", "--require-tuned") == {"exact"}
    cli.check({"x": X}, {"y": expected})


def test_a_local_job_resumes_on_it(cli, stored, model):
    """The stored device has a made-up name, so any processor with AVX2 can stand for it."""
    cli.tune(model, 10, "--target", "llvm-avx2", "--threads", 1, "--device", "chip")
    assert cli.query("SELECT id, state, trials_done FROM jobs WHERE model = 'm.onnx'") == [(1, "done", 10)]
    assert not cli.failures()
    assert cli.query("SELECT trials FROM progress WHERE untuned_ms > 0 ORDER BY 1")[-1] == (10,)

    trials = read_views(cli)["trials"]
    assert stored["trials"] <= trials
    assert len(trials - stored["trials"]) == 4
    assert_records_build_a_right_library(cli, model)


def test_its_records_build_a_right_library_also_after_upkeep(cli, stored, model):
    assert_records_build_a_right_library(cli, model)
    library = (cli.folder / "model.so").read_bytes()

    cli.call("tuned", "report", "-o", "report.html")
    cli.call("tuned", "db", "export", "-o", "best.db")
    cli.call("tuned", "db", "merge", "tuned.db", "--db", "merged.db")
    for copy in "best.db", "merged.db":
        cli.apply(model, "--target", "llvm-avx2", "--db", copy)
        assert (cli.folder / "model.so").read_bytes() == library
    assert read_views(cli) == stored

    (cli.folder / "merged.db").rename(cli.folder / "tuned.db")
    assert len(read_views(cli)["trials"]) == len(stored["trials"])


def test_a_daemon_keeps_its_rows_and_finishes_its_open_job(cli, fleet, stored, model):
    daemon = fleet.daemon("--no-local")
    old = daemon.job(1)
    assert [(task["number"], task["key"][:4]) for task in old["tasks"]] == list(
        enumerate(["6ad3", "31a5", "941a"])
    )
    assert {facts["untuned_ms"] for facts in [old, *old["tasks"]]} == {None}
    reported = daemon.request("GET", "/v1/jobs/1/report").json()["tasks"]
    assert (reported[0]["limit"], reported[2]["shapes"]) == ("arithmetic", "2048, 2048x10 -> 10")

    calibration_ms = cli.value("SELECT latency_ms FROM calibrations")
    fleet.scripted(daemon, device="chip", calibration_ms=calibration_ms).serve()
    report = daemon.wait_for_end(2)
    assert (report["state"], report["trials_done"]) == ("done", 4)

    assert (
        daemon.submit(model, "--target", "llvm-avx2", "--threads", 1, "--device", "chip", "--trials", 6) == 1
    )
    assert daemon.wait_for_end(1)["trials_done"] == 6
    assert daemon.stop() == 0

    rows = read_views(cli)
    assert len(rows["trials"] - stored["trials"]) == 2
    for view in "trials", "model_best", "model_tasks", "progress":
        assert stored[view] <= rows[view]
    assert cli.query("PRAGMA integrity_check") == [("ok",)]
    assert not cli.query("PRAGMA foreign_key_check")
    assert cli.query("SELECT DISTINCT sizes FROM trials") == [("",)]
    assert cli.query("SELECT DISTINCT sizes, calls = weight FROM model_tasks") == [("", 1)]
