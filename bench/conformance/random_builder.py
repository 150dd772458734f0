"""Grows a random ONNX graph, with ONNX Runtime giving each new node's shape and values.

Knowing the values keeps the graph well conditioned. A step is undone if its result is large, or if so
little is left of its inputs that their rounding errors would show. Operators with jumps or ties read only
exact values: small multiples of 1/8 that no order of arithmetic changes.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

SILENT = 4  # ONNX Runtime logs only fatal errors
onnxruntime.set_default_logger_severity(SILENT)

MICROSOFT = "com.microsoft"
MAX_ELEMENTS = 20_000
MIN_PEAK, MAX_PEAK = 0.1, 30.0
LENGTHS = [1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 19, 33]


class Unfit(Exception):
    """The step does not suit the graph so far."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass(eq=False)
class Value:
    name: str
    array: Array
    is_exact: bool

    @property
    def shape(self) -> list[int]:
        return list(self.array.shape)

    @property
    def rank(self) -> int:
        return self.array.ndim

    def info(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(
            self.name, helper.np_dtype_to_tensor_dtype(self.array.dtype), self.shape
        )


def make_model(
    opset: int, nodes: list[Any], inputs: list[Value], weights: list[Value], outputs: list[Any]
) -> onnx.ModelProto:
    tensors = [numpy_helper.from_array(value.array, value.name) for value in weights]
    graph = helper.make_graph(nodes, "random", [value.info() for value in inputs], outputs, tensors)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_reference(model: onnx.ModelProto, inputs: list[Value]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = SILENT
    options.enable_mem_reuse = False  # it trusts inferred shapes, which are wrong for some empty tensors
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    arrays = list(session.run(None, {value.name: value.array for value in inputs}))
    for output, array in zip(session.get_outputs(), arrays, strict=True):
        if isinstance(array, list):  # a sequence
            continue
        # Its inferred shapes can contradict its results, as for ceil_mode before opset 22.
        lengths = zip(output.shape, array.shape, strict=False)
        require(all(inferred == length for inferred, length in lengths if isinstance(inferred, int)))
    return arrays


class Builder:
    def __init__(self, seed: int, opset: int) -> None:
        self.seed, self.opset = seed, opset
        self.random = random.Random(seed)
        self.nodes: list[Any] = []
        self.inputs: list[Value] = []
        self.weights: list[Value] = []
        self.results: list[Value] = []
        self.names = 0
        self.is_private = False

    @contextmanager
    def private(self) -> Iterator[None]:
        """Values that are made within have no limits, and no other step reads them."""
        count = len(self.results)
        self.is_private = True
        try:
            yield
        finally:
            self.is_private = False
            del self.results[count:]

    def name(self) -> str:
        self.names += 1
        return f"g{self.seed}_{self.names}"

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def between(self, least: int, most: int) -> int:
        return self.random.randint(least, most)

    def several(self, count: int, least: int, most: int) -> list[int]:
        return [self.between(least, most) for _ in range(count)]

    def length(self) -> int:
        return self.random.choice(LENGTHS)

    def axis(self, value: Value) -> int:
        require(value.rank)
        return self.between(-value.rank if self.opset >= 11 else 0, value.rank - 1)

    def eighths(self, shape: Sequence[int]) -> Array:
        require(np.prod(shape) <= MAX_ELEMENTS)
        numbers = np.random.default_rng(self.random.getrandbits(32)).integers(-16, 17, shape)
        return np.asarray(numbers / 8, np.float32)

    def constant(self, values: object, dtype: type = np.int64, is_exact: bool = True) -> Value:
        self.weights.append(Value(self.name(), np.asarray(values, dtype), is_exact))
        return self.weights[-1]

    def input(self, array: Array, is_exact: bool = True) -> Value:
        self.inputs.append(Value(self.name(), array, is_exact))
        return self.inputs[-1]

    def operand(self, shape: Sequence[int], scale: float = 1, is_constant: float = 0.7) -> Value:
        """New weights, or a new input."""
        array = np.asarray(self.eighths(shape) * scale, np.float32)
        if self.chance(is_constant):
            return self.constant(array, np.float32, scale == 1)
        return self.input(array, scale == 1)

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        """A float value, most likely the latest."""
        values = [v for v in self.inputs[:1] + self.results if v.array.dtype == np.float32 and suits(v)]
        require(values)
        return values[-1] if self.chance(0.65) else self.random.choice(values)

    def evaluate(self, nodes: list[onnx.NodeProto], given: list[Value], exact: bool) -> list[Array]:
        """The last node's results for these inputs, if they are well conditioned."""
        outputs = [onnx.ValueInfoProto(name=name) for name in nodes[-1].output]
        fixed = [value for value in given if value in self.weights]
        fed = [value for value in given if value not in fixed]
        try:
            arrays = run_reference(make_model(self.opset, nodes, fed, fixed, outputs), fed)
        except Exception as refusal:  # ONNX Runtime's errors have no common class
            raise Unfit from refusal
        is_exact = exact and all(value.is_exact for value in given)
        for array in [] if self.is_private else arrays:
            require(0 < array.size <= MAX_ELEMENTS and array.ndim <= 6)
            if array.dtype.kind == "f":
                require((0 if is_exact else MIN_PEAK) <= np.abs(array).max() <= MAX_PEAK)
        return arrays

    def add_all(
        self, kind: str, inputs: Sequence[Value | None], count: int, exact: bool, **attributes: object
    ) -> list[Value]:
        """`exact` says that exact inputs give exact results."""
        given = list(dict.fromkeys(value for value in inputs if value))
        names = [self.name() for _ in range(count)]
        node = helper.make_node(kind, [value.name if value else "" for value in inputs], names, **attributes)
        arrays = self.evaluate([node], given, exact)
        is_exact = exact and all(value.is_exact for value in given)
        self.nodes.append(node)
        self.results += [Value(name, array, is_exact) for name, array in zip(names, arrays, strict=True)]
        return self.results[-count:]

    def add(self, kind: str, *inputs: Value | None, exact: bool = False, **attributes: object) -> Value:
        return self.add_all(kind, inputs, 1, exact, **attributes)[0]

    def add_listed(
        self, kind: str, x: Value, since: int, exact: bool, lists: dict[str, list[int]], **attributes: object
    ) -> Value:
        """For lists that are attributes before opset `since`, and inputs from then on."""
        if self.opset < since:
            return self.add(kind, x, exact=exact, **lists, **attributes)
        return self.add(kind, x, *map(self.constant, lists.values()), exact=exact, **attributes)

    def attempt(self, step: Callable[["Builder"], object], max_nodes: int) -> None:
        lists: list[list[Any]] = [self.nodes, self.inputs, self.weights, self.results]
        lengths = [len(items) for items in lists]
        try:
            step(self)
            require(len(self.nodes) <= max_nodes)
        except Unfit:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]

    def outputs(self) -> list[Value]:
        """All that nothing reads, and some that something does."""
        read = {name for node in self.nodes for name in node.input}
        return [value for value in self.results if value.name not in read or self.chance(0.1)]
