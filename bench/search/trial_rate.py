"""Compares how many trials a second this build and another one make, such as the last release.

In each round, both tune the model from an empty database with the same seed. They take turns to go first.
A job's time includes its start and its whole-model selection. Timings steer the search, so two jobs with one
seed still build different candidates: a single round says little.
"""

import argparse
import resource
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.search.study import query
from bench.shared.catalog import Benchmark, find
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.results import Record, publish
from timing import interleaved_order, ratios, with_spread

COLUMNS: Columns = {
    "model": lambda r: r["name"],
    "threads": lambda r: r["threads"],
    "the baseline's trials a second": lambda r: f"{median(r['wall']['baseline']):.1f}",
    "ours": lambda r: f"{median(r['wall']['ours']):.1f}",
    "our rate over the baseline's": lambda r: with_spread(ratios(r["wall"]["ours"], r["wall"]["baseline"])),
    "the same, by processor time": lambda r: with_spread(ratios(r["cpu"]["ours"], r["cpu"]["baseline"])),
}


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def job_rates(build: Path, job: list[object]) -> tuple[float, float]:
    """One job's trials for each second on the clock, and for each second of processor time."""
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "rate.db")
        began, used = time.monotonic(), children_cpu_seconds()
        call(build / "tuned", *job, "--db", database)
        seconds, cpu_seconds = time.monotonic() - began, children_cpu_seconds() - used
        [(trials,)] = query(database, "SELECT count(*) FROM trials")
    return trials / seconds, trials / cpu_seconds


def compare(benchmark: Benchmark, threads: int, options: argparse.Namespace) -> Record:
    builds = {"baseline": options.baseline, "ours": BUILD}
    job: list[object] = [
        benchmark.model,
        *benchmark.bindings,
        "--threads",
        threads,
        "--trials",
        options.trials,
    ]
    wall: dict[str, list[float]] = {name: [] for name in builds}
    cpu: dict[str, list[float]] = {name: [] for name in builds}

    for name in interleaved_order(list(builds), options.rounds):
        seed = len(wall[name]) + 1
        wall_rate, cpu_rate = job_rates(builds[name], [*job, "--seed", seed])
        wall[name].append(wall_rate)
        cpu[name].append(cpu_rate)
    return {"name": benchmark.name, "threads": threads, "wall": wall, "cpu": cpu}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run rate", description=__doc__)
    add = parser.add_argument
    add("baseline", type=lambda text: Path(text).resolve(), help="the folder with the other build's programs")
    add("benchmarks", nargs="+", metavar="MODEL", help="as for bench/run, or a .te file without consts")
    add("--threads", type=int, action="append", help="repeatable (1)")
    add("--trials", type=int, default=300, help="of each job (%(default)s)")
    add("--rounds", type=int, default=4, help="pairs of jobs (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    options = parser.parse_args()
    if options.rounds < 2 or options.trials < 1:
        parser.error("a spread needs at least two rounds, and a rate at least one trial")
    options.folder = options.folder.resolve()

    try:
        benchmarks = [find(text, 1, {}, options.folder / "models") for text in options.benchmarks]
        results = [compare(one, count, options) for one in benchmarks for count in options.threads or [1]]
    except BenchError as error:
        sys.exit(f"error: {error}")
    publish(table(COLUMNS, results), options.folder, "rate.md")


if __name__ == "__main__":
    main()
