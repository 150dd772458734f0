"""Which softmaxes drop their subnormal terms, and which keep them."""

import numpy as np
import pytest

from graphs import node, save, value, weight

# A value this large shows a weight of exp(-90).
SCORES = np.tile(np.array([0, -70, -90], np.float32), (3, 1))
VALUES = np.diag([1, 1e30, 1e38]).astype(np.float32)
KEPT = np.exp(SCORES.astype(np.float64)) @ VALUES
DROPPED = KEPT * [1, 1, 0]


def check(cli, lines, expected, **more):
    inputs = {"x": SCORES, "v": VALUES}
    declared = [value(name, array.shape) for name, array in inputs.items()]
    cli.apply(save(cli, *map(node, lines), inputs=declared, outputs=list(expected), **more))
    cli.check(inputs, {name: array.astype(np.float32) for name, array in expected.items()})


@pytest.mark.parametrize("between", ["Identity p", "Reshape p shape"])
def test_attention_has_no_subnormal_weights(cli, between):
    lines = ["p = Softmax x", f"q = {between}", "y = MatMul q v"]
    expected = DROPPED[:, None] if "Reshape" in between else DROPPED
    check(cli, lines, {"y": expected}, weights=[weight("shape", [3, 1, 3], np.int64)])


def test_the_attention_operator_has_none(cli):
    inputs = {"q": SCORES, "k": np.eye(3, dtype=np.float32), "v": VALUES}
    inputs = {name: array[None, None] for name, array in inputs.items()}
    declared = [value(name, array.shape) for name, array in inputs.items()]
    cli.apply(save(cli, node("y = Attention q k v", scale=1.0), inputs=declared, opset=23))
    cli.check(inputs, {"y": DROPPED[None, None].astype(np.float32)})


def test_a_softmax_that_is_an_output_keeps_them(cli):
    check(cli, ["p = Softmax x", "y = MatMul p v"], {"p": np.exp(SCORES), "y": KEPT})


def test_a_logarithm_sees_them(cli):
    check(cli, ["p = Softmax x", "y = MatMul p v", "z = Log p"], {"y": KEPT, "z": SCORES})


def test_a_dense_layer_sees_them(cli):
    check(cli, ["p = Softmax x", "y = MatMul p w"], {"y": KEPT}, weights=[weight("w", VALUES)])
