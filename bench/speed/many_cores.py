"""Simulates untuned libraries on more cores than this machine has, with `tuned bench --simulate`.

Each library is built for its thread count. Its efficiency is the time of the library for one thread, over
its simulated time and its threads. The libraries take turns, and a figure is the median over the rounds.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from bench.shared.catalog import Benchmark, find
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.results import Record, publish

RUNS = 30
COLUMNS: Columns = {
    "model": lambda r: r["name"],
    "threads": lambda r: r["threads"],
    "simulated efficiency": lambda r: f"{r['efficiency']:.0%}",
    "barriers": lambda r: r["barriers"],
    "threads are busy for": lambda r: f"{r['busy_share']:.0%}",
}


def simulate(library: Path, threads: int) -> Record:
    options = "--threads", threads, "--simulate", "--runs", RUNS, "--json"
    return dict(json.loads(call(BUILD / "tuned", "bench", library, *options)))


def measure(benchmark: Benchmark, counts: list[int], rounds: int, folder: Path) -> list[Record]:
    libraries = {count: folder / f"threads{count}.so" for count in (1, *counts)}
    for count, library in libraries.items():
        model = benchmark.model, *benchmark.bindings
        call(BUILD / "apply-best", *model, "--threads", count, "-o", library, cwd=folder)

    turns = [{count: simulate(path, count) for count, path in libraries.items()} for _ in range(rounds)]
    return [
        {
            "name": benchmark.name,
            "threads": count,
            "efficiency": statistics.median(
                turn[1]["simulated_ms"] / turn[count]["simulated_ms"] / count for turn in turns
            ),
            "barriers": turns[0][count]["barriers"],
            "busy_share": statistics.median(turn[count]["busy_share"] for turn in turns),
        }
        for count in counts
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run many_cores", description=__doc__)
    add = parser.add_argument
    add("benchmarks", nargs="*", default=["resnet50", "bert_base"], metavar="MODEL", help="as for bench/run")
    add("--threads", type=int, action="append", help="repeatable (8, 16 and 64)")
    add("--rounds", type=int, default=5, help="(%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    options = parser.parse_args()

    rows = []
    try:
        for text in options.benchmarks:
            benchmark = find(text, 1, {}, options.folder.resolve() / "models")
            with tempfile.TemporaryDirectory() as folder:
                rows += measure(benchmark, options.threads or [8, 16, 64], options.rounds, Path(folder))
    except BenchError as error:
        sys.exit(f"error: {error}")
    publish(table(COLUMNS, rows), options.folder.resolve(), "many-cores.md")


if __name__ == "__main__":
    main()
