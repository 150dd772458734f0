"""Makes the file that a peer loads, in the working directory. The arguments are PEER MODEL SAMPLE.

Converters crash and print freely, so this is a program of its own. Each is imported only when it is needed.
"""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

from bench.shared.sample import Tensors, load_sample
from bench.speed.pnnx_model import lengthen_tables, take_masks_as_floats


def for_transformer_optimiser(model: Path, _: Tensors) -> None:
    """Fuses attention, layer norms and GELU further than a session does. It approximates nothing."""
    from onnxruntime.transformers import optimizer

    # Level 0, as the session's own rewrites would hide the attention from it. They follow on loading.
    optimizer.optimize_model(str(model), model_type="bert", opt_level=0).save_model_to_file("model.onnx")


def for_openvino(model: Path, _: Tensors) -> None:
    import openvino

    openvino.save_model(openvino.Core().read_model(model), "model.xml", compress_to_fp16=False)


def for_ncnn(model: Path, inputs: Tensors) -> None:
    package = importlib.util.find_spec("pnnx")  # importing it would import PyTorch
    if not package or not package.origin:
        raise SystemExit("pnnx is not installed")
    proto = onnx.load(model)
    lengthen_tables(proto.graph)
    inputs = take_masks_as_floats(proto.graph, inputs)
    files = [f"in{number}.npy" for number in range(len(inputs))]
    for file, array in zip(files, inputs.values(), strict=True):
        np.save(file, array)
    onnx.save(proto, "model.onnx")
    program = Path(package.origin).with_name("pnnx")
    done = subprocess.run([program, "model.onnx", f"input={','.join(files)}", "fp16=0"])
    for copy in [*Path().glob("*.onnx"), *Path().glob("*.pnnx.bin")]:
        copy.unlink()
    if done.returncode:
        raise SystemExit(f"pnnx ended with status {done.returncode}")


def for_mnn(model: Path, _: Tensors) -> None:
    # The native converter. Its wrapper, mnnconvert, pip-installs a logging client and reports each use.
    import _tools

    options = ["--optimizePrefer", "2", "--useGeluApproximation", "0"]
    _tools.mnnconvert(["mnn", "-f", "ONNX", "--modelFile", str(model), "--MNNModel", "model.mnn", *options])


CONVERTERS = {
    "ort_transformer": for_transformer_optimiser,
    "openvino": for_openvino,
    "ncnn": for_ncnn,
    "mnn": for_mnn,
}

if __name__ == "__main__":
    CONVERTERS[sys.argv[1]](Path(sys.argv[2]), load_sample(Path(sys.argv[3]))[0])
