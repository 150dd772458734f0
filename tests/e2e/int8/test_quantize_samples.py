"""What tuned quantize makes of image, tensor and text files."""

import json
import os

import numpy as np
import onnx
import pytest
from PIL import Image

from graphs import node, save, value, weight
from quantiser import COMMAND, configure, fails, fill, noise, pointwise, quantise

ORIENTATION = 0x0112  # the EXIF tag
# How a picture is stored under each orientation.
STORED = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@pytest.fixture
def calib(cli):
    (cli.folder / "calib").mkdir()
    return cli.folder / "calib"


def picture(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def distance(cli, expected, **config):
    """The largest difference between `expected`, which is [height, width, channels], and any image's values.

    The model computes it, and the report has it as the range of a layer's input.
    """
    for path in list(cli.folder.glob("calib/*")):  # so that it is used even if one of the two is held back
        os.link(path, path.with_name(f"{path.name}-again{path.suffix}"))
    expected = np.atleast_3d(expected).transpose(2, 0, 1)[None]
    nodes = map(node, ["a = Sub x expected", "b = Abs a", "c = Add b one", "y = Conv c w"])
    weights = [weight("expected", expected), weight("one", 1), weight("w", noise(4, expected.shape[1], 3, 3))]
    save(cli, *nodes, inputs=[value("x", expected.shape)], weights=weights)
    [layer] = quantise(cli, **config)["layers"]
    return layer["seen"][1] - 1


def test_every_format_gives_the_same_pixels(cli, calib):
    pixels = picture(6, 10, 3)
    image = Image.fromarray(pixels)
    for suffix in ["png", "bmp", "tif", "ppm", "tga"]:
        image.save(calib / f"a.{suffix}")
    image.save(calib / "b.webp", lossless=True)
    image.save(calib / "c.tiff", compression="tiff_lzw", save_all=True, append_images=[image.rotate(180)])
    image.quantize().save(calib / "d.gif")
    image.quantize().save(calib / "palette.png")
    image.convert("CMYK").save(calib / "cmyk.tif")
    Image.fromarray(np.dstack([pixels, picture(6, 10)])).save(calib / "alpha.png")
    for name in ["misnamed.jpg", "frame[1].png", "jpg:%d é.png"]:
        image.save(calib / name, "PNG")
    assert distance(cli, pixels) == 0


def test_16_bits_keep_their_precision_on_the_scale_of_8(cli, calib):
    levels = np.random.default_rng(0).integers(0, 65536, (6, 10), np.uint16)
    (calib / "a.pgm").write_bytes(b"P5\n10 6\n65535\n" + levels.astype(">u2").tobytes())
    (calib / "b.pgm").write_text("P2\n# text\n10 6\n65535\n" + " ".join(map(str, levels.flat)) + "\n")
    Image.fromarray(levels).save(calib / "c.png")
    Image.fromarray(levels).save(calib / "d.tif")
    assert distance(cli, levels / 257, format="GRAY") < 1e-4


def test_a_12_bit_pgm_fills_the_scale_and_the_colours(cli, calib):
    levels = np.random.default_rng(0).integers(0, 4096, (6, 10), np.uint16)
    (calib / "a.pgm").write_bytes(b"P5\n10 6\n4095\n" + levels.astype(">u2").tobytes())
    assert distance(cli, np.dstack([levels / 4095 * 255] * 3)) < 1 / 257


def test_grey_is_the_luma_of_colours(cli, calib):
    pixels = picture(6, 10, 3)
    Image.fromarray(pixels).save(calib / "a.png")
    assert distance(cli, pixels @ [0.299, 0.587, 0.114], format="GRAY") < 0.1


def test_exif_orientation_is_applied(cli, calib):
    pixels = picture(2, 3, 3).repeat(8, 0).repeat(8, 1)  # JPEG keeps a plain block nearly exact
    options = {"jpg": {"quality": 100, "subsampling": 0}, "webp": {"lossless": True}, "png": {}, "tif": {}}
    for orientation, stored in STORED.items():
        exif = Image.Exif()
        exif[ORIENTATION] = orientation
        for suffix, more in options.items():
            Image.fromarray(stored(pixels)).save(calib / f"{orientation}.{suffix}", exif=exif, **more)
    assert distance(cli, pixels) <= 2


def test_an_open_size_follows_the_upright_image(cli, calib):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    Image.fromarray(picture(12, 8, 3)).save(calib / "a.jpg", exif=exif)
    pointwise(cli)
    assert any("a width of 12 and a height of 8" in note for note in quantise(cli)["notes"])


@pytest.mark.parametrize(("stored", "wanted"), [((300, 300), (224, 224)), ((7, 90), (20, 13))])
def test_resizing_is_bilinear_over_all_that_a_pixel_covers(cli, calib, stored, wanted):
    pixels = picture(*stored, 3)
    Image.fromarray(pixels).save(calib / "a.png")
    planes = [Image.fromarray(np.float32(plane)) for plane in pixels.transpose(2, 0, 1)]
    expected = np.dstack([plane.resize(wanted[::-1], Image.BILINEAR) for plane in planes])
    assert distance(cli, expected) < 0.02


@pytest.mark.parametrize(
    ("config", "stored", "covered", "padding"),
    [
        ({"resize": "letterbox"}, (10, 48), np.s_[1:6, :], 114),
        ({"resize": "letterbox", "pad_value": [1, 2, 3]}, (4, 2), np.s_[:, 10:14], [1, 2, 3]),
        ({"resize": "letterbox_top_left"}, (10, 48), np.s_[:5, :], 114),
        ({"resize": "pad_right"}, (16, 21), np.s_[:, :11], 100),
        ({"resize": "pad_right"}, (4, 100), np.s_[:, :], 100),
    ],
)
def test_padding_keeps_the_aspect_ratio(cli, calib, config, stored, covered, padding):
    Image.new("RGB", stored[::-1], (10, 200, 30)).save(calib / "a.png")
    expected = np.full((8, 24, 3), padding)
    expected[covered] = [10, 200, 30]
    assert distance(cli, (expected - 100) * 0.5, mean=100, normal=0.5, **config) == 0


@pytest.mark.parametrize(("name", "order"), [("RGBA", [0, 1, 2, 3]), ("BGRA", [2, 1, 0, 3])])
def test_alpha_is_a_fourth_channel(cli, calib, name, order):
    pixels = np.full((12, 20, 4), [10, 20, 30, 0], np.uint8)
    pixels[::2] = [50, 60, 70, 200]
    Image.fromarray(pixels).save(calib / "a.png")
    rows = [Image.fromarray(np.float32(pixels[..., c])).resize((10, 6), Image.BILINEAR) for c in order]
    assert distance(cli, np.dstack(rows) - [1, 2, 3, 0], format=name, mean=[1, 2, 3]) < 0.02


def test_an_image_without_alpha_is_opaque(cli, calib):
    pixels = picture(6, 10, 3)
    Image.fromarray(pixels).save(calib / "a.png")
    assert distance(cli, np.dstack([pixels, np.full((6, 10), 255)]), format="RGBA") == 0


def test_the_report_says_which_format_was_taken(cli, calib):
    pixels = picture(6, 10, 3)
    Image.fromarray(pixels).save(calib / "a.png")
    assert distance(cli, pixels[..., ::-1], format="BGRA") == 0
    assert "alpha" in " ".join(quantise(cli, format="RGBA")["notes"])
    assert "read as RGB" in " ".join(quantise(cli)["notes"])
    assert "format" not in " ".join(quantise(cli, format="RGB")["notes"])


def test_images_that_would_be_misread_are_refused(cli, calib):
    pointwise(cli, (1, 3, 8, 8))
    configure(cli)
    for suffix in ["jpg", "png", "webp", "tif", "bmp", "ppm"]:
        path = calib / f"half.{suffix}"
        Image.fromarray(picture(64, 64, 3)).save(path)
        os.truncate(path, path.stat().st_size // 2)
        fails(cli, f"half.{suffix}: cannot read the image")
        path.unlink()
    Image.fromarray(np.full((8, 8), np.nan, np.float32)).save(calib / "float.tif")
    fails(cli, "float.tif: its pixels have 32 bits")
    (calib / "float.tif").write_bytes(b"P5\n60000 60000\n255\n\0")
    fails(cli, "float.tif: cannot read the image")


def test_stray_bytes_in_a_jpeg_do_no_harm(cli, calib):
    path = calib / "a.jpg"
    Image.fromarray(picture(8, 8, 3)).save(path)
    pixels = np.asarray(Image.open(path))
    path.write_bytes(path.read_bytes().replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    assert distance(cli, pixels) <= 1


def test_postscript_under_an_images_name_is_not_run(cli, calib, tmp_path_factory, monkeypatch):
    programs = tmp_path_factory.mktemp("programs")
    (programs / "gs").write_text('#!/bin/sh\ntouch "$0.ran"\n')
    (programs / "gs").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    Image.fromarray(picture(8, 8, 3)).save(calib / "a.png", "EPS")
    pointwise(cli, (1, 3, 8, 8))
    configure(cli)
    fails(cli, "a.png: cannot read the image")
    assert not (programs / "gs.ran").exists()


def test_only_reading_an_image_loads_the_imaging_library(cli):
    pointwise(cli, (1, 3, 8, 8))
    traced = os.environ | {"LD_DEBUG": "files"}
    fill(cli, noise(2, 1, 3, 8, 8))
    fill(cli, [picture(8, 8, 3)], ".png")
    for kind in ["sequence", "image"]:
        configure(cli, input_type=kind)
        assert ("GraphicsMagick" in cli.call(*COMMAND, env=traced).stderr) == (kind == "image")


def test_a_nan_in_any_sample_is_named(cli):
    pointwise(cli, (1, 3, 4, 4))
    configure(cli)
    for place in range(3):  # one of them is held back
        samples = noise(3, 1, 3, 4, 4)
        samples[place, 0, 0, 1, 2] = np.nan
        fill(cli, samples)
        fails(cli, f"calib/0{place}.npy: value 7 of 48 is NaN")


def test_a_sample_on_which_the_model_gives_only_nan_is_named(cli):
    nodes = node("a = Conv x w"), node("b = Sqrt x"), node("y = Mul a b")
    save(cli, *nodes, inputs=[value("x", [1, 3, 4, 4])], weights=[weight("w", noise(3, 3, 1, 1))])
    configure(cli)
    for place in range(2):
        samples = np.abs(noise(2, 1, 3, 4, 4))
        samples[place] *= -1
        fill(cli, samples)
        fails(cli, f'calib/0{place}.npy: on this sample, the float model\'s output "y" is NaN')


def test_a_held_back_sample_that_leaves_nothing_to_compare_is_named(cli):
    w = np.abs(noise(4, 3, 1, 1))
    save(cli, node("y = Conv x w"), inputs=[value("x", [1, 3, 4, 4])], weights=[weight("w", w)])
    fill(cli, [noise(1, 3, 4, 4), np.full((1, 3, 4, 4), np.inf)])
    configure(cli)
    fails(cli, "calib/01.npy: on this sample, the float model gives no finite value")


def test_an_infinity_that_reaches_a_layer_is_named(cli):
    pointwise(cli, (1, 3, 4, 4))
    samples = noise(3, 1, 3, 4, 4)
    samples[0, 0, 0, 0, 0] = np.inf
    fill(cli, samples)
    configure(cli)
    fails(cli, "its input was not finite for calib/00.npy")


def test_text_files_as_mnn_has_them(cli, calib):
    weights = [weight("table", np.arange(40).reshape(10, 4) - 5), weight("w", noise(4, 4))]
    ids = onnx.helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, [1, "length"])
    save(cli, node("a = Gather table ids"), node("y = MatMul a w"), inputs=[ids], weights=weights)
    for number, text in enumerate(["0\r\n3\r\n", "1 2", "\ufeff4\t5.0 7"]):
        (calib / str(number)).mkdir()
        (calib / f"{number}/ids.txt").write_text(text)
        (calib / f"{number}/y.txt").write_text("an output")
        shapes = {"inputs": [{"name": "ids", "shape": [1, len(text.split())]}], "outputs": ["y"]}
        (calib / f"{number}/input.json").write_text(json.dumps(shapes))
    report = quantise(cli, input_type="sequence")
    assert (report["used_samples"], report["layers"][0]["seen"]) == (2, [-5, 26])

    for text, saying in [("1,2", '"1,2", which is no number'), ("1", "holds 1 numbers"), ("1 nan", "is NaN")]:
        (calib / "0/ids.txt").write_text(text)
        fails(cli, "calib/0/ids.txt", saying)
    (calib / "0/ids.txt").write_text("1 2.5")
    fails(cli, "calib/0/ids.txt holds 2.5")
    (calib / "0/input.json").unlink()
    fails(cli, "calib/0/ids.txt", "--shape")
