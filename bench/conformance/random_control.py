"""The steps of a random graph that add branches, loops and sequences. Bodies grow by steps too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.conformance import random_steps as steps
from bench.conformance.random_builder import Value, require
from bench.conformance.random_data import (
    DATA_STEPS,
    compress,
    count,
    require_varying,
    slice_by_data,
    some_axis,
)
from bench.conformance.random_dynamic import DynamicBuilder
from bench.conformance.random_hard import exact, number
from bench.conformance.random_shapes import OPEN_STEPS, compute

MAX_DEPTH = 2
MAX_TRIPS = 4  # more would magnify rounding errors
MAX_NODES_A_STEP = 20


def grow_body(b: DynamicBuilder) -> None:
    require(b.depth <= MAX_DEPTH)
    for step in b.random.choices(list(BODY_STEPS), list(BODY_STEPS.values()), k=b.between(1, 3)):
        b.attempt(step, len(b.nodes) + MAX_NODES_A_STEP)


def leave(b: DynamicBuilder, rank: int | None = None) -> Value:
    """An output for a subgraph. ONNX Runtime needs a node of the subgraph to make it."""
    return b.add("Identity", b.pick(lambda v: rank in (None, v.rank)), exact=True)


def successor(b: DynamicBuilder, carried: Value) -> Value:
    """The carried value's next one, which is exact if the body was grown on that assumption."""
    other = b.pick(lambda v: b.shapes(v) == b.shapes(carried) and v.is_exact >= carried.is_exact)
    return b.add(b.random.choice(["Add", "Sub", "Max"]), other, carried, exact=True)


def branch(b: DynamicBuilder) -> None:
    with b.private():
        condition = compute(b, "Equal", count(b, 0, 1), b.between(0, 1))
    with b.subgraph() as then_nodes:
        grow_body(b)
        firsts = [leave(b) for _ in range(b.between(1, 2))]
    with b.subgraph() as else_nodes:
        grow_body(b)
        seconds = [leave(b, first.rank) for first in firsts]

    graphs = {"then_branch": b.graph(then_nodes, [], firsts), "else_branch": b.graph(else_nodes, [], seconds)}
    is_exact = all(value.is_exact for value in firsts + seconds)
    results = b.add_group([b.node("If", [condition.name], len(firsts), **graphs)], is_exact)
    for result, first, second in zip(results, firsts, seconds, strict=True):
        for axis in range(result.rank):
            if b.lengths(first, axis) != b.lengths(second, axis):
                require_varying(b, result, axis)


def loop_parameters(b: DynamicBuilder) -> list[Value]:
    """The trip's number, and the condition."""
    return [b.parameter(Value("", np.array(first), True)) for first in (0, True)]


def shifted(b: DynamicBuilder, x: Value, trip: Value) -> Value:
    return b.add("Sub", x, b.add("Cast", trip, exact=True, to=TensorProto.FLOAT), exact=True)


def go_on(b: DynamicBuilder, trip: Value, condition: Value) -> Value:
    """Always, up to some trip, or while data allows."""
    way = b.between(0, 2)
    if way == 0:
        return b.add("Identity", condition, exact=True)
    if way == 1:
        return compute(b, "Less", trip, count(b, 0, MAX_TRIPS - 1))
    peak = b.add("ReduceMax", b.add("Abs", exact(b), exact=True), exact=True, keepdims=0)
    return b.add("Less", peak, number(b, 2, 3, 6), exact=True)


def loop(b: DynamicBuilder) -> None:
    """It carries a value of one shape, and may stack another."""
    x, is_stacking = b.pick(), b.chance()
    with b.subgraph() as nodes:
        trip, condition = loop_parameters(b)
        carried = b.parameter(x, b.chance())
        b.results.append(carried)
        if b.chance():
            shifted(b, carried, trip)
        grow_body(b)
        outputs = [successor(b, carried)]
        if is_stacking:
            outputs.append(b.add("Neg", b.random.choice([carried, outputs[0]]), exact=True))
        with b.private():
            again = go_on(b, trip, condition)

    body = b.graph(nodes, [trip, condition, carried], [again, *outputs])
    if is_stacking and not b.open_axes(x):
        body.output[2].CopyFrom(outputs[1].info())  # or ONNX Runtime gives it no shape after no trip
    with b.private():
        least = int(is_stacking and bool(b.open_axes(x)))
        limit = count(b, least, MAX_TRIPS) if b.chance(0.7) else b.constant(b.between(least, MAX_TRIPS))
    node = b.node("Loop", [limit.name, b.constant(True, np.bool_).name, x.name], len(outputs), body=body)
    results = b.add_group([node], carried.is_exact)
    if is_stacking and 0 not in b.open_axes(results[1]):
        b.final.add(results[1])


def growing_loop(b: DynamicBuilder) -> None:
    """Only its condition ends it."""
    x, axis = some_axis(b)
    with b.private():
        trips = count(b, 0, MAX_TRIPS)
        enters = compute(b, "Less", 0, trips)
    with b.subgraph() as nodes:
        trip, condition = loop_parameters(b)
        shifted(b, x, trip)
        grow_body(b)
        fixed = [d for d in range(x.rank) if d != axis]
        piece = b.pick(lambda v: v.rank == x.rank and all(b.lengths(v, d) == b.lengths(x, d) for d in fixed))
        carried = b.parameter(x)
        longer = b.add(
            "Concat", *([carried, piece] if b.chance(0.7) else [piece, carried]), exact=True, axis=axis
        )
        again = compute(b, "Less", compute(b, "Add", trip, 1), trips)

    body = b.graph(nodes, [trip, condition, carried], [again, longer])
    node = b.node("Loop", ["", enters.name, x.name], body=body)
    require_varying(b, b.add_group([node], longer.is_exact)[0], axis)


def scan(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    with b.private():
        first = b.add("Gather", x, b.constant(0), exact=True, axis=axis)
    with b.subgraph() as nodes:
        state, item = b.parameter(first), b.parameter(first)
        b.results.append(item)
        grow_body(b)
        term = b.pick(lambda v: b.shapes(v) == b.shapes(item))
        total = b.add(b.random.choice(["Add", "Max"]), state, term, exact=True)
        outputs = [total, b.add("Sub", total, item, exact=True)]

    attributes = {
        "body": b.graph(nodes, [state, item], outputs),
        "scan_input_axes": [axis],
        "scan_input_directions": [b.between(0, 1)],
        "scan_output_axes": [b.between(0, x.rank - 1)],
        "scan_output_directions": [b.between(0, 1)],
    }
    b.add_group([b.node("Scan", [first.name, x.name], 2, num_scan_inputs=1, **attributes)], total.is_exact)


def split_to_sequence(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    is_in_chunks = b.chance(0.4)
    chunk = [b.constant(b.between(1, 3)).name] if is_in_chunks else []
    keeps = int(is_in_chunks or b.chance())
    nodes = [b.node("SplitToSequence", [x.name, *chunk], axis=axis, keepdims=keeps)]
    if b.chance(0.3):
        nodes.append(b.node("SequenceErase", [*nodes[0].output, b.constant(b.between(-1, 1)).name]))
    sequence = nodes[-1].output[0]
    if b.chance(0.3):
        nodes.append(b.node("SequenceAt", [sequence, b.constant(0).name]))
        nodes.append(b.node("SequenceInsert", [sequence, *nodes[-1].output]))
        sequence = nodes[-1].output[0]

    if b.chance():
        with b.private():
            place = count(b, -1, 1) if b.chance() else b.constant(b.between(-2, 1))
        nodes.append(b.node("SequenceAt", [sequence, place.name]))
    else:
        nodes.append(b.node("ConcatFromSequence", [sequence], axis=axis, new_axis=1 - keeps))
    result = b.add_group(nodes, x.is_exact)[0]
    if is_in_chunks and axis not in b.open_axes(result):
        b.final.add(result)


def collecting_loop(b: DynamicBuilder) -> None:
    """Appends to a sequence, as an exported Python list does."""
    x, axis = some_axis(b)
    with b.private():
        trips = count(b, 1, MAX_TRIPS)
    with b.subgraph() as nodes:
        trip, condition = loop_parameters(b)
        shifted(b, x, trip)
        grow_body(b)
        piece = b.pick(lambda v: b.shapes(v) == b.shapes(x))
        again = b.add("Identity", condition, exact=True)

    def sequence_info(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None)

    append = b.node("SequenceInsert", [b.name(), piece.name])
    body = b.graph([*nodes, append], [trip, condition], [again])
    body.input.append(sequence_info(append.input[0]))
    body.output.append(sequence_info(append.output[0]))
    empty = b.node("SequenceEmpty", [])
    filled = b.node("Loop", [trips.name, b.constant(True, np.bool_).name, *empty.output], body=body)
    joined = b.node("ConcatFromSequence", [*filled.output], axis=axis, new_axis=b.between(0, 1))
    require_varying(b, b.add_group([empty, filled, joined], piece.is_exact)[0], axis)


CONTROL_STEPS: dict[Callable[[Any], None], int] = {
    branch: 8,
    loop: 5,
    growing_loop: 4,
    scan: 3,
    split_to_sequence: 4,
    collecting_loop: 2,
}

BODY_STEPS: dict[Callable[[Any], None], int] = {
    steps.activation: 12,
    steps.arithmetic: 16,
    steps.choose: 4,
    steps.softmax: 3,
    steps.cumulative_sum: 3,
    steps.matmul: 5,
    steps.concat: 4,
    steps.transpose: 3,
    compress: 5,
    slice_by_data: 5,
    **CONTROL_STEPS,
}

DYNAMIC_STEPS = OPEN_STEPS | {step: 2 * share for step, share in (DATA_STEPS | CONTROL_STEPS).items()}
