"""A model's inputs and expected outputs in one file, for other processes."""

from pathlib import Path

import numpy as np

from library import Array, aligned

Tensors = dict[str, Array]


def save_sample(path: Path, inputs: Tensors, outputs: Tensors) -> Path:
    np.savez(path, *inputs.values(), *outputs.values(), inputs=list(inputs), outputs=list(outputs))
    return path


def load_sample(path: Path) -> tuple[Tensors, Tensors]:
    with np.load(path) as file:
        names = [*map(str, file["inputs"]), *map(str, file["outputs"])]
        tensors = [(name, aligned(file[f"arr_{number}"])) for number, name in enumerate(names)]
        count = len(file["inputs"])
    return dict(tensors[:count]), dict(tensors[count:])
