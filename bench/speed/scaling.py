"""How the processor time of loading and compiling grows with a graph's size. Linear growth has exponent 1."""

import argparse
import math
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.shared.programs import ROOT

WIDTH = 8


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[str] = []

    def input(self, *shape: int | str) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def weight(self, *shape: int) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.full(shape, 1 / WIDTH, np.float32), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: int) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def save(self, path: Path) -> None:
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in self.outputs]
        graph = helper.make_graph(self.nodes, "graph", self.inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def chain(graph: Graph, count: int) -> None:
    value = graph.input(1, WIDTH)
    for i in range(count):
        value = graph.node("Neg" if i % 2 else "Abs", value)
    graph.outputs.append(value)


def layers(graph: Graph, count: int) -> None:
    value = graph.input(1, WIDTH)
    for _ in range(count // 2):
        product = graph.node("MatMul", value, graph.weight(WIDTH, WIDTH))
        value = graph.node("Add", product, graph.weight(WIDTH))
    graph.outputs.append(value)


def backwards(graph: Graph, count: int) -> None:
    layers(graph, count)
    graph.nodes.reverse()


def products(graph: Graph, count: int) -> list[str]:
    source = graph.input(1, WIDTH)
    return [graph.node("MatMul", source, graph.weight(WIDTH, WIDTH)) for _ in range(count)]


def outputs(graph: Graph, count: int) -> None:
    graph.outputs += products(graph, count)


def inputs(graph: Graph, count: int) -> None:
    graph.outputs += [graph.node("Relu", graph.input(1, WIDTH)) for _ in range(count)]


def wide_sum(graph: Graph, count: int) -> None:
    graph.outputs.append(graph.node("Sum", *products(graph, count)))


def wide_concat(graph: Graph, count: int) -> None:
    graph.outputs.append(graph.node("Concat", *products(graph, count), axis=0))


def long_skips(graph: Graph, count: int) -> None:
    """Like a U-Net: the first half's values all live until the second half reads them."""
    values = [graph.input(WIDTH, WIDTH)]
    for _ in range(count // 2):
        values.append(graph.node("MatMul", values[-1], graph.weight(WIDTH, WIDTH)))
    value = values.pop()
    for skipped in reversed(values):
        value = graph.node("MatMul", value, skipped)
    graph.outputs.append(value)


def distinct(graph: Graph, count: int) -> None:
    """Every tenth node is a task like no other."""
    for length in range(1, count // 10 + 1):
        value = graph.input(length)
        for i in range(10):
            value = graph.node("Neg" if i % 2 else "Abs", value)
        graph.outputs.append(value)


KINDS: dict[str, Callable[[Graph, int], None]] = {
    kind.__name__: kind
    for kind in (chain, layers, backwards, outputs, inputs, wide_sum, wide_concat, long_skips, distinct)
}


def processor_seconds(*command: str | Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(build: Path, kind: str, count: int, model: Path, compiles: bool) -> list[float]:
    graph = Graph()
    KINDS[kind](graph, count)
    graph.save(model)
    seconds = [processor_seconds(build / "tuned", "tasks", model)]
    if compiles:
        seconds.append(processor_seconds(build / "apply-best", model, "-o", model.with_suffix(".so")))
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run scaling", description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=f"of {', '.join(KINDS)}; all by default")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--nodes", type=int, default=20000, help="the larger size; the other is a quarter")
    parser.add_argument("--load-only", action="store_true", help="leave out apply-best")
    parser.add_argument("--keep", type=Path, help="an existing folder for the models")
    options = parser.parse_args()
    if unknown := set(options.kinds) - set(KINDS):
        parser.error(f"unknown kinds: {', '.join(sorted(unknown))}")
    sizes = options.nodes // 4, options.nodes
    print(f"| graph | command | {sizes[0]} nodes | {sizes[1]} nodes | exponent |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for kind in options.kinds or KINDS:
            model = (options.keep or Path(scratch)) / f"{kind}.onnx"
            small, large = (measure(options.build, kind, n, model, not options.load_only) for n in sizes)
            for command, a, b in zip(("tuned tasks", "apply-best"), small, large, strict=False):
                print(
                    f"| {kind} | {command} | {a:.2f} s | {b:.2f} s | {math.log(b / a, 4):.1f} |", flush=True
                )
    return 0


if __name__ == "__main__":
    sys.exit(main())
