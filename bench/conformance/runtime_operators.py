"""Compares ONNX Runtime's own operators with ONNX Runtime, unoptimised, on small seeded cases.

Each case is compiled with fixed sizes, and again with open ones, which it then runs at several values. Floats
must agree within 1e-4 of an output's largest value. A quantised value may be off by one step, since ONNX
Runtime's kernels round their scales in other places. The status is 1 if any case differs or is refused.
"""

import argparse
import re
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import tensor_tuned
from bench.conformance.random_graphs import difference, failure
from bench.conformance.runtime_cases import FAMILIES, Array, Case, Operand, Sizes
from bench.shared.programs import ROOT

SIZES = [{"B": b, "S": s, "P": p, "T": p + s} for b, s, p in [(2, 5, 3), (3, 1, 7), (1, 9, 2)]]
CASES_A_MODEL = 24  # side by side, since most of a small library's cost is its runtime
OPSET = 16  # below that of the standard LayerNormalization

Cases = dict[str, Case]


def draw(name: str, operand: Operand, sizes: Sizes) -> Array:
    dims = [int(sizes.get(word, word)) for word in operand.shape.split()]
    random = np.random.default_rng(zlib.crc32(name.encode()))
    return np.asarray(operand.fill(random, dims, sizes)).astype(operand.dtype)


def operands(cases: Cases) -> dict[str, Operand]:
    return {
        f"{name}_{i}": operand
        for name, case in cases.items()
        for i, operand in enumerate(case.inputs)
        if operand
    }


def nodes_of(name: str, case: Case) -> list[onnx.NodeProto]:
    nodes = []
    inputs = [f"{name}_{i}" if operand else "" for i, operand in enumerate(case.inputs)]
    for i, operand in enumerate(case.inputs):
        if operand and operand.gives_length:
            nodes.append(helper.make_node("Size", [inputs[i]], [f"{inputs[i]}_size"]))
            nodes.append(
                helper.make_node("Cast", nodes[-1].output, [f"{inputs[i]}_i32"], to=TensorProto.INT32)
            )
            inputs[i] = nodes[-1].output[0]
    outputs = ["" if letter == "_" else f"{name}_{letter}" for letter in case.outputs]
    return [*nodes, helper.make_node(case.kind, inputs, outputs, name, domain=case.domain, **case.attributes)]


def make_model(cases: Cases, sizes: Sizes) -> onnx.ModelProto:
    """A dimension that is not in `sizes` stays open."""
    graph = helper.make_graph([node for item in cases.items() for node in nodes_of(*item)], "cases", [], [])
    for name, operand in operands(cases).items():
        if operand.is_constant:
            graph.initializer.append(numpy_helper.from_array(draw(name, operand, sizes), name))
        else:
            shape = [int(word) if word.isdigit() else sizes.get(word, word) for word in operand.shape.split()]
            graph.input.append(
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype)), shape
                )
            )
    for name, case in cases.items():
        graph.output.extend(
            onnx.ValueInfoProto(name=f"{name}_{letter}") for letter in case.outputs.replace("_", "")
        )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def feed_of(cases: Cases, sizes: Sizes) -> dict[str, Array]:
    return {
        name: draw(name, operand, sizes)
        for name, operand in operands(cases).items()
        if not operand.is_constant
    }


def reference(name: str, case: Case, sizes: Sizes) -> dict[str, Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    model = make_model({name: case}, sizes)
    if case.kind == "MultiHeadAttention":  # the type of its scores is not inferred
        model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    arrays = session.run(None, feed_of({name: case}, sizes))
    return {output.name: array for output, array in zip(model.graph.output, arrays, strict=True)}


def disagreement(actual: Array, expected: Array) -> str | None:
    is_alike = (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if is_alike and expected.dtype.itemsize <= 2:
        is_neighbour = np.abs(actual.astype(int) - expected) <= 1
        actual = np.where(is_neighbour, expected, actual)
    return difference(actual, expected)


def find_faults(options: argparse.Namespace, cases: Cases, is_open: bool) -> list[str]:
    faults = []
    with tempfile.TemporaryDirectory() as folder:
        model, library = Path(folder, "model.onnx"), Path(folder, "model.so")
        onnx.save(make_model(cases, {} if is_open else SIZES[0]), model)
        if fault := failure(options.build / "apply-best", model, "-o", library, "--target", options.target):
            return [fault]

        with tensor_tuned.Session(library, threads=1) as session:
            names = [output.name for output in session.get_outputs()]
            for sizes in SIZES if is_open else SIZES[:1]:
                actual = dict(zip(names, session.run(None, feed_of(cases, sizes)), strict=True))
                for name, case in cases.items():
                    for output, expected in reference(name, case, sizes).items():
                        if fault := disagreement(actual[output], expected):
                            faults.append(f"{output} {case.attributes} at {sizes}: {fault}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run runtime_operators", description=__doc__)
    add = parser.add_argument
    add(
        "--match",
        default="",
        metavar="REGEX",
        help="only the cases with such a name, as attention3_Attention",
    )
    add("--target", default="native", help="as for apply-best (%(default)s)")
    add("--build", type=Path, default=ROOT / "build", help="where the programs are")
    options = parser.parse_args()

    named = [
        (f"{family.__name__}{i}_{case.kind}", case) for family in FAMILIES for i, case in enumerate(family())
    ]
    chosen = [(name, case) for name, case in named if re.search(options.match, name)]
    count = 0
    for start in range(0, len(chosen), CASES_A_MODEL):
        for is_open in False, True:
            for fault in find_faults(options, dict(chosen[start : start + CASES_A_MODEL]), is_open):
                print(f"{'open' if is_open else 'fixed':6}{fault}", flush=True)
                count += 1
    print(f"{len(chosen)} cases, {count} faults")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main())
