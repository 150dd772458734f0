"""tuned quantize --bits. The files are decoded here, from ONNX Runtime's definition of their operators."""

import json
import pickle
import resource

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from graphs import branch, function, node, save, value, weight
from programs import python_with_onnx_runtime
from quantiser import COMMAND, configure, fails, fill, noise

FOUR_BITS = (*COMMAND[:-1], "--bits", 4)
RUN_IN_ONNX_RUNTIME = """
import pickle, onnxruntime
runs = pickle.load(open("runs.pickle", "rb"))
runs = [onnxruntime.InferenceSession(path).run(None, feed) for path, feed in runs]
pickle.dump([[output.tolist() for output in outputs] for outputs in runs], open("runs.pickle", "wb"))
"""


def in_onnx_runtime(cli, *runs):
    (cli.folder / "runs.pickle").write_bytes(pickle.dumps(runs))
    cli.call(python_with_onnx_runtime(), "-c", RUN_IN_ONNX_RUNTIME)
    return [list(map(np.array, run)) for run in pickle.loads((cli.folder / "runs.pickle").read_bytes())]


def error_of(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def product(cli, rows):
    inputs = [value("x", ["n", rows.shape[1]])]
    save(cli, node("y = MatMul x w", name="fc"), inputs=inputs, weights=[weight("w", rows.T)])


def written(cli):
    return onnx.load(str(cli.folder / "q.onnx"))


def decode(cli):
    """The only layer's attributes, its weights as [row, block, place], and its scales."""
    graph = written(cli).graph
    [layer] = graph.node
    settings = {attribute.name: attribute.i for attribute in layer.attribute}
    codes, scales = map(numpy_helper.to_array, graph.initializer)
    if settings["bits"] == 4:
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(*scales.shape, -1)
    return settings, (codes - 2.0 ** (settings["bits"] - 1)) * scales[..., None].astype(float), scales


def round_plainly(blocks, bits):
    half = 2 ** (bits - 1)
    extremes = np.take_along_axis(blocks, np.abs(blocks).argmax(-1)[..., None], -1)
    scales = (extremes / -half).astype(np.float16).astype(float)
    return np.clip(np.rint(blocks / np.where(scales == 0, 1, scales)), -half, half - 1) * scales


@pytest.mark.parametrize(("bits", "size", "length"), [(4, 32, 128), (4, 16, 71), (8, 32, 100), (4, 256, 256)])
def test_no_block_is_worse_than_after_plain_rounding(cli, bits, size, length):
    rows = np.random.default_rng(1).standard_t(4, (37, length)).astype(np.float32)
    rows[0], rows[1, :size], rows[2], rows[3] = 0, 0, np.abs(rows[2]), 0.3
    product(cli, rows)
    report = cli.json(*COMMAND[:-1], "--bits", bits, "--block-size", size)
    settings, actual, scales = decode(cli)
    assert settings == {"K": length, "N": 37, "bits": bits, "block_size": size}
    assert np.array_equal(scales, scales.astype(np.float16))

    blocks = np.pad(rows, [(0, 0), (0, -length % size)]).reshape(actual.shape).astype(float)
    plain = round_plainly(blocks, bits)
    assert np.all(
        np.linalg.norm(actual - blocks, axis=-1) <= np.linalg.norm(plain - blocks, axis=-1) * 1.0001
    )
    assert report["weight_error"] == pytest.approx(error_of(actual, blocks), 1e-4)
    assert report["plain_weight_error"] == pytest.approx(error_of(plain, blocks), 1e-4)
    assert report["weight_error"] < 0.99 * report["plain_weight_error"]
    assert (report["error"], report["bytes_after"]) == (None, (cli.folder / "q.onnx").stat().st_size)


def test_rows_beyond_the_range_of_f16_keep_their_accuracy(cli):
    rows = noise(16, 64) * np.float32([1e-38, 1e-25, 1e-7, 1e-3, 1, 1e4, 1e7, 1e37] * 2)[:, None]
    rows[4, :32] *= 1e-12
    product(cli, rows)
    cli.call(*FOUR_BITS)
    _, actual, scales = decode(cli)
    assert max(map(error_of, actual.reshape(rows.shape), rows.astype(float))) < 0.11
    assert np.array_equal(scales[3:6], scales[3:6].astype(np.float16))


def test_columns_with_large_gains_get_smaller_errors(cli):
    rows, gains = noise(256, 32), [30] + [1] * 31
    errors = []
    for first in ["h = Relu x", "h = LayerNormalization x g", "h = Mul g x"]:
        weights = [weight("w", rows.T), weight("g", gains)]
        save(cli, node(first), node("y = MatMul h w"), inputs=[value("x", [1, 32])], weights=weights)
        cli.call(*FOUR_BITS)
        codes, scales = map(numpy_helper.to_array, written(cli).graph.initializer[-2:])
        errors.append(error_of(((codes[:, 0, 0] & 15) - 8.0) * scales[:, 0], rows[:, 0]))
    assert errors[1] == errors[2] < 0.95 * errors[0]


def decoder(cli, width, kind=np.float32, head=("y = MatMul e t",), name="m.onnx"):
    """The table is stored as `w`, and transposed as `t`."""
    table = noise(50, width)
    save(
        cli,
        node("e = Gather w ids", name="embed"),
        *(node(line) for line in head),
        inputs=[value("ids", [1, "n"], TensorProto.INT64)],
        outputs=[value("y", None, weight("", 0, kind).data_type)],
        weights=[weight("w", table, kind), weight("t", table.T, kind)],
        name=name,
    )


def every_form(cli):
    """A layer of each form, each with an output of its own."""
    a, b, c, d, e, f = noise(6, 40, 40)
    halves = helper.make_tensor(
        "bf", TensorProto.BFLOAT16, [40, 40], (e.view("<u4") >> 16).astype("<u2").tobytes(), True
    )
    inner = branch("t", node("t = MatMul x local"))
    inner.initializer.append(weight("local", f))
    nodes = [
        node("gemm = Gemm x a bias", transB=1),
        node("k = Constant", value=weight("", b)),
        node("kt = Transpose k", perm=[1, 0]),
        node("constant = MatMul x kt"),
        node("wide = Cast half", to=TensorProto.FLOAT),
        node("cast = MatMul x wide"),
        node("listed = MatMul x numbers"),
        node("widened = Cast bf", to=TensorProto.FLOAT),
        node("brain = MatMul x widened"),
        node("branched = If yes", then_branch=inner, else_branch=branch("e", node("e = MatMul x a"))),
        node("also_float = ReduceMax a", axes=[0]),
        node("called = local.F x"),
    ]
    body = [node("m = Constant", value=weight("", noise(8, 1, 40))), node("r = Add p m")]
    numbers = helper.make_tensor("numbers", TensorProto.FLOAT, d.shape, d.ravel())
    save(
        cli,
        *nodes,
        inputs=[value("x", [3, 40]), value("yes", [], TensorProto.BOOL), value("numbers", d.shape)],
        outputs=["gemm", "constant", "cast", "listed", "brain", "branched", "also_float", "called"],
        weights=[weight("a", a), weight("bias", noise(40)), weight("half", c, np.float16), numbers, halves],
        functions=[function("r = F p", *body)],
    )


def test_onnx_runtime_runs_every_form(cli):
    every_form(cli)
    report = cli.json(*FOUR_BITS)
    assert [layer["bits"] for layer in report["layers"]] == [4] * 7
    assert [each.name for each in written(cli).graph.input] == ["x", "yes"]
    assert {each.name for each in written(cli).graph.initializer if each.name[0] != "q"} == {"a", "bias"}
    (cli.folder / "sub").mkdir()
    cli.call(*COMMAND[:3], "sub/q8.onnx", "--bits", 8, "--activations", "int8", "--external-data")
    feeds = [{"x": noise(3, 40), "yes": np.array(yes)} for yes in (True, False)]
    cases = [("m.onnx", "q.onnx", feed, 0.12) for feed in feeds] + [
        ("m.onnx", "sub/q8.onnx", feeds[0], 0.015)
    ]

    for width, kind, bits in [
        (64, np.float32, 4),
        (41, np.float32, 4),
        (41, np.float16, 8),
        (64, np.float16, 4),
    ]:
        name = f"{len(cases)}.onnx"
        decoder(cli, width, kind, name=name)
        cli.call("tuned", "quantize", name, f"q{name}", "--bits", bits)
        cases.append((name, f"q{name}", {"ids": np.array([[0, 49, -2, 7]])}, {4: 0.15, 8: 0.015}[bits]))

    results = in_onnx_runtime(cli, *((path, feed) for *paths, feed, _ in cases for path in paths))
    for (*_, limit), expected, actual in zip(cases, results[::2], results[1::2], strict=True):
        assert 0 < max(map(error_of, actual, expected)) < limit


def test_bf16_layers_compute_in_f32(cli):
    rows = (noise(32, 32).view("<u4") >> 16).astype("<u2")
    stored = helper.make_tensor("w", TensorProto.BFLOAT16, rows.shape, rows.tobytes(), True)
    casts = node("h = Cast x", to=TensorProto.BFLOAT16), node("y = Cast p", to=TensorProto.FLOAT)
    save(cli, *casts, node("p = MatMul h w"), inputs=[value("x", [2, 32])], weights=[stored])
    cli.call(*FOUR_BITS)
    [[actual]] = in_onnx_runtime(cli, ("q.onnx", {"x": noise(2, 32)}))
    assert error_of(actual, noise(2, 32) @ noise(32, 32)) < 0.12


@pytest.mark.parametrize(
    "head", [["y = MatMul e t"], ["u = Transpose w", "y = MatMul e u"], ["u = Identity t", "y = Gemm e u"]]
)
def test_tied_weights_are_stored_once(cli, head):
    decoder(cli, 64, head=head)
    report = cli.json(*FOUR_BITS)
    assert [layer["shared_with"] for layer in report["layers"]] == [None, "embed"]
    assert [list(each.dims) for each in written(cli).graph.initializer] == [[50, 2, 16], [50, 2], [2]]


def test_weights_that_differ_in_one_value_are_not_tied(cli):
    a, b = noise(100, 32), noise(100, 32)
    b[99, 5] += 1
    nodes = node("y = Gemm x a", transB=1), node("z = MatMul x b")
    save(cli, *nodes, outputs="yz", weights=[weight("a", a), weight("b", b.T)])
    assert [layer["shared_with"] for layer in cli.json(*FOUR_BITS)["layers"]] == [None, None]


def test_layers_that_stay_in_float_say_why(cli):
    broken, angles = noise(32, 32), np.arange(128)[:, None] * 1e4 ** -np.linspace(0, 1, 32)
    broken[31, 31] = np.inf
    shapes = {"w": (32, 64), "narrow": (512, 8), "stack": (2, 32, 32), "empty": (0, 32)}
    weights = [weight(name, noise(*shape)) for name, shape in shapes.items()]
    weights += [weight("broken", broken), weight("cos", np.cos(angles)), weight("wide", broken, np.float64)]
    cases = [
        (node("a = MatMul x narrow"), "too small"),
        (node("b = MatMul x empty"), "too small"),
        (node("c = MatMul x stack"), "not one matrix"),
        (node("d = MatMul x broken"), "not all finite"),
        (node("e = MatMul w x"), "first operand"),
        (node("f = Gemm x w", alpha=2.0), "alpha"),
        (node("g = Gather w x", axis=1), "columns"),
        (node("h = Gather cos x"), "positions"),
        (node("i = Conv x stack"), "only MatMul"),
        (node("j = MatMul x wide"), "f64"),
    ]
    nodes = [each for each, _ in cases]
    save(cli, *nodes, outputs="abcdefghij", weights=weights)
    fails(cli, "every layer stays in float", "and 5 more", command=FOUR_BITS)

    save(cli, *nodes, node("k = MatMul x w"), outputs="abcdefghijk", weights=weights)
    *left, last = cli.json(*FOUR_BITS)["layers"]
    assert all(why in layer["reason"] for layer, (_, why) in zip(left, cases, strict=True))
    assert (last["bits"], list(written(cli).graph.node[:-1])) == (4, nodes)


def test_the_config_keeps_layers_and_options_overrule_it(cli):
    nodes = node("a = MatMul x u", name="first"), node("b = MatMul a v"), node("y = MatMul b w")
    save(
        cli, *nodes, weights=[weight(name, each) for name, each in zip("uvw", noise(3, 64, 64), strict=True)]
    )
    config = {"bits": 4, "block_size": 16, "activations": "int8"}
    config |= {"skip_quant_op_names": ["first"], "eight_bit_op_names": ["b"]}
    (cli.folder / "config.json").write_text(json.dumps(config))
    assert "2 of 3 layers in blocks of 64" in cli.call(*COMMAND, "--block-size", 64).stdout
    settings = [{each.name: each.i for each in layer.attribute} for layer in written(cli).graph.node]
    shared = {"K": 64, "N": 64, "block_size": 64, "accuracy_level": 4}
    assert settings == [{}, shared | {"bits": 8}, shared | {"bits": 4}]

    again = cli.json("tuned", "quantize", "q.onnx", "all.onnx", "--bits", 4)
    assert ([layer["name"] for layer in again["layers"]], len(again["notes"])) == (["first"], 1)
    fails(cli, "quantised already", command=("tuned", "quantize", "all.onnx", "more.onnx", "--bits", 4))


def test_settings_that_cannot_be_followed(cli):
    product(cli, noise(32, 32))
    for config, saying in [
        ({"bits": 3}, "4 or 8"),
        ({"bits": 4, "block_size": 48}, "16, 32"),
        ({"bits": 4, "error_budget": 0.1}, '"error_budget" is for calibrating'),
        ({"bits": 4, "eight_bit_op_names": ["typo"]}, '"typo"'),
        ({"block_size": 32}, 'needs "bits"'),
    ]:
        configure(cli, **config)
        fails(cli, saying)
    for options in [
        ("--bits", 5),
        ("--bits", 4, "--block-size", 8),
        ("--bits", 4, "--activations", "f16"),
        (),
    ]:
        cli.call(*COMMAND[:-1], *options, status=2)


def test_external_data_is_read_and_never_replaced(cli):
    every_form(cli)
    cli.call(*FOUR_BITS)
    expected, model = written(cli), onnx.load(str(cli.folder / "m.onnx"))
    with (cli.folder / "in.onnx.data").open("wb") as data:
        data.write(b"odd")
        inner = next(each.g for each in model.graph.node[9].attribute if each.name == "then_branch")
        constants = [model.graph.node[1].attribute[0].t, model.functions[0].node[0].attribute[0].t]
        for tensor in [*model.graph.initializer[:3], *inner.initializer, *constants]:
            onnx.external_data_helper.set_external_data(
                tensor, "in.onnx.data", data.tell(), len(tensor.raw_data)
            )
            data.write(tensor.raw_data)
            tensor.ClearField("raw_data")
    (cli.folder / "m.onnx").write_bytes(model.SerializeToString())
    cli.call(*FOUR_BITS)
    assert written(cli) == expected
    assert "q.onnx.data" not in cli.names()

    for output in ["in.onnx", "in.onnx.data"]:
        command = (*COMMAND[:3], output, "--bits", 4, "--external-data", "--force")
        fails(cli, "would destroy the weights of m.onnx", command=command)
    (cli.folder / "in.onnx.data").write_bytes(b"cut")
    fails(cli, "truncated", command=FOUR_BITS)


def test_both_files_are_written_or_neither(cli):
    product(cli, noise(256, 256))
    command = (*FOUR_BITS, "--external-data")
    (cli.folder / "q.onnx.data").write_text("mine")
    fails(cli, "q.onnx.data: writing it would destroy", command=command)
    cli.call(*command, "--force")
    report = cli.json(*command)
    assert report["external_data"] == "q.onnx.data"
    assert report["bytes_after"] == sum(path.stat().st_size for path in cli.folder.glob("q.*"))

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    cli.refuses(*command, saying=["q.onnx: cannot write it"], preexec_fn=limit_files)


def test_samples_give_the_error_of_the_outputs(cli):
    rows, samples = noise(24, 64), noise(3, 5, 64) + 1
    product(cli, rows)
    fill(cli, samples)
    configure(cli, bits=4)
    report = cli.json(*COMMAND)
    expected, actual = samples @ rows.T, samples @ decode(cli)[1].reshape(rows.shape).T
    assert (report["samples"], report["notes"]) == (3, [])
    assert report["error"] == pytest.approx(error_of(actual, expected), 1e-3)
    assert report["same_top"] == pytest.approx(np.mean(actual.argmax(-1) == expected.argmax(-1)))
