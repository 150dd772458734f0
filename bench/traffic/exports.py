"""Exports a model with open sizes.

The transformers have their published weights, from Hugging Face. The convolutional networks have seeded ones.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from torchvision.models.detection import fasterrcnn_resnet50_fpn, maskrcnn_resnet50_fpn

from bench.shared.export import build, randomise
from bench.shared.zoo import Inputs, UNet, Wrapped
from bench.traffic import detectors
from bench.traffic.yolo import Yolo

Axes = dict[int, str]  # the names of a tensor's open dimensions

IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
# An exporter takes a size of 1 for fixed, and may take two equal sizes for the same one.
IMAGE_SHAPE = (2, 3, 160, 224)


@dataclass
class OpenModel:
    module: torch.nn.Module
    inputs: Inputs
    input_axes: list[Axes]
    outputs: dict[str, Axes]
    exporter: str  # the one that the benchmark uses


class PaddedUNet(UNet):
    """Takes odd sizes in the usual way: what comes up is padded to the size of the skip connection."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level, block in enumerate(self.down):
            x = block(torch.nn.functional.max_pool2d(x, 2) if level else x)
            skips.append(x)
        for rise, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = rise(x)
            rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = torch.nn.functional.pad(
                x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
            )
            x = merge(torch.cat([skip, x], 1))
        return self.head(x)


def seeded(network: torch.nn.Module) -> torch.nn.Module:
    randomise(network)
    network.train()(torch.randn(IMAGE_SHAPE))
    return network


def on_images(network: torch.nn.Module, outputs: dict[str, Axes], exporter: str) -> OpenModel:
    return OpenModel(network, {"x": torch.randn(IMAGE_SHAPE)}, [IMAGE_AXES], outputs, exporter)


def detr() -> OpenModel:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    wrapped = Wrapped(model, lambda m, x: m(x).to_tuple()[:2])
    return on_images(wrapped, {"logits": {0: "batch"}, "boxes": {0: "batch"}}, "torchscript")


def decode(model: torch.nn.Module, ids: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Each layer has four tensors in `past`: its own keys and values, and those of the audio."""
    own, audio = transformers.DynamicCache(), transformers.DynamicCache()
    for layer in range(len(past) // 4):
        for cache, first in (own, 4 * layer), (audio, 4 * layer + 2):
            cache.update(*past[first : first + 2], layer)
            # `update` has joined them to empty tensors, which would be a copy in the exported graph.
            cache.layers[layer].keys, cache.layers[layer].values = past[first : first + 2]

    # The audio's states are not read, since their keys and values are cached, but they turn its attention on.
    states = torch.zeros(1, 1, model.config.d_model)
    both = transformers.EncoderDecoderCache(own, audio)
    result = model.model.decoder(ids, encoder_hidden_states=states, cache=both, use_cache=True)
    present = [part for layer in own.layers for part in (layer.keys, layer.values)]
    return model.proj_out(result.last_hidden_state), *present


def whisper_decoder() -> OpenModel:
    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    heads, frames = model.config.decoder_attention_heads, model.config.max_source_positions
    inputs, axes = {"input_ids": torch.randint(1000, (2, 3))}, [{0: "batch", 1: "tokens"}]
    outputs = {"logits": axes[0]}
    for layer in range(model.config.decoder_layers):
        for side, length, own_axes in ("decoder", 5, {2: "past"}), ("encoder", frames, {}):
            for part in "key", "value":
                shape = (2, heads, length, model.config.d_model // heads)
                inputs[f"past_key_values.{layer}.{side}.{part}"] = torch.randn(shape)
                axes.append({0: "batch"} | own_axes)
        outputs |= {f"present.{layer}.decoder.{part}": {0: "batch", 2: "total"} for part in ("key", "value")}
    return OpenModel(Wrapped(model, decode), inputs, axes, outputs, "dynamo")


def on_picture(network: torch.nn.Module, outputs: str, exporter: str, is_open: bool = True) -> OpenModel:
    """Of a detector, which takes one at a time."""
    axes = {2: "height", 3: "width"} if is_open else {}
    picture = torch.rand(1, 3, 320, 416 if is_open else 320)
    return OpenModel(
        network, {"x": picture}, [axes], {name: {0: "found"} for name in outputs.split()}, exporter
    )


MODELS: dict[str, Callable[[], OpenModel]] = {
    "resnet50": lambda: on_images(build("resnet50", 1), {"y": {0: "batch"}}, "dynamo"),
    "unet": lambda: on_images(seeded(PaddedUNet()), {"y": IMAGE_AXES}, "torchscript"),
    "yolo": lambda: on_images(seeded(Yolo()), {"y": {0: "batch", 2: "cells"}}, "torchscript"),
    "detr": detr,
    "whisper_decoder": whisper_decoder,
    "ssdlite": lambda: on_picture(detectors.ssdlite(), "boxes scores labels", "torchscript", is_open=False),
    "faster_rcnn": lambda: on_picture(
        detectors.region_cnn(fasterrcnn_resnet50_fpn), "boxes labels scores", "torchscript"
    ),
    "mask_rcnn": lambda: on_picture(
        detectors.region_cnn(maskrcnn_resnet50_fpn), "boxes labels scores masks", "torchscript"
    ),
    "yolo_nms": lambda: on_picture(detectors.SuppressingYolo(), "boxes scores labels", "torchscript"),
    "yolo_nms_dynamo": lambda: on_picture(detectors.SuppressingYolo(), "boxes scores labels", "dynamo"),
}


def export(model: OpenModel, exporter: str, path: Path) -> None:
    examples = tuple(model.inputs.values())
    axes: dict[str, object]
    if exporter == "dynamo":
        is_packed = isinstance(model.module, Wrapped)  # its `forward` takes all inputs as one tuple
        axes = {"dynamic_shapes": (tuple(model.input_axes),) if is_packed else tuple(model.input_axes)}
    else:
        axes = {"dynamic_axes": dict(zip(model.inputs, model.input_axes, strict=True)) | model.outputs}

    partial = path.with_suffix(".partial")
    torch.onnx.export(
        model.module.eval(),
        examples,
        str(partial),
        input_names=list(model.inputs),
        output_names=list(model.outputs),
        dynamo=exporter == "dynamo",
        external_data=False,
        verbose=False,
        **axes,
    )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("output", type=Path)
    parser.add_argument("--exporter", choices=["dynamo", "torchscript"], help="instead of the model's own")
    arguments = parser.parse_args()
    torch.manual_seed(1)
    with torch.no_grad():
        model = MODELS[arguments.name]()
        export(model, arguments.exporter or model.exporter, arguments.output)


if __name__ == "__main__":
    main()
