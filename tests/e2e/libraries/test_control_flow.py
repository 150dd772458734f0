"""Libraries with branches, loops and sizes that depend on data. tests/onnx has the operators' own results."""

import re
import threading
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from graphs import X, branch, node, save, value, weight
from programs import Programs, assert_close, wait_for
from tensor_tuned import Error, Session

HERE = Path(__file__).parent


def save_model(cli):
    """`kept` is x without negative values, `trips` times over; `filled` has `length` ones, or their sum."""
    trip = [node("more = Concat so_far positive", axis=0), node("again = Identity c")]
    inputs = [value("i", [], TensorProto.INT64), value("c", [], TensorProto.BOOL), value("so_far")]
    body = helper.make_graph(trip, "body", inputs, [value("again"), value("more")])
    nodes = [
        node("mask = GreaterOrEqual x zero"),
        node("positive = Compress x mask"),
        node("kept = Loop trips _ nothing", body=body),
        node("ones = ConstantOfShape length", value=weight("", [1])),
        node(
            "filled = If sums",
            then_branch=branch("s", node("s = ReduceSum ones")),
            else_branch=branch("ones"),
        ),
    ]
    kinds = {
        "trips": ([], TensorProto.INT64),
        "length": ([1], TensorProto.INT64),
        "sums": ([], TensorProto.BOOL),
    }
    inputs = [value("x", ["n"]), *(value(name, *kind) for name, kind in kinds.items())]
    weights = [weight("zero", 0), weight("nothing", [])]
    return save(cli, *nodes, inputs=inputs, outputs=["kept", "filled"], weights=weights)


@pytest.fixture(scope="module")
def built(build, tmp_path_factory):
    cli = Programs(build, tmp_path_factory.mktemp("control"))
    cli.apply(save_model(cli), "--threads", 1)
    return cli


def feed(x, trips=1, length=1, sums=False):
    return {
        "x": np.float32(x),
        "trips": np.int64(trips),
        "length": np.int64([length]),
        "sums": np.bool_(sums),
    }


def test_the_printed_graph_has_operations_and_their_bodies(cli):
    text = cli.call("tuned", "tasks", save_model(cli), "--graph", "fusion").stdout
    assert re.search(r"^loop( n\d+)+ -> n\d+ .*\n  body\n    input ", text, re.MULTILINE)
    assert re.search(r"^branch .*\n  body\n(    .*\n)+  body\n", text, re.MULTILINE)
    assert re.findall(r'^output .* # "(.*)"', text, re.MULTILINE) == ["kept", "filled"]


@pytest.mark.parametrize("threads", [1, 3])
def test_sizes_grow_and_shrink_from_run_to_run(built, threads):
    random = np.random.default_rng(0)
    with Session(built.folder / "model.so", threads) as session:
        assert [info.shape for info in session.get_outputs()] == [[-1], [-1]]
        for n, trips, length, sums in (
            (5, 2, 3, False),
            (0, 4, 0, False),
            (900, 700, 10**6, True),
            (7, 0, 2, False),
        ):
            x = random.standard_normal(n, np.float32)
            kept, filled = session.run(None, feed(x, trips, length, sums))
            assert np.array_equal(kept, np.tile(x[x >= 0], trips))
            assert filled.tolist() == ([length] if sums else [1] * length)


def test_a_run_fails_cleanly_on_a_size_that_cannot_be(built):
    with Session(built.folder / "model.so", 2) as session:
        with pytest.raises(Error, match=r'node "ones" \(ConstantOfShape\) makes the size .* -3'):
            session.run(None, feed([1], length=-3))
        with pytest.raises(ValueError, match="depends on data, so it cannot be bound"):
            session.bind(feed([1]), {})
        assert session.run(None, feed([1, -1], 2))[0].tolist() == [1, 1]


def test_refused_shapes_leave_the_outputs_dynamic(cli):
    nodes = node("sum = Add x z"), node("mask = Greater sum x"), node("y = Compress sum mask")
    cli.apply(save(cli, *nodes, inputs=[value("x", ["n"]), value("z", ["n"])], outputs=["y"]))
    x = np.float32([1, -1, 2])
    with Session(cli.folder / "model.so") as session:
        assert session.run(None, {"x": x, "z": x})[0].tolist() == [2, 4]
        with pytest.raises((Error, ValueError)):
            session.run(None, {"x": x, "z": x[:2]})
        assert session.run(None, {"x": x, "z": -x})[0].tolist() == [0]


def test_another_thread_stops_a_loop_that_would_never_end(built):
    failures = []

    def run_forever():
        with pytest.raises(Error, match="the run was stopped") as failure:
            session.run(None, feed([-1], 2**62))
        failures.append(failure)

    with Session(built.folder / "model.so", 2) as session:
        thread = threading.Thread(target=run_forever, daemon=True)
        thread.start()
        wait_for(lambda: session.stop() or not thread.is_alive())
        assert failures
        assert session.run(None, feed([2], 3))[0].tolist() == [2, 2, 2]


def test_c_takes_outputs_from_the_session(built):
    options = ["-D_GNU_SOURCE", "-I.", "model.so", "-Wl,-rpath,$ORIGIN", "-o", "call"]
    built.call("cc", HERE / "dynamic_outputs.c", *options)
    built.call("./call")


def test_the_commands_follow_a_run(built):
    given = built.bind("--input", feed([1, -2, 3], 4, 5, True))
    built.check(feed([1, -2, 3], 4, 5, True), {"kept": np.float32([1, 3] * 4), "filled": np.float32([5])})
    built.call("tuned", "verify", "model.so", "m.onnx", *given)
    operators = built.json("tuned", "bench", "model.so", "--profile", *given)["operators"]
    assert {"Compress", "ReduceSum"} <= {row["operator"] for row in operators}


def save_recurrence(cli):
    trip = [node("p = MatMul h w"), node("next = Tanh p"), node("again = Identity c")]
    inputs = [value("i", [], TensorProto.INT64), value("c", [], TensorProto.BOOL), value("h")]
    body = helper.make_graph(trip, "body", inputs, [value("again"), value("next")])
    nodes = node("rows = Compress x mask", axis=0), node("y = Loop trips _ rows", body=body)
    inputs = [
        value("x", ["n", 3]),
        value("mask", ["n"], TensorProto.BOOL),
        value("trips", [], TensorProto.INT64),
    ]
    return save(cli, *nodes, inputs=inputs, weights=[weight("w", np.eye(3)[::-1])])


def test_a_body_is_tuned_at_the_sizes_of_a_sample(cli):
    model = save_recurrence(cli)
    sample = {"x": np.tile(X, (20, 1)), "mask": np.arange(40) < 37, "trips": np.int64(3)}
    text = ",".join(cli.bind("", sample)[1::2])
    cli.tune(model, 8, "--sample", text, "--threads", 1)
    assert ("n0=37",) in cli.query("SELECT DISTINCT sizes FROM trials")
    assert cli.apply(model, "--require-tuned") == {"exact"}
    cli.check(sample, {"y": np.tanh(np.tanh(np.tanh(sample["x"][:37, ::-1])))})
    cli.refuses("tuned", "tasks", model, "--sample", "x=x.npy", saying=['input "mask" is not given'])


def test_variants_have_their_own_controls(cli):
    cli.apply(save_recurrence(cli), "--variant", "n=2", "--variant", "n=4")
    with Session(cli.folder / "model.so") as session:
        for x in X, np.tile(X, (2, 1)), -X:
            [y] = session.run(None, {"x": x, "mask": np.arange(len(x)) > 0, "trips": np.int64(2)})
            assert_close(y, np.tanh(np.tanh(x[1:])))


def test_random_numbers_follow_the_seed_on_any_number_of_threads(cli):
    cli.apply(save(cli, node("y = RandomNormalLike x"), inputs=[value("x", [300, 501])]))
    given = {"x": np.zeros((300, 501), np.float32)}
    draws = []
    for threads, seed in (1, 7), (3, 7), (3, 8):
        with Session(cli.folder / "model.so", threads) as session:
            session.run(None, given)
            session.seed(seed)
            draws.append([session.run(None, given)[0].copy() for _ in range(2)])

    assert np.array_equal(draws[0], draws[1])
    first = draws[0][0].ravel()
    assert abs(first.mean()) < 0.01
    assert abs(first.std() - 1) < 0.01
    for other in draws[0][1], draws[2][0]:
        assert abs(np.corrcoef(first, other.ravel())[0, 1]) < 0.01
