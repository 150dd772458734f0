"""A C program that was written for version 0.1.0 works with today's libraries, recompiled or not."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

from graphs import node, save, value, weight

HERE = Path(__file__).parent
# model.h is what apply-best 0.1.0 wrote for this model, with these options and `--target llvm-avx2`.
OPTIONS = ["--dim", "batch=2", "--variant", "batch=5", "--threads", 2]


def pattern(rows, columns):
    """As in client.c."""
    return np.fromfunction(lambda row, column: ((row * 5 + column * 3) % 17 - 8) / 8, (rows, columns))


def save_model(cli):
    nodes = map(node, ["a = MatMul x w", "b = Gather table ids", "c = Add a b", "y = Relu c"])
    inputs = [value("x", ["batch", 24]), value("ids", ["batch"], TensorProto.INT64)]
    weights = [weight("w", pattern(24, 40)), weight("table", pattern(7, 40))]
    return save(cli, *nodes, inputs=inputs, weights=weights)


@pytest.mark.parametrize("library", ["model.so", "model.a"])
@pytest.mark.parametrize("header", ["released", "current"])
def test_the_client_computes_right_results(cli, header, library):
    cli.apply(save_model(cli), *OPTIONS, output=library)

    # The client includes the model.h that is beside it.
    source = HERE / "client.c" if header == "released" else shutil.copy(HERE / "client.c", cli.folder)
    warnings = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    cli.call("cc", *warnings, source, library, "-lm", "-pthread", "-Wl,-rpath,$ORIGIN", "-o", "client")
    assert cli.call("./client").stdout == "ok\n"


def test_the_client_calls_every_function_of_the_release():
    declared, called = (
        set(re.findall(r"\bmodel_\w+(?=\()", (HERE / name).read_text())) for name in ("model.h", "client.c")
    )
    assert "model_run" in declared
    assert called == declared
