"""Compiles random small graphs with apply-best, and checks them twice.

On a graph's own inputs, ONNX Runtime, unoptimised, must agree: floats within 1e-4 of an output's largest
value, and other types exactly. On hard data, `tuned verify` must find each element within its error bound.

With --open, the inputs have open dimensions, and the graphs compute with their sizes. Each is compiled
once, with no options, and compared with ONNX Runtime at three sets of sizes, of which one has a 1. A fourth
has a 0, if ONNX Runtime has a result for it.

With --dynamic, the graphs have branches, loops, sequences and sizes that depend on data. Each is compared on
three sets of data, and if it is well conditioned there, on a fourth that leaves masks empty.

A graph follows from its seed, and from the versions of NumPy and ONNX Runtime. One that differs, or does not
compile, is printed with its seed and kept. The status is then 1.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.conformance.random_builder import MAX_ELEMENTS, Array, Builder, Value, make_model, run_reference
from bench.conformance.random_control import DYNAMIC_STEPS
from bench.conformance.random_dynamic import DynamicBuilder
from bench.conformance.random_hard import HARD_STEPS
from bench.conformance.random_images import IMAGE_STEPS
from bench.conformance.random_open import OpenBuilder
from bench.conformance.random_shapes import OPEN_STEPS
from bench.conformance.random_steps import GENERAL_STEPS
from bench.shared.programs import ROOT

OPSETS = [17, 11, 22, 13, 9, 18, 10, 20]
DYNAMIC_OPSETS = [17, 18, 20, 13, 22, 16]
GRAPHS_A_MODEL = 6  # consecutive seeds share an opset, and so can share a file
MIN_NODES, MAX_NODES = 3, 15
MAX_OPEN_NODES = 36  # most of them compute sizes
TOLERANCE = 1e-4
HANG_SECONDS = 300
STEPS = GENERAL_STEPS | IMAGE_STEPS | HARD_STEPS


@dataclass
class Graph:
    builder: Builder
    outputs: list[Value]
    feeds: list[list[Value]]  # the inputs, at each set of sizes

    def info(self, value: Value) -> onnx.ValueInfoProto:
        return self.builder.open_info(value) if isinstance(self.builder, OpenBuilder) else value.info()


def first_shape(b: Builder) -> list[int]:
    shape = [b.length() for _ in range(b.random.choice([1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5]))]
    if len(shape) > 3:
        shape[0] = b.random.choice([1, 1, 2, 3])
    while np.prod(shape) > MAX_ELEMENTS // 4:
        shape[shape.index(max(shape))] //= 2
    return shape


def grow(b: Builder, steps: dict[Callable[[Any], None], int], max_nodes: int) -> list[Value]:
    wanted = b.between(MIN_NODES, max_nodes)
    while len(b.nodes) < wanted:
        b.attempt(b.random.choices(list(steps), list(steps.values()))[0], max_nodes)
    return b.outputs()


def generate(seed: int, kind: str | None) -> Graph:
    """`kind` is "open", "dynamic", or None for fixed sizes."""
    opsets = DYNAMIC_OPSETS if kind == "dynamic" else OPSETS
    opset = opsets[seed // GRAPHS_A_MODEL % len(opsets)]
    if kind:
        builder, steps = (OpenBuilder, OPEN_STEPS) if kind == "open" else (DynamicBuilder, DYNAMIC_STEPS)
        opened = builder(seed, opset)
        opened.start(first_shape(opened))
        return Graph(opened, grow(opened, steps, MAX_OPEN_NODES), opened.feeds())
    b = Builder(seed, opset)
    b.input(b.eighths(first_shape(b)))
    return Graph(b, grow(b, STEPS, MAX_NODES), [b.inputs])


def difference(actual: Array, expected: Array) -> str | None:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    agrees = actual == expected
    if expected.dtype.kind == "f":
        agrees = np.abs(actual - expected) <= TOLERANCE * np.abs(expected).max(initial=0)
    if agrees.all():
        return None
    first = int(np.argmin(agrees))
    return f"has {actual.flat[first]} as element {first}, not {expected.flat[first]}"


def failure(*words: object) -> str | None:
    command = [str(word) for word in words]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)
    except subprocess.TimeoutExpired:
        return f"{command[0]} hung"
    return f"status {done.returncode}: {done.stderr.strip()[-400:]}" if done.returncode else None


def violation(verifier: Path, folder: Path) -> str | None:
    """The first element that `tuned verify` finds outside its error bound, if any.

    Its other check, which compares whole outputs, is ignored: a graph is well conditioned only on its own
    inputs.
    """
    command = [str(verifier), "verify", f"{folder}/model.so", f"{folder}/model.onnx", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS, check=False)
    if not done.stdout:
        return f"verify: status {done.returncode}: {done.stderr.strip()[-400:]}"
    found = json.loads(done.stdout)[0]["bounds"]["violation"]
    return f"{found['tensor']}: {found['detail']}" if found else None


def side_by_side(graphs: list[Graph]) -> onnx.ModelProto:
    model = make_model(
        graphs[0].builder.opset,
        [node for graph in graphs for node in graph.builder.nodes],
        [],
        [value for graph in graphs for value in graph.builder.weights],
        [graph.info(value) for graph in graphs for value in graph.outputs],
    )
    model.graph.input.extend(graph.info(value) for graph in graphs for value in graph.builder.inputs)
    return model


def disagreement(model: onnx.ModelProto, inputs: list[Value], build: Path, folder: Path) -> str | None:
    """Runs the folder's library. Returns how it fails, or differs from ONNX Runtime."""
    for value in inputs:
        np.save(folder / f"{value.name}.npy", value.array)
    bound = [f"--input={value.name}={folder / value.name}.npy" for value in inputs]
    actual = folder / "actual"
    shutil.rmtree(actual, ignore_errors=True)
    if fault := failure(build / "tuned-runner", "run", folder / "model.so", *bound, "--output-dir", actual):
        return fault
    for output, expected in zip(model.graph.output, run_reference(model, inputs), strict=True):
        if fault := difference(np.load(actual / f"{output.name}.npy"), expected):
            return f"{output.name} {fault}"
    return None


def check(graphs: list[Graph], options: argparse.Namespace, folder: Path) -> str | None:
    """Puts the graphs side by side in one model. Returns what is wrong with it."""
    model = side_by_side(graphs)
    onnx.save(model, folder / "model.onnx")
    setting = ["-o", folder / "model.so", "--target", options.target]
    if fault := failure(options.build / "apply-best", folder / "model.onnx", *setting):
        return fault

    for number in range(max(len(graph.feeds) for graph in graphs)):
        feeds = [graph.feeds[number % len(graph.feeds)] for graph in graphs]
        if fault := disagreement(model, list(itertools.chain(*feeds)), options.build, folder):
            shapes = ", ".join(str(feed[0].shape) for feed in feeds)
            return f"on inputs {number}, with {shapes}: {fault}" if options.kind else fault
    return None if options.kind else violation(options.verifier or options.build / "tuned", folder)


def find_faults(options: argparse.Namespace, seeds: list[int]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        fault = check([generate(seed, options.kind) for seed in seeds], options, Path(folder))
        if not fault:
            return []
        alone = [line for seed in seeds for line in find_faults(options, [seed])] if len(seeds) > 1 else []
        if alone:
            return alone
        prefix, flag = (f"{options.kind}-", f"--{options.kind} ") if options.kind else ("", "")
        kept = options.folder / f"random-{prefix}{seeds[0]}"
        shutil.copytree(folder, kept, dirs_exist_ok=True)
        return [f"{flag}--seed {seeds[0]} --count {len(seeds)}: {fault}\n  kept in {kept}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run random_graphs", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the first graph; the others count on from it (%(default)s)")
    add("--count", type=int, default=100, help="how many graphs (%(default)s)")
    add_kind = partial(parser.add_mutually_exclusive_group().add_argument, action="store_const", dest="kind")
    add_kind("--open", const="open", help="with open dimensions, each at several sizes")
    add_kind("--dynamic", const="dynamic", help="with control flow and sizes that depend on data")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="models at once")
    add("--target", default="native", help="as for apply-best (%(default)s)")
    add("--build", type=Path, default=ROOT / "build", help="where the programs are")
    add("--verifier", type=Path, help="a `tuned` other than the build's own, to judge an older build")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for the models that differ (build-bench)")
    options = parser.parse_args()
    if options.seed < 0 or options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be positive, and --seed must not be negative")
    seeds = range(options.seed, options.seed + options.count)
    batches = [list(batch) for _, batch in itertools.groupby(seeds, lambda seed: seed // GRAPHS_A_MODEL)]
    faults = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        for line in itertools.chain.from_iterable(pool.map(partial(find_faults, options), batches)):
            print(line, flush=True)
            faults += 1
    print(f"of {options.count} graphs, {faults} differ")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
