"""Which softmaxes drop their subnormal terms, and which keep them."""

import numpy as np
import pytest

from accuracy import F32, build, compute, noise
from programs import assert_close

SCORES = np.tile(np.array([0, -70, -90], F32), (3, 1))
INPUTS = {"x": SCORES, "h": noise(3, 3)}
WEIGHTS = {"w": noise(3, 3), "g": [1, 2, 3], "huge": [1, 1, 1e16], "b": [1e-6] * 3, "zeros": [1e-6, 1e-6, 0]}
WEIGHTS |= {"shape": np.array([3, 1, 3]), "two": 2, "epsilon": 1e-12}
NORM = ["v = LayerNormalization h g"]
SPELLED_NORM = ["s = Pow h two", ("m = ReduceMean s", {"axes": [-1]}), "e = Add m epsilon", "r = Sqrt e"]
MIX, PROJECTION = ["a = MatMul p v"], ["d = MatMul a w", "y = Add d b"]


def drops(cli, lines, inputs=INPUTS, **more):
    build(cli, lines, inputs, WEIGHTS, **more)
    cli.call("tuned", "verify", "model.so", "m.onnx")
    return "< -80.0" in cli.call("tuned", "tasks", "m.onnx", "--graph", "underflow").stdout


@pytest.mark.parametrize(
    "lines",
    [
        [*NORM, *MIX],
        [*NORM, "q = Reshape p shape", "a = MatMul q v"],
        [*SPELLED_NORM, "n = Div h r", "v = MatMul n w", *MIX],
    ],
    ids=["a layer norm", "a reshape", "a spelled-out norm"],
)
def test_attention_has_no_subnormal_weights(cli, lines):
    assert drops(cli, ["p = Softmax x", *lines, *PROJECTION])


def test_the_attention_operator_has_none(cli):
    inputs = {name: array[None, None] for name, array in INPUTS.items()}
    assert drops(cli, [*NORM, "a = Attention x x v", *PROJECTION], inputs, opset=23)


KEEPERS = {
    "no bias": ([*NORM, *MIX, "y = MatMul a w"], ["y"]),
    "a bias of zero": ([*NORM, *MIX, "d = MatMul a w", "y = Add d zeros"], ["y"]),
    "the softmax itself": ([*NORM, *MIX, *PROJECTION], ["y", "p"]),
    "a logarithm": ([*NORM, *MIX, "z = Log a", *PROJECTION], ["y", "z"]),
    "large values": (["v = LayerNormalization h huge", *MIX, *PROJECTION], ["y"]),
    "another tensor's norm": ([*SPELLED_NORM, "v = Div x r", *MIX, *PROJECTION], ["y"]),
}


@pytest.mark.parametrize(("lines", "outputs"), KEEPERS.values(), ids=KEEPERS)
def test_they_stay_where_they_could_show(cli, lines, outputs):
    assert not drops(cli, ["p = Softmax x", *lines], outputs=outputs)


def test_large_values_show_them(cli):
    values = np.diag([1, 1e30, 1e38]).astype(F32)
    y = compute(cli, ["p = Softmax x", *MIX, "y = Add a b"], {"x": SCORES, "v": values}, WEIGHTS)
    assert_close(y, (np.exp(SCORES.astype(np.float64)) @ values).astype(F32))
