"""ONNX Runtime's IOBinding, for memory on the CPU."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._library import numpy_type
from ._outputs import Array


def _array_at(device_type: str, element_type: DTypeLike | int, shape: Sequence[int], address: int) -> Array:
    if device_type != "cpu":
        raise ValueError(f"only memory on the CPU can be bound, and this is on {device_type!r}")
    dtype = numpy_type(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


class IOBinding:
    def __init__(self) -> None:
        self.inputs: dict[str, Array] = {}
        self.outputs: dict[str, Array | None] = {}  # None for one that a run allocates
        self.results: list[Array] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self.inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.inputs[name] = _array_at(device_type, element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,  # noqa: ANN401
        shape: Sequence[int] = (),
        buffer_ptr: int | None = None,
    ) -> None:
        self.outputs[name] = _array_at(device_type, element_type, shape, buffer_ptr) if buffer_ptr else None

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [result.copy() for result in self.results]

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()
        self.results = []

    def synchronize_inputs(self) -> None:
        """A run on the CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def take_results(self, results: list[Array]) -> None:
        for (name, bound), result in zip(self.outputs.items(), results, strict=True):
            if bound is None:
                continue
            if (bound.shape, bound.dtype) != (result.shape, result.dtype):
                raise ValueError(
                    f"output {name!r} is {result.dtype}{list(result.shape)}, "
                    f"and was bound as {bound.dtype}{list(bound.shape)}"
                )
            bound[...] = result
        self.results = results
