"""ncnn in fp32. Winograd, packing and pooled memory are on by default; 16-bit floats are turned off."""

import re
from pathlib import Path

import ncnn
import numpy as np

from bench.shared.engines import Loaded, Setup
from library import Array

NO_BATCH_AXIS = 233
REDUCED_PRECISION = ["fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage"]


def batch_axis(script: str, blob: str) -> int:
    """Only the example script that pnnx writes says which axis it took for the batch."""
    found = re.search(rf"\b{blob}\.numpy\((?:\), )?batch_index=(\d+)", script)
    return int(found[1]) if found else NO_BATCH_AXIS


def as_converted(array: Array, example: Path) -> Array:
    """In the type that pnnx was given, but ncnn's integers have 32 bits."""
    dtype = np.load(example, mmap_mode="r").dtype
    return array.astype(np.int32 if dtype == np.int64 else dtype)


def load(setup: Setup) -> Loaded:
    net = ncnn.Net()
    net.opt.num_threads = setup.threads
    for option in REDUCED_PRECISION:
        setattr(net.opt, f"use_{option}", False)
    if net.load_param(str(setup.file.with_suffix(".param"))) or net.load_model(str(setup.file)):
        raise SystemExit(1)  # ncnn has printed why
    script = setup.file.with_name("model_ncnn.py").read_text()
    arrays = {
        f"in{number}": as_converted(array, setup.file.with_name(f"in{number}.npy"))
        for number, array in enumerate(setup.inputs.values())
    }
    inputs = {
        blob: ncnn.Mat(array, batch_index=batch_axis(script, blob)).clone() for blob, array in arrays.items()
    }
    outputs = {f"out{number}": ncnn.Mat() for number in range(len(setup.outputs))}

    def run() -> None:
        extractor = net.create_extractor()
        for blob, mat in inputs.items():
            extractor.input(blob, mat)
        for blob, mat in outputs.items():
            if status := extractor.extract(blob, mat):
                raise RuntimeError(f"extracting {blob} gives status {status}")

    def read() -> list[Array]:
        return [np.array(mat.numpy(batch_index=batch_axis(script, blob))) for blob, mat in outputs.items()]

    return Loaded(run, read, ncnn.__version__)
