"""Writes model.onnx: a convolution with a ReLU and a pool, our own operator, and a second convolution."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
SHAPES = {"w1": (8, 3, 3, 3), "b1": (8,), "w2": (4, 8, 1, 1)}
weights = [numpy_helper.from_array(random.normal(size=s).astype("f4"), name) for name, s in SHAPES.items()]
nodes = [
    helper.make_node("Conv", ["x", "w1", "b1"], ["sums"], pads=[1, 1, 1, 1]),
    helper.make_node("Relu", ["sums"], ["positive"]),
    helper.make_node("MaxPool", ["positive"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
    helper.make_node("Conv", ["pooled", "w2"], ["mixed"]),
    helper.make_node("Squareplus", ["mixed"], ["y"], domain="com.example", b=4.0),
]
x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, 16, 16])
y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
graph = helper.make_graph(nodes, "example", [x], [y], weights)
onnx.save(helper.make_model(graph, opset_imports=opsets), "model.onnx")
