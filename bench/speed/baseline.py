"""Compares this build's libraries with those of another build, such as the last release.

With --trials, the other build tunes each model first. Both builds then continue from a copy of its database
for half as many trials. So they share most of the search's luck, and tasks that have changed get records.
"""

import argparse
import shutil
import statistics
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import tensor_tuned
from bench.shared.catalog import NAMES, Benchmark, find
from bench.shared.programs import BUILD, ROOT, BenchError, call
from library import Session
from network import TOLERANCE, relative_error
from timing import ratios, time_interleaved, with_spread

TURN_SECONDS = 0.1


def build_both(benchmark: Benchmark, threads: int, options: argparse.Namespace) -> dict[str, Path]:
    folder = options.folder / "baseline" / f"{benchmark.name}-{threads}-{options.trials}"
    folder.mkdir(parents=True, exist_ok=True)
    common = [benchmark.model, *benchmark.bindings, "--threads", threads]
    if options.trials and not (folder / "common.db").exists():
        call(options.baseline / "tuned", *common, "--trials", options.trials, "--db=common.db", cwd=folder)

    for name, build in ("baseline", options.baseline), ("ours", BUILD):
        database = [f"--db={name}.db"] if options.trials else []
        if options.trials and not (folder / f"{name}.db").exists():
            shutil.copy(folder / "common.db", folder / f"{name}.db")
            # --trials is a job's total, and a build whose tasks differ starts a new job, which counts from 0.
            done = options.trials if same_tasks(benchmark, options.baseline, build) else 0
            call(build / "tuned", *common, "--trials", done + options.trials // 2, *database, cwd=folder)
        call(build / "apply-best", *common, *database, "-o", f"{name}.so", cwd=folder)
    return {name: folder / f"{name}.so" for name in ("baseline", "ours")}


def same_tasks(benchmark: Benchmark, *builds: Path) -> bool:
    return (
        len({call(build / "tuned", "tasks", benchmark.model, *benchmark.bindings) for build in builds}) == 1
    )


def time_ratios(benchmark: Benchmark, threads: int, options: argparse.Namespace) -> list[float]:
    """Our time over the baseline's, by round."""
    libraries = build_both(benchmark, threads, options)
    with tensor_tuned.Session(libraries["baseline"], 1) as first:
        noise = np.random.default_rng(0).standard_normal
        inputs = benchmark.inputs or {x.name: noise(x.shape).astype(x.dtype) for x in first.get_inputs()}
        expected = first.run(None, inputs)

    with ExitStack() as stack:
        sessions = {
            name: stack.enter_context(Session(path, threads, inputs.values(), expected))
            for name, path in libraries.items()
        }
        times, _ = time_interleaved(
            {name: one.run for name, one in sessions.items()}, options.rounds, TURN_SECONDS
        )
        if max(map(relative_error, sessions["ours"].outputs, expected)) > TOLERANCE:
            raise BenchError(f"the two libraries of {benchmark.name} disagree")
    return ratios(times["ours"], times["baseline"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run baseline", description=__doc__)
    add = parser.add_argument
    add("baseline", type=lambda text: Path(text).resolve(), help="the folder with the other build's programs")
    add("benchmarks", nargs="*", default=NAMES, metavar="MODEL", help="as for bench/run")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--trials", type=int, default=0, help="that the other build makes first (none: default schedules)")
    add("--rounds", type=int, default=21, help="of each comparison (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    options = parser.parse_args()
    options.folder = options.folder.resolve()

    print("| model | threads | our time over the baseline's |\n|---|---|---|")
    medians = []
    for text in options.benchmarks:
        benchmark = find(text, 1, {}, options.folder / "models")
        for threads in options.threads or [1, 2]:
            values = time_ratios(benchmark, threads, options)
            medians.append(statistics.median(values))
            print(f"| {benchmark.name} | {threads} | {with_spread(values, '.3f')} |", flush=True)
    print(f"| geometric mean | | {statistics.geometric_mean(medians):.3f} |")


if __name__ == "__main__":
    main()
