"""The passes that do less work: each saves what it should, and passes `tuned verify`."""

import numpy as np
import pytest

from accuracy import F32, compute, noise
from graphs import node, save, value, weight

PAD = {"pads": [1] * 4}
DOUBLE = np.array([1, 1, 2, 2], F32)


def trained(*shape, seed=1):
    return noise(*shape, seed=seed) / F32(np.sqrt(np.prod(shape[1:]) if len(shape) > 2 else shape[0]))


def whole(*numbers):
    return np.array(numbers, np.int64)


def without(weights, axis, start, step=2):
    pruned = weights.copy()
    pruned.swapaxes(0, axis)[start::step] = 0
    return pruned


def model(cli, lines, shape, weights):
    nodes = [node(line) if isinstance(line, str) else node(line[0], **line[1]) for line in lines]
    constants = [weight(name, w, w.dtype) for name, w in weights.items()]
    return save(cli, *nodes, inputs=[value("x", shape)], weights=constants)


def flops(cli, path, shape):
    tasks = cli.json("tuned", "tasks", path, "--shape", "x=" + "x".join(map(str, shape)))
    return sum(task["flops"] * task["weight"] for task in tasks)


POINTWISE = {"w": trained(32, 48, 1, 1), "b": noise(32)}
WINDOW = {"w": trained(16, 48, 3, 3), "b": noise(16)}
DENSE = {"w": trained(48, 64), "b": noise(64), "v": trained(64, 32, seed=2)}
PICTURE, ROWS = [1, 48, 7, 10], [2, 12, 48]
AT_EACH_PIXEL = 2 * 48 * 32 * 70
TWO_DENSE = 2 * 24 * 64 * (48 + 32)
MLP = ["h = MatMul x w", "g = Add h b", "a = Relu g", "z = MatMul a v"]
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], **PAD}
FIRST, SECOND = trained(64, 48, 1, 1), trained(16, 64, 3, 3, seed=2)
TWO_LAYERS = 2 * 70 * 64 * (48 + 16 * 9)
BLOCK = ["h = Conv x w b", "a = Relu h", ("y = Conv a v", PAD)]

# The graph, its input's shape, its weights, and the most FLOPs that it may keep.
CASES = {
    "first token": (
        [*MLP, ("y = Gather z i", {"axis": 1})],
        ROWS,
        {**DENSE, "i": np.array(0)},
        TWO_DENSE / 10,
    ),
    "last rows": (
        [*MLP, "y = Slice z s e i"],
        ROWS,
        {**DENSE, "s": whole(-3), "e": whole(99), "i": whole(1)},
        TWO_DENSE / 3,
    ),
    "some columns": (
        ["h = MatMul x w", "y = Slice h s e i k"],
        ROWS,
        {"w": DENSE["w"], "s": whole(5), "e": whole(50), "i": whole(2), "k": whole(3)},
        2 * 24 * 48 * 15,
    ),
    "stride": (
        ["h = Conv x w b", "a = Relu h", ("y = Conv a v", {"strides": [2, 2]})],
        PICTURE,
        {**POINTWISE, "v": trained(2, 32, 1, 1)},
        AT_EACH_PIXEL / 3,
    ),
    "stride of a window": (
        [("h = Conv x w b", PAD), ("y = MaxPool h", {"kernel_shape": [1, 1], "strides": [2, 2]})],
        PICTURE,
        WINDOW,
        2 * 48 * 16 * 9 * 21,
    ),
    "pool": (["h = Conv x w b", ("y = AveragePool h", POOL)], PICTURE, POINTWISE, AT_EACH_PIXEL / 2),
    "pool that counts padding": (
        ["h = Conv x w b", ("y = AveragePool h", {**POOL, "count_include_pad": 1})],
        PICTURE,
        POINTWISE,
        AT_EACH_PIXEL / 2,
    ),
    "sum of rows": (
        ["h = MatMul x w", "g = Add h b", "y = ReduceSum g i"],
        ROWS,
        {"w": DENSE["w"], "b": DENSE["b"], "i": whole(1)},
        2 * 24 * 48 * 64 / 8,
    ),
    "bilinear": (
        [("u = Resize x _ s", {"mode": "linear"}), "y = Conv u w b"],
        PICTURE,
        {**POINTWISE, "s": DOUBLE},
        1.4 * AT_EACH_PIXEL,
    ),
    "enlarged piece": (
        [
            ("p = MaxPool x", {"kernel_shape": [1, 2], "strides": [1, 2]}),
            "u = Resize p _ s",
            ("c = Concat x u", {"axis": 1}),
            "y = Conv c w b",
        ],
        PICTURE,
        {"w": trained(32, 96, 1, 1), "b": noise(32), "s": np.array([1, 1, 1, 2], F32)},
        1.6 * AT_EACH_PIXEL,
    ),
    "phases": (
        ["u = Resize x _ s", ("y = Conv u w b", PAD)],
        PICTURE,
        {**WINDOW, "s": DOUBLE},
        0.6 * 2 * 48 * 16 * 9 * 280,
    ),
    "uneven phases": (
        ["u = Resize x _ s", ("y = Conv u w", {"pads": [0, 4, 2, 1]})],
        PICTURE,
        {"w": trained(8, 48, 3, 4), "s": np.array([1, 1, 2, 3], F32)},
        0.45 * 2 * 48 * 8 * 12 * 448,
    ),
    "two dense layers": (["h = MatMul x w", "g = Add h b", "y = MatMul g v"], ROWS, DENSE, TWO_DENSE / 3),
    "window and pointwise": (
        [("h = Conv x w b", PAD), "y = Conv h v"],
        PICTURE,
        {"w": trained(32, 48, 3, 3), "b": noise(32), "v": trained(8, 32, 1, 1)},
        2 * 70 * 48 * 9 * 9,
    ),
    "unread channels": (
        BLOCK,
        PICTURE,
        {"w": FIRST, "b": noise(64), "v": without(SECOND, 1, 1)},
        0.52 * TWO_LAYERS,
    ),
    "idle channels": (
        BLOCK,
        PICTURE,
        {"w": without(FIRST, 0, 0), "b": noise(64), "v": SECOND},
        0.8 * TWO_LAYERS,
    ),
    "constant channels": (
        [*MLP[:-1], "y = MatMul a v"],
        ROWS,
        {**DENSE, "w": without(DENSE["w"], 1, 0)},
        0.55 * TWO_DENSE,
    ),
    "idle channels before a clip": (
        ["h = Conv x w b", "a = Clip h l u", "y = Conv a v"],
        PICTURE,
        {
            "w": without(FIRST, 0, 0),
            "b": noise(64),
            "v": trained(16, 64, 1, 1),
            "l": np.array(0, F32),
            "u": np.array(6, F32),
        },
        0.6 * 2 * 70 * 64 * 64,
    ),
    "through a depthwise layer": (
        [
            "h = Conv x w",
            ("d = Conv h k b", {"group": 64, **PAD}),
            "s = Sigmoid d",
            "a = Mul d s",
            ("y = Conv a v", PAD),
        ],
        PICTURE,
        {"w": FIRST, "k": trained(64, 1, 3, 3), "b": noise(64), "v": without(SECOND, 1, 0)},
        0.55 * TWO_LAYERS,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_it_saves_work_and_keeps_the_results(cli, name):
    lines, shape, weights, most = CASES[name]
    assert flops(cli, model(cli, lines, shape, weights), shape) <= most
    cli.apply("m.onnx", "--threads", 1)
    cli.call("tuned", "verify", "model.so", "m.onnx")


@pytest.mark.parametrize("name", ["first token", "stride", "pool", "enlarged piece", "uneven phases"])
def test_with_open_sizes(cli, name):
    lines, shape, weights, _ = CASES[name]
    along = len(shape) - 2
    cli.apply(model(cli, lines, [*shape[:along], "n", shape[-1]], weights), "--threads", 1)
    for length in 1, 6:
        cli.call("tuned", "verify", "model.so", "m.onnx", "--dim", f"n={length}")


def test_a_low_rank_pair_stays_two_layers(cli):
    weights = {"w": trained(256, 32), "v": trained(32, 256)}
    path = model(cli, ["h = MatMul x w", "y = MatMul h v"], [4, 256], weights)
    assert flops(cli, path, [4, 256]) == 2 * 4 * 256 * 64


def test_designed_weights_keep_their_order(cli):
    """A third of a whole number is rounded, so the mean must come last."""
    x, w = np.round(noise(1, 16, 3, 3) * 50), np.round(noise(16, 16, 1, 1, seed=1) * 3)
    y = compute(cli, ["h = Conv x w", "y = GlobalAveragePool h"], {"x": x}, {"w": w})
    np.testing.assert_array_equal(y.ravel(), (w[:, :, 0, 0] @ x.sum((0, 2, 3))) / F32(9))


@pytest.mark.parametrize("divisor", [np.array(0, F32), np.array([2, 0], F32).reshape(2, 1, 1)])
def test_a_layer_stays_before_a_division_by_zero(cli, divisor):
    lines = ["h = MatMul x w", "s = ReduceSum h i", "y = Div s n"]
    y = compute(cli, lines, {"x": noise(*ROWS)}, {"w": DENSE["w"], "i": whole(1), "n": divisor})
    assert np.isinf(y[1]).all()
