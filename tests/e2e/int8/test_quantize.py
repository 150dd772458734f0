"""tuned quantize."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

from graphs import branch, node, save, value, weight
from network import Network, classifier, relative_error
from programs import python_with_onnx_runtime
from quantiser import COMMAND, configure, fails, fill, noise, pointwise, quantise, run


def test_a_network_shrinks_and_agrees_here_and_in_onnx_runtime(cli):
    net = classifier(image_size=23, channels=48)
    net.save(cli.folder / "m.onnx")
    fill(cli, noise(20, 1, 3, 23, 23))
    report = quantise(cli, feature_quantize_method="KL")
    assert [layer["int8"] for layer in report["layers"]] == [True] * 6
    assert all(0 < layer["error"] < 0.03 for layer in report["layers"])
    assert (report["int8_share"], report["used_samples"], report["held_back_samples"]) == (1, 18, 2)
    assert report["bytes_after"] == (cli.folder / "q.onnx").stat().st_size < 0.4 * report["bytes_before"]
    assert 0 < report["error"] < 0.03
    assert relative_error(run(cli, "q.onnx", net.inputs), net.outputs["logits"]) < 0.03

    script = "import numpy as n, onnxruntime as o; s = o.InferenceSession('q.onnx')\n"
    script += "n.save('ort.npy', s.run(None, {'image': n.load('image.npy')})[0])"
    cli.call(python_with_onnx_runtime(), "-c", script)
    assert relative_error(np.load(cli.folder / "ort.npy"), net.outputs["logits"]) < 0.1


@pytest.mark.parametrize(("last", "norms_left"), [("y = Relu n", 0), ("y = Add n c", 1)])
def test_a_batch_norm_joins_a_convolution_that_nothing_else_reads(cli, last, norms_left):
    w, samples = noise(4, 3, 1, 1), noise(9, 1, 3, 8, 8)
    parameters = {
        "scale": [1, -2, 0, 4],
        "shift": [1, 0, 3, -1],
        "mean": [0, 1, 2, 3],
        "variance": [1, 4, 9, 0],
    }
    nodes = (
        node("c = Conv x w"),
        node("n = BatchNormalization c scale shift mean variance", epsilon=1.0),
        node(last),
    )
    weights = [weight("w", w), *(weight(name, values) for name, values in parameters.items())]
    save(cli, *nodes, inputs=[value("x", samples[0].shape)], weights=weights)
    fill(cli, samples)
    assert quantise(cli)["int8_share"] == 1
    assert [n.op_type for n in onnx.load(cli.folder / "q.onnx").graph.node].count(
        "BatchNormalization"
    ) == norms_left
    inputs = {"x": samples[1]}
    assert relative_error(run(cli, "q.onnx", inputs), run(cli, "m.onnx", inputs)) < 0.03


def test_pixels_are_cropped_ordered_and_normalised(cli):
    pointwise(cli, ("batch", 3, 4, "width"))
    image = np.full((16, 32, 3), 255)
    image[4:12, 8:24] = [10, 100, 200]
    fill(cli, [image] * 3, ".PNG")
    (cli.folder / "calib/.DS_Store").write_bytes(b"\0")
    (cli.folder / "calib/labels.txt").write_text("three")
    crop = {"center_crop_h": 0.5, "center_crop_w": 0.5}
    configure(cli, format="BGR", mean=[0, 100, 50], normal=[0.5, 1, 2], **crop, debug=True, batch_size=32)
    done = cli.call(*COMMAND)
    for text in ["input from -80 to 100", "a width of 8 and a height of 4", "1 files in calib", "batch_size"]:
        assert text in done.stdout
    assert "finding ranges: 2/2" in done.stderr
    assert onnx.load(cli.folder / "q.onnx").graph.input[0].type.tensor_type.shape.dim[3].dim_param == "width"


def test_methods_differ_in_what_they_clip(cli):
    pointwise(cli, (1, 2, 100, 200))
    samples = np.random.default_rng(0).laplace(size=(9, 1, 2, 100, 200)).astype(np.float32)
    fill(cli, samples)
    kept = {}
    for method, more in {"min-max": {}, "KL": {}, "percentile": {"percentile": 99}}.items():
        [layer] = quantise(cli, feature_quantize_method=method, **more)["layers"]
        kept[method] = max(-layer["kept"][0], layer["kept"][1])
    assert kept["min-max"] == max(-layer["seen"][0], layer["seen"][1])
    assert kept["percentile"] == pytest.approx(np.log(100), rel=0.02)
    assert kept["percentile"] < kept["KL"] <= kept["min-max"]


def test_unequal_channels_are_balanced(cli):
    sizes = np.float32([1, 40, 0.7, 1])
    net = Network()
    net.output(net.conv(net.input("x", [1, 4, 12, 12]), 4, 3, groups=4), "y")
    first = net.graph.initializer[0]
    first.CopyFrom(weight(first.name, to_array(first) / sizes[:, None, None, None]))
    net.save(cli.folder / "m.onnx")
    fill(cli, noise(20, 1, 4, 12, 12) * sizes[:, None, None])
    report = quantise(cli)
    assert report["layers"][0]["balanced"]
    assert report["error"] < 0.03  # with one step for all channels, it is 0.3


def test_the_budget_and_the_list_leave_layers_in_float(cli):
    """The second layer's input has a large constant added, which leaves few steps for the rest."""
    lines = ["a = MatMul x w", "b = Add a large", "c = MatMul b w", "d = Sub c rest", "e = MatMul d w"]
    w = noise(16, 16) / 4
    weights = [weight("w", w), weight("large", 100), weight("rest", 100 * w.sum(0))]
    save(
        cli,
        *map(node, [*lines, "f = Transpose e", "y = MatMul e f"]),
        inputs=[value("x", [8, 16])],
        weights=weights,
    )
    fill(cli, noise(20, 8, 16))
    report = quantise(cli, error_budget=0.05, skip_quant_op_names=["e"])
    reasons = {layer["name"]: layer["reason"] for layer in report["layers"]}
    assert reasons.pop("a") is None
    for name, text in {"c": "error budget", "e": "skip_quant_op_names", "y": "computed"}.items():
        assert text in reasons[name]
    assert report["error"] < 0.05 < report["layers"][1]["error"]
    assert report["int8_share"] == pytest.approx(2 / 7)


def test_samples_may_all_differ_in_size_and_the_result_takes_any(cli):
    save(cli, node("y = MatMul x w"), inputs=[value("x", ["rows", 16])], weights=[weight("w", noise(16, 8))])
    fill(cli, [noise(rows, 16) for rows in range(1, 21)])
    assert quantise(cli)["error"] < 0.05
    x = np.tile(noise(11, 16), (3, 1))  # more rows than any sample, within the samples' range
    assert relative_error(run(cli, "q.onnx", {"x": x}), x @ noise(16, 8)) < 0.05


def test_an_old_opset_with_weights_elsewhere_and_samples_of_several_inputs_and_shapes(cli):
    nodes = [node("a = Conv x w"), node("b = Upsample a", mode="nearest", scales=[1.0, 1.0, 2.0, 2.0])]
    nodes += [node("c = Slice b", starts=[1], ends=[3], axes=[1]), node("d = Clip c", min=-1.0)]
    nodes += [node("e = Pad d", pads=[0, 0, 1, 0] * 2, value=0.5), node("f = Softmax e", axis=2)]
    nodes += [node("g = Squeeze f", axes=[0]), node("h = Mul g k"), node("y = ReduceSum h", axes=[0])]
    inputs = [value("x", [1, 3, 4, "width"]), value("k", [2, 1, 1]), value("w", [4, 3, 1, 1])]
    save(cli, *nodes, inputs=inputs, weights=[weight("w", noise(4, 3, 1, 1) / 2)], opset=8)
    model = onnx.load(cli.folder / "m.onnx")
    onnx.save(
        model, str(cli.folder / "m.onnx"), save_as_external_data=True, location="m.bin", size_threshold=0
    )
    for number, width in enumerate([5, 7, 5, 7]):
        (cli.folder / f"calib/{number}").mkdir(parents=True)
        np.save(cli.folder / f"calib/{number}/x.npy", noise(1, 3, 4, width).astype(np.float64))
        np.save(cli.folder / f"calib/{number}/k.npy", noise(2, 1, 1))
    assert any("raised from 8 to 13" in note for note in quantise(cli)["notes"])

    sample, shape = {"x": noise(1, 3, 4, 7), "k": noise(2, 1, 1)}, ("--dim", "width=7")
    expected = run(cli, "m.onnx", sample, *shape)
    (cli.folder / "m.bin").unlink()
    assert relative_error(run(cli, "q.onnx", sample, *shape), expected) < 0.05
    cli.call(python_with_onnx_runtime(), "-c", "import onnxruntime; onnxruntime.InferenceSession('q.onnx')")


def convolves_and_agrees(cli, *nodes, weights=(), opset=17):
    """The nodes go on from a convolution's result, `c`."""
    samples, weights = noise(9, 1, 3, 5, 5), [weight("w", noise(4, 3, 1, 1)), *weights]
    first = node("c = Conv x w", name="conv")
    save(cli, first, *nodes, inputs=[value("x", samples[0].shape)], weights=weights, opset=opset)
    fill(cli, samples)
    assert quantise(cli)["int8_share"] == 1
    inputs = {"x": samples[1]}
    assert relative_error(run(cli, "q.onnx", inputs), run(cli, "m.onnx", inputs)) < 0.05
    cli.call(python_with_onnx_runtime(), "-c", "import onnxruntime; onnxruntime.InferenceSession('q.onnx')")


def test_an_old_clip_and_pad_of_another_type(cli):
    nodes = [node("d = Cast c", to=onnx.TensorProto.DOUBLE), node("e = Clip d", min=-2.0, max=3.0)]
    nodes += [
        node("f = Pad e", pads=[0, 0, 1, 1] * 2, value=1.5),
        node("y = Cast f", to=onnx.TensorProto.FLOAT),
    ]
    convolves_and_agrees(cli, *nodes, opset=9)


@pytest.mark.parametrize("scales", ["stored", "computed"])
def test_an_old_resize_rounds_up_where_it_shrinks(cli, scales):
    nodes = node("computed = Abs stored"), node(f"y = Resize c {scales}", name="resize")
    convolves_and_agrees(cli, *nodes, weights=[weight("stored", [1, 1, 0.7, 1.7])], opset=10)


def test_a_branch_reads_a_convolution_and_has_names_like_the_new_ones(cli):
    then = branch("t", node("q.0 = Add c n"), node("t = Neg q.0"))
    choice = node("y = If yes", then_branch=then, else_branch=branch("e", node("e = Neg n")))
    weights = [weight("p", [1, 2, 3, 4]), weight("yes", True, bool)]
    convolves_and_agrees(cli, node("n = BatchNormalization c p p p p"), choice, weights=weights)


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        ({"feature_quantize_method": "MSE"}, '"feature_quantize_method" is "MSE"'),
        ({"weight_quantize_method": "KL"}, '"weight_quantize_method" is "KL"'),
        ({"format": "YUV"}, '"format" is "YUV"'),
        ({"format": "GRAY"}, "gives 1 channels"),
        ({"quant_bits": 4}, '"quant_bits" is 4'),
        ({"feature_clamp_value": 128}, "from 1 to 127"),
        ({"weight_clamp_value": 0}, "from 1 to 127"),
        ({"used_image_num": 1, "used_sample_num": 2}, "they differ"),
        ({"pad_value": 0}, '"resize" that pads'),
        ({"mean": [1, 2, 3, 4]}, '"mean"'),
        ({"mean": [1, 2]}, '"mean"'),
        ({"center_crop_h": 224}, '"center_crop_h"'),
        ({"percentile": 99}, "PERCENTILE"),
        ({"input_type": "sequence"}, "no .npy files"),
        ({"path": "absent"}, "absent"),
        ({"skip_quant_op_names": ["typo"]}, '"typo"'),
        ({"skip_quant_op_names": ["conv"]}, "nothing was quantised"),
        ({"width": 8, "height": 32}, '"width" and "height" are swapped'),
        ({"width": 32, "height": 9}, "with a height of 8"),
    ],
)
def test_a_config_that_cannot_be_followed(cli, config, saying):
    pointwise(cli, (1, 3, 8, "width"))
    fill(cli, [np.ones((8, 32, 3))] * 2, ".png")
    configure(cli, **config)
    fails(cli, saying)


def test_samples_that_cannot_be_used(cli):
    pointwise(cli)
    configure(cli)
    fill(cli, [])
    fails(cli, "calib is empty")
    fill(cli, [np.zeros((8, 32, 3))] * 3, ".png")
    fails(cli, "nothing was quantised", "zero in every sample")
    configure(cli, width=8, height=32)
    fails(cli, "swapped")
    configure(cli)
    fill(cli, [np.ones((8, 32, 3))] * 3, ".png")
    image = cli.folder / "calib/01.png"
    for damaged in [image.read_bytes()[:45], b"<html>", b""]:
        image.write_bytes(damaged)
        fails(cli, "01.png: cannot read the image")
    fill(cli, [noise(3, 8, 8)])
    fails(cli, "both images and .npy files")
    configure(cli, input_type="sequence")
    fails(cli, "00.npy has the shape [3, 8, 8]")


def test_models_and_outputs_that_cannot_be_used(cli):
    fill(cli, noise(3, 2, 3))
    configure(cli)
    save(cli, node("y = Relu x"))
    fails(cli, "nothing was quantised")
    save(cli, node("y = QuantizeLinear x s"), weights=[weight("s", 1)])
    fails(cli, "quantised already")
    for output, saying in [("m.onnx", "destroy"), ("config.json", "destroy"), ("absent/q.onnx", "absent")]:
        fails(cli, saying, command=("tuned", "quantize", "m.onnx", output, "config.json"))
