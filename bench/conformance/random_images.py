"""The steps of a random graph that work on images."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.conformance.random_builder import Builder, Value, require
from bench.conformance.random_steps import divisor_of


def image(b: Builder) -> Value:
    return b.pick(lambda v: 3 <= v.rank <= 5)


def window(b: Builder, x: Value, dilates: bool) -> dict[str, Any]:
    """Every window holds some data. ONNX Runtime's auto_pad ignores dilations, and crops for long strides."""
    count = x.rank - 2
    kernel = [b.random.choice([1, 2, 3, 3, 4, 5][: 7 - count]) for _ in range(count)]
    if b.chance(0.2):
        strides = [b.between(1, min(k, 3)) for k in kernel]
        return {
            "kernel_shape": kernel,
            "strides": strides,
            "auto_pad": b.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]),
        }
    attributes = {"kernel_shape": kernel, "pads": [b.between(0, k - 1) for k in kernel * 2]}
    if b.chance():
        attributes["strides"] = b.several(count, 1, 3)
    if dilates and b.chance(0.3):
        attributes["dilations"] = [b.between(1, min(n, 3)) for n in x.shape[2:]]
    return attributes


def convolution(b: Builder, kind: str = "Conv") -> None:
    x = image(b)
    attributes = window(b, x, True)
    kernel, channels = attributes["kernel_shape"], x.shape[1]
    groups = b.random.choice([1, 1, 1, channels, divisor_of(b, channels)])
    filters = b.length() if groups == 1 else groups * b.between(1, 3)
    shape = [filters, channels // groups] if kind == "Conv" else [channels, filters // groups]
    if kind == "ConvTranspose" and b.chance(0.25):
        attributes = {"strides": kernel}
    elif kind == "ConvTranspose" and "strides" in attributes and "pads" in attributes:
        attributes["output_padding"] = [b.between(0, stride - 1) for stride in attributes["strides"]]
    w = b.operand(shape + kernel, (channels // groups * math.prod(kernel)) ** -0.5, is_constant=0.9)
    bias = [b.operand([filters], is_constant=0.9)] if b.chance() else []
    b.add(kind, x, w, *bias, group=groups, **attributes)


def transposed_convolution(b: Builder) -> None:
    convolution(b, "ConvTranspose")


def pool(b: Builder) -> None:
    x = image(b)
    kind = b.random.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    attributes = window(b, x, b.opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[kind])
    pads, dilations = attributes.get("pads", [0] * 6), attributes.get("dilations", [1] * 3)
    for d, (n, k) in enumerate(zip(x.shape[2:], attributes["kernel_shape"], strict=True)):
        require(n + pads[d] + pads[d + x.rank - 2] > (k - 1) * dilations[d])
    if "pads" in attributes and b.opset >= 10 and b.chance(0.3):
        attributes["ceil_mode"] = 1
    if kind == "AveragePool":
        attributes["count_include_pad"] = b.between(0, 1)
        # ONNX Runtime differs from ONNX's published result, which we follow.
        require(not (attributes["count_include_pad"] and "ceil_mode" in attributes and max(dilations) > 1))
    if kind == "LpPool":
        attributes["p"] = b.between(1, 3)
    if kind == "MaxPool" and x.is_exact and b.chance():
        b.add_all(kind, [x], 2, True, storage_order=b.between(0, 1), **attributes)
    else:
        b.add(kind, x, exact=kind == "MaxPool", **attributes)


def global_pool(b: Builder) -> None:
    b.add(b.random.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]), image(b))


def unpool(b: Builder) -> None:
    x = b.pick(lambda v: v.is_exact and 3 <= v.rank <= 5)
    kernel = [divisor_of(b, n) for n in x.shape[2:]]
    pooled = b.add_all("MaxPool", [x], 2, True, kernel_shape=kernel, strides=kernel)
    b.add_all("MaxUnpool", pooled, 1, True, kernel_shape=kernel, strides=kernel)


def resize(b: Builder) -> None:
    x = b.pick(lambda v: v.rank == 4)
    mode = b.random.choice(["nearest", "linear", "cubic"][: 2 if b.opset < 11 else 3])
    scales = [1, 1, *(b.random.choice([0.5, 0.75, 1, 1.5, 2, 2, 3]) for _ in range(2))]
    sizes = [int(n * scale) for n, scale in zip(x.shape, scales, strict=True)]
    # ONNX Runtime copies an axis that keeps its length, whatever the scale.
    require(all(scale == 1 or n != size for n, size, scale in zip(x.shape, sizes, scales, strict=True)))
    if b.opset < 11:
        b.add("Resize" if b.opset == 10 else "Upsample", x, b.constant(scales, np.float32), mode=mode)
        return
    mapping = b.random.choice(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
    attributes: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": mapping}
    if mode == "nearest":
        attributes["nearest_mode"] = b.random.choice(
            ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        )
    if mode == "cubic":
        attributes["exclude_outside"] = b.between(0, 1)
    nothing = b.constant([], np.float32) if b.opset < 13 else None
    if mapping == "align_corners" or b.chance():
        b.add("Resize", x, nothing, nothing, b.constant(sizes), exact=mode == "nearest", **attributes)
    else:
        b.add("Resize", x, nothing, b.constant(scales, np.float32), exact=mode == "nearest", **attributes)


def blocks(b: Builder) -> None:
    x = b.pick(lambda v: v.rank == 4)
    if b.chance():
        b.add("SpaceToDepth", x, exact=True, blocksize=b.between(2, 3))
    else:
        b.add("DepthToSpace", x, exact=True, blocksize=b.between(2, 3), mode=b.random.choice(["DCR", "CRD"]))


def grid_sample(b: Builder) -> None:
    x = b.pick(lambda v: v.rank in (4, 5) and min(v.shape[2:]) > 1)
    grid = b.operand([x.shape[0], *b.several(x.rank - 2, 1, 7), x.rank - 2], 0.75, is_constant=0.3)
    mode = b.random.choice(["linear", "cubic"])
    b.add(
        "GridSample",
        x,
        grid,
        mode="nearest" if b.chance(0.3) else mode if b.opset >= 20 else f"bi{mode}",
        padding_mode=b.random.choice(["zeros", "border", "reflection"]),
        align_corners=b.between(0, 1),
    )


def roi_align(b: Builder) -> None:
    """The regions are off the pixel grid, since a sample jumps to zero one pixel outside the image."""
    x = b.pick(lambda v: v.rank == 4)
    count, mode = b.between(1, 3), b.random.choice(["avg", "avg", "max"])
    corners = [
        [
            edge
            for edges in zip(
                *(sorted(b.random.uniform(-3, n + 3) for _ in range(2)) for n in x.shape[:1:-1]), strict=True
            )
            for edge in edges
        ]
        for _ in range(count)
    ]
    b.add(
        "RoiAlign",
        x,
        b.input(np.array(corners, np.float32)),
        b.input(np.array(b.several(count, 0, x.shape[0] - 1))),
        mode=mode,
        output_height=b.between(1, 4),
        output_width=b.between(1, 4),
        sampling_ratio=b.between(mode == "max", 2),
    )


IMAGE_STEPS: dict[Callable[[Builder], None], int] = {
    convolution: 12,
    transposed_convolution: 4,
    pool: 6,
    global_pool: 1,
    unpool: 1,
    resize: 5,
    blocks: 3,
    grid_sample: 2,
    roi_align: 1,
}
