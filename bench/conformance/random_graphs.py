"""Compiles random small graphs with apply-best, and checks them twice.

On a graph's own inputs, ONNX Runtime, unoptimised, must agree: floats within 1e-4 of an output's largest
value, and other types exactly. On hard data, `tuned verify` must find each element within its error bound.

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
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.conformance.random_builder import MAX_ELEMENTS, Array, Builder, Value, make_model, run_reference
from bench.conformance.random_hard import HARD_STEPS
from bench.conformance.random_images import IMAGE_STEPS
from bench.conformance.random_steps import GENERAL_STEPS
from bench.shared.programs import ROOT

OPSETS = [17, 11, 22, 13, 9, 18, 10, 20]
GRAPHS_A_MODEL = 6  # consecutive seeds share an opset, and so can share a file
MIN_NODES, MAX_NODES = 3, 15
TOLERANCE = 1e-4
HANG_SECONDS = 300
STEPS = GENERAL_STEPS | IMAGE_STEPS | HARD_STEPS


@dataclass
class Graph:
    builder: Builder
    outputs: list[Value]


def generate(seed: int) -> Graph:
    b = Builder(seed, OPSETS[seed // GRAPHS_A_MODEL % len(OPSETS)])
    shape = [b.length() for _ in range(b.random.choice([1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 5]))]
    if len(shape) > 3:
        shape[0] = b.random.choice([1, 1, 2, 3])
    while np.prod(shape) > MAX_ELEMENTS // 4:
        shape[shape.index(max(shape))] //= 2
    b.input(b.eighths(shape))
    wanted = b.between(MIN_NODES, MAX_NODES)
    while len(b.nodes) < wanted:
        b.attempt(b.random.choices(list(STEPS), list(STEPS.values()))[0], MAX_NODES)
    return Graph(b, b.outputs())


def difference(actual: Array, expected: Array) -> str | None:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    agrees = actual == expected
    if expected.dtype.kind == "f":
        agrees = np.abs(actual - expected) <= TOLERANCE * np.abs(expected).max()
    first = int(np.argmin(agrees))
    return (
        None if agrees.all() else f"has {actual.flat[first]} as element {first}, not {expected.flat[first]}"
    )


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


def check(graphs: list[Graph], options: argparse.Namespace, folder: Path) -> str | None:
    """Puts the graphs side by side in one model. Returns what is wrong with it."""
    inputs = [value for graph in graphs for value in graph.builder.inputs]
    outputs = [value for graph in graphs for value in graph.outputs]
    model = make_model(
        graphs[0].builder.opset,
        [node for graph in graphs for node in graph.builder.nodes],
        inputs,
        [value for graph in graphs for value in graph.builder.weights],
        [value.info() for value in outputs],
    )
    onnx.save(model, folder / "model.onnx")
    for value in inputs:
        np.save(folder / f"{value.name}.npy", value.array)
    bound = [f"--input={value.name}={folder / value.name}.npy" for value in inputs]
    library = folder / "model.so"
    fault = failure(
        options.build / "apply-best", folder / "model.onnx", "-o", library, "--target", options.target
    ) or failure(options.build / "tuned-runner", "run", library, *bound, "--output-dir", folder / "actual")
    if fault:
        return fault
    for value, expected in zip(outputs, run_reference(model, inputs), strict=True):
        if fault := difference(np.load(folder / f"actual/{value.name}.npy"), expected):
            return f"{value.name} {fault}"
    return violation(options.verifier or options.build / "tuned", folder)


def find_faults(options: argparse.Namespace, seeds: list[int]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        fault = check([generate(seed) for seed in seeds], options, Path(folder))
        if not fault:
            return []
        alone = [line for seed in seeds for line in find_faults(options, [seed])] if len(seeds) > 1 else []
        if alone:
            return alone
        kept = options.folder / f"random-{seeds[0]}"
        shutil.copytree(folder, kept, dirs_exist_ok=True)
        return [f"--seed {seeds[0]} --count {len(seeds)}: {fault}\n  kept in {kept}"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run random_graphs", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the first graph; the others count on from it (%(default)s)")
    add("--count", type=int, default=100, help="how many graphs (%(default)s)")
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
