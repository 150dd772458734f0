"""`tuned verify` finds faults that mild data and a tolerance would let pass."""

import json

import numpy as np
import pytest

from accuracy import F32, build, noise

X = np.abs(noise(16, 64))
WEIGHTS = {"c": 255, "r": F32(1 / 255), "w": noise(64, 8), "zero": 0, "limit": 500, "low": 1e-6}
# The model, a library that is nearly it, and the data that tells them apart.
FAULTS = [
    (["y = Div x c"], ["y = Mul x r"], "element"),
    (["y = Relu x"], ["y = Abs x"], "on runs of zeros"),
    (["y = MatMul x w"], ["m = Min x limit", "y = MatMul m w"], "on a large offset"),
    (["y = Relu x"], ["p = Greater x zero", "y = Where p x zero"], "on a NaN"),
    (["y = MatMul x w"], ["p = MatMul x w", "y = Add p low"], "on runs of zeros"),
]


@pytest.mark.parametrize(("model", "library", "saying"), FAULTS)
def test_a_small_or_rare_fault_is_found(cli, model, library, saying):
    build(cli, library, {"x": X}, WEIGHTS)
    (cli.folder / "model.so").rename(cli.folder / "wrong.so")
    build(cli, model, {"x": X}, WEIGHTS)
    [right] = cli.json("tuned", "verify", "model.so", "m.onnx")
    assert right["bounds"]["violation"] is None
    assert right["bounds"]["draws"] == 9

    done = cli.call("tuned", "verify", "wrong.so", "m.onnx", "--json", status=1)
    [wrong] = json.loads(done.stdout)
    assert wrong["outputs"][0]["agrees"]
    assert wrong["first_difference"] == wrong["bounds"]["violation"]
    assert wrong["first_difference"]["detail"].startswith(saying)
    assert wrong["first_difference"]["detail"] in done.stderr
    cli.call("tuned", "verify", "wrong.so", "m.onnx", "--tolerance", "1e-4")


def test_given_inputs_are_the_only_ones(cli):
    build(cli, ["y = Relu x"], {"x": X}, {})
    [report] = cli.json("tuned", "verify", "model.so", "m.onnx", *cli.bind("--input", {"x": X}))
    assert report["bounds"] == {"draws": 1, "elements": X.size, "violation": None}
