"""What may be given as a model. Those of PyTorch become a temporary ONNX file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ._library import Error, PathLike

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "PathLike | torch.nn.Module | torch.export.ExportedProgram | torch.jit.ScriptFunction"

_ZIP_MAGIC = b"PK\3\4"  # all of PyTorch's files are archives


def is_of_pytorch(model: object) -> bool:
    if not isinstance(model, str | os.PathLike):
        return not isinstance(model, bytes)
    if not os.access(model, os.R_OK) or not Path(model).is_file():
        return False  # the programs say what is wrong with it
    with Path(model).open("rb") as file:
        return file.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC


@contextmanager
def model_file(model: "Model | bytes", example_inputs: object, dynamic_shapes: object) -> Iterator[Any]:
    """Yields the path of an export, or else the model as it was given."""
    if not is_of_pytorch(model):
        if example_inputs is not None or dynamic_shapes is not None:
            raise ValueError("example_inputs and dynamic_shapes are for PyTorch's models; try shape or dim")
        yield model
        return

    if "torch" not in sys.modules and not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model is a path or a model of PyTorch's, and this is a {type(model).__name__}")
    try:
        from ._torch.export import export_model
    except ModuleNotFoundError as error:
        raise Error("this model needs PyTorch: pip install torch onnxscript") from error
    with tempfile.TemporaryDirectory() as folder:
        yield export_model(model, example_inputs, dynamic_shapes, Path(folder))
