"""MNN in fp32, through a session as in its own benchmark. Outputs stay in MNN's tensors."""

import MNN
import numpy as np

from bench.shared.engines import Loaded, Setup
from library import Array


def host_tensor(array: Array) -> MNN.Tensor:
    """MNN computes on 32 bits, whatever the model's types."""
    is_float = array.dtype.kind == "f"
    kind = MNN.Halide_Type_Float if is_float else MNN.Halide_Type_Int
    values = array.astype(np.float32 if is_float else np.int32)
    return MNN.Tensor(array.shape, kind, values, MNN.Tensor_DimensionType_Caffe)


def load(setup: Setup) -> Loaded:
    interpreter = MNN.Interpreter(str(setup.file))
    session = interpreter.createSession({"backend": "CPU", "numThread": setup.threads, "precision": "high"})
    inputs = [
        (interpreter.getSessionInput(session, name), host_tensor(a)) for name, a in setup.inputs.items()
    ]

    def run() -> None:
        for tensor, host in inputs:
            tensor.copyFrom(host)  # a run reuses its inputs' memory
        interpreter.runSession(session)

    def read() -> list[Array]:
        hosts = {name: host_tensor(array) for name, array in setup.outputs.items()}
        for name, host in hosts.items():
            interpreter.getSessionOutput(session, name).copyToHostTensor(host)
        return [np.array(host.getNumpyData()) for host in hosts.values()]

    return Loaded(run, read, MNN.version())
