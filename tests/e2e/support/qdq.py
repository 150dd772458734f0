"""Networks with QuantizeLinear and DequantizeLinear. Scales are powers of two, so every way of computing them
is exact, and even ties must round alike."""

import numpy as np
from onnx import numpy_helper

from network import Network


def power_above(value):
    return 2.0 ** np.ceil(np.log2(value))


class Quantised(Network):
    def __init__(self, data=np.uint8, weights=np.int8, per_channel=True, weight_zero=0):
        super().__init__()
        self.data, self.weights, self.per_channel, self.weight_zero = data, weights, per_channel, weight_zero
        self.parameters = {}

    def constant(self, value):
        name = f"constant_{len(self.values)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        self.values[name] = np.asarray(value)
        return name

    def pair(self, x, like=None):
        """With a range that clips a little, unless it takes that of another pair's result."""
        limits, values = np.iinfo(self.data), self.values[x]
        scale = power_above(np.ptp(values) / 400)
        zero = limits.min + min(round(-min(values.min(), 0) / scale), 255)
        scale, zero = self.parameters[like] if like else (scale, zero)
        given = [self.constant(np.float32(scale)), self.constant(self.data(zero))]
        integers = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
        result = self.node(
            "DequantizeLinear",
            [self.node("QuantizeLinear", [x, *given], integers), *given],
            (integers - zero) * scale,
        )
        self.parameters[result] = scale, zero
        return result

    def weight(self, shape, deviation, mean=0.0):
        """A bias is an i32. Weights take the ends of their type too."""
        if len(shape) == 1:
            integers = self.random.integers(-64, 64, shape, np.int32)
            return self.node(
                "DequantizeLinear",
                [self.constant(integers), self.constant(np.float32(2**-8))],
                integers / 256,
            )
        limits, count = np.iinfo(self.weights), shape[:1] if self.per_channel else []
        integers = self.random.integers(limits.min, limits.max, shape, self.weights, endpoint=True)
        scales = power_above(deviation / 100) * 2.0 ** self.random.integers(0, 2, count)
        zeros = np.full(count, self.weight_zero, self.weights)
        values = (integers.T.astype(float) - self.weight_zero) * scales
        given = [self.constant(integers), self.constant(np.float32(scales)), self.constant(zeros)]
        return self.node("DequantizeLinear", given, values.T, axis=0)

    def moved(self, operator, x, argument, values, **attributes):
        inputs = [x] if argument is None else [x, self.constant(np.int64(argument))]
        return self.pair(self.node(operator, inputs, values, **attributes), like=x)


def convolutional(**form):
    """A stem, a residual block, a depthwise and a pointwise layer side by side, and a dense layer."""
    net = Quantised(**form)
    x = net.pair(net.input("image", [1, 3, 19, 19]))
    x = net.pair(net.relu(net.conv(x, 20, 3, stride=2)))
    x = net.pair(net.max_pool(x), like=x)
    inner = net.pair(net.conv(x, 20, 3))
    x = net.pair(net.relu(net.add(x, net.pair(net.conv(inner, 20, 3)))))
    parts = [net.pair(net.conv(x, 20, 3, groups=20)), net.pair(net.conv(x, 12, 1))]
    x = net.pair(net.node("Concat", parts, np.concatenate([net.values[part] for part in parts], 1), axis=1))
    net.output(net.dense(net.moved("Flatten", x, None, net.values[x].reshape(1, -1)), 10), "logits")
    return net


def attention(**form):
    """Two products of computed operands, with reshapes and transposes between pairs."""
    net = Quantised(**form)
    x = net.pair(net.input("image", [9, 20]))
    heads = []
    for order in [(1, 0, 2), (1, 2, 0), (1, 0, 2)]:
        y = net.pair(net.dense(x, 20))
        y = net.moved("Reshape", y, [9, 2, 10], net.values[y].reshape(9, 2, 10))
        heads.append(net.moved("Transpose", y, None, net.values[y].transpose(order), perm=order))
    scores = net.pair(net.node("MatMul", heads[:2], net.values[heads[0]] @ net.values[heads[1]]))
    net.output(net.node("MatMul", [scores, heads[2]], net.values[scores] @ net.values[heads[2]]), "logits")
    return net
