"""ONNX Runtime as the judge of what a model should compute."""

from pathlib import Path

import numpy as np
import onnx

from engines.ort import open_session
from job import BenchError
from library import Session, aligned
from network import relative_error
from sample import Tensors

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
        """Inputs, and the outputs for them. Seed 0 has the given inputs; other seeds make up the floats."""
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
        errors: list[float] = []
        for seed in range(CHECKED_SAMPLES):
            inputs, expected = self.sample(seed)
            with Session(library, 0, inputs.values(), expected.values()) as session:
                session.run()
            errors += map(relative_error, session.outputs, expected.values())
        return max(errors)
