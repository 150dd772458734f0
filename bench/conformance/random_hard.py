"""Steps on which a careless optimisation goes wrong. Their inner values may be of any size."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from bench.conformance.random_builder import Builder, Value, require

LOWEST = float(np.finfo(np.float32).min)


def number(b: Builder, *choices: float) -> Value:
    return b.constant(b.random.choice(choices), np.float32)


def exact(b: Builder) -> Value:
    return b.pick(lambda v: v.is_exact and v.rank)


def trained(b: Builder, shape: list[int], terms: int) -> Value:
    values = np.random.default_rng(b.random.getrandbits(32)).normal(0, terms**-0.5, shape)
    return b.constant(values, np.float32, is_exact=False)


def designed(b: Builder, shape: list[int]) -> Value:
    return b.constant(np.ones(shape) if b.chance() else np.abs(b.eighths(shape)) * 8 // 8, np.float32)


def scaled_to_bound(b: Builder) -> None:
    """The quotient is exactly 1 where the value is at its bound."""
    bound = b.random.choice([255, 127.5, 41, 7, 0.07, 1.3])
    with b.private():
        x = b.add("Mul", b.add("Abs", b.add("Sign", exact(b))), number(b, bound))
        rest = b.add("Sub", number(b, 1), b.add("Div", x, number(b, bound)))
    b.add(b.random.choice(["Sqrt", "Asin", "Ceil"]), rest)


def equal_products(b: Builder) -> None:
    x = exact(b)
    with b.private():
        factor = number(b, 0.1, 1.7)
        left, right = b.add("Mul", x, factor), b.add("Mul", b.add("Relu", x), factor)
        rest = b.add("Sub", b.add("Mul", left, left), b.add("Mul", right, right))
    b.add(b.random.choice(["Sqrt", "Sign"]), rest)


def masked_softmax(b: Builder) -> None:
    x = exact(b)
    with b.private():
        is_kept = b.add("Greater", x, number(b, 0, 1.5))
        scores = b.add("Where", is_kept, x, number(b, -1e9, -1e4, LOWEST / 16))
        scores = b.add(b.random.choice(["Div", "Mul"]), scores, number(b, 0.07, 1.3))
    b.add("Softmax", scores, axis=x.rank - 1)


def additive_mask(b: Builder) -> None:
    x = exact(b)
    with b.private():
        mask = b.add("Relu", b.add("Sign", x))
        counts = b.add("MatMul", mask, designed(b, [x.shape[-1]] * 2))
        scores = b.add("Max", b.add("Mul", counts, number(b, LOWEST, -1e30)), number(b, -2))
    b.add("Add", scores, x)


def log_of_attention(b: Builder) -> None:
    x = exact(b)
    with b.private():
        weights = b.add("Softmax", b.add("Mul", b.add("Sign", x), number(b, 41, 42)), axis=x.rank - 1)
        mixed = b.add("MatMul", weights, b.input(np.eye(x.shape[-1], dtype=np.float32)))
        logarithms = b.add("Log", mixed)
    b.add("Mul", logarithms, number(b, 0.125))


def dense_with_scales(b: Builder) -> None:
    x = b.pick(lambda v: v.rank)
    columns = b.length()
    if b.chance():
        x = b.add(b.random.choice(["Mul", "Div"]), x, number(b, 3, 0.7, -2))
    shape = [x.shape[-1], columns]
    x = b.add("MatMul", x, trained(b, shape, shape[0]) if b.chance(0.7) else designed(b, shape))
    for _ in range(b.between(1, 3)):
        operand = (
            number(b, 3, 0.7, -2)
            if b.chance()
            else b.constant(np.abs(b.eighths([columns])) + 0.3, np.float32, False)
        )
        x = b.add(b.random.choice(["Add", "Sub", "Mul", "Div"]), x, operand)


def wide_convolution(b: Builder) -> None:
    """Large enough for Winograd's method."""
    channels, filters, side = b.random.choice([16, 24, 32]), b.random.choice([16, 32]), b.between(16, 24)
    x, shape = b.input(b.eighths([1, channels, side, side])), [filters, channels, 3, 3]
    pads = [b.between(0, 1)] * 4
    if b.chance(0.7):
        b.add("Conv", x, trained(b, shape, 9 * channels), trained(b, [filters], 1), pads=pads)
        return
    with b.private():
        counts = b.add("Conv", b.add("Relu", b.add("Sign", x)), designed(b, shape), pads=pads)
        rest = b.add("Sub", counts, b.add("Floor", counts))
    b.add("Cos", rest)


def long_mean(b: Builder) -> None:
    """ONNX Runtime's own sum would drift in a longer one."""
    x = b.pick(lambda v: 0 < v.array.size <= 4)
    with b.private():
        column = b.add("Reshape", b.add("Add", x, number(b, 3.3)), b.constant([-1, 1]))
        long = b.add("Expand", column, b.constant([1, b.between(2_000, 4_000)]))
    b.add_listed("ReduceMean", long, 18, False, {"axes": [1]})


def half_precision(b: Builder) -> None:
    """The squares are beyond f16."""
    x = exact(b)
    require(np.abs(x.array).max() <= 2 and b.opset >= 13)
    with b.private():
        half = b.add("Cast", b.add("Mul", x, number(b, 256)), to=TensorProto.FLOAT16)
        root = b.add("Sqrt", b.add("Mul", half, half))
        wide = b.add("Min", b.add("Cast", root, to=TensorProto.FLOAT), number(b, 512))
    b.add("Div", wide, number(b, 256))


HARD_STEPS: dict[Callable[[Builder], None], int] = {
    scaled_to_bound: 1,
    equal_products: 1,
    masked_softmax: 1,
    additive_mask: 1,
    log_of_attention: 1,
    dense_with_scales: 2,
    wide_convolution: 1,
    long_mean: 1,
    half_precision: 1,
}
