"""Which softmaxes drop their subnormal terms, and which keep them."""

import numpy as np
import pytest

from accuracy import F32, compute
from programs import assert_close

# A value this large shows a weight of exp(-90).
SCORES = np.tile(np.array([0, -70, -90], F32), (3, 1))
VALUES = np.diag([1, 1e30, 1e38]).astype(F32)
KEPT = (np.exp(SCORES.astype(np.float64)) @ VALUES).astype(F32)
DROPPED = KEPT * np.array([1, 1, 0], F32)
INPUTS = {"x": SCORES, "v": VALUES}
WEIGHTS = {"w": np.eye(3, dtype=F32), "b": [1e-6] * 3, "zeros": [1e-6, 1e-6, 0], "shape": np.array([3, 1, 3])}
PROJECTION = ["d = MatMul a w", "y = Add d b"]


@pytest.mark.parametrize("between", ["Identity p", "Reshape p shape"])
def test_attention_has_no_subnormal_weights(cli, between):
    y = compute(cli, ["p = Softmax x", f"q = {between}", "a = MatMul q v", *PROJECTION], INPUTS, WEIGHTS)
    assert_close(y.reshape(3, 3), DROPPED)
    cli.call("tuned", "verify", "model.so", "m.onnx")


def test_the_attention_operator_has_none(cli):
    inputs = {"q": SCORES, "k": np.eye(3, dtype=F32), "v": VALUES}
    inputs = {name: array[None, None] for name, array in inputs.items()}
    y = compute(cli, [("a = Attention q k v", {"scale": 1.0}), *PROJECTION], inputs, WEIGHTS, opset=23)
    assert_close(y[0, 0], DROPPED)


@pytest.mark.parametrize(
    ("lines", "outputs"),
    [
        (["y = MatMul p v"], ["y"]),
        (["a = MatMul p v", "y = MatMul a w"], ["y"]),
        (["a = MatMul p v", "d = MatMul a w", "y = Add d zeros"], ["y"]),
        (["a = MatMul p v", *PROJECTION], ["y", "p"]),
        (["a = MatMul p v", "z = Log a", *PROJECTION], ["y", "z"]),
    ],
    ids=["an output", "no bias", "a bias of zero", "the softmax itself", "a logarithm"],
)
def test_they_stay_where_they_could_show(cli, lines, outputs):
    assert_close(compute(cli, ["p = Softmax x", *lines], INPUTS, WEIGHTS, outputs=outputs), KEPT)
