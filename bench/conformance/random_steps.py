"""The steps that a random graph grows by. Each adds a node, or a few that belong together."""

import math
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from bench.conformance.random_builder import Builder, Value, require


def activation(b: Builder) -> None:
    exact = ["Relu", "Neg", "Abs", "Identity"]
    smooth = ["Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Exp", "Softplus", "Softsign", "Elu", "Selu", "Gelu"]
    kind = b.random.choice([*exact, "Relu", *smooth, "LeakyRelu", "HardSigmoid", "HardSwish", "Mish"])
    b.add(kind, b.pick(), exact=kind in exact)


def clip(b: Builder) -> None:
    low, high = -b.between(0, 8) / 8, b.between(1, 12) / 8
    if b.opset < 11:
        b.add("Clip", b.pick(), exact=True, min=low, max=high)
    else:
        b.add("Clip", b.pick(), b.constant(low, np.float32), b.constant(high, np.float32), exact=True)


def partner(b: Builder, x: Value) -> Value:
    """An earlier value or a new one that broadcasts with `x`."""
    if b.chance():
        return b.pick(
            lambda v: all(m == n or 1 in (m, n) for m, n in zip(v.shape[::-1], x.shape[::-1], strict=False))
        )
    shape = [1 if b.chance() else b.between(1, 3) if n == 1 else n for n in x.shape]
    return b.operand(shape[b.between(0, x.rank) if b.chance() else 0 :])


def arithmetic(b: Builder) -> None:
    x = b.pick()
    kind = b.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum", "Mean"])
    operands = [x, partner(b, x)]
    b.random.shuffle(operands)
    b.add(kind, *operands, exact=kind not in ("Mul", "Mean"))


def of_positive(b: Builder) -> None:
    x = b.pick()
    positive = b.add("Add", b.add("Abs", partner(b, x), exact=True), b.constant(1, np.float32), exact=True)
    kind = b.random.choice(["Div", "Sqrt", "Log", "Reciprocal", "Pow"])
    exponent = [b.constant(b.random.choice([-1, 0.5, 1.5, 2, 3]), np.float32)] if kind == "Pow" else []
    b.add(kind, *([x] if kind == "Div" else []), positive, *exponent)


def choose(b: Builder) -> None:
    x = b.pick(lambda v: v.is_exact)
    other = partner(b, x)
    require(other.is_exact)
    condition = b.add(b.random.choice(["Less", "Greater", "Equal", "LessOrEqual"]), x, other, exact=True)
    if b.chance(0.3):
        condition = b.add("Not", condition, exact=True)
    b.add("Where", condition, partner(b, x), x, exact=True)


def cast(b: Builder) -> None:
    x = b.pick(lambda v: v.is_exact)
    if b.chance(0.3):
        b.add(b.random.choice(["Floor", "Ceil", "Round", "Sign"]), x, exact=True)
        return
    to = b.random.choice(["INT8", "INT32", "INT64", "DOUBLE", "FLOAT16", "BOOL"])
    x = b.add("Cast", x, exact=True, to=getattr(TensorProto, to))
    if to in ("INT32", "INT64"):
        divisor = b.constant(b.random.choice([-3, 2, 5]), x.array.dtype.type)
        x = b.add(b.random.choice(["Add", "Mul", "Div", "Mod"]), x, divisor, exact=True)
    b.add("Cast", x, exact=True, to=TensorProto.FLOAT)


def some_axes(b: Builder, x: Value) -> list[int]:
    require(x.rank)
    return b.random.sample(range(x.rank), b.between(1, min(x.rank, 3)))


def reduction(b: Builder) -> None:
    x = b.pick()
    kind = b.random.choice(["Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"])
    since, exact = 13 if kind == "Sum" else 18, kind in ("Sum", "Max", "Min", "L1")
    b.add_listed(f"Reduce{kind}", x, since, exact, {"axes": some_axes(b, x)}, keepdims=b.between(0, 1))


def order(b: Builder) -> None:
    x = b.pick(lambda v: v.is_exact)
    axis = b.axis(x)
    if b.chance():
        b.add(b.random.choice(["ArgMax", "ArgMin"]), x, exact=True, axis=axis, keepdims=b.between(0, 1))
    else:
        b.add_all("TopK", [x, b.constant([b.between(1, x.shape[axis])])], 2, True, axis=axis)


def cumulative_sum(b: Builder) -> None:
    x = b.pick()
    b.add("CumSum", x, b.constant(b.axis(x)), exact=True, exclusive=b.between(0, 1), reverse=b.between(0, 1))


def softmax(b: Builder) -> None:
    x = b.pick()
    b.add(b.random.choice(["Softmax", "LogSoftmax"]), x, axis=b.axis(x))


def normalization(b: Builder) -> None:
    """A large epsilon keeps a small variance from magnifying errors."""
    x = b.pick(lambda v: v.rank >= 2)
    kind = b.random.choice(["Batch", "Batch", "Instance", "Layer"])
    axis = b.axis(x)
    shape = x.shape[axis:] if kind == "Layer" else x.shape[1:2]
    inputs = [x, b.operand(shape, is_constant=0.9), b.operand(shape, is_constant=0.9)]
    if kind == "Batch":
        inputs += [b.operand(shape, is_constant=1), b.constant(np.abs(b.eighths(shape)), np.float32)]
    b.add_all(
        f"{kind}Normalization", inputs, 1, False, epsilon=0.5, **({"axis": axis} if kind == "Layer" else {})
    )


def matmul(b: Builder) -> None:
    x = b.pick(lambda v: v.rank)
    batch = [n if b.chance(0.7) else 1 for n in x.shape[:-2]] if b.chance(0.3) else []
    if x.rank >= 2 and b.chance(0.2):
        b.add("MatMul", b.operand([*batch, b.length(), x.shape[-2]], x.shape[-2] ** -0.5), x)
    elif x.rank >= 2 and b.chance(0.2):
        b.add("MatMul", x, b.pick(lambda v: v.rank >= 2 and v.shape[-2] == x.shape[-1]))
    else:
        b.add("MatMul", x, b.operand([*batch, x.shape[-1], b.length()], x.shape[-1] ** -0.5))


def gemm(b: Builder) -> None:
    x = b.pick(lambda v: v.rank)
    if x.rank != 2:
        x = b.add("Flatten", x, exact=True, axis=1)
    flip_a, flip_b, columns = int(b.chance(0.2)), b.between(0, 1), b.length()
    depth = x.shape[1 - flip_a]
    w = b.operand([columns, depth] if flip_b else [depth, columns], depth**-0.5)
    bias = b.operand(b.random.choice([[columns], [1], [x.shape[flip_a], 1]]))
    b.add(
        "Gemm",
        x,
        w,
        bias,
        transA=flip_a,
        transB=flip_b,
        alpha=b.random.choice([1.0, -0.5]),
        beta=b.random.choice([1.0, 2.0]),
    )


def transpose(b: Builder) -> None:
    x = b.pick(lambda v: v.rank >= 2)
    b.add("Transpose", x, exact=True, perm=b.random.sample(range(x.rank), x.rank))


def divisor_of(b: Builder, number: int) -> int:
    return b.random.choice([n for n in range(1, number + 1) if number % n == 0])


def reshape(b: Builder) -> None:
    """Merges a run of dimensions, and splits it anew."""
    x = b.pick()
    start = b.between(0, x.rank)
    end = b.between(start, x.rank)
    run = [math.prod(x.shape[start:end])]
    for _ in range(b.between(0, 2)):
        factor = divisor_of(b, run[-1])
        run[-1:] = [factor, run[-1] // factor]
    shape = x.shape[:start] + run + x.shape[end:]
    shape[b.between(0, len(shape) - 1)] = -1
    b.add("Reshape", x, b.constant(shape), exact=True)


def squeeze(b: Builder) -> None:
    x = b.pick()
    if 1 in x.shape and b.chance():
        b.add_listed("Squeeze", x, 13, True, {"axes": [x.shape.index(1)]})
    else:
        b.add_listed("Unsqueeze", x, 13, True, {"axes": [b.between(0, x.rank)]})


def repeat(b: Builder) -> None:
    x = b.pick(lambda v: v.rank)
    if b.chance():
        b.add("Tile", x, b.constant(b.several(x.rank, 1, 2)), exact=True)
    else:
        b.add("Expand", x, b.constant([b.between(1, 4) if n == 1 else 1 for n in x.shape]), exact=True)


def slices(b: Builder) -> None:
    x = b.pick()
    axes = some_axes(b, x)
    lists = {
        "starts": [b.between(-x.shape[d], x.shape[d] // 2) for d in axes],
        "ends": [b.between(-x.shape[d] - 1, x.shape[d] + 4) for d in axes],
        "axes": axes,
    }
    if b.opset >= 10:
        lists["steps"] = [b.random.choice([1, 1, 1, 2, 3, -1, -2]) for _ in axes]
    b.add_listed("Slice", x, 10, True, lists)


def split(b: Builder) -> None:
    x = b.pick()
    axis = b.axis(x)
    require(x.shape[axis] > 1)
    first = b.between(1, x.shape[axis] - 1)
    sizes = [first, x.shape[axis] - first]
    if b.opset < 13:
        b.add_all("Split", [x], 2, True, axis=axis, split=sizes)
    else:
        b.add_all("Split", [x, b.constant(sizes)], 2, True, axis=axis)


def concat(b: Builder) -> None:
    x = b.pick()
    axis = b.axis(x) % x.rank
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    parts = [x]
    for _ in range(b.between(1, 2)):
        fits = b.pick(lambda v: v.rank == x.rank and (v.shape[:axis], v.shape[axis + 1 :]) == (before, after))
        parts.append(fits if b.chance(0.7) else b.operand([*before, b.between(1, 4), *after]))
    b.random.shuffle(parts)
    b.add("Concat", *parts, exact=True, axis=axis)


def gather(b: Builder) -> None:
    x = b.pick()
    axis = b.axis(x)
    kind = b.random.choice(["Gather", "Gather", "GatherElements"])
    shape = b.several(b.between(0, 2), 1, 4) if kind == "Gather" else [b.between(1, n) for n in x.shape]
    least = -x.shape[axis] if b.opset >= 11 else 0
    indices = np.array(b.several(math.prod(shape), least, x.shape[axis] - 1), np.int64).reshape(shape)
    b.add(kind, x, b.input(indices) if b.chance() else b.constant(indices), exact=True, axis=axis)


def pad(b: Builder) -> None:
    x = b.pick(lambda v: v.rank)
    mode = b.random.choice(["constant", "constant", "edge", "reflect"])
    pads = [b.between(0, min(2, n - 1) if mode == "reflect" else 2) * b.chance() for n in x.shape * 2]
    b.add_listed("Pad", x, 11, True, {"pads": pads}, mode=mode)


def triangle(b: Builder) -> None:
    b.add(
        "Trilu",
        b.pick(lambda v: v.rank >= 2),
        b.constant(b.between(-2, 2)),
        exact=True,
        upper=b.between(0, 1),
    )


GENERAL_STEPS: dict[Callable[[Builder], None], int] = {
    activation: 6,
    clip: 1,
    arithmetic: 8,
    of_positive: 1,
    choose: 2,
    cast: 2,
    reduction: 3,
    order: 1,
    cumulative_sum: 1,
    softmax: 2,
    normalization: 4,
    matmul: 4,
    gemm: 1,
    transpose: 4,
    reshape: 4,
    squeeze: 1,
    repeat: 1,
    slices: 4,
    split: 1,
    concat: 3,
    gather: 2,
    pad: 2,
    triangle: 1,
}
