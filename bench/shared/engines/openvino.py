"""OpenVINO in latency mode, held to f32, with one stream and on the caller's own buffers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import openvino

from bench.shared.engines import Infer, Loaded, Setup


def compile_file(
    file: Path | openvino.Model, threads: int, is_profiled: bool, is_f32: bool
) -> openvino.CompiledModel:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        **({"INFERENCE_PRECISION_HINT": "f32"} if is_f32 else {}),
        "NUM_STREAMS": "1",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it takes fewer threads than the others where two share a core
        "PERF_COUNT": is_profiled,
    }
    model = openvino.Core().compile_model(file, "CPU", settings)
    if (taken := model.get_property("INFERENCE_NUM_THREADS")) != threads:
        raise RuntimeError(f"it takes {taken} threads, not {threads}")
    return model


def compile_model(setup: Setup, is_profiled: bool = False, is_f32: bool = True) -> openvino.CompiledModel:
    return compile_file(setup.file.with_suffix(".xml"), setup.threads, is_profiled, is_f32)


def bind(model: openvino.CompiledModel, setup: Setup) -> openvino.InferRequest:
    request = model.create_infer_request()
    for name, array in (setup.inputs | setup.outputs).items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    return request


def native_infer(request: openvino.InferRequest) -> Callable[[], object]:
    """Without the Python wrapper that sorts out inputs and wraps results on every call."""
    return partial(super(openvino.InferRequest, request).infer, {}, True, False)


def load(setup: Setup, is_f32: bool = True) -> Loaded:
    request = bind(compile_model(setup, is_f32=is_f32), setup)
    run = native_infer(request)
    version = openvino.get_version().split("-")[0]
    return Loaded(run, lambda: [request.get_tensor(name).data for name in setup.outputs], version)


def load_open(file: Path, threads: int) -> Infer:
    request = compile_file(file, threads, is_profiled=False, is_f32=True).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).values())
