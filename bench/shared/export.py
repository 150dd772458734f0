"""Exports a torchvision network as ONNX, with seeded weights that behave like trained ones.

A freshly initialised network makes a poor test: its batch norms are identities, and its activations fade
until the output is the last bias whatever the input. So scales and shifts are drawn at random, and running
statistics are measured on seeded images.
"""

import argparse
from pathlib import Path

import torch
import torchvision

CALIBRATION_IMAGES = 8
# Two images must move the output by this share of its largest value: 100 times the checks' tolerance.
MIN_SENSITIVITY = 1e-2


def images(name: str, count: int) -> torch.Tensor:
    """Of the size that the network is trained for: noise over coarse blotches, which outlast pooling."""
    (side,) = torchvision.models.get_model_weights(name).DEFAULT.transforms().crop_size
    blotches = torch.nn.functional.interpolate(torch.randn(count, 3, 7, 7), (side, side))
    return 0.5 * blotches + torch.randn(count, 3, side, side)


def randomise(network: torch.nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_(0.1, 0.3)
            layer.momentum = None  # running statistics become the plain mean over batches
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            if layer.bias is not None:
                layer.bias.normal_(0.0, 0.1)


def build(name: str, seed: int) -> torch.nn.Module:
    torch.manual_seed(seed)
    network = torchvision.models.get_model(name, weights=None)
    with torch.no_grad():
        randomise(network)
        network.train()(images(name, CALIBRATION_IMAGES))
        first, second = network.eval()(images(name, 2))
    sensitivity = float((first - second).abs().max() / first.abs().max())
    if not sensitivity >= MIN_SENSITIVITY:
        raise SystemExit(f"{name}: the output hardly depends on the input ({sensitivity:.1e})")
    return network


def export(network: torch.nn.Module, path: Path, example: torch.Tensor, dynamo: bool) -> None:
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        network,
        (example,),
        str(partial),
        input_names=["x"],
        output_names=["y"],
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="a torchvision classifier, such as resnet18")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--exporter", choices=["dynamo", "torchscript"], default="dynamo")
    arguments = parser.parse_args()
    if arguments.name not in torchvision.models.list_models(torchvision.models):
        parser.error(f"torchvision has no classifier named {arguments.name}")
    network = build(arguments.name, arguments.seed)
    example = images(arguments.name, arguments.batch)
    export(network, arguments.output, example, arguments.exporter == "dynamo")


if __name__ == "__main__":
    main()
