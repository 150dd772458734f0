"""Grows a random ONNX graph whose inputs have open dimensions.

The graph is grown at its first sizes, as a fixed one is, and each node is then run at two other sets of
sizes. A step is undone unless it is valid and well conditioned at all three. So the steps for fixed graphs
serve here too, though they know nothing of open sizes.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from bench.conformance.random_builder import (
    LENGTHS,
    MAX_ELEMENTS,
    Array,
    Builder,
    Value,
    make_model,
    require,
    run_reference,
)

# None is in LENGTHS, so an operand's length that equals one of them was most likely taken from that symbol.
FIRST_SIZES = [10, 11, 14, 15, 18, 20, 23, 31, 35]
MAX_SYMBOLS = 3
ELEMENTWISE = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Max", "Min", "Sum", "Mean"),
    *("Less", "LessOrEqual", "Greater", "Equal", "Where"),
}
WINDOWS = {"Conv", "MaxPool", "AveragePool", "LpPool"}

Values = dict[str, Value]  # by name, at one set of sizes


class OpenBuilder(Builder):
    def __init__(self, seed: int, opset: int) -> None:
        super().__init__(seed, opset)
        self.symbols: dict[int, str] = {}  # by their first size
        self.other_sizes: list[dict[str, int]] = [{}, {}]
        self.others: list[Values] = [{}, {}]
        self.dimensions: dict[str, list[int | str]] = {}  # of the inputs
        self.final: set[Value] = set()  # no step reads these

    def start(self, shape: list[int]) -> None:
        """Makes the first input, with some of these dimensions open. One or all are 1 in the last sizes."""
        axes = self.random.sample(range(len(shape)), self.between(1, min(len(shape), MAX_SYMBOLS)))
        is_all_ones = self.chance()
        for axis, size in zip(axes, self.random.sample(FIRST_SIZES, len(axes)), strict=True):
            if self.symbols and math.prod(shape) // shape[axis] * size > MAX_ELEMENTS // 4:
                continue
            name = f"g{self.seed}_n{len(self.symbols)}"
            self.other_sizes[0][name] = self.random.choice([n for n in LENGTHS if 1 < n < 2 * size])
            self.other_sizes[1][name] = 1 if is_all_ones or not self.symbols else self.between(1, size)
            shape[axis], self.symbols[size] = size, name

        while math.prod(shape) > MAX_ELEMENTS // 4:
            shape[shape.index(max(n for n in shape if n not in self.symbols))] //= 2
        self.open_input(shape, 1)

    def open_input(self, shape: Sequence[int], scale: float) -> Value:
        value = self.input(np.asarray(self.eighths(shape) * scale, np.float32), scale == 1)
        self.dimensions[value.name] = [self.symbols.get(length, length) for length in shape]
        for sizes, values in zip(self.other_sizes, self.others, strict=True):
            array = self.eighths(self.shape_at(value, sizes)) * scale
            values[value.name] = replace(value, array=np.asarray(array, np.float32))
        return value

    def operand(self, shape: Sequence[int], scale: float = 1, is_constant: float = 0.7) -> Value:
        if any(length in self.symbols for length in shape):
            return self.open_input(shape, scale)
        return super().operand(shape, scale, is_constant)

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        return super().pick(lambda value: value not in self.final and suits(value))

    def declared(self, value: Value) -> list[int | str]:
        return self.dimensions.get(value.name, [*value.shape])

    def shape_at(self, value: Value, sizes: dict[str, int]) -> list[int]:
        return [sizes[length] if isinstance(length, str) else length for length in self.declared(value)]

    def shapes(self, value: Value) -> list[list[int]]:
        """At each set of sizes."""
        return [value.shape, *(values.get(value.name, value).shape for values in self.others)]

    def lengths(self, value: Value, axis: int) -> list[int]:
        return [shape[axis] for shape in self.shapes(value)]

    def open_axes(self, value: Value) -> list[int]:
        return [axis for axis in range(value.rank) if len(set(self.lengths(value, axis))) > 1]

    def add_all(
        self, kind: str, inputs: Sequence[Value | None], count: int, exact: bool, **attributes: object
    ) -> list[Value]:
        results = super().add_all(kind, inputs, count, exact, **attributes)
        given = list(dict.fromkeys(value for value in inputs if value))
        for values in self.others:
            own = [values.get(value.name, value) for value in given]
            arrays = self.evaluate(self.nodes[-1:], own, exact)
            for result, array in zip(results, arrays, strict=True):
                require(array.ndim == result.rank and array.size)
                values[result.name] = replace(result, array=array)

        if kind in ELEMENTWISE or kind in ("Expand", "MatMul"):
            for operand in given[:1] if kind == "Expand" else given:
                self.require_no_open_broadcast(operand, results[0], 2 * (kind == "MatMul"))
        if kind in WINDOWS:
            require(all(windows_fit(shape, attributes) for shape in self.shapes(given[0])))
        if kind in ("Conv", "ConvTranspose"):
            require(not self.open_axes(given[1]))  # a layer's channels are fixed
        if kind == "Slice" and self.open_axes(results[0]) != self.open_axes(given[0]):
            self.final.add(results[0])  # a length such as min(n, 1) looks fixed here, and is open
        return results

    def require_no_open_broadcast(self, operand: Value, result: Value, last_axes: int) -> None:
        """A library refuses, by design, an open size of 1 that meets a larger one."""
        for axis in (axis - operand.rank for axis in self.open_axes(operand)):
            if axis < -last_axes:
                require(-axis <= result.rank and self.lengths(operand, axis) == self.lengths(result, axis))

    def open_info(self, value: Value) -> onnx.ValueInfoProto:
        """An input's dimensions have names, and an output's are left for the compiler to find."""
        shape = self.declared(value) if value in self.inputs else [None] * value.rank
        return helper.make_tensor_value_info(
            value.name, helper.np_dtype_to_tensor_dtype(value.array.dtype), shape
        )

    def feeds(self) -> list[list[Value]]:
        """The inputs at each set of sizes, and then with a size of 0, if ONNX Runtime accepts that."""
        others = [[values.get(value.name, value) for value in self.inputs] for values in self.others]
        sizes = {name: size for size, name in self.symbols.items()}
        sizes[self.random.choice(list(sizes))] = 0
        emptied = [replace(v, array=emptied_to(v.array, self.shape_at(v, sizes))) for v in self.inputs]
        return [self.inputs, *others, *([emptied] if self.has_result(emptied) else [])]

    def has_result(self, inputs: list[Value]) -> bool:
        """It asks in a child process, since some of ONNX Runtime's operators crash on empty tensors."""
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            # With every value as an output, each one's shape must be that which ONNX infers.
            names = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output]
            arrays = run_reference(make_model(self.opset, self.nodes, inputs, self.weights, names), inputs)
            values = {value.name: value.array for value in [*inputs, *self.weights]}
            values |= {name.name: array for name, array in zip(names, arrays, strict=True)}
            differs = any(differs_when_empty(node, values) for node in self.nodes)
            os._exit(int(differs or not self.is_conditioned(values)))
        finally:
            os._exit(1)

    def is_conditioned(self, values: dict[str, Array]) -> bool:
        return all(np.isfinite(array).all() for array in values.values())


def windows_fit(shape: Sequence[int], attributes: dict[str, object]) -> bool:
    """ONNX Runtime gives a result even for a window that is larger than its input, or holds no data."""
    lengths = np.array(shape[2:])
    kernel = np.array(attributes["kernel_shape"])
    dilations = np.array(attributes.get("dilations", [1] * len(lengths)))
    pads = np.array(attributes.get("pads", [0] * 2 * len(lengths))).reshape(2, -1).sum(0)
    is_same = "SAME" in str(attributes.get("auto_pad"))
    return is_same or bool(np.all((lengths + pads > (kernel - 1) * dilations) & (lengths >= dilations)))


def differs_when_empty(node: onnx.NodeProto, values: dict[str, Array]) -> bool:
    """The cases in which the manual gives another result for an empty tensor than ONNX Runtime has."""
    if node.op_type == "ConvTranspose":  # which refuses an empty picture, as it does at fixed sizes
        return 0 in values[node.input[0]].shape[2:]
    if node.op_type in WINDOWS:  # a window that is larger than its input is refused, at fixed sizes too
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        return not windows_fit(values[node.input[0]].shape, attributes)
    if node.op_type in ("ReduceMean", "GlobalAveragePool"):  # ONNX leaves the mean of nothing undefined
        return bool(values[node.input[0]].size == 0 < values[node.output[0]].size)
    if node.op_type == "DFT":  # a transform of no points is refused, at fixed sizes too
        return bool(values[node.output[0]].size == 0)
    if node.op_type == "Reshape":  # an open size of 0 is itself, and no copy of the input's dimension
        return bool(np.any((values[node.input[1]] == 0) & (np.array(values[node.output[0]].shape) != 0)))
    return False


def emptied_to(array: Array, shape: list[int]) -> Array:
    return np.zeros(shape, array.dtype) if 0 in shape else array
