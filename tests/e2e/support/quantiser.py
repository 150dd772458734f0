"""What the tests of tuned quantize share."""

import json

import numpy as np
from PIL import Image

from graphs import node, save, value, weight

COMMAND = ("tuned", "quantize", "m.onnx", "q.onnx", "config.json")


def write_png(path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def fill(cli, samples, suffix=".npy"):
    (cli.folder / "calib").mkdir(exist_ok=True)
    for number, sample in enumerate(samples):
        (np.save if suffix == ".npy" else write_png)(cli.folder / f"calib/{number:02}{suffix}", sample)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def configure(cli, **config):
    (cli.folder / "config.json").write_text(json.dumps({"path": "calib"} | config))


def quantise(cli, **config):
    configure(cli, **config)
    return cli.json(*COMMAND)


def pointwise(cli, shape=(1, 3, "height", "width")):
    weights = [weight("w", noise(4, shape[1], 1, 1))]
    save(cli, node("y = Conv x w", name="conv"), inputs=[value("x", shape)], weights=weights)


def run(cli, model, inputs, *options):
    cli.apply(model, *options)
    cli.call("tuned", "run", "model.so", *cli.bind("--input", inputs), "--output-dir", "out")
    [path] = cli.folder.glob("out/*.npy")
    return np.load(path)


def fails(cli, *saying, command=COMMAND):
    before = cli.files()
    done = cli.call(*command, status=1)
    assert all(text in done.stderr for text in saying), done.stderr
    assert done.stdout == ""
    assert cli.files() == before
