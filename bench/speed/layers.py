"""Our time for each kernel, beside its roofline and OpenVINO's time for the same nodes."""

import json
import sys
from pathlib import Path
from statistics import median

import numpy as np
import onnx

from bench.shared import tasks
from bench.shared.catalog import Benchmark
from bench.shared.job import Job
from bench.shared.probes import read_bytes_per_ms
from bench.shared.programs import BUILD, BenchError, call, python_module
from bench.shared.results import Record
from bench.shared.sample import load_sample
from bench.speed import peers


def our_kernels(job: Job, library: Path) -> list[Record]:
    options = []
    for number, (name, array) in enumerate(load_sample(job.sample)[0].items()):
        np.save(job.folder / f"input_{number}.npy", array)
        options.append(f"--input={name}={job.folder}/input_{number}.npy")
    profile = json.loads(call(BUILD / "tuned", "bench", library, *options, "--profile", "--json"))
    kernels: list[Record] = profile["kernels"]
    return kernels


def their_nodes(job: Job, benchmark: Benchmark, models: Path) -> list[Record]:
    try:
        file = peers.converted("openvino", "model.bin", peers.fixed_model(benchmark, models), job.sample)
        text = call(*python_module("bench.speed.profile_openvino"), file, job.threads, job.sample)
    except BenchError as error:
        print(f"warning: no profile from OpenVINO: {error}", file=sys.stderr)
        return []
    nodes: list[Record] = json.loads(text)
    return nodes


def match_nodes(nodes: list[Record], kernels: list[Record], model: Path) -> float:
    """Adds the time of each OpenVINO node to our first kernel that holds an ONNX node of the same name.

    Returns the time of the nodes that match no kernel.
    """
    owners = {name: kernel for kernel in reversed(kernels) for name in kernel["nodes"].split(", ") if name}
    # OpenVINO names some nodes after their output, and adds a suffix to the parts of others.
    for node in onnx.load(model, load_external_data=False).graph.node:
        if node.name in owners:
            owners |= dict.fromkeys(node.output, owners[node.name])
    left = 0.0
    for node in nodes:
        names = [*node["names"], *(name.rpartition("/")[0] for name in node["names"])]
        if kernel := next((owners[name] for name in names if name in owners), None):
            kernel["peer_ms"] = kernel.get("peer_ms", 0.0) + node["ms"]
        else:
            left += node["ms"]
    return left


def add_rooflines(
    kernels: list[Record], job: Job, benchmark: Benchmark, result: Record, models: Path
) -> None:
    """Weights are read from whichever cache holds all of them, and values likewise."""
    weight_rate = read_bytes_per_ms(result["report"]["weight_bytes"], job.threads)
    value_rate = read_bytes_per_ms(result["report"]["working_bytes"], job.threads)
    for number, task in enumerate(tasks.list_tasks(benchmark)):
        operands = tasks.operands(tasks.task_file(benchmark, number, task["key"], models))
        sizes = {role: sum(operand.bytes for operand in group) for role, group in operands.items()}
        if any("int" in operand.dtype for operand in operands["inputs"]):
            sizes["consts"] = 0  # a lookup reads little of its table
        memory_ms = sizes["consts"] / weight_rate + (sizes["inputs"] + sizes["outputs"]) / value_rate
        for kernel in kernels:
            if kernel["key"] == task["key"]:
                compute_ms = kernel["flops"] / median(result["peak_gflops"]) / 1e6
                kernel |= {"number": number, "memory_ms": memory_ms, "compute_ms": compute_ms}


def profile(job: Job, benchmark: Benchmark, result: Record, models: Path) -> Record:
    kernels = our_kernels(job, Path(result["report"]["library"]))
    add_rooflines(kernels, job, benchmark, result, models)
    unmatched_ms = match_nodes(their_nodes(job, benchmark, models), kernels, benchmark.model)
    return {"kernels": kernels, "unmatched_ms": unmatched_ms}
