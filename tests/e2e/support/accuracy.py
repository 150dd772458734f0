"""Builds small models from lines of text, and runs them, for the tests of the accuracy contract."""

import numpy as np
from onnx import mapping

from graphs import node, save, value, weight

F32 = np.float32


def build(cli, lines, inputs, weights, *options, outputs=("y",), opset=17):
    """A line is a node's text, or that and its attributes. Returns apply-best's report."""
    nodes = [node(line) if isinstance(line, str) else node(line[0], **line[1]) for line in lines]
    declared = [value(name, x.shape, mapping.NP_TYPE_TO_TENSOR_TYPE[x.dtype]) for name, x in inputs.items()]
    constants = [weight(name, w, getattr(w, "dtype", F32)) for name, w in weights.items()]
    results = [value(name, kind=0) for name in outputs]
    model = save(cli, *nodes, inputs=declared, outputs=results, weights=constants, opset=opset)
    return cli.json("apply-best", model, "-o", "model.so", *options)


def run(cli, inputs, *options):
    cli.call("tuned", "run", "model.so", *cli.bind("--input", inputs), "--output-dir", "outputs", *options)
    return np.load(cli.folder / "outputs/y.npy")


def compute(cli, lines, inputs, weights=None, *options, **more):
    build(cli, lines, inputs, weights or {}, *options, **more)
    return run(cli, inputs)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(F32)


def convolve(x, w):
    """With a padding of 1, in f64."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    with np.errstate(invalid="ignore"):
        return np.einsum("nchwrs,kcrs->nkhw", windows, w.astype(np.float64))
