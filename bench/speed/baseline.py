"""Compares this build's libraries with those of another build, such as the last release: their speed, and
whether their outputs have the same bits.

Both use their default schedules, unless --stored, --trials or --apart gives them a database. The status is 1
if a library disagrees with ONNX Runtime, or if --same-bits finds a difference.
"""

import argparse
import json
import shutil
import statistics
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from bench.shared.catalog import NAMES, Benchmark, find
from bench.shared.job import DATABASE_NAME, job_folder
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.reference import Reference
from bench.shared.results import Record, publish
from bench.speed.plain_session import PlainSession
from network import TOLERANCE, relative_error
from timing import ratios, time_interleaved, with_spread

TURN_SECONDS = 0.1
COLUMNS: Columns = {
    "model": lambda r: r["name"],
    "threads": lambda r: r["threads"],
    "our time over the baseline's": lambda r: with_spread(r["ratios"], ".3f"),
    "same bits": lambda r: "yes" if r["has_same_bits"] else "no",
}


def common_database(benchmark: Benchmark, threads: int, folder: Path, options: argparse.Namespace) -> Path:
    """The database of which each build gets a copy."""
    if options.stored:
        path = job_folder(options.folder, benchmark.name, "native", threads) / DATABASE_NAME
        if not path.exists():
            raise BenchError(f"there is no {path}: tune {benchmark.name} with bench/run first")
        return path

    # A job that has its trials already does nothing, and one that was interrupted goes on.
    job = [benchmark.model, *benchmark.bindings, "--threads", threads, "--trials", options.trials]
    call(options.baseline / "tuned", *job, "--db", folder / "common.db")
    return folder / "common.db"


def have_same_tasks(benchmark: Benchmark, *builds: Path) -> bool:
    def tasks_of(build: Path) -> tuple[tuple[str, int], ...]:
        listing = call(build / "tuned", "tasks", benchmark.model, *benchmark.bindings, "--json")
        return tuple((task["key"], task["weight"]) for task in json.loads(listing))

    return len(set(map(tasks_of, builds))) == 1


def build_both(benchmark: Benchmark, threads: int, options: argparse.Namespace) -> dict[str, Path]:
    folder = options.folder / "baseline" / f"{benchmark.name}-{threads}-{options.trials}"
    folder.mkdir(parents=True, exist_ok=True)
    model = [benchmark.model, *benchmark.bindings, "--threads", threads]
    common = (options.stored or options.trials) and common_database(benchmark, threads, folder, options)
    tunes_further = options.trials and not options.same_bits

    for name, build in ("baseline", options.baseline), ("ours", BUILD):
        copy = folder / f"{name}{'-continued' if tunes_further else ''}.db"
        if common and not (tunes_further and copy.exists()):
            shutil.copy(common, copy)
        if tunes_further:
            # --trials is a job's total, and a build whose tasks differ starts a new job, which counts from 0.
            done = options.trials if have_same_tasks(benchmark, options.baseline, build) else 0
            call(build / "tuned", *model, "--trials", done + options.trials // 2, "--db", copy)
        call(
            build / "apply-best", *model, *(["--db", copy] if common else []), "-o", f"{name}.so", cwd=folder
        )
    return {name: folder / f"{name}.so" for name in ("baseline", "ours")}


def build_apart(benchmark: Benchmark, threads: int, options: argparse.Namespace) -> dict[str, Path]:
    """Our job is that of `bench/run MODEL`, so it is not made twice."""
    folder = options.folder / "baseline" / f"{benchmark.name}-{threads}-apart-{options.apart}"
    ours = job_folder(options.folder, benchmark.name, "native", threads)
    model = [benchmark.model, *benchmark.bindings, "--threads", threads]
    libraries = {name: folder / f"{name}.so" for name in ("baseline", "ours")}
    for library, build, place in zip(
        libraries.values(), (options.baseline, BUILD), (folder, ours), strict=True
    ):
        place.mkdir(parents=True, exist_ok=True)
        call(build / "tuned", *model, "--trials", options.apart, "--db", place / DATABASE_NAME)
        call(build / "apply-best", *model, "--db", place / DATABASE_NAME, "-o", library)
    return libraries


def compare(benchmark: Benchmark, threads: int, options: argparse.Namespace) -> Record:
    libraries = (build_apart if options.apart else build_both)(benchmark, threads, options)
    inputs, expected = Reference(benchmark.model, benchmark.shapes, benchmark.inputs).sample(0)
    with ExitStack() as stack:
        sessions = {
            name: stack.enter_context(closing(PlainSession(path, threads, inputs, expected)))
            for name, path in libraries.items()
        }
        runs = {name: session.run for name, session in sessions.items()}
        times, _ = time_interleaved(runs, options.rounds, TURN_SECONDS)

    for name, session in sessions.items():
        error = max(map(relative_error, session.outputs, expected.values()))
        if not error <= TOLERANCE:
            raise BenchError(f"{libraries[name]} is off by {error:.1e} from ONNX Runtime")

    theirs, ours = ([output.tobytes() for output in session.outputs] for session in sessions.values())
    return {
        "name": benchmark.name,
        "threads": threads,
        "ratios": ratios(times["ours"], times["baseline"]),
        "has_same_bits": ours == theirs,
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run baseline", description=__doc__)
    add = parser.add_argument
    add("baseline", type=lambda text: Path(text).resolve(), help="the folder with the other build's programs")
    add("benchmarks", nargs="*", default=NAMES, metavar="MODEL", help="as for bench/run")
    add("--threads", type=int, action="append", help="repeatable (1 and 2)")
    add("--same-bits", action="store_true", help="never tune further, and fail if an output bit differs")
    add("--rounds", type=int, default=21, help="of each comparison (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--stored", action="store_true", help="both apply the database that `bench/run MODEL` has left")
    add(
        "--apart",
        type=int,
        default=0,
        metavar="TRIALS",
        help="that each build makes on a database of its own",
    )
    add(
        "--trials",
        type=int,
        default=0,
        help="that the other build makes first. Each build then makes half as many on a copy of that "
        "database, so both share most of the search's luck, and tasks that have changed get records",
    )

    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs at least two rounds")
    options.folder = options.folder.resolve()
    return options


def main() -> int:
    options = parse_arguments()
    try:
        benchmarks = [find(text, 1, {}, options.folder / "models") for text in options.benchmarks]
        results = [compare(one, count, options) for one in benchmarks for count in options.threads or [1, 2]]
    except BenchError as error:
        sys.exit(f"error: {error}")

    mean = statistics.geometric_mean(statistics.median(result["ratios"]) for result in results)
    schedules = "stored" if options.stored else f"{options.trials}-trials" if options.trials else "untuned"
    schedules = f"{options.apart}-trials-apart" if options.apart else schedules
    text = f"{table(COLUMNS, results)}\n\nThe geometric mean is {mean:.3f}."
    publish(text, options.folder, f"baseline-{schedules}.md")
    return int(options.same_bits and not all(result["has_same_bits"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
