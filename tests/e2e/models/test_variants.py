"""Several sets of shapes in one library."""

import ctypes

import numpy as np
import onnx
import pytest

from graphs import node, save, value, weight
from network import Network
from programs import assert_close
from tensor_tuned import Session

WIDTHS = [20, 9, 41]
OPTIONS = ["--shape", "x=1x16x6x20", "--variant", "x=1x16x6x9", "--variant", "batch=1,width=41"]


def recogniser(width):
    """The same weights at every width."""
    net = Network()
    net.input("x", [1, 16, 6, width], ["batch", 16, 6, "width"])
    net.random = np.random.default_rng(2)
    features = net.relu(net.conv(net.relu(net.conv("x", 64, 3)), 64, 3))
    net.output(features, "features")
    net.output(net.dense(net.global_average(features), 10), "logits")
    return net


@pytest.fixture
def model(cli):
    recogniser(1).save(cli.folder / "net.onnx")
    return "net.onnx"


def test_each_variant_is_right_and_they_share_their_weights(cli, model):
    alone = cli.json("apply-best", model, "-o", "alone.so", "--shape", "x=1x16x6x20")
    together = cli.json("apply-best", model, "-o", "model.so", *OPTIONS)
    assert together["weight_bytes"] < 1.5 * alone["weight_bytes"]
    assert 'variant 2\n *   input 0: "x", f32[1, 16, 6, 41]' in (cli.folder / "model.h").read_text()
    for width in WIDTHS:
        net = recogniser(width)
        cli.check(net.inputs, net.outputs)
    assert [row["variant"] for row in cli.json("tuned", "verify", "model.so", model)] == [0, 1, 2]
    assert cli.json("tuned", "bench", "model.so", "--select", 2, "--runs", 1)["variant"] == 2
    wrong = cli.bind("--input", recogniser(7).inputs)
    saying = ["fit no variant", "variant 2", "[1, 16, 6, 41]"]
    cli.refuses("tuned", "run", "model.so", *wrong, "--output-dir", "out", saying=saying)


def test_a_session_changes_variant_between_runs(cli, model):
    cli.apply(model, *OPTIONS)
    library = ctypes.CDLL(str(cli.folder / "model.so"))
    assert library.model_variant_count() == len(WIDTHS)
    library.model_create.restype = ctypes.c_void_p
    library.model_strerror.restype = ctypes.c_char_p
    raw = ctypes.c_void_p(library.model_create(1))
    assert b"no such variant" in library.model_strerror(library.model_select_variant(raw, len(WIDTHS)))
    library.model_destroy(raw)
    with Session(cli.folder / "model.so", 2) as session:
        for variant in [2, 0, 1, 2]:
            net = recogniser(WIDTHS[variant])
            for actual, expected in zip(session.run(None, net.inputs), net.outputs.values(), strict=True):
                assert_close(actual, expected)


def test_bindings_that_leave_sizes_open_are_only_shared(cli, model):
    cli.apply(model, "--dim", "batch=1", "--variant", "width=9", "--variant", "width=41")
    header = (cli.folder / "model.h").read_text()
    assert 'variant 0\n *   input 0: "x", f32[1, 16, 6, 9]' in header
    assert "variant 2" not in header


def test_an_input_of_any_rank_may_be_a_scalar(cli):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Neg", ["x"], ["y"])], "negate", [x], [y])
    onnx.save(onnx.helper.make_model(graph), cli.folder / "net.onnx")
    cli.apply("net.onnx", "--variant", "x=2x3", "--variant", "x=scalar")
    assert [row["variant"] for row in cli.json("tuned", "verify", "model.so", "net.onnx")] == [0, 1]


def test_one_job_tunes_all_variants_and_starts_from_the_schedules_that_share_weights(cli, model):
    options = [*OPTIONS[:4], "--threads", 1]
    tasks = cli.json("tuned", "tasks", model, *options)
    assert [task["weight"] for task in tasks if task["name"] == "dense_bias"] == [2]
    cli.apply(model, *options)
    untuned = (cli.folder / "model.so").read_bytes()

    cli.tune(model, len(tasks), *options)
    assert cli.apply(model, *options, "--require-tuned") == {"exact"}
    assert (cli.folder / "model.so").read_bytes() == untuned
    net = recogniser(9)
    cli.check(net.inputs, net.outputs)


def save_decoder(cli):
    """A gated layer between an embedding and its tied product. Returns its bytes, with the table twice."""
    random = np.random.default_rng(0)
    shapes = {"table": (400, 128), "gate": (128, 320), "up": (128, 320), "down": (320, 128)}
    weights = [weight(name, random.standard_normal(shape) / 8) for name, shape in shapes.items()]
    lines = ["e = Gather table ids", "g = MatMul e gate", "u = MatMul e up", "s = Sigmoid g", "h = Mul s u"]
    lines += ["d = MatMul h down", "r = Add d e", "t = Transpose table", "y = MatMul r t"]
    save(cli, *map(node, lines), inputs=[value("ids", [1, "n"], onnx.TensorProto.INT64)], weights=weights)
    return 4 * 128 * (2 * 400 + 3 * 320)


@pytest.mark.parametrize(("lengths", "trials"), [((24, 1), 0), ((1, 24), 0), ((24, 1), 20)])
def test_a_prompt_and_a_step_keep_one_copy_of_the_weights(cli, lengths, trials):
    weight_bytes = save_decoder(cli)
    options = [word for length in lengths for word in ("--variant", f"n={length}")]
    if trials:
        cli.tune("m.onnx", trials, *options)
    # Tiles pad the weights a little, and a second copy of the smallest matrix would add 18%.
    assert cli.json("apply-best", "m.onnx", "-o", "model.so", *options)["weight_bytes"] < 1.17 * weight_bytes
    assert len(cli.json("tuned", "verify", "model.so", "m.onnx", "--tolerance", 1e-4)) == 2


@pytest.mark.parametrize(
    ("variant", "status", "saying"),
    [
        ("width", 2, "cannot understand --variant width"),
        ("width=3,", 2, "cannot understand --variant width=3,"),
        ("width=3,height", 2, "cannot understand"),
        ("height=3,batch=1", 1, 'variant 1: --dim names "height"'),
        ("x=1x17x6x9", 1, "variant 1"),
    ],
)
def test_bad_variants(cli, model, variant, status, saying):
    options = ["--shape", "x=1x16x6x20", "--variant", variant]
    cli.refuses("apply-best", model, "-o", "model.so", *options, status=status, saying=[saying])
