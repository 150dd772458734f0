"""OpenVINO in latency mode, held to f32, with one stream and on the caller's own buffers."""

from functools import partial

import openvino

from bench.shared.engines import Loaded, Setup


def compile_model(setup: Setup, is_profiled: bool = False, is_f32: bool = True) -> openvino.CompiledModel:
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        **({"INFERENCE_PRECISION_HINT": "f32"} if is_f32 else {}),
        "NUM_STREAMS": "1",
        "INFERENCE_NUM_THREADS": setup.threads,
        "ENABLE_HYPER_THREADING": True,  # or it takes fewer threads than the others where two share a core
        "PERF_COUNT": is_profiled,
    }
    return openvino.Core().compile_model(str(setup.file.with_suffix(".xml")), "CPU", settings)


def bind(model: openvino.CompiledModel, setup: Setup) -> openvino.InferRequest:
    request = model.create_infer_request()
    for name, array in (setup.inputs | setup.outputs).items():
        request.set_tensor(name, openvino.Tensor(array, shared_memory=True))
    return request


def load(setup: Setup, is_f32: bool = True) -> Loaded:
    model = compile_model(setup, is_f32=is_f32)
    if (threads := model.get_property("INFERENCE_NUM_THREADS")) != setup.threads:
        raise RuntimeError(f"it takes {threads} threads, not {setup.threads}")
    request = bind(model, setup)
    # The native method, without the Python wrapper that sorts out inputs and wraps results on every call.
    run = partial(super(openvino.InferRequest, request).infer, {}, True, False)
    version = openvino.get_version().split("-")[0]
    return Loaded(run, lambda: [request.get_tensor(name).data for name in setup.outputs], version)
