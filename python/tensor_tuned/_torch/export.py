"""Writes a module, an exported program or TorchScript as ONNX. The same model gives the same bytes."""

# ruff: noqa: ANN401 (PyTorch is not there for the type check)

import copy
import inspect
import logging
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from .._library import Error

_TRACER_OPSET = 17  # the newest that PyTorch 1.13 writes


def export_model(model: Any, example_inputs: object, dynamic_shapes: object, folder: Path) -> Path:
    """The file is named after the model, since messages and reports show that name."""
    if isinstance(model, str | os.PathLike):
        name, model = Path(model).stem, _load(Path(model))
    else:
        name = getattr(model, "original_name", type(model).__name__)
    path = folder / f"{name}.onnx"

    if hasattr(torch, "export") and isinstance(model, torch.export.ExportedProgram):
        if dynamic_shapes is not None:
            raise ValueError("an exported program has its open sizes already, and takes no dynamic_shapes")
        to_onnx(model).save(path, external_data=True)
        return path

    _check_module(model)
    args, kwargs = _split_examples(example_inputs)
    if isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction) or torch.__version__ < "2.6":
        _trace(model, args, kwargs, dynamic_shapes, path)
    else:
        to_onnx(model, args, kwargs=kwargs, dynamic_shapes=dynamic_shapes).save(path, external_data=True)
    return path


def _load(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {Path(name).name for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise Error(f"{path} is cut short or damaged") from None

    if "constants.pkl" in names:
        return torch.jit._serialization.load(path, map_location="cpu").eval()  # torch.jit.load is gone
    if "data.pkl" in names:
        raise Error(f"{path} is a checkpoint, which lacks the network's code: load it, and give the module")
    if not hasattr(torch, "export"):
        raise Error(f"{path} is not TorchScript, and PyTorch {torch.__version__} reads no exported programs")
    with _exporting():
        return torch.export.load(path)


def _check_module(model: Any) -> None:
    if not isinstance(model, torch.nn.Module | torch.jit.ScriptFunction):
        raise TypeError(f"a model is a path, a module or an exported program, not {type(model)}")
    for name, module in model.named_modules() if isinstance(model, torch.nn.Module) else ():
        if getattr(module, "training", False):  # a frozen module lacks it
            raise ValueError(f"the module {name}".rstrip() + " is in training mode: call eval() on it first")


def _split_examples(examples: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if examples is None:
        raise ValueError(
            "a module needs example_inputs: a tensor, a tuple of arguments or a dict of keywords"
        )
    if isinstance(examples, Mapping):
        return (), dict(examples)
    return tuple(examples) if isinstance(examples, tuple | list) else (examples,), {}


@contextmanager
def _exporting() -> Iterator[None]:
    """Hides the exporter's remarks on its own internals, and makes any failure an `Error`."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        # With gradients off, torch.nn's transformer layers would use fused operators, which ONNX lacks.
        with warnings.catch_warnings(), torch.inference_mode(False), torch.enable_grad():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            yield
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise Error(f"PyTorch cannot export it: {cause}") from error
    finally:
        logger.setLevel(level)


def require_onnxscript() -> None:
    if not find_spec("onnxscript"):
        raise Error("PyTorch's exporter needs onnxscript: pip install onnxscript")


def to_onnx(model: Any, args: tuple[Any, ...] = (), **options: object) -> Any:
    """Returns a torch.onnx.ONNXProgram."""
    require_onnxscript()
    from .attention import TRANSLATIONS

    options |= {"custom_translation_table": TRANSLATIONS, "optimize": False}
    with _exporting():
        program = torch.onnx.export(model, args, dynamo=True, verbose=False, **options)
    if changed := list(program.exported_program.graph_signature.buffers_to_mutate.values()):
        raise Error(f"the module changes its buffer {changed[0]!r}: make that an input and an output")

    # These hold paths, line numbers and addresses, which would keep the cache from knowing the model again.
    graphs = [program.model.graph, *program.model.functions.values()]
    for graph in graphs:
        graph.metadata_props.clear()
        for node in graph.all_nodes():
            node.metadata_props.clear()
    return program


def _parameter_names(model: Any) -> list[str]:
    function = getattr(model, "forward", model)
    if hasattr(function, "schema"):
        return [own.name for own in function.schema.arguments if own.name != "self"]
    parameters = inspect.signature(function).parameters.values()
    return [own.name for own in parameters if own.kind == own.POSITIONAL_OR_KEYWORD]


def _open_axes(name: str, shape: Any) -> dict[int, str]:
    """From one input's entry in dynamic_shapes, where a size is a name, a Dim, or fixed."""
    sizes = shape.items() if isinstance(shape, Mapping) else enumerate(shape or ())
    return {
        axis: size if isinstance(size, str) else getattr(size, "__name__", f"{name}_{axis}")
        for axis, size in sizes
        if not isinstance(size, int | None) and "STATIC" not in repr(size)
    }


def _trace(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], shapes: Any, path: Path) -> None:
    """With the exporter that came before torch.export, which alone takes TorchScript."""
    names = _parameter_names(model)
    if not isinstance(shapes, Mapping):
        shapes = dict(zip(names, shapes or (), strict=False))
    if unknown := [name for name in (*kwargs, *shapes) if name not in names]:
        raise ValueError(f"the module has no argument {unknown[0]!r}: it takes {names}")
    given = dict(zip(names, args, strict=False)) | kwargs
    if not hasattr(getattr(model, "forward", model), "schema"):
        args = (*args, kwargs)
    elif missing := [name for name in names[: len(given)] if name not in given]:
        raise ValueError(f"example_inputs lacks {missing[0]!r}")
    else:
        args = tuple(given[name] for name in names[: len(given)])

    with _exporting():
        # Copies, since this exporter runs the model, which may change its buffers or its inputs.
        torch.onnx.export(
            copy.deepcopy(model) if isinstance(model, torch.nn.Module) else model,
            copy.deepcopy(torch.utils._pytree.tree_map(_detached, args)),
            str(path),
            input_names=[name for name in names if isinstance(given.get(name), torch.Tensor)],
            dynamic_axes={name: _open_axes(name, shape) for name, shape in shapes.items()},
            opset_version=_TRACER_OPSET,
            **({"dynamo": False} if torch.__version__ >= "2.5" else {}),
        )


def _detached(value: object) -> object:
    return value.detach() if isinstance(value, torch.Tensor) else value
