"""The steps of a random graph whose sizes or operands are known only during a run."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.conformance.random_builder import MICROSOFT, Array, Value, require
from bench.conformance.random_dynamic import DynamicBuilder
from bench.conformance.random_hard import exact, number, trained
from bench.conformance.random_shapes import compute, length, lengths, unsqueeze, vector


def above(b: DynamicBuilder, x: Value) -> Value:
    return b.add("Greater", x, number(b, 0, 0, 0.5, 1), exact=True)


def count(b: DynamicBuilder, least: int, most: int) -> Value:
    """A scalar from an input, or from data. Negative data tends to give `least`."""
    require(least < most)
    if b.chance(0.25):
        return b.varied(lambda: np.array(b.between(least, most), np.int64))
    ones = b.add("Cast", above(b, exact(b)), exact=True, to=TensorProto.INT64)
    total = b.add("ReduceSum", ones, exact=True, keepdims=0)
    return compute(b, "Add", compute(b, "Mod", total, most - least + 1), least)


def counts(b: DynamicBuilder, least: int, most: int) -> Value:
    """As a vector of one element."""
    return unsqueeze(b, count(b, least, most), [0])


def some_axis(b: DynamicBuilder) -> tuple[Value, int]:
    x = b.pick(lambda v: v.rank)
    return x, b.between(0, x.rank - 1)


def require_varying(b: DynamicBuilder, x: Value, axis: int) -> None:
    """A dynamic size that looked fixed might be broadcast by a later step, which a library refuses."""
    require(axis in b.open_axes(x))


def nonzero(b: DynamicBuilder) -> None:
    x = exact(b)
    with b.private():
        places = b.add("NonZero", above(b, x) if b.chance() else b.add("Relu", x, exact=True), exact=True)
        require_varying(b, places, 1)
        rows = b.add("Transpose", places, exact=True)
    source = b.pick(lambda v: b.shapes(v) == b.shapes(x))
    chosen = b.add("GatherND", source, rows, exact=True)
    if b.chance(0.4):
        b.add("ScatterND", x, rows, b.add("Neg", chosen, exact=True), exact=True)


def compress(b: DynamicBuilder) -> None:
    x = exact(b)
    axis = b.between(0, x.rank - 1)
    with b.private():
        line = x
        for other in reversed(range(x.rank)):
            if other != axis:
                line = b.add("Gather", line, b.constant(0), exact=True, axis=other)
        mask = above(b, line)
    source = b.pick(lambda v: v.rank > axis and b.lengths(v, axis) == b.lengths(x, axis))
    require_varying(b, b.add("Compress", source, mask, exact=True, axis=axis), axis)


def unique(b: DynamicBuilder) -> None:
    x = b.add("Floor", exact(b), exact=True) if b.chance() else exact(b)
    along = {"axis": b.between(0, x.rank - 1)} if b.chance(0.4) else {}
    values = b.add_all("Unique", [x], b.between(1, 4), True, sorted=b.between(0, 1), **along)[0]
    require_varying(b, values, along.get("axis", 0))


def suppress(b: DynamicBuilder) -> None:
    """The scores all differ, and no ratio of small areas is as near a threshold as a rounding error."""
    batch, classes, many, is_centred = b.between(1, 2), b.between(1, 3), b.between(2, 40), b.between(0, 1)

    def fill_boxes() -> Array:
        corners, sides = b.eighths([batch, many, 2]) / 2, np.abs(b.eighths([batch, many, 2])) + 0.5
        return np.concatenate([corners, sides if is_centred else corners + sides], axis=2)

    def fill_scores() -> Array:
        ranks = b.random.sample(range(256), batch * classes * many)
        return np.array(ranks, np.float32).reshape(batch, classes, many) / 256

    boxes, scores = b.varied(fill_boxes), b.varied(fill_scores)
    with b.private():
        limit = counts(b, 1, 9) if b.chance(0.3) else b.constant([b.random.choice([3, 10, 2**63 - 1])])
        operands = [boxes, scores, limit, number(b, 0.10007, 0.30011, 0.60013), number(b, 0.01, 0.6)]
        kept = b.add("NonMaxSuppression", *operands, exact=True, center_point_box=is_centred)
        require_varying(b, kept, 0)
        places = b.add("Gather", kept, b.constant([0, 2]), exact=True, axis=1)
    b.add("GatherND", scores, kept, exact=True)
    b.add("GatherND", boxes, places, exact=True)


def top_k(b: DynamicBuilder) -> None:
    x = exact(b)
    axis = b.between(0, x.rank - 1)
    with b.private():
        k = compute(b, "Min", counts(b, b.between(0, 1), 6), length(b, x, axis))
    require_varying(b, b.add_all("TopK", [x, k], 2, True, axis=axis, largest=b.between(0, 1))[0], axis)


def slice_by_data(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    n, step = x.shape[axis], b.random.choice([1, 1, 2, -1, -3])
    with b.private():
        start = counts(b, -n - 1, n) if b.chance(0.7) else b.constant([0 if step > 0 else -1])
        end = counts(b, -n - 1, n + 2) if b.chance(0.7) else b.constant([step * 2**40])
    result = b.add("Slice", x, start, end, b.constant([axis]), b.constant([step]), exact=True)
    require_varying(b, result, axis)
    b.final.discard(result)


def range_by_data(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    with b.private():
        end = count(b, 0, min(b.lengths(x, axis)))
        upwards = [b.constant(0), end, b.constant(b.between(1, 2))]
        downwards = [compute(b, "Sub", end, 1), b.constant(-1), b.constant(-1)]
        places = b.add("Range", *(upwards if b.chance(0.7) else downwards), exact=True)
    require_varying(b, b.add("Gather", x, places, exact=True, axis=axis), axis)


def pad_by_data(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    mode = b.random.choice(["constant", "constant", "edge", "reflect"])
    most = min(b.lengths(x, axis)) - 1 if mode == "reflect" else 3
    with b.private():
        pads: list[Any] = [0] * 2 * x.rank
        pads[axis + x.rank * b.chance()] = counts(b, -(mode == "constant"), most)
        amounts = vector(b, pads)
    require_varying(b, b.add("Pad", x, amounts, exact=True, mode=mode), axis)


def repeat_by_data(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    kind = b.random.choice(["Tile", "Expand"])
    with b.private():
        source = x if kind == "Tile" else unsqueeze(b, x, [axis])
        parts: list[Any] = [1] * source.rank
        parts[axis] = counts(b, b.between(0, 1), 4)
        repeats = vector(b, parts)
    require_varying(b, b.add(kind, source, repeats, exact=True), axis)


def reshape_by_data(b: DynamicBuilder) -> None:
    x, axis = some_axis(b)
    factors = [n for n in range(1, 9) if all(whole % n == 0 for whole in b.lengths(x, axis))]
    with b.private():
        factor = b.add("Gather", b.constant(factors), counts(b, 0, len(factors) - 1), exact=True)
        parts = lengths(b, x)
        parts[axis : axis + 1] = [factor, -1] if b.chance() else [-1, factor]
        shape = vector(b, parts)
    require_varying(b, b.add("Reshape", x, shape, exact=True), axis)


def scatter(b: DynamicBuilder) -> None:
    """Places repeat only under a reduction, since the order of plain updates is undefined."""
    x = exact(b)
    least = [min(b.lengths(x, axis)) for axis in range(x.rank)]
    reduction = b.random.choice(["none", "add", "add", "max", "min"])
    is_nd = b.chance()
    axis = 0 if is_nd else b.between(0, x.rank - 1)
    many = b.between(1, least[axis] if reduction == "none" else 6)
    shape = [many, *x.shape[1:]] if is_nd else [many if d == axis else n for d, n in enumerate(least)]

    def fill() -> Array:
        draw = b.random.sample if reduction == "none" else b.random.choices
        places: Array = np.array(draw(range(least[axis]), k=many)) - least[axis] * b.chance(0.3)
        if is_nd:
            return places[:, None]
        return np.broadcast_to(places.reshape([-1] + [1] * (x.rank - axis - 1)), shape).copy()

    operands = [x, b.varied(fill), b.varied(lambda: b.eighths(shape))]
    if is_nd:
        b.add("ScatterND", *operands, exact=True, reduction=reduction)
    else:
        b.add("ScatterElements", *operands, exact=True, reduction=reduction, axis=axis)


def fourier(b: DynamicBuilder) -> None:
    x = b.pick(lambda v: v.rank >= 2)
    axis, is_inverse = b.between(1, x.rank - 1), b.chance(0.3)
    flags = {"inverse": int(is_inverse), "onesided": int(not is_inverse and b.chance())}
    with b.private():
        signal = unsqueeze(b, b.add("Mul", x, number(b, 0.25)), [x.rank])
        if not flags["onesided"] and b.chance():
            signal = b.add("Concat", signal, b.add("Cos", signal), axis=-1)
    points = b.constant(b.between(2, 20)) if b.chance(0.3) else None
    if b.opset >= 20:
        b.add_all("DFT", [signal, points, b.constant(axis)], 1, False, **flags)
    else:
        b.add_all("DFT", [signal, points], 1, False, axis=axis, **flags)


def recurrent(b: DynamicBuilder) -> None:
    x = b.pick(lambda v: v.rank in (2, 3))
    if x.rank == 2:
        x = unsqueeze(b, x, [1])
    kind, gates = b.random.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction = b.random.choice(["forward", "reverse", "bidirectional"])
    ways, hidden = 1 + (direction == "bidirectional"), b.between(1, 9)
    operands: list[Value | None] = [x]
    operands += [trained(b, [ways, gates * hidden, n], 2 * n) for n in (x.shape[2], hidden)]
    operands.append(trained(b, [ways, 2 * gates * hidden], 4) if b.chance() else None)

    steps = min(b.lengths(x, 0))
    has_lengths = b.chance(0.3)
    operands.append(
        b.varied(lambda: np.array(b.several(x.shape[1], 1, steps), np.int32)) if has_lengths else None
    )
    operands.append(b.operand([ways, x.shape[1], hidden], 0.5) if b.chance(0.3) else None)
    own = {"linear_before_reset": b.between(0, 1)} if kind == "GRU" else {}
    results = b.between(1, 2 + (kind == "LSTM"))
    b.add_all(kind, operands, results, False, hidden_size=hidden, direction=direction, **own)


def microsoft(b: DynamicBuilder) -> None:
    x = b.pick(lambda v: v.rank)
    width = x.shape[-1]
    kind = b.random.choice(["Gelu", "QuickGelu", "BiasGelu", "FastGelu", "FusedMatMul", "Skip", "Attention"])
    if kind == "FusedMatMul":
        b.add(kind, x, trained(b, [b.length(), width], width), domain=MICROSOFT, transB=1, alpha=0.5)
    elif kind == "Skip":
        operands = [x, b.pick(lambda v: b.shapes(v) == b.shapes(x)), *(trained(b, [width], 1) for _ in "gb")]
        b.add("SkipLayerNormalization", *operands, domain=MICROSOFT, epsilon=0.5)
    elif kind == "Attention":
        heads = b.between(1, 3)
        weights = [trained(b, [width, 12 * heads], 2 * width), trained(b, [12 * heads], 4)]
        b.add(kind, x, *weights, domain=MICROSOFT, num_heads=heads, unidirectional=b.between(0, 1))
    else:
        bias = [trained(b, [width], 1)] if kind in ("BiasGelu", "FastGelu") else []
        b.add(kind, x, *bias, domain=MICROSOFT)


DATA_STEPS: dict[Callable[[Any], None], int] = {
    nonzero: 3,
    compress: 5,
    unique: 3,
    suppress: 2,
    top_k: 4,
    slice_by_data: 8,
    range_by_data: 4,
    pad_by_data: 3,
    repeat_by_data: 3,
    reshape_by_data: 4,
    scatter: 3,
    fourier: 3,
    recurrent: 5,
    microsoft: 4,
}
