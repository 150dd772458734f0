"""Values that are read and written in place, through generated code."""

import numpy as np
import pytest

from graphs import node, save, value, weight

RANDOM = np.random.default_rng(1)
X = RANDOM.standard_normal((13, 19)).astype(np.float32)
W = {
    name: RANDOM.standard_normal(shape).astype(np.float32) / 4
    for name, shape in {"p": (19, 22), "q": (11, 11), "r": (33, 19), "s": (19, 19)}.items()
}


@pytest.fixture
def model(cli):
    """A split whose halves are joined again with what is made of one, then a residual layer."""
    lines = ["a = MatMul x p", "b c = Split a", "d = MatMul c q", "e = Add d c", "j = Concat b c e"]
    lines += [
        "f = MatMul j r",
        "g = Tanh f",
        "h = MatMul g s",
        "i = MatMul h s",
        "k = Add i g",
        "y = MatMul k s",
    ]
    nodes = [node(line, axis=1) if "Split" in line or "Concat" in line else node(line) for line in lines]
    return save(cli, *nodes, inputs=[value("x", X.shape)], weights=[weight(*item) for item in W.items()])


def expected():
    a = X @ W["p"]
    g = np.tanh(np.hstack([a, a[:, 11:] @ W["q"] + a[:, 11:]]) @ W["r"])
    return {"y": (g @ W["s"] @ W["s"] + g) @ W["s"]}


def test_no_copy_remains_and_inner_tensors_verify(cli, model):
    assert {task["name"] for task in cli.json("tuned", "tasks", model)} == {
        "dense",
        "dense_add",
        "dense_tanh",
    }
    cli.apply(model)
    cli.check({"x": X}, expected())
    [report] = cli.json("tuned", "verify", "model.so", model)
    assert report["inner_tensors"] == 5


def test_tasks_with_a_pitch_are_tuned(cli, model):
    cli.tune(model, 40, "--threads", 2)
    assert cli.failures() == []
    cli.apply(model)
    cli.check({"x": X}, expected())


def test_the_gaps_of_an_expression_are_columns_of_the_callers_tensors(cli):
    (cli.folder / "m.te").write_text(
        "input x: f32[13, 5] pitch 19\noutput y[i:13, j:5] pitch 7 = x[i, j] * 2.0\n"
    )
    cli.apply("m.te")
    cli.check({"x": X}, {"y": np.pad(2 * X[:, :5], [(0, 0), (0, 2)])})
    cli.call("tuned", "verify", "model.so", "m.te")
