"""Checks a network's libraries against ONNX Runtime, and races them against it."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from job import ROOT, BenchError, Job, Record, call
from library import Session, aligned
from network import Array, relative_error
from race import race

NAMES = ["alexnet", "resnet18", "resnet50", "mobilenet_v2"]
CHECKED_SAMPLES = 3
TURN_SECONDS = 0.3


def exported(name: str, seed: int, folder: Path) -> Path:
    path = folder / f"{name}-seed{seed}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        call(sys.executable, ROOT / "bench/export.py", name, path, "--seed", seed)
    return path


def retrained(model: Path, folder: Path) -> Path:
    """A stand-in for retraining a file that we cannot export again: each weight moves by up to a tenth."""
    proto = onnx.load(model)
    constants = [a.t for node in proto.graph.node if node.op_type == "Constant" for a in node.attribute]
    random = np.random.default_rng(2)
    for tensor in [*proto.graph.initializer, *constants]:
        # Vectors and scalars stay, as some are settings: a Resize's scales, a Clip's bounds.
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) >= 2:
            moved = onnx.numpy_helper.to_array(tensor) * random.uniform(0.9, 1.1, tuple(tensor.dims))
            tensor.CopyFrom(onnx.numpy_helper.from_array(moved.astype(np.float32), tensor.name))
    path = folder / "retrained.onnx"
    onnx.save(proto, path)
    return path


class Peer:
    """ONNX Runtime at its best: every optimisation, fixed shapes, spinning threads and bound buffers."""

    def __init__(self, model: Path, threads: int, shapes: dict[str, list[int]]) -> None:
        proto = onnx.load(model)
        for value in proto.graph.input:
            for dimension, size in zip(
                value.type.tensor_type.shape.dim, shapes.get(value.name, []), strict=False
            ):
                dimension.dim_value = size
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        providers = ["CPUExecutionProvider"]
        self.session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers)

    def sample(self, seed: int) -> tuple[dict[str, Array], list[Array]]:
        """Seeded inputs, and the outputs for them."""
        random = np.random.default_rng(seed)
        inputs = {}
        for value in self.session.get_inputs():
            if value.type != "tensor(float)":
                raise BenchError(f"input {value.name} is a {value.type}; only float inputs can be made up")
            inputs[value.name] = aligned(random.standard_normal(value.shape, np.float32))
        return inputs, self.session.run(None, inputs)

    def bound(self, inputs: dict[str, Array], outputs: list[Array]) -> Callable[[], object]:
        binding = self.session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for value, array in zip(self.session.get_outputs(), outputs, strict=True):
            binding.bind_output(value.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        return lambda: self.session.run_with_iobinding(binding)


def disagreement(library: Path, peer: Peer) -> float:
    errors: list[float] = []
    for seed in range(CHECKED_SAMPLES):
        inputs, expected = peer.sample(seed)
        with Session(library, 0, inputs.values(), expected) as session:
            session.run()
        errors += map(relative_error, session.outputs, expected)
    return max(errors)


def retrained_error(job: Job, model: Path, shapes: dict[str, list[int]]) -> float | None:
    """None if apply-best finds a task without a record."""
    try:
        job.apply("retrained.so", "--db", job.database, "--require-tuned", model=model)
    except BenchError:
        return None
    return disagreement(job.folder / "retrained.so", Peer(model, job.threads, shapes))


def measure(job: Job, other_weights: Path, shapes: dict[str, list[int]], rounds: int) -> Record:
    job.apply("untuned.so")
    report = job.apply("tuned.so", "--db", job.database)
    errors = {"retrained": retrained_error(job, other_weights, shapes)}
    peer = Peer(job.model, job.threads, shapes)
    for name in "untuned", "tuned":
        errors[name] = disagreement(job.folder / f"{name}.so", peer)
    inputs, outputs = peer.sample(0)
    with (
        Session(job.folder / "untuned.so", job.threads, inputs.values(), outputs) as untuned,
        Session(job.folder / "tuned.so", job.threads, inputs.values(), outputs) as tuned,
    ):
        calls = {"peer": peer.bound(inputs, outputs), "untuned": untuned.run, "tuned": tuned.run}
        times, cores = race(calls, rounds, TURN_SECONDS)
    return {"kind": "network", "report": report, "errors": errors, "times": times, "cores": cores}
