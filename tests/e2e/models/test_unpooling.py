"""MaxUnpool in a library, whose work is all in a routine."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

SHAPE = (1, 4, 600)
VALUES = np.arange(1, np.prod(SHAPE) + 1, dtype=np.float32).reshape(SHAPE)
FIRST_PLACES = 2 * np.arange(np.prod(SHAPE)).reshape(SHAPE)


@pytest.fixture
def model(cli):
    node = helper.make_node("MaxUnpool", ["x", "i"], ["y"], kernel_shape=[2], strides=[2])
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE),
        helper.make_tensor_value_info("i", TensorProto.INT64, SHAPE),
    ]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    onnx.save(helper.make_model(helper.make_graph([node], "g", inputs, outputs)), cli.folder / "unpool.onnx")
    return "unpool.onnx"


def test_a_model_without_tasks_can_be_tuned_and_run(cli, model):
    cli.tune(model, 2, "--threads", 1)
    assert cli.apply(model) == set()
    expected = np.stack([VALUES, 0 * VALUES], -1).reshape(1, 4, -1)
    cli.check({"x": VALUES, "i": FIRST_PLACES}, {"y": expected})


def test_an_index_outside_the_result_fails_the_run(cli, model):
    cli.apply(model)
    indices = FIRST_PLACES.copy()
    indices[0, 2, 7] = 2 * VALUES.size
    inputs = cli.bind("--input", {"x": VALUES, "i": indices})
    done = cli.call("tuned", "run", "model.so", *inputs, "--output-dir", "outputs", status=1)
    assert "out of range" in done.stderr
