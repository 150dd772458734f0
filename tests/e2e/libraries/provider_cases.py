"""Run by test_provider.py, in an interpreter that has ONNX Runtime. The argument names a function here."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

import tensor_tuned.onnxruntime
from graphs import X, branch, node, value, weight

W = np.random.default_rng(0).standard_normal((3, 400)).astype(np.float32)
PROVIDER = tensor_tuned.onnxruntime.PROVIDER


def model_of(nodes, inputs, outputs, weights=(), **more):
    graph = helper.make_graph(nodes, "graph", inputs, outputs, weights, **more)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


class Pair:
    """A model with the provider and without it. `parts` has the operators of each part that we took."""

    def __init__(self, model, **options):
        folder = mkdtemp(dir=".")
        self.ours = onnxruntime.InferenceSession(model, providers=[(PROVIDER, options | {"export": folder})])
        self.theirs = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        assert self.ours.get_providers()[0] == PROVIDER
        files = Path(folder).glob("part*/model.onnx")
        self.parts = sorted(sorted(own.op_type for own in onnx.load(path).graph.node) for path in files)

    def check(self, **feed):
        for actual, expected in zip(self.ours.run(None, feed), self.theirs.run(None, feed), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
            else:
                np.testing.assert_array_equal(actual, expected)


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 3)).astype(np.float32)


def a_whole_graph():
    choice = node(
        "y = If c", then_branch=branch("t", node("t = Relu p")), else_branch=branch("e", node("e = Neg p"))
    )
    model = model_of(
        [node("p = MatMul x w"), choice, node("g = Greater x limit"), node("at = NonZero g")],
        [value("x", ["rows", 3]), value("c", [], TensorProto.BOOL), value("limit", [])],
        [value("y"), value("at", None, TensorProto.INT64)],
        [weight("w", W), weight("limit", 0.5)],
    )
    pair = Pair(model, threads=1)
    assert pair.parts == [["Greater", "If", "MatMul", "NonZero"]]
    pair.check(x=X, c=np.array(True), limit=np.array(-1, np.float32))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: pair.check(x=rows(n), c=np.array(n % 2 == 0)), range(60)))

    entries = Path(os.environ["TUNED_CACHE_DIR"], "entries")
    stored = {path: path.stat().st_ino for path in entries.iterdir()}
    Pair(model, threads=1).check(x=X, c=np.array(False))
    assert {path: path.stat().st_ino for path in entries.iterdir()} == stored
    assert not list(entries.parent.glob(".*"))


def operators_that_we_lack():
    """Neg feeds Add both directly and through the host, so they cannot share a part."""
    nodes = [
        node("a = Neg x"),
        node("b = ai.onnx.ml.Binarizer a"),
        node("c = Add a b"),
        node("i = ArgMax c", axis=1),
        node("text = Cast i", to=TensorProto.STRING),
        node("j = Cast text", to=TensorProto.FLOAT),
        node("y = Mul c j"),
    ]
    pair = Pair(
        model_of(nodes, [value("x", ["rows", 3])], [value("y"), value("text", None, TensorProto.STRING)])
    )
    assert pair.parts == [["Add", "ArgMax"], ["Mul"], ["Neg"]], pair.parts
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: pair.check(x=rows(n)), range(1, 60)))


def runs_that_a_library_refuses():
    """A named size is one size to us, and only a label to ONNX Runtime."""
    inputs = [value("x", ["n", 3]), value("z", ["n", 400]), value("at", [1], TensorProto.INT64)]
    nodes = [node("p = MatMul x w"), node("s = Add p z"), node("y = Gather s at")]
    pair = Pair(model_of(nodes, inputs, [value("y")], [weight("w", W)]), threads=2)
    for _ in range(2):
        pair.check(x=X, z=W[:2], at=np.array([1]))
        pair.check(x=X, z=W[:1], at=np.array([1]))
        try:
            pair.ours.run(None, {"x": X, "z": W[:2], "at": np.array([2])})
        except Exception as error:
            print(error)

    assert pair.ours.get_providers()[0] == PROVIDER
    if (child := os.fork()) == 0:
        [y] = pair.ours.run(None, {"x": X, "z": W[:2], "at": np.array([1])})
        os._exit(int(not np.allclose(y, (X @ W + W[:2])[1:], atol=1e-5)))
    assert os.waitpid(child, 0)[1] == 0


def a_stale_note_of_a_shape():
    nodes = [node("b = ai.onnx.ml.Binarizer x"), node("y = Neg b")]
    pair = Pair(model_of(nodes, [value("x", ["n", 3])], [value("y")], value_info=[value("b", [1, 3])]))
    for count in 1, 2:
        pair.check(x=rows(count))


def branches_of_different_ranks():
    squeezed, kept = branch("t", node("t = Squeeze x axes")), branch("e", node("e = Neg x"))
    choice = node("y = If c", then_branch=squeezed, else_branch=kept)
    inputs = [value("x", [1, 3]), value("c", [], TensorProto.BOOL)]
    pair = Pair(model_of([choice], inputs, [value("y")], [weight("axes", [0], np.int64)]))
    for condition in True, False:
        pair.check(x=rows(1), c=np.array(condition))


def a_seeded_operator():
    nodes = [node("r = RandomUniformLike x", seed=7.0), node("y = Add x r")]
    pair = Pair(model_of(nodes, [value("x", X.shape)], [value("y")]))
    assert pair.parts == [["Add"]]
    pair.check(x=X)


def a_build_that_fails():
    Path("bad.db").write_text("no database")
    model = model_of([node("y = MatMul x w")], [value("x", X.shape)], [value("y")], [weight("w", W)])
    Pair(model, db="bad.db").check(x=X)


def wrong_options():
    model = model_of([node("y = Neg x")], [value("x", X.shape)], [value("y")])
    for options in {"db": "missing.db"}, {"threads": "many"}, {"treads": "1"}:
        try:
            onnxruntime.InferenceSession(model, providers=[(PROVIDER, options)], enable_fallback=False)
        except Exception as error:
            print(error)


tensor_tuned.onnxruntime.register()
tensor_tuned.onnxruntime.register()
globals()[sys.argv[1]]()
