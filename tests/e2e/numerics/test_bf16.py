"""--precision bf16."""

import numpy as np
import pytest

from graphs import node, save, value, weight
from network import TOLERANCE

BF16 = ("--precision", "bf16")


def rounded(x):
    bits = x.astype(np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize("target", ["native", "llvm-avx2"])
def test_operands_are_rounded_and_weights_take_half(cli, target):
    x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(6, 255), (255, 128)])
    model = save(cli, node("y = MatMul x w"), inputs=[value("x", x.shape)], weights=[weight("w", w)])
    report = cli.json("apply-best", model, "-o", "model.so", "--target", target, *BF16)
    assert report["precision"] == "bf16"
    assert report["weight_bytes"] < 0.6 * w.nbytes
    cli.check({"x": x}, {"y": rounded(x).astype(np.float64) @ rounded(w)})


def test_it_is_used_only_when_asked_for_and_verify_reports_its_error(cli, net):
    cli.tune("net.onnx", 40, "--threads", 2, *BF16)
    assert cli.failures() == []
    assert cli.query("SELECT DISTINCT precision FROM trials") == [("bf16",)]
    assert cli.apply("net.onnx") == {"default"}
    cli.check(net.inputs, net.outputs)

    assert cli.apply("net.onnx", *BF16) == {"exact"}
    verify = ("tuned", "verify", "model.so", "net.onnx", *cli.bind("--input", net.inputs))
    [report] = cli.json(*verify)
    assert report["precision"] == "bf16"
    assert TOLERANCE < report["outputs"][0]["error"] < 0.02
    assert "bf16" in cli.call(*verify).stdout
    cli.call(*verify, "--tolerance", TOLERANCE, status=1)


def test_where_it_does_not_apply(cli, matmul):
    cli.refuses("tuned", "tasks", matmul, *BF16, saying=["states its own types"])
    cli.refuses("tuned", *BF16, saying=["about a model"], status=2)
    cli.refuses("tuned", "tasks", matmul, "--precision", "int8", saying=["states its own types"])
