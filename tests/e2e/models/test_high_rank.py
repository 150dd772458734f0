"""Tensors of the highest rank, through generated code."""

import numpy as np
import pytest

from graphs import is_refused, node, save, value, weight

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 5)).astype(np.float32)
W = RANDOM.standard_normal((2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 5)).astype(np.float32)
V = RANDOM.standard_normal((2,) * 12).astype(np.float32)
ORDER = [0, 7, 11, 3, 9, 1, 5, 10, 2, 8, 4, 6]
REPEATS = [1, 2, 1, 1, 1, 1, 1, 1, 1, 3, 1, 2]
PICKS = [[1, 0, 1]]
EQUATION = "abcdefghijkl,bcdefgmnopqr->ahijklmnopqr"  # 18 axes


@pytest.mark.parametrize("batch", [len(X), "batch"])
def test_operators_take_twelve_dimensions(cli, batch):
    expected = {
        "moved": (X * W).transpose(ORDER),
        "peak": X.max(keepdims=True),
        "means": X.mean((1, 2, 3, 5, 6, 7, 8, 10, 11)),
        "product": np.einsum(EQUATION, X, V),
        "tiled": np.tile(X, REPEATS),
        "picked": X.max(4).take(PICKS, 8),
    }
    nodes = [
        node("scaled = Mul x w"),
        node("moved = Transpose scaled", perm=ORDER),
        node("peak = ReduceMax x"),
        node("means = ReduceMean x", axes=[1, 2, 3, 5, 6, 7, 8, 10, 11], keepdims=0),
        node("product = Einsum x v", equation=EQUATION),
        node("tiled = Tile x repeats"),
        node("fewer = ReduceMax x", axes=[4], keepdims=0),
        node("picked = Gather fewer picks", axis=8),
    ]
    weights = [weight("w", W), weight("v", V), weight("repeats", REPEATS, int), weight("picks", PICKS, int)]
    model = save(cli, *nodes, inputs=[value("x", [batch, *X.shape[1:]])], outputs=expected, weights=weights)
    cli.apply(model)
    cli.check({"x": X}, expected)
    cli.call("tuned", "verify", "model.so", model, "--input", "x=x.npy")


def test_a_thirteenth_is_refused(cli):
    axes = weight("axes", [0], int)
    model = save(cli, node("y = Unsqueeze x axes"), inputs=[value("x", X.shape)], weights=[axes])
    is_refused(cli, model, "above the limit of 12")
