"""Winograd's inner product and Strassen's method keep each row to itself, or else give way."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from accuracy import F32, noise, run
from graphs import node, save, value, weight
from programs import Programs

X, W, B = noise(67, 256), noise(256, 200, seed=1) / 16, noise(200, seed=2)
PAIRS, STRASSEN = "instr(schedule, '_pairs')", "instr(schedule, '_joined')"
METHODS = [f"{PAIRS} AND NOT {STRASSEN}", f"{STRASSEN} AND NOT {PAIRS}", f"{PAIRS} AND {STRASSEN}"]


def dense(cli, w=W, rows=X.shape[0]):
    nodes = node("h = MatMul x w"), node("y = Add h b")
    return save(cli, *nodes, inputs=[value("x", [rows, 256])], weights=[weight("w", w), weight("b", B)])


def crown(cli, method):
    """Makes the fastest record of that method the best by far, whatever this processor prefers."""
    with closing(sqlite3.connect(cli.folder / "tuned.db")) as database, database:
        found = database.execute(f"SELECT id FROM records WHERE {method} ORDER BY comparable_ms").fetchone()
        assert found, "the search should have tried it"
        [least] = database.execute("SELECT min(comparable_ms) / 2 FROM records").fetchone()
        database.execute("UPDATE records SET comparable_ms = ? WHERE id = ?", (least, *found))
        database.execute("UPDATE incumbents SET latency_ms = ?, record = ?", (least, *found))


def changed(number, *index):
    x = X.copy()
    x[index] = number
    return x


def assert_each_row_is_right(cli, x, w=W, by_term=1):
    """Within 2^7 roundings of the row's largest value times the column's norm. The contract has 2^14."""
    with np.errstate(invalid="ignore"):
        y, expected = run(cli, {"x": x}), x.astype(float) @ w + B
    largest = np.abs(x.astype(float) * by_term).max(axis=1, keepdims=True)
    size = largest * np.linalg.norm(w.T.astype(float) / by_term, axis=1) + np.abs(B)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(y[~is_finite], expected[~is_finite])
    assert (np.abs(y[is_finite] - expected[is_finite]) <= 2**-17 * size[is_finite]).all()


def is_fast_product(cli, x=X):
    """A NaN in the first row changes the last bits of the last only by changing the method."""
    spoiled = x.copy()
    spoiled[0, 0] = np.nan
    return (run(cli, {"x": x})[-1] != run(cli, {"x": spoiled})[-1]).any()


@pytest.fixture(scope="module", params=[1, 2], ids=["one thread", "two threads"])
def records(build, tmp_path_factory, request):
    cli = Programs(build, tmp_path_factory.mktemp("products"))
    cli.tune(dense(cli), 40, "--threads", request.param)
    assert cli.failures() == []
    return cli.folder


@pytest.fixture
def tuned(cli, records):
    shutil.copytree(records, cli.folder, dirs_exist_ok=True)


@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize("method", METHODS, ids=["pairs", "strassen", "both"])
def test_the_error_goes_by_the_row(cli, method):
    crown(cli, method)
    assert cli.apply("m.onnx") == {"exact"}
    assert is_fast_product(cli)

    by_row = np.exp2(np.arange(-40, 27, dtype=F32))[:, None]
    for x in X, X + 1000, np.abs(X), X * by_row, X * F32(1e-30), changed(1e7, 13, 14), changed(1e37, 66, 0):
        assert_each_row_is_right(cli, x)
    for special in np.nan, -np.inf:
        assert_each_row_is_right(cli, changed(special, 8, 255))
    np.testing.assert_array_equal(run(cli, {"x": changed(0, 21)})[21], B)
    cli.call("tuned", "verify", "model.so", "m.onnx")


@pytest.mark.usefixtures("tuned")
def test_terms_and_columns_of_any_size_are_balanced(cli):
    crown(cli, METHODS[2])
    by_term, by_column = np.exp2(noise(256, seed=3) * 4), np.exp2(noise(200, seed=4) * 4)
    w = W * by_term[:, None] * by_column
    cli.apply(dense(cli, w))
    assert is_fast_product(cli)
    assert_each_row_is_right(cli, X / by_term, w, by_term)


@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize(
    "w",
    [np.round(W * 50), np.abs(W), np.triu(W), W * F32(2.0**40)],
    ids=["whole numbers", "one sign", "triangular", "huge"],
)
def test_other_weights_get_a_direct_schedule(cli, w):
    crown(cli, METHODS[2])
    [task] = cli.json("apply-best", dense(cli, w), "-o", "model.so")["tasks"]
    assert task["avoids_winograd"]
    assert not is_fast_product(cli)
    assert_each_row_is_right(cli, X, w)


@pytest.mark.usefixtures("tuned")
def test_another_device_does_not_take_the_record(cli):
    crown(cli, METHODS[2])
    cli.apply("m.onnx", "--device", "other")
    assert not is_fast_product(cli)


def test_any_number_of_rows(cli):
    cli.tune(dense(cli, rows="m"), 40, "--threads", 1, "--typical", "m=96")
    assert cli.failures() == []
    crown(cli, "instr(schedule, 'balanced')")
    cli.apply("m.onnx")
    assert is_fast_product(cli, noise(96, 256))
    for rows in 1, 2, 41, 96, 333:
        assert_each_row_is_right(cli, noise(rows, 256))
