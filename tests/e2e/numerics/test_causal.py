"""Which masks let attention skip its hidden scores, and that the results stay."""

import numpy as np
import pytest
from onnx import TensorProto

from graphs import node, save, value, weight
from programs import assert_close
from tensor_tuned import Session

LOWEST = np.finfo(np.float32).min
WIDTH = 8


def attention(cli, hidden, is_padded):
    """With `is_padded`, a second mask of the same kind is added."""
    nodes = [
        node("shape = Shape q"),
        node("length = Gather shape zero"),
        node("columns = Range zero length one"),
        node("rows = Unsqueeze columns second"),
        node("seen = LessOrEqual columns rows"),
        node("mask = Where seen none hidden"),
        node("keys = Transpose k"),
        node("products = MatMul q keys"),
        node("causal = Add products mask"),
        node("padding = Where is_word none hidden"),
        node("scores = Add causal padding" if is_padded else "scores = Identity causal"),
        node("weights = Softmax scores"),
        node("y = MatMul weights v"),
    ]
    inputs = [*(value(name, ["n", WIDTH]) for name in "qkv"), value("is_word", ["n"], TensorProto.BOOL)]
    numbers = [weight(name, number, np.int64) for name, number in [("zero", 0), ("one", 1), ("second", [1])]]
    return save(cli, *nodes, inputs=inputs, weights=[*numbers, weight("none", 0), weight("hidden", hidden)])


def skips(cli, model):
    tasks = cli.json("tuned", "tasks", model)
    texts = [cli.call("tuned", "tasks", model, "--show", n).stdout for n in range(len(tasks))]
    return sum(text.count("select(r0 <= ") for text in texts) == 3


@pytest.mark.parametrize(
    ("hidden", "is_padded", "expected"),
    # A query that sees only padding weighs all keys of a finite mask alike, the later ones too.
    [(-np.inf, True, True), (LOWEST, True, False), (-10000, False, False)],
)
def test_only_a_mask_that_certainly_hides_is_skipped(cli, hidden, is_padded, expected):
    assert skips(cli, attention(cli, hidden, is_padded)) == expected


def test_a_later_value_does_not_reach_earlier_queries(cli):
    model = attention(cli, LOWEST, is_padded=False)
    assert skips(cli, model)
    cli.apply(model, "--threads", 2)
    session = Session(cli.folder / "model.so", threads=2)

    for length in 1, 7, 150:
        q, k, v = np.random.default_rng(length).normal(size=(3, length, WIDTH)).astype(np.float32)
        powers = np.tril(np.exp(q.astype(np.float64) @ k.T))
        feed = {"q": q, "k": k, "v": v, "is_word": np.ones(length, bool)}
        [y] = session.run(None, feed)
        assert_close(y, powers / powers.sum(1, keepdims=True) @ v)

        v[-1] = np.nan
        [poisoned] = session.run(None, feed)
        np.testing.assert_array_equal(poisoned[:-1], y[:-1])
        assert np.isnan(poisoned[-1]).all()
