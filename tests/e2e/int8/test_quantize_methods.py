"""The keys and methods that tuned quantize shares with MNN's quantiser."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

from graphs import node, save, value, weight
from network import relative_error
from quantiser import fill, noise, pointwise, quantise, run


def stored_weights(cli):
    """The integers and the scales of the only layer."""
    graph = onnx.load(cli.folder / "q.onnx").graph
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    [reader] = [n for n in graph.node if n.op_type == "DequantizeLinear" and n.input[0] in constants]
    return constants[reader.input[0]], constants[reader.input[1]]


@pytest.mark.parametrize("kind", ["image", "sequence"])
def test_a_config_with_all_of_mnns_keys(cli, kind):
    pointwise(cli, (1, 3, 12, 12))
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 12, 12, 3))):
        fill(cli, [pixels], ".png")
        np.savetxt(cli.folder / f"calib/{number}.txt", pixels.reshape(12, -1) / 128 - 1)
        (cli.folder / "calib/00.png").rename(cli.folder / f"calib/{number}.png")
    config = {"format": "BGR", "mean": [128] * 3, "normal": [1 / 128] * 3, "width": 12, "height": 12}
    config |= {"center_crop_h": 0.9, "center_crop_w": 0.9, "used_sample_num": 100, "batch_size": 16}
    config |= {"feature_quantize_method": "EMA", "weight_quantize_method": "ADMM", "quant_bits": 8}
    config |= {"feature_clamp_value": 127, "weight_clamp_value": 127, "winogradOpt": True, "model": "m.mnn"}
    config |= {"skip_quant_op_names": ["skip_quant_op_name1", "skip_quant_op_name2"], "debug": False}
    report = quantise(cli, input_type=kind, **config)
    assert (report["int8_share"], report["used_samples"]) == (1, 3)
    assert 0 < report["error"] < 0.02
    notes = " ".join(report["notes"])
    assert all(text in notes for text in ["winogradOpt", '"model"', "100 samples were asked for"])
    assert "batch_size" not in notes


def test_ema_averages_the_ranges_of_batches(cli):
    pointwise(cli, (1, 3, 2, 2))
    sizes = np.float32([1, 100, 2, 8, 3, 4, 6, 5])  # the second is held back
    fill(cli, sizes[:, None, None, None, None] * np.float32([[-0.5, 0], [0, 1]]) * np.ones((1, 3, 1, 1)))
    config = {"feature_quantize_method": "EMA", "used_sample_num": 7}
    for batch_size, largest in {2: [8, 4, 6], 1: np.delete(sizes, 1), 32: [8]}.items():
        [layer] = quantise(cli, batch_size=batch_size, **config)["layers"]
        assert layer["seen"] == [-4, 8]
        average = np.average(largest, weights=0.99 ** np.arange(len(largest))[::-1])
        assert layer["kept"] == pytest.approx([-average / 2, average])


def test_admm_keeps_the_range_with_the_least_squared_error(cli):
    pointwise(cli, (1, 2, 100, 100))
    sample = np.random.default_rng(0).laplace(size=(1, 2, 100, 100)).astype(np.float32)
    fill(cli, [sample] * 2)
    [layer] = quantise(cli, feature_quantize_method="ADMM", feature_clamp_value=15)["layers"]

    def error(top):
        return np.mean((np.clip(np.rint(sample * 15 / top), -15, 15) * top / 15 - sample) ** 2)

    assert error(layer["kept"][1]) < 1.02 * min(map(error, np.linspace(1, 12, 100)))
    assert error(layer["kept"][1]) < 0.7 * error(np.abs(sample).max())


def test_weights_are_clamped_and_admm_fits_them_better(cli):
    w = np.random.default_rng(0).laplace(size=(200, 8)).astype(np.float32)
    w[:, 0] = 0
    save(cli, node("y = MatMul x w"), inputs=[value("x", [50, 200])], weights=[weight("w", w)])
    fill(cli, noise(2, 50, 200))
    errors = {}
    for method in ["MAX_ABS", "ADMM"]:
        quantise(cli, weight_quantize_method=method, weight_clamp_value=7)
        integers, scales = stored_weights(cli)
        assert list(np.abs(integers).max(0)) == [0] + [7] * 7
        errors[method] = np.sum((integers * scales - w) ** 2, 0)
    assert all(errors["ADMM"] <= errors["MAX_ABS"])
    assert errors["ADMM"].sum() < 0.9 * errors["MAX_ABS"].sum()


def test_data_is_clamped_to_as_many_steps_as_in_mnn(cli):
    save(cli, node("y = MatMul x w"), inputs=[value("x", [16, 4])], weights=[weight("w", np.eye(4))])
    fill(cli, [np.tile(np.linspace(-2, 4, 16, dtype=np.float32)[:, None], 4)] * 2)
    assert quantise(cli, feature_quantize_method="MIN_MAX", feature_clamp_value=3)["int8_share"] == 1
    x = 4 * noise(16, 4)
    assert relative_error(run(cli, "q.onnx", {"x": x}), np.clip(np.rint(x), -2, 4)) < 1e-6
