"""Turns a name or a path on the command line into a model to benchmark, exporting it if need be."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from bench.shared.programs import call, python_module
from bench.shared.sample import Tensors
from library import aligned

NAMES = ["resnet18", "resnet50", "efficientnet_b0", "alexnet", "mobilenet_v2", "minilm"]
# The models that zoo.py makes. It also has an efficientnet_b0, but here that name means torchvision's.
ZOO = [
    "resnet50_v2",
    "unet",
    "minilm",
    "vit_base",
    "distilgpt2_prompt",
    "distilgpt2_step",
    "whisper_encoder",
    "distilbert",
    "bert_base",
    "t5_encoder",
    "dinov2_small",
]


@dataclass
class Benchmark:
    """A model with the input shapes at which it is measured."""

    name: str
    model: Path
    shapes: dict[str, list[int]] = field(default_factory=dict)
    inputs: Tensors = field(default_factory=dict)  # those that came with the model, if any
    export: tuple[str, int] | None = None  # a torchvision network's name and batch

    @property
    def bindings(self) -> list[str]:
        return [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in self.shapes.items()]


def is_path(text: str) -> bool:
    return text not in NAMES + ZOO and (Path(text).is_file() or Path(text, "model.onnx").is_file())


def is_torchvision(text: str) -> bool:
    """Any other plain word is taken for one. Only the exporter can check that, and it is slow to start."""
    return text.isidentifier() and text not in ZOO and not is_path(text)


def exported(name: str, batch: int, seed: int, folder: Path) -> Path:
    path = folder / f"{name}{f'-batch{batch}' if batch > 1 else ''}-seed{seed}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        call(*python_module("bench.shared.export"), name, path, "--seed", seed, "--batch", batch)
    return path


def from_zoo(name: str, folder: Path) -> Path:
    if not (folder / name).exists():
        call(*python_module("bench.shared.zoo"), name, folder / name)
    return folder / name


def read_inputs(case: Path) -> Tensors:
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in weights]
    files = [case / f"test_data_set_0/input_{number}.pb" for number in range(len(names))]
    return {
        name: aligned(onnx.numpy_helper.to_array(onnx.load_tensor(file)))
        for name, file in zip(names, files, strict=True)
    }


def find(text: str, batch: int, shapes: dict[str, list[int]], folder: Path) -> Benchmark:
    """The batch is for torchvision's networks, and the shapes are for models that come without inputs."""
    if is_torchvision(text):
        name = f"{text} batch {batch}" if batch > 1 else text
        return Benchmark(name, exported(text, batch, 1, folder), export=(text, batch))
    path = from_zoo(text, folder) if text in ZOO else Path(text).resolve()
    model = path / "model.onnx" if path.is_dir() else path
    name = model.parent.name if model.stem == "model" else model.stem
    has_inputs = model.name == "model.onnx" and model.with_name("test_data_set_0").is_dir()
    if has_inputs and (path.is_dir() or not shapes):
        inputs = read_inputs(model.parent)
        return Benchmark(name, model, {key: list(array.shape) for key, array in inputs.items()}, inputs)
    return Benchmark(
        " ".join([name, *("x".join(map(str, shape)) for shape in shapes.values())]), model, shapes
    )


def with_new_weights(benchmark: Benchmark, models: Path, folder: Path) -> Path:
    """The same network as if retrained: exported with another seed, or with weights changed by up to 10%."""
    if benchmark.export:
        return exported(*benchmark.export, 2, models)
    proto = onnx.load(benchmark.model)
    constants = [a.t for node in proto.graph.node if node.op_type == "Constant" for a in node.attribute]
    random = np.random.default_rng(2)
    for tensor in [*proto.graph.initializer, *constants]:
        # Vectors and scalars stay, as some are settings: a Resize's scales, a Clip's bounds.
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) >= 2:
            moved = onnx.numpy_helper.to_array(tensor) * random.uniform(0.9, 1.1, tuple(tensor.dims))
            tensor.CopyFrom(onnx.numpy_helper.from_array(moved.astype(np.float32), tensor.name))
    path = folder / "retrained.onnx"
    onnx.save(proto, path)
    return path
