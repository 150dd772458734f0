"""Runs a model in ONNX Runtime, as the reference for what our libraries should compute."""

from pathlib import Path

import numpy as np
import onnx

from bench.shared.engines.ort import open_session
from bench.shared.programs import BenchError
from bench.shared.sample import Tensors
from library import Session, aligned
from network import relative_error

CHECKED_SAMPLES = 3


def with_shapes(model: Path, shapes: dict[str, list[int]]) -> bytes:
    proto = onnx.load(model)
    for value in proto.graph.input:
        for dimension, size in zip(
            value.type.tensor_type.shape.dim, shapes.get(value.name, []), strict=False
        ):
            dimension.dim_value = size
    serialised: bytes = proto.SerializeToString()
    return serialised


class Reference:
    def __init__(self, model: Path, shapes: dict[str, list[int]], given: Tensors) -> None:
        self.session = open_session(with_shapes(model, shapes), 1)
        self.given = given

    def sample(self, seed: int) -> tuple[Tensors, Tensors]:
        """Inputs, and the outputs for them.

        Seed 0 uses the inputs that came with the model. Other seeds replace the float inputs by random ones.
        """
        random = np.random.default_rng(seed)
        inputs = {}
        for value in self.session.get_inputs():
            is_float = value.type == "tensor(float)"
            if value.name in self.given and (seed == 0 or not is_float):
                inputs[value.name] = self.given[value.name]
            elif is_float:
                inputs[value.name] = aligned(random.standard_normal(value.shape, np.float32))
            else:
                raise BenchError(f"input {value.name} is a {value.type}; give a folder in ONNX's test layout")
        names = [value.name for value in self.session.get_outputs()]
        return inputs, dict(zip(names, self.session.run(None, inputs), strict=True))

    def disagreement(self, library: Path) -> float:
        """The library's largest relative error, over a few samples."""
        errors: list[float] = []
        for seed in range(CHECKED_SAMPLES):
            inputs, expected = self.sample(seed)
            with Session(library, 0, inputs.values(), expected.values()) as session:
                session.run()
            errors += map(relative_error, session.outputs, expected.values())
        return max(errors)
