"""Grows a random ONNX graph with branches, loops and sizes that depend on data.

Each node is run on three sets of data, as an open graph's is at three sets of sizes. An axis whose length
differs between them counts as open, so the steps for open graphs serve here too.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from bench.conformance.random_builder import MAX_PEAK, MIN_PEAK, Array, Value, require
from bench.conformance.random_open import OpenBuilder

Nodes = list[onnx.NodeProto]


def free_names(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """What the nodes and their subgraphs read from outside."""
    read: list[str] = []
    for node in nodes:
        read += node.input
        for graph in (attribute.g for attribute in node.attribute):
            read += [name for name in free_names(graph.node) if all(name != i.name for i in graph.input)]
    made = {name for node in nodes for name in node.output}
    return [name for name in dict.fromkeys(read) if name and name not in made]


class DynamicBuilder(OpenBuilder):
    def __init__(self, seed: int, opset: int) -> None:
        super().__init__(seed, opset)
        self.made: dict[str, Value] = {}  # by name, the private ones too
        self.depth = 0  # of subgraphs

    def start(self, shape: list[int]) -> None:
        if self.chance(0.3):
            super().start(shape)
        else:
            self.open_input(shape, 1)

    def varied(self, fill: Callable[[], Array]) -> Value:
        """An input of a fixed shape, which is filled anew for each set of data."""
        value = self.input(fill())
        for values in self.others:
            values[value.name] = replace(value, array=fill())
        return value

    def add_all(
        self, kind: str, inputs: Sequence[Value | None], count: int, exact: bool, **attributes: object
    ) -> list[Value]:
        results = super().add_all(kind, inputs, count, exact, **attributes)
        self.made |= {value.name: value for value in results}
        return results

    def node(self, kind: str, inputs: list[str], count: int = 1, **attributes: object) -> onnx.NodeProto:
        return helper.make_node(kind, inputs, [self.name() for _ in range(count)], **attributes)

    def add_group(self, nodes: Nodes, is_exact: bool) -> list[Value]:
        """For nodes that have subgraphs or pass sequences on. Returns the results of the last."""
        known = self.made | {value.name: value for value in self.inputs + self.weights}
        given = [known[name] for name in free_names(nodes)]
        arrays = self.evaluate(nodes, given, is_exact)
        results = [Value(name, a, is_exact) for name, a in zip(nodes[-1].output, arrays, strict=True)]
        for values in self.others:
            arrays = self.evaluate(nodes, [values.get(value.name, value) for value in given], is_exact)
            for result, array in zip(results, arrays, strict=True):
                require(array.ndim == result.rank and array.size)
                values[result.name] = replace(result, array=array)

        self.nodes += nodes
        self.results += results
        self.made |= {value.name: value for value in results}
        return results

    @contextmanager
    def subgraph(self) -> Iterator[Nodes]:
        """Moves the nodes that are added within to the list. They may read all earlier values."""
        nodes: Nodes = []
        first_node, first_result = len(self.nodes), len(self.results)
        self.depth += 1
        try:
            yield nodes
        finally:
            self.depth -= 1
            nodes += self.nodes[first_node:]
            del self.nodes[first_node:], self.results[first_result:]

    def parameter(self, like: Value, is_exact: bool = True) -> Value:
        """An input of a body, which is grown on the values of `like`."""
        value = Value(self.name(), like.array, is_exact and like.is_exact)
        for values in self.others:
            values[value.name] = replace(value, array=values.get(like.name, like).array)
        self.made[value.name] = value
        return value

    def graph(self, nodes: Nodes, inputs: list[Value], outputs: list[Value]) -> onnx.GraphProto:
        return helper.make_graph(
            nodes, self.name(), [*map(self.open_info, inputs)], [*map(self.open_info, outputs)]
        )

    def feeds(self) -> list[list[Value]]:
        """The three sets of data, and then negative data, if the graph is well conditioned on it.

        On negative data masks select nothing, and loops make their fewest trips.
        """
        others = [[values.get(value.name, value) for value in self.inputs] for values in self.others]
        negative = [
            replace(v, array=np.asarray(-np.abs(v.array))) if v.array.dtype.kind == "f" else v
            for v in self.inputs
        ]
        return [self.inputs, *others, *([negative] if self.has_result(negative) else [])]

    def is_conditioned(self, values: dict[str, Array]) -> bool:
        floats = [(v, values[v.name]) for v in self.results if v.array.dtype.kind == "f"]
        peaks = [(v, np.abs(array).max()) for v, array in floats if array.size]
        return all((0 if v.is_exact else MIN_PEAK) <= peak <= MAX_PEAK for v, peak in peaks)
