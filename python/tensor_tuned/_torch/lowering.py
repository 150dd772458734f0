"""Turns a part into ONNX.

The weights are exported as inputs, and made constants afterwards. So the export, which is slow, serves any
weights, and is small enough for the cache to keep it for other processes.
"""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import onnx
import torch
from torch._guards import ShapeGuard, SLoc
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

from .._entries import find_or_make
from .export import to_onnx
from .operators import ONNX_TYPES, value_of

_WEIGHTS_FILE = "weights"
_WEIGHT_ALIGNMENT_BYTES = 64
_MIN_OPEN_SIZE = 2  # the exporter fixes a size whose example is smaller


def example_size(size: Any) -> int:
    """Unlike int(), this does not make Dynamo fix the size."""
    return size if isinstance(size, int) else int(size.node.hint)


@dataclass(frozen=True)
class Port:
    """An input or an output. A library sees it with its axes in `order`, which is that of its memory."""

    dtype: torch.dtype
    order: tuple[int, ...]
    sizes: tuple[int | str, ...]  # in that order; an open one is a name

    @property
    def inverse(self) -> list[int]:
        return [self.order.index(axis) for axis in range(len(self.order))]


class Signature:
    """How a part's arguments and results map to those of its library.

    An integer argument is read off an input that has it as a size. If none has, it becomes the first size of
    an input without elements.
    """

    def __init__(self, part: GraphModule) -> None:
        self._open: dict[Any, tuple[int | str, Any]] = {}  # by its expression, a size's name and the size
        values = [value_of(node) for node in part.graph.find_nodes(op="placeholder")]
        self.inputs = {n: self._port(own) for n, own in enumerate(values) if isinstance(own, torch.Tensor)}
        self.integers = {n: self._name(own) for n, own in enumerate(values) if n not in self.inputs}
        for n, name in self.integers.items():
            if not any(name in port.sizes for port in self.inputs.values()):
                self.inputs[n] = Port(torch.float32, (0, 1), (name, 0))

        self.typical = {name: max(example_size(size), _MIN_OPEN_SIZE) for name, size in self._open.values()}
        self.outputs = [self._port(value_of(node)) for node in part.graph.output_node().args[0]]

    def _name(self, size: Any) -> int | str:
        if isinstance(size, int) or size.node.expr.is_number:
            return example_size(size)
        return self._open.setdefault(size.node.expr, (f"size{len(self._open)}", size))[0]

    def _port(self, tensor: torch.Tensor) -> Port:
        sizes, strides = (list(map(example_size, own)) for own in (tensor.shape, tensor.stride()))
        # An axis of length 1, or one that is broadcast, could be anywhere, and stays where it is.
        movable = [axis for axis, size in enumerate(sizes) if size > 1 and strides[axis]]
        ranked = iter(sorted(movable, key=lambda axis: -strides[axis]))
        order = tuple(next(ranked) if axis in movable else axis for axis in range(tensor.ndim))
        return Port(tensor.dtype, order, tuple(self._name(tensor.shape[axis]) for axis in order))


class _AsLibrary(torch.nn.Module):  # type: ignore[misc]
    """A part with the interface of its library."""

    def __init__(self, part: GraphModule, signature: Signature) -> None:
        super().__init__()
        self.part, self.signature = part, signature

    def forward(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        arguments: dict[int, Any] = {}
        sizes: dict[int | str, Any] = {}
        for (n, port), tensor in zip(self.signature.inputs.items(), tensors, strict=True):
            arguments[n] = _permuted(tensor, port.inverse)
            for size, length in zip(port.sizes, tensor.shape, strict=True):
                if isinstance(size, str):
                    torch._check(sizes.setdefault(size, length) == length)
        arguments |= {n: sizes.get(size, size) for n, size in self.signature.integers.items()}
        results = self.part(*(arguments[n] for n in range(len(arguments))))
        return [_permuted(own, port.order) for own, port in zip(results, self.signature.outputs, strict=True)]


def _permuted(tensor: torch.Tensor, order: Any) -> torch.Tensor:
    return tensor if list(order) == sorted(order) else tensor.permute(order)


def _export(part: GraphModule, signature: Signature) -> tuple[str, bytes]:
    ports = signature.inputs.values()
    examples = [
        torch.empty(
            [signature.typical.get(size, size) for size in port.sizes], dtype=port.dtype, device="cpu"
        )
        for port in ports
    ]
    auto = torch.export.Dim.AUTO
    open_axes = [
        {axis: auto for axis, size in enumerate(own.sizes) if isinstance(size, str)} for own in ports
    ]
    program = to_onnx(
        _AsLibrary(part, signature).eval(),
        (examples,),
        dynamic_shapes=(open_axes,) if signature.typical else None,
        input_names=[f"input{n}" for n in signature.inputs],
        output_names=[f"output{n}" for n in range(len(signature.outputs))],
    )

    model = program.model_proto
    del model.graph.value_info[:]  # they have the exporter's names for sizes
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    for declared, port in zip(model.graph.input, ports, strict=True):
        for dimension, size in zip(declared.type.tensor_type.shape.dim, port.sizes, strict=True):
            if isinstance(size, str):
                dimension.dim_param = size
    return _find_assumptions(program.exported_program, signature), model.SerializeToString()


def _find_assumptions(program: Any, signature: Signature) -> str:
    """What the exporter took for granted about the open sizes, which the ONNX file does not record."""
    names = program.graph_signature.user_inputs
    tensors = [value_of(node) for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    sizes = [
        length
        for tensor, port in zip(tensors, signature.inputs.values(), strict=True)
        for length, size in zip(tensor.shape, port.sizes, strict=True)
        if isinstance(size, str)
    ]
    if not sizes:
        return "True"
    environment = tensors[0].fake_mode.shape_env
    asserted = [
        ShapeGuard(own.expr, SLoc(None, None), False)
        for own in environment.deferred_runtime_asserts.get(None, [])
    ]
    guards = [*environment.guards, *asserted]
    return environment.produce_guards_expression(sizes, guards=guards, ignore_static=False) or "True"


def _write_weight(name: str, dense: torch.Tensor, file: BinaryIO) -> Any:
    """Returns the initialiser that refers to it."""
    tensor = onnx.TensorProto(name=name, data_type=ONNX_TYPES[dense.dtype], dims=dense.shape)
    if dense.numel():
        file.write(bytes(-file.tell() % _WEIGHT_ALIGNMENT_BYTES))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": _WEIGHTS_FILE, "offset": file.tell(), "length": dense.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        file.write((ctypes.c_char * dense.nbytes).from_address(dense.data_ptr()))
    return tensor


class Lowered:
    """A part as ONNX. Raises `Error` if the exporter cannot take it."""

    def __init__(self, part: GraphModule, signature: Signature) -> None:
        def make() -> bytes:
            assumptions, model = _export(part, signature)
            return assumptions.encode() + b"\0" + model

        sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
        versions = [torch.__version__, version("onnxscript"), torch.get_default_dtype()]
        key = repr([sources, versions, part.code, signature.inputs, signature.integers, signature.outputs])
        head, _, self._model = find_or_make(key + repr(signature.typical), make).partition(b"\0")
        self.signature, self._assumptions = signature, head.decode()

    def holds_for(self, shapes: Mapping[int, tuple[int, ...]]) -> bool:
        """Takes the shape of each input that is not a constant, by its argument's position."""
        sizes = [
            length
            for n, shape in shapes.items()
            for length, size in zip(shape, self.signature.inputs[n].sizes, strict=True)
            if isinstance(size, str)
        ]
        return bool(
            eval(self._assumptions, dict(SYMPY_INTERP), {"L": {f"t{n}": own for n, own in enumerate(sizes)}})
        )

    def write(self, weights: Mapping[int, torch.Tensor], folder: Path) -> Path:
        """With these arguments as constants."""
        model = onnx.load_from_string(self._model)
        constants = {f"input{n}" for n in weights}
        inputs = [own for own in model.graph.input if own.name not in constants]
        del model.graph.input[:]
        model.graph.input.extend(inputs)

        with (folder / _WEIGHTS_FILE).open("wb") as file:
            for n, weight in weights.items():
                dense = weight.detach().permute(self.signature.inputs[n].order).contiguous()
                model.graph.initializer.append(_write_weight(f"input{n}", dense, file))

        path = folder / "graph.onnx"
        path.write_bytes(model.SerializeToString())
        return path
