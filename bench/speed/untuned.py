"""Compiles models of many families with no tuning, and checks and times them against ONNX Runtime.

"Seen" says whether the cost model, which chooses the default schedules, was pretrained on the model's layers.
The status is 1 if one does not compile or is wrong.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from bench.shared import corpus
from bench.shared.catalog import ZOO, Benchmark, from_zoo, read_inputs
from bench.shared.engines.ort import bind, open_session
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.reference import with_shapes
from bench.shared.results import publish
from library import Session
from network import TOLERANCE, relative_error
from timing import ratios, time_interleaved, with_spread

NAMES = ["efficientnet_b0", *ZOO]
TURN_SECONDS = 0.2
COLUMNS = ["model", "seen", "threads", "tasks", "apply-best, s", "error", "ms", "speed over ONNX Runtime"]


def find_model(benchmark: str, folder: Path) -> Path:
    return from_zoo(benchmark, folder) if benchmark in NAMES else Path(benchmark).resolve()


def measure(case: Path, threads: int, arguments: argparse.Namespace, folder: Path) -> tuple[float, str]:
    """The largest error, and a row of the table."""
    inputs = read_inputs(case)
    shapes = {name: list(array.shape) for name, array in inputs.items()}
    benchmark = Benchmark(case.name, case / "model.onnx", shapes)
    options = ["-o", folder / "model.so", "--threads", threads, "--target", arguments.target, "--json"]
    began = time.perf_counter()
    report = json.loads(
        call(BUILD / "apply-best", benchmark.model, *benchmark.bindings, *options, cwd=folder)
    )
    seconds = time.perf_counter() - began

    peer = open_session(with_shapes(benchmark.model, shapes), threads)
    expected = peer.run(None, inputs)
    with Session(folder / "model.so", threads, inputs.values(), expected) as session:
        session.run()
        error = max(map(relative_error, session.outputs, expected))
        times, _ = time_interleaved(
            {"peer": bind(peer, inputs, expected), "ours": session.run}, arguments.rounds, TURN_SECONDS
        )

    speed = with_spread(ratios(times["peer"], times["ours"]))
    cells = [
        case.name,
        corpus.verdict(corpus.overlap(benchmark, arguments.folder / "models")),
        threads,
        len(report["tasks"]),
        f"{seconds:.1f}",
        f"{error:.0e}",
        with_spread(times["ours"], ".3g"),
        speed,
    ]
    return error, f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run untuned", description=__doc__)
    add = parser.add_argument
    add(
        "benchmarks",
        nargs="*",
        metavar="MODEL",
        help=f"a folder in ONNX's test layout, or one of {', '.join(NAMES)} (all)",
    )
    add("--threads", type=int, action="append", help="repeatable (1)")
    add("--rounds", type=int, default=7, help="of each comparison (%(default)s)")
    add("--target", default="native", help="as for apply-best (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    arguments = parser.parse_intermixed_args()
    arguments.folder = arguments.folder.resolve()

    rows = [f"| {' | '.join(COLUMNS)} |", "|" + "---|" * len(COLUMNS)]
    is_sound = True
    for benchmark in arguments.benchmarks or NAMES:
        for threads in arguments.threads or [1]:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    error, row = measure(
                        find_model(benchmark, arguments.folder / "models"), threads, arguments, Path(folder)
                    )
            except BenchError as failure:
                error, row = float("inf"), f"| {benchmark} | | {threads} | {failure} | | | | |"
            is_sound &= error <= TOLERANCE
            rows.append(row)

    publish("\n".join(rows), arguments.folder, "untuned.md")
    return int(not is_sound)


if __name__ == "__main__":
    sys.exit(main())
