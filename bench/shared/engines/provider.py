"""ONNX Runtime with our execution provider, and otherwise as in ort.py."""

import onnxruntime

import tensor_tuned.onnxruntime
from bench.shared.engines import Loaded, Setup
from bench.shared.engines.ort import bind


def load(setup: Setup) -> Loaded:
    tensor_tuned.onnxruntime.register()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = setup.threads
    provider = tensor_tuned.onnxruntime.PROVIDER, {"threads": str(setup.threads)}
    session = onnxruntime.InferenceSession(setup.file, options, [provider], enable_fallback=False)
    outputs = list(setup.outputs.values())
    return Loaded(bind(session, setup.inputs, outputs), lambda: outputs, onnxruntime.__version__)
