"""Writes conv.onnx: a small convolution with a bias and a ReLU, for docs/walkthrough.md."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
graph = helper.make_graph(
    nodes=[
        helper.make_node("Conv", ["x", "w", "b"], ["c"], name="conv"),
        helper.make_node("Relu", ["c"], ["y"], name="relu"),
    ],
    name="small_conv",
    inputs=[helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 8, 14, 14])],
    outputs=[helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 16, 12, 12])],
    initializer=[
        numpy_helper.from_array(random.standard_normal((16, 8, 3, 3), np.float32), "w"),
        numpy_helper.from_array(random.standard_normal(16, np.float32), "b"),
    ],
)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), "conv.onnx")
