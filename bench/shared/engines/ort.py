"""ONNX Runtime at its best: every optimisation, spinning threads and bound buffers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime

from bench.shared.engines import Infer, Loaded, Setup
from library import Array


def open_session(
    model: str | bytes, threads: int, entries: dict[str, str] | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    for key, value in (entries or {}).items():
        options.add_session_config_entry(key, value)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def bind(
    session: onnxruntime.InferenceSession, inputs: dict[str, Array], outputs: list[Array]
) -> Callable[[], object]:
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for value, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(value.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def load(setup: Setup, entries: dict[str, str] | None = None) -> Loaded:
    outputs = list(setup.outputs.values())
    run = bind(open_session(str(setup.file), setup.threads, entries), setup.inputs, outputs)
    return Loaded(run, lambda: outputs, onnxruntime.__version__)


def load_open(file: Path, threads: int, entries: dict[str, str] | None = None) -> Infer:
    return partial(open_session(str(file), threads, entries).run, None)
