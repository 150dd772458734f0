"""Models that are quantised already."""

import re

import numpy as np
import onnx
import pytest

import qdq
from graphs import is_refused, node, save, value, weight
from network import windows

KINDS = {np.uint8: onnx.TensorProto.UINT8, np.int8: onnx.TensorProto.INT8}
FORMS = {
    "unsigned": {},
    "signed": {"data": np.int8},
    "per_tensor": {"per_channel": False, "weights": np.uint8, "weight_zero": 128},
    "weight_zeros": {"weight_zero": -7},
}


def outputs_of(cli, inputs, *options):
    cli.apply("m.onnx", *options)
    cli.call("tuned", "run", "model.so", *cli.bind("--input", inputs), "--output-dir", "out")
    return {path.stem: np.load(path) for path in cli.folder.glob("out/*.npy")}


def task_texts(cli, model="m.onnx"):
    count = len(cli.json("tuned", "tasks", model))
    return [cli.call("tuned", "tasks", model, "--show", number).stdout for number in range(count)]


def keys(cli, net):
    net.save(cli.folder / "m.onnx")
    return [task["key"] for task in cli.json("tuned", "tasks", "m.onnx")]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [qdq.convolutional, qdq.attention])
def test_pairs_give_exactly_their_definition(cli, make, form):
    net = make(**FORMS[form])
    net.save(cli.folder / "m.onnx")
    np.testing.assert_array_equal(outputs_of(cli, net.inputs)["logits"], net.outputs["logits"])


@pytest.mark.parametrize("make", [qdq.convolutional, qdq.attention])
def test_products_are_of_integers_and_no_float_passes_between_kernels(cli, make):
    make(data=np.int8).save(cli.folder / "m.onnx")
    text = "".join(task_texts(cli))
    products = re.findall(r"= sum\(.*?\) (.*[)\]] \* .*\[.*)", text)
    assert len(products) >= 3
    assert all(product.startswith("i32(") for product in products)
    assert len(re.findall(r"^input \w+: f32", text, re.MULTILINE)) == 1


def test_tasks_depend_on_no_scale_and_no_sign(cli):
    rescaled = qdq.convolutional()
    for tensor in rescaled.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(weight(tensor.name, onnx.numpy_helper.to_array(tensor) * 1.3))
    assert keys(cli, qdq.convolutional()) == keys(cli, qdq.convolutional(data=np.int8)) == keys(cli, rescaled)


def test_tuning_finds_no_wrong_result_and_verify_goes_kernel_by_kernel(cli):
    net = qdq.convolutional(data=np.int8)
    net.save(cli.folder / "m.onnx")
    cli.tune("m.onnx", 48, "--threads", 2)
    assert cli.failures() == []
    np.testing.assert_array_equal(
        outputs_of(cli, net.inputs, "--require-tuned")["logits"], net.outputs["logits"]
    )
    [report] = cli.json("tuned", "verify", "model.so", "m.onnx", *cli.bind("--input", net.inputs))
    assert (report["inner_error"], report["outputs"][0]["error"]) == (0, 0)
    assert report["inner_tensors"] >= 3

    # The evaluator goes on from the library's tensors, so only the first layer can show this.
    first = next(tensor for tensor in net.graph.initializer if len(tensor.dims) == 4)
    first.CopyFrom(weight(first.name, ~onnx.numpy_helper.to_array(first), np.int8))
    net.save(cli.folder / "m.onnx")
    done = cli.call("tuned", "verify", "model.so", "m.onnx", *cli.bind("--input", net.inputs), status=1)
    assert "the first tensor that differs" in done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_quantising_saturates_and_takes_ties_to_even(cli, kind):
    x = np.float32(
        [0, 1.5, 4.5, 7.5, -1.5, -4.5, 1e9, -1e9, np.inf, -np.inf, 382.5, -384, 760.5, 3, -3, 1, 2]
    )
    weights = [weight("s", 3), weight("z", 3, kind)]
    nodes = node("y = QuantizeLinear x s z"), node("u = QuantizeLinear x s")
    save(cli, *nodes, inputs=[value("x", x.shape)], outputs=["y", "u"], weights=weights)
    outputs, limits = outputs_of(cli, {"x": x}), np.iinfo(kind)
    np.testing.assert_array_equal(outputs["y"], np.clip(np.rint(x / 3) + 3, limits.min, limits.max))
    np.testing.assert_array_equal(outputs["u"], np.clip(np.rint(x / 3), 0, 255))


def test_a_quantiser_does_not_make_a_mask_overflow(cli):
    x, mask = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[0, 1, 0], [1, 0, 0]])
    lines = ["a = MatMul x w", "b = Mul a two", "c = Mul mask least", "d = Add b c", "y = QuantizeLinear d s"]
    arrays = {"w": np.eye(3), "two": 2, "least": np.finfo(np.float32).min, "s": 0.25}
    weights = [weight(name, array) for name, array in arrays.items()]
    save(cli, *map(node, lines), inputs=[value("x", x.shape), value("mask", x.shape)], weights=weights)
    np.testing.assert_array_equal(outputs_of(cli, {"x": x, "mask": mask})["y"], 8 * x * (1 - mask))


@pytest.mark.parametrize(("a_kind", "b_kind"), [(a, b) for a in KINDS for b in KINDS])
def test_integer_operators_at_the_ends_of_their_types(cli, a_kind, b_kind):
    random = np.random.default_rng(0)
    a, b, a_zero, b_zero = (
        random.choice([np.iinfo(kind).min, np.iinfo(kind).max], shape).astype(kind)
        for kind, shape in [(a_kind, (1, 18, 5, 18)), (b_kind, (18, 18)), (a_kind, ()), (b_kind, 18)]
    )
    filters = np.tile(b[:, :, None, None], (3, 3))
    nodes = node("y = MatMulInteger a b za zb"), node("c = ConvInteger a f za zb", pads=[1] * 4)
    arrays = {"b": b, "f": filters, "za": a_zero, "zb": b_zero}
    weights = [weight(name, array, array.dtype) for name, array in arrays.items()]
    save(cli, *nodes, inputs=[value("a", a.shape, KINDS[a_kind])], outputs=["y", "c"], weights=weights)
    outputs, centred = outputs_of(cli, {"a": a}), a.astype(int) - a_zero
    np.testing.assert_array_equal(outputs["y"], centred @ (b.astype(int) - b_zero))
    filters = filters.astype(int) - b_zero[:, None, None, None]
    np.testing.assert_array_equal(
        outputs["c"], np.einsum("ncyxrs,ocrs->noyx", windows(centred, 3, 1, 0), filters)
    )


@pytest.mark.parametrize(("kind", "limit"), [(np.uint8, 64), (np.int8, 64), (np.uint8, 65)])
def test_weights_of_seven_bits_are_marked_and_stay_exact(cli, kind, limit):
    """With 65, two products would saturate 16 bits."""
    ends = [np.iinfo(kind).min, np.iinfo(kind).max]
    a = np.random.default_rng(0).choice(ends, (23, 50), p=[0.2, 0.8]).astype(kind)
    b = np.tile(np.array([limit, -limit], np.int8), (50, 20))
    inputs, weights = [value("a", ["n", 50], KINDS[kind])], [weight("b", b, np.int8)]
    save(cli, node("y = MatMulInteger a b"), inputs=inputs, weights=weights)
    assert any("-64), 64)" in text for text in task_texts(cli)) == (limit == 64)
    assert sum(task["flops"] for task in cli.json("tuned", "tasks", "m.onnx", "--typical", "n=1")) < 5000
    np.testing.assert_array_equal(outputs_of(cli, {"a": a})["y"], a.astype(int) @ b)


def test_a_quantised_product_with_a_scale_for_each_row_and_column(cli):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (2, 5, 5), np.uint8), random.integers(-128, 128, (5, 5), np.int8)
    rows, columns = 2.0 ** random.integers(-5, -2, (2, 5))
    weights = [weight("sa", rows), weight("za", [3, 0, 255, 9, 128], np.uint8), weight("b", b, np.int8)]
    weights += [weight("sb", columns), weight("zb", 0, np.int8), weight("sy", 2), weight("zy", -5, np.int8)]
    line = "y = QLinearMatMul a sa za b sb zb sy zy"
    save(cli, node(line), inputs=[value("a", a.shape, KINDS[np.uint8])], weights=weights)
    product = ((a - np.array([3, 0, 255, 9, 128])[:, None]) * rows[:, None]) @ (b * columns)
    np.testing.assert_array_equal(
        outputs_of(cli, {"a": a})["y"], np.clip(np.rint(product / 2) - 5, -128, 127)
    )


@pytest.mark.parametrize(("low", "high"), [(-63.75, 0), (-12.25, 51.5), (1, 63.75), (0, 0)])
def test_dynamic_quantisation_before_a_product(cli, low, high):
    x = np.linspace(low, high, 3 * 37, dtype=np.float32).reshape(3, 37)
    w = np.random.default_rng(0).integers(-128, 128, (37, 20), np.int8)
    lines = ["q s z = DynamicQuantizeLinear x", "p = MatMulInteger q w z", "y = Mul f s"]
    nodes = [*map(node, lines), node("f = Cast p", to=onnx.TensorProto.FLOAT)]
    save(cli, *nodes, inputs=[value("x", x.shape)], outputs=["y", "z"], weights=[weight("w", w, np.int8)])
    outputs = outputs_of(cli, {"x": x})
    assert outputs["z"] == -min(low, 0) * 4
    np.testing.assert_array_equal(outputs["y"], np.rint(x * 4) / 4 @ w)


def test_weights_in_blocks_or_with_float_data_are_dequantised_at_compile_time(cli):
    x, w = np.float32([[1, 2, 3, 4, 5]]), np.arange(-5, 5, dtype=np.int8).reshape(5, 2)
    scales = np.float32([[1, 2], [3, 4], [5, 6]])
    nodes = node("v = DequantizeLinear w s", axis=0, block_size=2), node("y = MatMul x v")
    save(
        cli,
        *nodes,
        inputs=[value("x", x.shape)],
        weights=[weight("w", w, np.int8), weight("s", scales)],
        opset=21,
    )
    np.testing.assert_array_equal(outputs_of(cli, {"x": x})["y"], x @ (w * scales.repeat(2, 0)[:5]))
    assert "i8" not in "".join(task_texts(cli))


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("y = QuantizeLinear x two", "one for each index of dimension 1"),
        ("y = QuantizeLinear x one wide", "only integers of up to 16 bits"),
        ("y = QuantizeLinear x bytes", "must be a float type"),
        ("y = DequantizeLinear bytes one wide", '"wide" must be u8'),
        ("y = MatMulInteger bytes wide", "must be i8 or u8"),
    ],
)
def test_wrong_parameters_are_named(cli, line, saying):
    weights = [
        weight("one", 1),
        weight("two", [1, 2]),
        weight("wide", [0], np.int32),
        weight("bytes", [[1]], np.uint8),
    ]
    is_refused(cli, save(cli, node(line), weights=weights), saying)
