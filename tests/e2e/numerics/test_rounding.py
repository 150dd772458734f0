"""Nodes round as the model says, whatever is next to them. NumPy's f32 arithmetic gives the right values."""

import numpy as np
import pytest
from onnx import TensorProto

from accuracy import F32, build, compute, noise, run

LOWEST = np.finfo(F32).min
WHOLE = np.arange(1024, dtype=F32).reshape(32, 32)


@pytest.mark.parametrize("divisor", [255, 127.5, 41, 0.07, [[49]] * 31 + [[23]]], ids=str)
def test_a_quotient_is_correctly_rounded(cli, divisor):
    lines = ["q = Div x c", "d = Sub one q", "y = Mul d three"]
    y = compute(cli, lines, {"x": WHOLE}, {"c": divisor, "one": 1, "three": 3})
    np.testing.assert_array_equal(y, (F32(1) - WHOLE / np.array(divisor, F32)) * F32(3))


def test_products_do_not_fuse_with_other_nodes(cli):
    a = noise(32, 32)
    b = np.where(WHOLE % 2, a, a / 3)
    y = compute(cli, ["p = Mul a a", "q = Mul b b", "d = Sub p q", "y = Sqrt d"], {"a": a, "b": b})
    np.testing.assert_array_equal(y, np.sqrt(a * a - b * b))


def test_two_factors_stay_two(cli):
    x = np.array([1e-3, 7, 1e30, 1e-30], F32)
    y = compute(cli, ["p = Mul x a", "y = Mul p b"], {"x": x}, {"a": 1e20, "b": 3e-21})
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(y, x * F32(1e20) * F32(3e-21))


@pytest.mark.parametrize("scaling", ["Div", "Mul"])
def test_a_fully_masked_row_over_a_temperature(cli, scaling):
    keep = WHOLE[:8] % 3 * (WHOLE[:8] > 64) > 0
    lines = ["m = Where keep x mask", f"s = {scaling} m t", "y = Softmax s"]
    y = compute(cli, lines, {"keep": keep, "x": noise(8, 32)}, {"mask": -1e12, "t": 0.3})
    np.testing.assert_array_equal(y[0], np.full(32, 1 / 32, F32))
    np.testing.assert_allclose(y.sum(1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    "w", [np.eye(32, dtype=F32) * 2, np.abs(noise(32, 32)) + 2], ids=["designed", "trained"]
)
def test_a_mask_factor_stays_out_of_the_weights(cli, w):
    mask = (WHOLE == 700).astype(F32)
    y = compute(cli, ["c = MatMul x w", "y = Mul c lowest"], {"x": mask}, {"w": w, "lowest": LOWEST})
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(y, (mask @ w) * LOWEST)


def test_counts_are_scaled_after_they_are_summed(cli):
    mask, ones = (WHOLE % 5 < 3).astype(F32), np.ones((32, 8), F32)
    lines = ["s = Div x c", "t = Mul s c", "n = MatMul t w", "a = Add n b", "d = Sub a b", "y = Div d c"]
    y = compute(cli, lines, {"x": mask}, {"w": ones, "c": 19, "b": 0.1})
    np.testing.assert_array_equal(y, (mask @ ones + F32(0.1) - F32(0.1)) / F32(19))


def test_a_window_of_zeros_gives_the_models_bias_after_folding(cli):
    b, s, t = noise(8, seed=1), noise(8, seed=2), noise(8, seed=3)
    x = noise(4, 32) * np.array([[0], [1], [0], [1]], F32)
    lines = ["p = MatMul x w", "a = Add p b", "q = Div a s", "y = Sub q t"]
    report = build(cli, lines, {"x": x}, {"w": noise(32, 8), "b": b, "s": s, "t": t})
    assert [task["name"] for task in report["tasks"]] == ["dense_bias"]
    np.testing.assert_array_equal(run(cli, {"x": x})[2], b / s - t)


@pytest.mark.parametrize("step", [1, 2**-8])
def test_an_added_constant_may_round_a_dense_layer(cli, step):
    lines = ["p = MatMul x w", "a = Add p magic", "y = Sub a magic"]
    y = compute(cli, lines, {"x": noise(4, 32)}, {"w": noise(32, 8, seed=1), "magic": 1.5 * 2**23 * step})
    np.testing.assert_array_equal(y, np.round(noise(4, 32) @ noise(32, 8, seed=1) / step) * step)


def test_a_tiny_factor_does_not_flush_its_weights(cli):
    x, s, w = np.array([[1e30, 0, 0]], F32), np.array([1e-44, 1, 1], F32), noise(3, 8)
    y = compute(cli, ["m = Mul x s", "y = MatMul m w"], {"x": x}, {"s": s, "w": w})
    np.testing.assert_array_equal(y, (x * s) @ w)


def test_a_batch_norm_keeps_its_bias_at_a_large_mean(cli):
    mean, bias = np.array([1000.1, -7e4], F32), np.array([0.01, -0.02], F32)
    weights = {"g": np.ones(2, F32), "b": bias, "m": mean, "v": np.zeros(2, F32)}
    y = compute(cli, ["y = BatchNormalization x g b m v"], {"x": mean[None]}, weights)
    np.testing.assert_array_equal(y[0], bias)


def test_a_quantised_count_takes_ties_to_even(cli):
    x = np.arange(400, dtype=F32)[:, None] * np.array([3, 4], F32)
    y = compute(
        cli, ["n = ReduceSum x axis", "y = QuantizeLinear n s"], {"x": x}, {"axis": np.array([1]), "s": 14}
    )
    np.testing.assert_array_equal(y[:, 0], np.round(np.arange(400) / 2))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_variance_does_not_drift(cli, threads):
    x = noise(1, 2, 700, 700) + 50
    weights = {"g": np.ones(2, F32), "b": np.zeros(2, F32)}
    y = compute(cli, ["y = InstanceNormalization x g b"], {"x": x}, weights, "--threads", threads)
    wide = x.astype(np.float64)
    centred = wide - wide.mean((2, 3), keepdims=True)
    np.testing.assert_allclose(y, centred / np.sqrt(centred.var((2, 3), keepdims=True) + 1e-5), atol=2e-5)


def test_a_long_mean_can_be_tuned(cli):
    (cli.folder / "mean.te").write_text(
        "input x: f32[3000000]\noutput y[i:1] = sum(k:3000000) x[k] * x[k] + 1.0\n"
    )
    cli.tune("mean.te", 8)
    assert cli.value("SELECT count(*) FROM trials WHERE status = 'ok'") > 0
    assert cli.failures() == []


HALF = (noise(4, 64) * 300).astype(np.float16)


MOVES = {
    "nothing": ["m = Identity s"],
    "transposes": ["r = Transpose s", "m = Transpose r"],
    "reshapes": ["r = Reshape s flat", "m = Reshape r shape"],
    "concatenation": [("r = Concat s x", {"axis": 0}), "m = Slice r zero four"],
}


@pytest.mark.parametrize("between", MOVES.values(), ids=MOVES)
def test_f16_stays_in_f32_between_nodes(cli, between):
    integers = {"flat": [-1], "shape": [4, 64], "zero": [0], "four": [4]}
    weights = {name: np.array(items, np.int64) for name, items in integers.items()}
    y = compute(cli, ["s = Mul x x", *between, "y = Sqrt m"], {"x": HALF}, weights)
    np.testing.assert_array_equal(y, np.abs(HALF))


def test_f16_rounds_at_a_cast_and_at_an_output(cli):
    lines = ["s = Mul x x", ("h = Cast s", {"to": TensorProto.FLOAT16}), "y = Sqrt h"]
    y = compute(cli, lines, {"x": HALF}, outputs=("y", "s"))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(np.load(cli.folder / "outputs/s.npy"), HALF * HALF)
        np.testing.assert_array_equal(y, np.sqrt(HALF * HALF))
