"""The steps of a random graph that compute with open sizes, in the ways that exporters do."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from bench.conformance.random_builder import Value, require
from bench.conformance.random_images import IMAGE_STEPS, grid_sample, resize, roi_align, unpool
from bench.conformance.random_open import OpenBuilder
from bench.conformance.random_steps import GENERAL_STEPS


def open_axis(b: OpenBuilder) -> tuple[Value, int]:
    x = b.pick(b.open_axes)
    return x, b.random.choice(b.open_axes(x))


def unsqueeze(b: OpenBuilder, x: Value, axes: list[int]) -> Value:
    return b.add_listed("Unsqueeze", x, 13, True, {"axes": axes}) if axes else x


def shape_of(b: OpenBuilder, x: Value, **attributes: object) -> Value:
    shape = b.add("Shape", x, exact=True, **attributes)
    for value in shape, *(values[shape.name] for values in b.others):
        value.is_exact = True  # whatever the data is
    return shape


def scalar_length(b: OpenBuilder, x: Value, axis: int) -> Value:
    return b.add("Gather", shape_of(b, x), b.constant(axis), exact=True)


def length(b: OpenBuilder, x: Value, axis: int) -> Value:
    """As a vector of one element."""
    way = b.between(0, 3 if b.opset >= 15 else 2)
    if way == 0:
        return unsqueeze(b, scalar_length(b, x, axis), [0])
    if way == 1:
        return b.add("Gather", shape_of(b, x), b.constant([axis]), exact=True)
    if way == 2:
        return b.add_listed("Slice", shape_of(b, x), 10, True, {"starts": [axis], "ends": [axis + 1]})
    return shape_of(b, x, start=axis, end=axis + 1)


def compute(b: OpenBuilder, kind: str, first: Value | int, second: Value | int) -> Value:
    return b.add(kind, *(b.constant(n) if isinstance(n, int) else n for n in (first, second)), exact=True)


def vector(b: OpenBuilder, parts: list[Any]) -> Value:
    """Of integers and vectors."""
    return b.add("Concat", *(b.constant([n]) if isinstance(n, int) else n for n in parts), exact=True, axis=0)


def lengths(b: OpenBuilder, x: Value) -> list[Any]:
    return [length(b, x, axis) if axis in b.open_axes(x) else n for axis, n in enumerate(x.shape)]


def positions(b: OpenBuilder, x: Value, axis: int) -> Value:
    """Counts along the axis, and broadcasts against `x`."""
    counted = b.add("Range", b.constant(0), scalar_length(b, x, axis), b.constant(1), exact=True)
    return unsqueeze(b, counted, list(range(1, x.rank - axis)))


def merge_axes(b: OpenBuilder) -> None:
    x = b.pick(lambda v: v.rank >= 2)
    axis = b.between(0, x.rank - 2)
    with b.private():
        parts = lengths(b, x)
        first, second = parts[axis : axis + 2]
        are_fixed = isinstance(first, int) and isinstance(second, int)
        parts[axis : axis + 2] = [-1 if are_fixed or b.chance(0.3) else compute(b, "Mul", first, second)]
        shape = vector(b, [0] * axis + parts[axis:] if b.chance(0.2) else parts)
    merged = b.add("Reshape", x, shape, exact=True)

    if b.chance():
        with b.private():
            shape = shape_of(b, x)
        b.add("Reshape", b.add("Relu", merged, exact=True), shape, exact=True)


def split_axis(b: OpenBuilder) -> None:
    x = b.pick(b.open_axes)
    axis, factor = b.between(0, x.rank - 1), b.between(1, 4)
    with b.private():
        parts = lengths(b, x)
        rest = -1 if isinstance(parts[axis], int) or b.chance() else compute(b, "Div", parts[axis], factor)
        parts[axis : axis + 1] = [rest, factor] if b.chance() else [factor, rest]
        shape = vector(b, parts)
    b.add("Reshape", x, shape, exact=True)


def expand(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    with b.private():
        shape = shape_of(b, x)
    if b.chance():
        source = b.add_listed("ReduceMax", x, 18, True, {"axes": [axis]})
    else:
        source = b.operand([1 if d in b.open_axes(x) else n for d, n in enumerate(x.shape)])
    b.add("Expand", source, shape, exact=True)


def fill(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    with b.private():
        parts = lengths(b, x)
        parts[axis] = b.random.choice([1, 2, parts[axis]])
        shape = vector(b, parts)
    value = numpy_helper.from_array(np.array([b.between(-8, 8) / 8], np.float32))
    b.add("Concat", x, b.add("ConstantOfShape", shape, exact=True, value=value), exact=True, axis=axis)


def add_positions(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    with b.private():
        counted = b.add("Cast", positions(b, x, axis), exact=True, to=TensorProto.FLOAT)
    b.add("Add", x, b.add("Mul", counted, b.constant(1 / 8, np.float32), exact=True), exact=True)


def add_table(b: OpenBuilder) -> None:
    """The first rows of a table, as for learned positions."""
    x, axis = open_axis(b)
    table = b.constant(b.eighths([max(b.lengths(x, axis)) + 2] + [1] * (x.rank - axis - 1)), np.float32)
    with b.private():
        rows = b.add("Slice", table, b.constant([0]), length(b, x, axis), exact=True)
    b.add("Add", x, rows, exact=True)


def mask(b: OpenBuilder) -> None:
    x = b.pick(lambda v: v.rank >= 2 and b.open_axes(v))
    with b.private():
        is_kept = b.add("Less", *(positions(b, x, d) for d in b.random.sample(range(x.rank), 2)), exact=True)
    b.add("Where", is_kept, b.constant(-1, np.float32), x, exact=True)


def slice_by_size(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    with b.private():
        n = length(b, x, axis)
        start = compute(b, "Div", n, 2) if b.chance() else b.constant([0])
        end = n if b.chance() else compute(b, "Sub", n, compute(b, "Div", n, 3))
    b.add("Slice", x, start, end, b.constant([axis]), b.constant([b.random.choice([1, 1, 2])]), exact=True)


def pad_to_multiple(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    multiple = b.between(2, 4)
    with b.private():
        missing = compute(b, "Sub", multiple, compute(b, "Mod", length(b, x, axis), multiple))
        pads: list[Any] = [0] * 2 * x.rank
        pads[axis + x.rank * b.chance(0.7)] = compute(b, "Mod", missing, multiple)
        amounts = vector(b, pads)
    b.add("Pad", x, amounts, exact=True)


def tile_by_size(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    with b.private():
        repeats = vector(b, [length(b, x, axis), 1])
    b.add("Tile", b.operand([1, b.length()]), repeats, exact=True)


def divide_by_size(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    with b.private():
        root = b.add("Sqrt", b.add("Cast", scalar_length(b, x, axis), to=TensorProto.FLOAT))
    b.add("Div", x, root)


def give_size(b: OpenBuilder) -> None:
    x, axis = open_axis(b)
    compute(b, b.random.choice(["Add", "Sub", "Mul", "Div"]), length(b, x, axis), b.between(2, 5))


def attend(b: OpenBuilder) -> None:
    x = b.pick(lambda v: v.rank >= 2 and b.open_axes(v))
    with b.private():
        keys = b.add("Transpose", b.add("Tanh", x), perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        scores = b.add("Mul", b.add("MatMul", x, keys), b.constant(1 / x.shape[-1], np.float32))
    b.add("MatMul", b.add("Softmax", scores, axis=x.rank - 1), x)


def resize_open(b: OpenBuilder) -> None:
    """By whole scales, or to sizes that come from the input's."""
    x = b.pick(lambda v: v.rank == 4)
    require(b.opset >= 11)
    mode = b.random.choice(["nearest", "linear"])
    mapping = b.random.choice(["half_pixel", "pytorch_half_pixel", "asymmetric"])
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": mapping}
    if mode == "nearest":
        attributes["nearest_mode"] = b.random.choice(["round_prefer_floor", "floor"])
    nothing = b.constant([], np.float32) if b.opset < 13 else None
    if b.chance():
        scales = b.constant([1, 1, *b.several(2, 1, 3)], np.float32)
        b.add("Resize", x, nothing, scales, exact=mode == "nearest", **attributes)
        return

    with b.private():
        parts = [length(b, x, axis) for axis in range(4)]
        parts[2:] = [compute(b, b.random.choice(["Add", "Mul"]), n, b.between(1, 2)) for n in parts[2:]]
        sizes = vector(b, parts)
    b.add("Resize", x, nothing, nothing, sizes, exact=mode == "nearest", **attributes)


# These avoid ONNX Runtime's departures from the standard by looking at one set of sizes only.
FOR_FIXED_SIZES = [resize, grid_sample, roi_align, unpool]

OPEN_STEPS: dict[Callable[[Any], None], int] = {
    **{step: share for step, share in (GENERAL_STEPS | IMAGE_STEPS).items() if step not in FOR_FIXED_SIZES},
    merge_axes: 4,
    split_axis: 3,
    expand: 2,
    fill: 2,
    add_positions: 2,
    add_table: 1,
    mask: 1,
    slice_by_size: 3,
    pad_to_multiple: 2,
    tile_by_size: 1,
    divide_by_size: 1,
    give_size: 1,
    attend: 2,
    resize_open: 5,
}
