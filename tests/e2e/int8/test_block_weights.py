"""Weights of 2 to 16 bits: their results, and that they stay narrow and are stored once."""

import numpy as np
import pytest
from onnx import TensorProto

from blocks import BlockMatrix, rounded, small_integers
from graphs import branch, is_refused, node, save, value, weight
from programs import assert_close
from tensor_tuned import Error, Session

TERMS = 96
ROWS = value("x", ["rows", TERMS])
IDS = value("ids", ["count"], TensorProto.INT64)


def rows_of(count, terms=TERMS):
    """With a block of zeros, and one that is far larger than its neighbours."""
    rows = np.random.default_rng(count).normal(size=(count, terms)).astype(np.float32)
    rows[0, :32] = 0
    rows[-1, 32:64] *= 50
    return rows


def build(cli, model, *options):
    """The session, and the bytes of its weights."""
    report = cli.json("apply-best", model, "-o", "model.so", *options)
    return Session(cli.folder / "model.so", threads=2), report["weight_bytes"]


def test_products_give_their_definition(cli):
    matrices = [
        (BlockMatrix(40, TERMS, "a"), 4),
        (BlockMatrix(17, TERMS, "b", bits=8, block=64, has_zeros=True, scale_type=np.float32), 4),
        (BlockMatrix(1, TERMS, "c", bits=2, block=16, has_zeros=True), 0),
    ]
    nodes = [matrix.product(f"{matrix.name}_y", "x", accuracy_level=level) for matrix, level in matrices]
    weights = [tensor for matrix, _ in matrices for tensor in matrix.packed()]
    outputs = [product.output[0] for product in nodes]
    session, _ = build(cli, save(cli, *nodes, inputs=[ROWS], outputs=outputs, weights=weights))

    for x in rows_of(1), rows_of(23):
        for y, (matrix, level) in zip(session.run(None, {"x": x}), matrices, strict=True):
            assert_close(y, (rounded(x, matrix.block) if level == 4 else x) @ matrix.values.T)

    x = rows_of(3)
    x[1, 5] = np.inf
    y = session.run(None, {"x": x})[0]
    assert np.isnan(y[1]).all()
    assert np.isfinite(y[::2]).all()


@pytest.mark.parametrize(("bits", "signed", "precision"), [(4, True, "int8"), (2, False, "f32")])
def test_dequantised_weights_stay_packed(cli, bits, signed, precision):
    matrix = BlockMatrix(512, TERMS, bits=bits, has_zeros=not signed)
    x = rows_of(5)
    nodes = [matrix.dequantiser("wide"), node("y = MatMul x wide")]
    model = save(cli, *nodes, inputs=[value("x", x.shape)], weights=matrix.unpacked(signed), opset=25)
    session, weight_bytes = build(cli, model, "--precision", precision)

    assert weight_bytes < matrix.values.size * (bits + 1) / 8
    assert_close(
        session.run(None, {"x": x})[0], (rounded(x, 32) if precision == "int8" else x) @ matrix.values.T
    )
    cli.call("tuned", "verify", "model.so", model)


def tied_blocks():
    matrix = BlockMatrix(1000, TERMS)
    return [matrix.lookup("found", "ids"), matrix.product("y", "x")], matrix.packed(), matrix.values, 4.5


def tied_halves():
    """An exporter has stored the table a second time, transposed."""
    table = np.random.default_rng(0).normal(size=(1000, TERMS)).astype(np.float16)
    nodes = [
        node("half = Gather table ids"),
        node("found = Cast half", to=TensorProto.FLOAT),
        node("wide = Cast layer", to=TensorProto.FLOAT),
        node("y = MatMul x wide"),
    ]
    weights = [weight("table", table, np.float16), weight("layer", table.T, np.float16)]
    return nodes, weights, table.astype(np.float64), 16


@pytest.mark.parametrize("make", [tied_blocks, tied_halves])
def test_tied_embeddings_are_stored_once(cli, make):
    nodes, weights, table, bits = make()
    session, weight_bytes = build(
        cli, save(cli, *nodes, inputs=[ROWS, IDS], outputs=["found", "y"], weights=weights)
    )
    assert weight_bytes < 1.05 * table.size * bits / 8

    x, ids = rows_of(14), np.array([0, 999, 17, -1, -1000])
    found, y = session.run(None, {"x": x, "ids": ids})
    np.testing.assert_array_equal(found, table[ids].astype(np.float32))
    assert_close(y, x @ table.T)

    for wrong in 1000, -1001:  # the first is within the last panel
        with pytest.raises(Error, match="out of range"):
            session.run(None, {"x": x, "ids": np.array([wrong])})


def test_layers_and_branches_share_their_weights(cli):
    """One matrix is dequantised outside the branches, after an Identity, and a product inside has it too."""
    matrix = BlockMatrix(512, TERMS)
    nodes = [
        node("copy = Identity small"),
        node("wide = DequantizeLinear copy small_scales", axis=0, block_size=32),
        matrix.product("z", "x"),
        node(
            "y = If c",
            then_branch=branch("a", node("a = MatMul x wide")),
            else_branch=branch("b", matrix.product("p", "x"), node("b = Neg p")),
        ),
    ]
    weights = [*matrix.packed(), *BlockMatrix(512, TERMS, "small").unpacked(signed=True)]
    inputs = [value("x", [1, TERMS]), value("c", [], TensorProto.BOOL)]
    session, weight_bytes = build(
        cli, save(cli, *nodes, inputs=inputs, outputs="yz", weights=weights, opset=21)
    )
    assert weight_bytes < matrix.values.size * 5 / 8

    x = rows_of(1)
    for c, sign in (True, 1), (False, -1):
        y, z = session.run(None, {"x": x, "c": np.array(c)})
        assert_close(z, x @ matrix.values.T)
        assert_close(y, sign * z)


def test_terms_in_any_order_of_blocks_stay_packed(cli):
    matrix = BlockMatrix(512, TERMS)
    groups = np.random.default_rng(0).permutation(np.arange(TERMS) // 32)
    product = matrix.product("y", "x")
    product.input.extend(["", "groups"])
    weights = [*matrix.packed(), weight("groups", groups, np.int32)]
    x = rows_of(3)
    session, weight_bytes = build(cli, save(cli, product, inputs=[value("x", x.shape)], weights=weights))

    assert weight_bytes < matrix.values.size * 5 / 8
    assert_close(session.run(None, {"x": x})[0], x @ ((matrix.integers - 8) * matrix.scales[:, groups]).T)


def test_a_transposed_column_is_looked_up(cli):
    integers = np.arange(-8, 8)[:, None]
    nodes = [
        node("wide = DequantizeLinear w scale"),
        node("row = Transpose wide"),
        node("y = Gather row ids", axis=1),
    ]
    weights = [small_integers("w", integers, 4, signed=True), weight("scale", 0.5)]
    session, _ = build(cli, save(cli, *nodes, inputs=[IDS], weights=weights, opset=21))
    np.testing.assert_array_equal(session.run(None, {"ids": np.array([3, 15])})[0], [[-2.5, 3.5]])


def test_quantising_to_four_bits_saturates(cli):
    nodes = [node("q = QuantizeLinear x scale zero"), node("y = DequantizeLinear q scale zero")]
    weights = [weight("scale", 0.25), small_integers("zero", np.array(1), 4, signed=True)]
    session, _ = build(cli, save(cli, *nodes, inputs=[value("x", [4])], weights=weights, opset=21))
    [y] = session.run(None, {"x": np.array([-9, -0.5, 1.4, 9], np.float32)})
    np.testing.assert_array_equal(y, [-2.25, -0.5, 1.5, 1.5])


@pytest.mark.parametrize("line", ["y = Add w w", "y = QuantizeLinear x scale zero"])
def test_small_integers_can_only_be_dequantised(cli, line):
    weights = [
        weight("scale", 1),
        *(small_integers(name, np.array(1), 4, signed=True) for name in ("w", "zero")),
    ]
    is_refused(cli, save(cli, node(line), weights=weights, opset=21), "has 4 bits", "can only be dequantised")


def test_precision_int8_needs_weights_in_blocks(cli):
    model = save(cli, node("y = MatMul x w"), inputs=[ROWS], weights=[weight("w", np.ones((TERMS, 8)))])
    is_refused(cli, model, "weights in blocks", "tuned quantize", options=["--precision", "int8"])
