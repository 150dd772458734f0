"""Builds a part's library, and calls it on the memory of PyTorch's tensors."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import torch

from .._inference import InferenceSession
from .._library import Error, Shapes, numpy_type
from .._programs import Option, open_cached_library, tune
from .lowering import Lowered, Port
from .operators import ONNX_TYPES

_TUNING_LIMITS = {"trials", "time_limit"}
_NOT_FOR_BUILDING = {*_TUNING_LIMITS, "search", "seed", "quiet", "frozen"}
_REMEMBERED_SHAPES = 1024
# After a longer gap between two calls, PyTorch's threads have probably worked, and will again.
_MAX_IDLE_GAP_SECONDS = 250e-6

_Layout = tuple[list[int], list[int], torch.dtype]  # a tensor's sizes, strides and type


def _layout(port: Port, shape: Sequence[int]) -> _Layout:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * max(shape[axis + 1], 1)
    return [shape[axis] for axis in port.inverse], [strides[axis] for axis in port.inverse], port.dtype


def check_options(options: Mapping[str, Any]) -> None:
    """On a trivial model. In a real build, a mistake in them would pass for a fault of the graph."""
    skipped = {*_NOT_FOR_BUILDING, "require_tuned", *(["db"] if options.keys() & _TUNING_LIMITS else [])}
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "trivial.te")
        model.write_text("input x: f32[1]\noutput y[i:1] = x[i]\n")
        open_cached_library(model, **{key: options[key] for key in options if key not in skipped}).close()


def _open(
    lowered: Lowered, weights: Mapping[int, torch.Tensor], options: Mapping[str, Any]
) -> InferenceSession:
    typical = ",".join(f"{name}={size}" for name, size in lowered.signature.typical.items())
    options = {"typical": typical or None, **options}
    with tempfile.TemporaryDirectory() as folder:
        model = lowered.write(weights, Path(folder))
        if options.keys() & _TUNING_LIMITS:
            tune(
                model, **{key: own for key, own in options.items() if key not in ("require_tuned", "frozen")}
            )
        return InferenceSession(
            model, **{key: options[key] for key in options if key not in _NOT_FOR_BUILDING}
        )


class Runner:
    """Raises `Error` if the library cannot be built."""

    _last_call: ClassVar[tuple[int, float]] = (0, 0.0)  # of any runner: its id, and when the call ended

    def __init__(
        self, lowered: Lowered, weights: Mapping[int, torch.Tensor], options: Mapping[str, Option]
    ) -> None:
        self._sessions = sessions = _open(lowered, weights, options)
        signature, first = lowered.signature, sessions.choose_session()
        ports = {n: port for n, port in signature.inputs.items() if n not in weights}
        for infos, wanted in (first.get_inputs(), ports.values()), (first.get_outputs(), signature.outputs):
            types = [(numpy_type(ONNX_TYPES[port.dtype]), len(port.sizes)) for port in wanted]
            if [(info.dtype, len(info.shape)) for info in infos] != types:
                raise Error("the export has changed the type of an input or an output")

        @lru_cache(_REMEMBERED_SHAPES)
        def find_layouts(*shapes: tuple[int, ...]) -> list[_Layout]:
            if not lowered.holds_for(dict(zip(ports, shapes, strict=True))):
                raise ValueError("the export holds only for other sizes")
            results = first.shapes_for(list(shapes))
            if any(-1 in shape for shape in results):
                raise ValueError("the size of a result is not known before the run")
            return list(map(_layout, signature.outputs, results))

        self._find_layouts = find_layouts
        self._inputs = [
            (n, n in signature.integers, None if list(port.order) == sorted(port.order) else port.order)
            for n, port in ports.items()
        ]

    def __call__(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """Raises `ValueError` for sizes that the library refuses, and `Error` if the run fails."""
        shapes: Shapes = []
        addresses, alive = [], []
        for n, is_integer, order in self._inputs:
            if is_integer:
                shapes.append((arguments[n], 0))
                addresses.append(0)
            else:
                dense = (arguments[n].permute(order) if order else arguments[n]).contiguous()
                alive.append(dense)
                shapes.append(dense.shape)
                addresses.append(dense.data_ptr())
        results = [
            torch.empty_strided(sizes, strides, dtype=dtype, device="cpu")
            for sizes, strides, dtype in self._find_layouts(*shapes)
        ]

        # Threads keep spinning only while one library is called again and again, with nothing in between.
        caller, ended = Runner._last_call
        is_in_loop = caller == id(self) and time.perf_counter() - ended < _MAX_IDLE_GAP_SECONDS
        session = self._sessions.choose_session()
        session.run_at(shapes, addresses, [result.data_ptr() for result in results], idle=not is_in_loop)
        Runner._last_call = id(self), time.perf_counter()
        return results
