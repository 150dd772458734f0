"""An operator whose attributes are graphs."""

import numpy as np
from onnx import helper

from graphs import computes, is_refused, node, save, value, weight

RANDOM = np.random.default_rng(0)
Q, K, BIAS = (RANDOM.standard_normal(shape, np.float32) for shape in [(1, 4, 3, 4), (1, 2, 5, 4), (4, 1, 5)])


def modifier(*lines, inputs="s"):
    return helper.make_graph([node(line) for line in lines], "mod", list(map(value, inputs)), [value("t")])


def attention(cli, **modifiers):
    nodes = [node("bias = Neg b"), node("y = ai.onnx.preview.FlexAttention q k k", **modifiers)]
    inputs = [value("q", [1, 4, "queries", 4]), value("k", K.shape), value("b", BIAS.shape)]
    return save(cli, *nodes, inputs=inputs, weights=[weight("first", [0], int)])


def test_modifiers_see_each_query_head_and_the_graph_around(cli):
    keys = K.repeat(2, 1)
    powers = np.exp(np.tanh(Q @ keys.swapaxes(2, 3) / 2) - BIAS)
    expected = np.sqrt(powers / powers.sum(3, keepdims=True)) @ keys
    model = attention(
        cli, score_mod=modifier("u = Tanh s", "t = Add u bias"), prob_mod=modifier("t = Sqrt s")
    )
    computes(cli, model, {"y": expected}, inputs={"q": Q, "k": K, "b": BIAS})


def test_bad_modifiers_are_refused(cli):
    is_refused(
        cli, attention(cli, score_mod=modifier("t = Add s r", inputs="sr")), "has 2 inputs, and must have 1"
    )
    is_refused(
        cli, attention(cli, prob_mod=modifier("t = Squeeze s first")), "must keep the type and the shape"
    )
    is_refused(cli, attention(cli, score_mod=modifier("t = IsNaN s")), "must keep the type and the shape")
    is_refused(cli, attention(cli, score_mod=modifier("t = Frobnicate s")), "Frobnicate")
