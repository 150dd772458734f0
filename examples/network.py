"""Builds small ONNX networks with seeded weights, and works out with NumPy what they should compute."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.numpy_helper
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]

# How far a compiled model may be from its reference, as a share of the largest output.
TOLERANCE = 1e-4
OPSET = 13
IR_VERSION = 8
EPSILON = 1e-5


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference as a share of the largest expected value; infinite where there is a NaN."""
    if actual.shape != expected.shape:
        raise ValueError(f"the shape is {actual.shape}, not {expected.shape}")
    difference = np.abs(actual.astype(np.float64) - expected).max(initial=0)
    error = float(difference / np.abs(expected).max()) if difference else 0.0
    return float("inf") if np.isnan(error) else error


def windows(x: Array, size: int, stride: int, fill: float) -> Array:
    """[n, c, h, w] as [n, c, y, x, size, size], padded by half a window."""
    margin = (size // 2, size // 2)
    padded = np.pad(x, [(0, 0), (0, 0), margin, margin], constant_values=fill)
    every: Array = sliding_window_view(padded, (size, size), axis=(2, 3))
    return every[:, :, ::stride, ::stride]


class Network:
    """Each layer adds a node, computes its value in float64 for the sample inputs, and returns its name."""

    def __init__(self, seed: int = 1) -> None:
        self.random = np.random.default_rng(seed)
        self.inputs: dict[str, Array] = {}
        self.outputs: dict[str, Array] = {}
        self.values: dict[str, Array] = {}
        self.graph = onnx.GraphProto(name="network")

    def input(self, name: str, shape: Sequence[int], declared: Sequence[int | str] | None = None) -> str:
        self.inputs[name] = self.random.standard_normal(shape).astype(np.float32)
        self.values[name] = self.inputs[name].astype(np.float64)
        self.graph.input.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, declared or shape)
        )
        return name

    def output(self, x: str, name: str) -> None:
        self.graph.node.append(onnx.helper.make_node("Identity", [x], [name]))
        self.graph.output.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        self.outputs[name] = self.values[x]

    def save(self, path: Path) -> None:
        opsets = [onnx.helper.make_opsetid("", OPSET)]
        model = onnx.helper.make_model(self.graph, opset_imports=opsets, ir_version=IR_VERSION)
        path.write_bytes(model.SerializeToString())

    def weight(self, shape: Sequence[int], deviation: float, mean: float = 0.0) -> str:
        name = f"weight_{len(self.values)}"
        value = self.random.normal(mean, deviation, shape).astype(np.float32)
        self.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        self.values[name] = value.astype(np.float64)
        return name

    def node(self, operator: str, inputs: Sequence[str], value: Array, **attributes: object) -> str:
        name = f"{operator.lower()}_{len(self.values)}"
        self.graph.node.append(onnx.helper.make_node(operator, inputs, [name], name, **attributes))
        self.values[name] = value
        return name

    def conv(self, x: str, channels: int, size: int, stride: int = 1, groups: int = 1) -> str:
        patches = windows(self.values[x], size, stride, 0.0)
        depth = patches.shape[1] // groups
        w = self.weight([channels, depth, size, size], (2 / (depth * size * size)) ** 0.5)
        b = self.weight([channels], 0.1)
        pairs = zip(np.split(patches, groups, axis=1), np.split(self.values[w], groups), strict=True)
        value = np.concatenate([np.einsum("ncyxrs,ocrs->noyx", *pair, optimize=True) for pair in pairs], 1)
        value += self.values[b][:, None, None]
        return self.node("Conv", [x, w, b], value, strides=[stride] * 2, pads=[size // 2] * 4, group=groups)

    def batch_norm(self, x: str) -> str:
        statistics = [self.weight(self.values[x].shape[1:2], 0.15, mean) for mean in (1, 0, 0, 1)]
        scale, shift, mean, variance = (self.values[name][:, None, None] for name in statistics)
        value = (self.values[x] - mean) / np.sqrt(variance + EPSILON) * scale + shift
        return self.node("BatchNormalization", [x, *statistics], value, epsilon=EPSILON)

    def relu(self, x: str) -> str:
        return self.node("Relu", [x], np.maximum(self.values[x], 0))

    def add(self, x: str, y: str) -> str:
        return self.node("Add", [x, y], self.values[x] + self.values[y])

    def max_pool(self, x: str) -> str:
        value = windows(self.values[x], 3, 2, -np.inf).max(axis=(4, 5))
        return self.node("MaxPool", [x], value, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def global_average(self, x: str) -> str:
        value = self.values[x].mean(axis=(2, 3), keepdims=True)
        return self.node("Flatten", [self.node("GlobalAveragePool", [x], value)], value[:, :, 0, 0])

    def dense(self, x: str, features: int) -> str:
        depth = self.values[x].shape[1]
        w, b = self.weight([features, depth], (2 / depth) ** 0.5), self.weight([features], 0.1)
        return self.node("Gemm", [x, w, b], self.values[x] @ self.values[w].T + self.values[b], transB=1)

    def softmax(self, x: str) -> str:
        powers = np.exp(self.values[x] - self.values[x].max(axis=-1, keepdims=True))
        return self.node("Softmax", [x], powers / powers.sum(axis=-1, keepdims=True))


def classifier(image_size: int, channels: int, seed: int = 1) -> Network:
    """A stem, a residual block, a depthwise-separable block and a dense layer."""
    net = Network(seed)
    x = net.input("image", [1, 3, image_size, image_size])
    x = net.max_pool(net.relu(net.batch_norm(net.conv(x, channels, 5, stride=2))))
    inner = net.relu(net.batch_norm(net.conv(x, channels, 3)))
    x = net.relu(net.add(x, net.batch_norm(net.conv(inner, channels, 3))))
    x = net.relu(net.conv(x, channels, 3, stride=2, groups=channels))
    x = net.relu(net.conv(x, 4 * channels, 1))
    net.output(net.dense(net.global_average(x), 10), "logits")
    return net
