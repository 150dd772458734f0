"""Small cases of ONNX Runtime's own operators: one node each, with every input and attribute that we accept.

A shape is a list of words. B is the batch, S the new positions, P the past ones, and T is P + S.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Sizes = dict[str, int]
Fill = Callable[[np.random.Generator, list[int], Sizes], Any]


@dataclass
class Operand:
    shape: str
    dtype: type
    fill: Fill
    is_constant: bool = False
    gives_length: bool = False  # the node reads its number of elements, as i32


@dataclass
class Case:
    kind: str
    inputs: list[Operand | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: str = "y"  # a letter for each, and _ for one that is omitted
    domain: str = "com.microsoft"


def floats(shape: str, spread: float = 1, mean: float = 0) -> Operand:
    return Operand(shape, np.float32, lambda random, dims, _: random.normal(mean, spread, dims))


def integers(shape: str, low: int, end: int | str, dtype: type = np.int32) -> Operand:
    return Operand(
        shape, dtype, lambda random, dims, at: random.integers(low, int(at.get(str(end), end)), dims)
    )


def quantised(shape: str, dtype: type) -> Operand:
    return integers(shape, int(np.iinfo(dtype).min), int(np.iinfo(dtype).max) + 1, dtype)


def constant(operand: Operand) -> Operand:
    return replace(operand, is_constant=True)


def weights(shape: str) -> Operand:
    return constant(floats(shape, 0.4))


def small_weights(shape: str, dtype: type = np.int8) -> Operand:
    """Of 7 bits, since ONNX Runtime's sums of larger ones saturate on some processors."""
    return constant(integers(shape, *((-64, 64) if dtype == np.int8 else (0, 128)), dtype))


def scale(value: float, shape: str = "") -> Operand:
    return Operand(shape, np.float32, lambda random, dims, _: value * random.uniform(0.8, 1.2, dims), True)


def zero(dtype: type, shape: str = "") -> Operand:
    return constant(integers(shape, *((-9, 9) if np.iinfo(dtype).min else (100, 140)), dtype))


def tensor(shape: str, dtype: type) -> list[Operand | None]:
    return [quantised(shape, dtype), scale(0.02), zero(dtype)]


def fused() -> Iterator[Case]:
    x = floats("B S 6", 3)
    yield Case("Gelu", [x])
    yield Case("BiasGelu", [x, weights("6")])
    yield Case("FastGelu", [x])
    yield Case("FastGelu", [x, weights("6")])
    yield Case("QuickGelu", [x])
    yield Case("QuickGelu", [x], {"alpha": 1.0})

    yield Case("TransposeMatMul", [floats("B 6 S"), weights("5 6")], {"transA": 1, "transB": 1, "alpha": 0.5})
    yield Case("FusedMatMul", [floats("6"), floats("B 6 S")], {"transA": 1})
    for a, b, batch_a, batch_b in itertools.product((0, 1), repeat=4):
        sides = [("6 S" if a else "S 6", batch_a), ("5 6" if b else "6 5", batch_b)]
        shapes = [matrix.replace(" ", " B 2 ") if moved else f"B 2 {matrix}" for matrix, moved in sides]
        flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b, "alpha": -0.3}
        yield Case("FusedMatMul", [floats(shape) for shape in shapes], flags)

    conv: list[Operand | None] = [floats("B 4 S 5"), weights("6 2 3 3"), weights("6")]
    window = {"group": 2, "pads": [1, 1, 1, 1]}
    yield Case("FusedConv", conv[:2], window | {"activation": "Relu", "strides": [2, 1]})
    lists = {
        "Relu": [],
        "Tanh": [],
        "Sigmoid": [],
        "LeakyRelu": [0.2],
        "Clip": [-0.5, 1.0],
        "HardSigmoid": [0.3, 0.4],
    }
    for name, values in lists.items():
        activation = {"activation": name} | ({"activation_params": values} if values else {})
        yield Case("FusedConv", [*conv, floats("B 6 S 5")], window | activation)

    named = dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"], "")
    named |= dict.fromkeys(["LeakyRelu", "Elu", "ThresholdedRelu"], "alpha")
    for name, parameters in (named | {"HardSigmoid": "alpha beta", "Selu": "alpha gamma"}).items():
        own = {
            f"activation_{word}": value for word, value in zip(parameters.split(), (0.3, 0.6), strict=False)
        }
        product = {"activation": name, "transB": 1, "alpha": 0.7, "beta": 1.5}
        yield Case("FusedGemm", [floats("B 6"), weights("5 6"), weights("5")], product | own)
    yield Case("FusedGemm", [floats("6 B"), weights("6 5")], {"activation": "Relu", "transA": 1})


def layer_norms() -> Iterator[Case]:
    x, row = floats("B S 8", mean=1), weights("8")
    yield Case("LayerNormalization", [x, row, row], {"epsilon": 0.1}, "ymd", "")
    yield Case("SimplifiedLayerNormalization", [floats("B S 8", 1e-3), row], {}, "y", "")
    yield Case(
        "SimplifiedLayerNormalization",
        [floats("B 3 8"), weights("3 8")],
        {"axis": 1, "epsilon": 0.1, "stash_type": 1},
        "y",
        "",
    )
    yield Case("SimplifiedLayerNormalization", [x, row], {}, "yd", "")
    for kind, rest in ("SkipLayerNormalization", [row, row]), ("SkipSimplifiedLayerNormalization", [row]):
        yield Case(kind, [floats("B S 8", 1e-4), floats("B S 8", 1e-4), row])
        yield Case(kind, [floats("S 8"), floats("S 8"), row, *rest])
        for skip in "B S 8", "1 S 8", "S 8":
            yield Case(kind, [x, floats(skip), row, *rest], {"epsilon": 0.1}, "y__s")

    ids, segments, mask = integers("B S", 0, 11), integers("B S", 0, 2), integers("B S", 0, 2)
    tables = [weights("11 8"), weights("20 8")]
    yield Case("EmbedLayerNormalization", [ids, None, *tables, None, row, row], {}, "ym")
    full: list[Operand | None] = [ids, segments, *tables, weights("2 8"), row, row, mask]
    yield Case("EmbedLayerNormalization", full, {"epsilon": 0.1, "mask_index_type": 1}, "yms")
    for shape in "B S", "1 S":
        yield Case("EmbedLayerNormalization", [*full, integers(shape, 0, 20)], {}, "ym")
    for dtype in np.uint8, np.int8:
        parts = [constant(quantised(shape, dtype)) for shape in ("11 8", "20 8", "2 8", "8", "8")]
        yield Case(
            "QEmbedLayerNormalization",
            [ids, segments, *parts, mask, *[scale(0.01)] * 5, *[zero(dtype)] * 5],
            {},
            "ym",
        )


def attention() -> Iterator[Case]:
    """A mild mask_filter_value shows exactly what is added, and keeps rows that are all masked comparable."""
    heads, mild = {"num_heads": 2}, {"num_heads": 2, "mask_filter_value": -2.0}
    layer: list[Operand | None] = [floats("B S 6"), weights("6 24"), weights("24")]
    past = floats("2 B 2 P 4")
    yield Case("Attention", layer, heads)
    yield Case("Attention", layer, heads | {"scale": 0.9, "unidirectional": 1}, "yp")
    yield Case(
        "Attention", [layer[0], weights("6 22"), weights("22")], heads | {"qkv_hidden_sizes": [8, 8, 6]}
    )
    yield Case("Attention", [*layer, integers("B", 1, "T"), past], heads, "yp")
    for mask, causal in itertools.product(
        [integers("B", 0, "T"), integers("B T", 0, 2), integers("B S T", 0, 2)], (0, 1)
    ):
        yield Case("Attention", [*layer, mask, past], mild | {"unidirectional": causal}, "yp")
    left_padded = Operand(
        "B S", np.int32, lambda _, dims, at: np.broadcast_to(np.arange(at["S"]) >= at["S"] // 2, dims)
    )
    yield Case("Attention", [floats("B S 6", 4), *layer[1:], left_padded], heads)
    yield Case("Attention", [floats("3 S 6"), *layer[1:], integers("6", 0, "S")], mild)
    for bias in "B 2 S S", "1 2 S S", "B 1 S S":
        yield Case("Attention", [*layer, integers("B S", 0, 2), None, floats(bias)], mild)

    for dtype, columns in itertools.product((np.int8, np.uint8), ("", "24")):
        product = [
            quantised("B S 6", np.uint8),
            small_weights("6 24", dtype),
            weights("24"),
            scale(0.02),
            scale(0.005, columns),
        ]
        yield Case(
            "QAttention", [*product, integers("B S", 0, 2), zero(np.uint8), zero(dtype, columns)], mild
        )
    yield Case(
        "QAttention", [*product, None, None, None, past], heads | {"unidirectional": 1, "scale": 0.1}, "yp"
    )

    q, cache = floats("B S 8"), floats("B 2 P 4")
    yield Case(
        "MultiHeadAttention", [q, floats("B P 8"), floats("B P 6"), weights("22")], heads | {"scale": 0.9}
    )
    yield Case("MultiHeadAttention", [q, cache, cache, weights("24")], heads)
    yield Case("MultiHeadAttention", [q, q, q], heads | {"unidirectional": 1}, "ykv")
    yield Case("MultiHeadAttention", [q, floats("B T 8"), floats("B T 8")], heads | {"unidirectional": 1})
    yield Case("MultiHeadAttention", [q, q, q, None, integers("B S", 0, 2), floats("1 2 S S")], mild, "ykvs")
    for mask, causal in itertools.product(
        [integers("B", 0, "T"), integers("B T", 0, 2), integers("B S T", 0, 2)], (0, 1)
    ):
        inputs: list[Operand | None] = [q, q, q, weights("24"), mask, floats("B 1 S T"), cache, cache]
        yield Case("MultiHeadAttention", inputs, mild | {"unidirectional": causal}, "ykv")


def unbatched(case: Case) -> Case:
    """ONNX Runtime's GroupQueryAttention takes several new positions after a past only in a batch of 1."""
    return replace(case, inputs=[x and replace(x, shape=x.shape.replace("B", "1")) for x in case.inputs])


def decoders() -> Iterator[Case]:
    tables = [weights("32 8"), weights("32 8")]
    for ids, interleaved in itertools.product(("B S", "1"), (0, 1)):
        for shape in "B S 32", "B 2 S 16":
            yield Case(
                "RotaryEmbedding",
                [floats(shape), integers(ids, 0, 20, np.int64), *tables],
                {"interleaved": interleaved},
            )
    partial = {"num_heads": 2, "rotary_embedding_dim": 16, "scale": 2.0}
    yield Case("RotaryEmbedding", [floats("B S 40"), integers("B S", 0, 32, np.int64), *tables], partial)

    def lengths(last: str, total: str) -> list[Operand | None]:
        lasts = Operand("B", np.int32, lambda _, dims, at: np.full(dims, at[last] - 1))
        return [lasts, replace(floats(total), gives_length=True)]

    heads = {"num_heads": 4, "kv_num_heads": 2}
    new: list[Operand | None] = [floats("B S 64"), floats("B S 32"), floats("B S 32")]
    grown = [floats("B 2 P 16"), floats("B 2 P 16"), *lengths("T", "T")]
    options: list[dict[str, Any]] = [
        {},
        {"scale": 0.1, "softcap": 1.5},
        {"local_window_size": 3},
        {"smooth_softmax": 1},
        {"causal": 0},
    ]
    for own in options:
        yield Case("GroupQueryAttention", [*new, None, None, *lengths("S", "S")], heads | own, "ykv")
        yield unbatched(Case("GroupQueryAttention", [*new, *grown], heads | own, "ykv"))

    rotary = heads | {"do_rotary": 1}
    positions = integers("B S", 0, 20, np.int64)
    yield unbatched(
        Case("GroupQueryAttention", [floats("B S 128"), None, None, *grown, *tables], rotary, "ykv")
    )
    yield unbatched(
        Case(
            "GroupQueryAttention",
            [*new, *grown, *tables, positions],
            rotary | {"rotary_interleaved": 1},
            "ykv",
        )
    )
    yield Case(
        "GroupQueryAttention", [*new, None, None, *lengths("S", "S"), *tables, positions], rotary, "ykv"
    )
    for bias in "B 4 S T", "1 1 S T":
        rest = [None, None, None, floats(bias), weights("4")]
        yield unbatched(Case("GroupQueryAttention", [*new, *grown, *rest], heads | {"softcap": 2.0}, "ykv"))

    # A padded prompt, a step of unequal sequences, and a cache of fixed size with NaN where it is unused.
    total = replace(floats("S"), gives_length=True)
    yield Case(
        "GroupQueryAttention", [*new, None, None, integers("B", 0, "S"), total, *tables], rotary, "ykv"
    )
    step: list[Operand | None] = [floats("B 1 64"), floats("B 1 32"), floats("B 1 32")]
    ragged = [floats("B 2 6 16"), floats("B 2 6 16"), integers("B", 0, 7), replace(total, shape="7")]
    yield Case("GroupQueryAttention", [*step, *ragged, *tables], rotary | {"local_window_size": 2}, "ykv")
    spare = Operand(
        "B 2 24 16",
        np.float32,
        lambda random, dims, at: np.where(np.arange(24)[:, None] < at["P"], random.normal(size=dims), np.nan),
    )
    yield unbatched(
        Case(
            "GroupQueryAttention",
            [*new, spare, spare, *lengths("T", "T"), None, None, None, floats("B 1 S T")],
            heads,
            "ykv",
        )
    )


def products() -> Iterator[Case]:
    for dtype, columns in itertools.product((np.int8, np.uint8), ("", "5")):
        b, b_scale, b_zero = small_weights("6 5", dtype), scale(0.01, columns), zero(dtype, columns)
        a, a_scale, a_zero = tensor("B S 6", np.uint8)
        yield Case("DynamicQuantizeMatMul", [floats("B S 6"), b, b_scale, b_zero, weights("5")])
        yield Case("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, weights("5")])
        gemm = [*tensor("B 6", np.uint8), b, b_scale, b_zero, constant(integers("5", -999, 999))]
        yield Case("QGemm", gemm, {"alpha": 0.5})
        yield Case("QGemm", [*gemm, scale(0.05), zero(np.uint8)])
    yield Case("DynamicQuantizeMatMul", [floats("B S 6"), small_weights("6 5"), scale(0.01)])
    yield Case(
        "MatMulIntegerToFloat",
        [quantised("B S 6", np.int8), integers("B 6 P", -64, 64, np.int8), scale(0.1), scale(0.1)],
    )
    turned = [*tensor("6 B", np.int8), small_weights("5 6"), scale(0.01, "5"), zero(np.int8, "5"), None]
    yield Case("QGemm", [*turned, scale(0.05), zero(np.int8)], {"transA": 1, "transB": 1})


def linear() -> Iterator[Case]:
    for dtype in np.uint8, np.int8, np.uint16, np.int16:
        for shape, axis in ("", {}), ("6", {"axis": 2}):
            yield Case("QuantizeLinear", [floats("B S 6", 3), scale(0.02, shape), zero(dtype, shape)], axis)
            yield Case(
                "DequantizeLinear", [quantised("B S 6", dtype), scale(0.02, shape), zero(dtype, shape)], axis
            )
    yield Case("DequantizeLinear", [integers("B 6", -99999, 99999), scale(0.02)])

    for dtype in np.uint8, np.int8:
        x, y = tensor("B S 6", dtype), [scale(0.03), zero(dtype)]
        for kind in "QLinearAdd", "QLinearMul":
            yield Case(kind, [*x, *tensor("S 1", dtype), *y])
        yield Case("QLinearSigmoid", [*x, scale(0.008), zero(dtype)])
        yield Case("QLinearSigmoid", [*x[:2], None, scale(0.008), zero(dtype)])
        yield Case("QLinearLeakyRelu", [*x, *y], {"alpha": 0.2})
        yield Case("QLinearConcat", [*y, *x, *tensor("B P 6", dtype)], {"axis": -2})
        yield Case("QLinearWhere", [integers("B S 6", 0, 2, np.bool_), *x, *x, *y])
        unit = [
            Operand("", np.float32, lambda *_: 1 / 256, True),
            Operand("", dtype, lambda *_, t=dtype: np.iinfo(t).min, True),
        ]
        for opset, axis_number in (13, -1), (13, 1), (11, 1):
            yield Case(
                "QLinearSoftmax", [*tensor("B 3 6", dtype), *unit], {"opset": opset, "axis": axis_number}
            )

        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2]}
        yield Case("NhwcMaxPool", [quantised("B S 5 4", dtype)], window | {"ceil_mode": 1})
        for last, shape in enumerate(("B 4 S 5", "B S 5 4")):
            image, layout = tensor(shape, dtype), {"channels_last": last}
            yield Case("QLinearGlobalAveragePool", [*image, *y], layout)
            for counts in 0, 1:
                yield Case(
                    "QLinearAveragePool", [*image, *y], window | layout | {"count_include_pad": counts}
                )
            taps = [small_weights("6 2 3 2"), scale(0.01, "6"), constant(integers("", 0, 1, np.int8))]
            yield Case(
                "QLinearConv",
                [*image, *taps, *y, constant(integers("6", -999, 999))],
                window | layout | {"group": 2},
            )


def recurrences() -> Iterator[Case]:
    for direction, has_lengths in itertools.product(("forward", "reverse", "bidirectional"), (False, True)):
        sides = 2 if direction == "bidirectional" else 1
        dtype, each = (np.uint8, f"{sides}") if has_lengths else (np.int8, f"{sides} 20")
        lengths = integers("B", 1, "P") if has_lengths else None
        matrices = [small_weights(f"{sides} {rows} 20", dtype) for rows in (6, 5)]
        states = [floats(f"{sides} B 5")] * 2
        units = [scale(0.01, each), constant(integers(each, *((60, 61) if has_lengths else (0, 1)), dtype))]
        inputs = [
            floats("T B 6"),
            *matrices,
            weights(f"{sides} 40"),
            lengths,
            *states,
            weights(f"{sides} 15"),
        ]
        attributes = {"direction": direction, "hidden_size": 5}
        yield Case("DynamicQuantizeLSTM", [*inputs, *units, *units], attributes, "yhc")


FAMILIES = [fused, layer_norms, attention, decoders, products, linear, recurrences]
