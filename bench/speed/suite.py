"""Tunes networks and kernels, checks them, and times them against other engines and the processor's peak.

Finished work is kept, so the same command continues after an interruption. Each processor has its own folder
of results, in which the command writes tables.md with every table, summary.md with the networks' speeds, and
the chart speed.svg. They cover every result in that folder, also those of earlier commands. The tables also
go to standard output. The status is 1 if a step failed or a library is wrong. A peer that fails is only
listed.
"""

import argparse
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from bench.shared import catalog, tasks
from bench.shared.catalog import Benchmark
from bench.shared.job import Job, job_folder
from bench.shared.programs import BUILD, ROOT, BenchError, call
from bench.shared.results import Record, load, processor, store
from bench.speed import kernels, layers, networks, report, single_task, tables

ALL_BENCHMARKS = [*catalog.NAMES, *kernels.KERNELS]
NETWORK_TRIALS = 3000


def shape_binding(text: str) -> tuple[str, list[int]]:
    name, sizes = text.rsplit("=", 1)
    return name, [int(size) for size in sizes.split("x")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add(
        "benchmarks",
        nargs="*",
        metavar="MODEL",
        help="an .onnx file, a folder in ONNX's test layout, a torchvision classifier, "
        f"one of {', '.join([*catalog.ZOO, *kernels.KERNELS])}, "
        f"or all, which is {', '.join(catalog.NAMES)} and the kernels (all)",
    )
    add("--shape", type=shape_binding, action="append", default=[], help="NAME=1x3x48x192, for the files")
    add("--threads", type=int, action="append", help="repeatable; kernels always take one (1 and 2)")
    add("--batch", type=int, action="append", help="repeatable; for torchvision's networks (1)")
    add("--task", type=int, action="append", help="repeatable; only this task, as `tuned tasks` counts them")
    add("--trials", type=int, help=f"for a network ({NETWORK_TRIALS}) or a task (as for a kernel)")
    add("--kernel-trials", type=int, default=500, help="for a kernel (%(default)s)")
    add("--rounds", type=int, default=15, help="of each comparison (%(default)s)")
    add("--target", default="native", help="as for tuned (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    add("--again", choices=["measure", "tune"], help="drop the models' results from this step on")
    add(
        "--untuned",
        action="store_true",
        help="time the default schedules, with no tuning; never reuses a result",
    )
    add(
        "--new-weights",
        action="store_true",
        help="also apply the records to other weights, with --require-tuned",
    )
    add("--layers", action="store_true", help="also profile each kernel, beside its roofline and OpenVINO")
    add("--tables", action="store_true", help="only write the tables and charts of the stored results")
    add("--prepare", action="store_true", help="only export the networks and convert them for the peers")
    arguments = parser.parse_intermixed_args()

    named = [ALL_BENCHMARKS if text == "all" else [text] for text in arguments.benchmarks or ["all"]]
    arguments.benchmarks = list(dict.fromkeys(text for group in named for text in group))
    for text in arguments.benchmarks:
        if not text.isidentifier() and not catalog.is_path(text):
            parser.error(f"{text} is not a name, a file, or a folder with a model.onnx")
    if min([*(arguments.batch or []), *(arguments.threads or []), 1]) < 1:
        parser.error("--batch and --threads start at 1")
    if arguments.untuned and arguments.new_weights:
        parser.error("--new-weights checks tuned records, and --untuned makes none")
    if arguments.prepare and arguments.task:
        parser.error("--prepare converts whole networks for the peers, and --task has no peers")
    if arguments.rounds < 2:
        parser.error("a spread needs at least two rounds")
    arguments.folder = arguments.folder.resolve()
    return arguments


def versions() -> str:
    commit = call("git", "-C", ROOT, "describe", "--always", "--dirty").strip()
    return f"{call(BUILD / 'tuned', '--version').strip()} ({commit})"


def make_job(benchmark: Benchmark, threads: int, arguments: argparse.Namespace) -> Job:
    folder = job_folder(arguments.folder, benchmark.name, arguments.target, threads, arguments.untuned)
    if arguments.again == "tune":
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    return Job(benchmark.model, benchmark.bindings, threads, arguments.target, folder)


def measured(
    job: Job, name: str, trials: int, measure: Callable[[], Record], arguments: argparse.Namespace
) -> Record:
    """Tunes and measures, unless a stored result has the same trials and rounds."""
    tuning = None if arguments.untuned else job.tune(trials)
    facts: Record = {"form": report.RESULT_FORM, "tuning": tuning, "rounds": arguments.rounds}
    result = load(job.result)
    if tuning and not arguments.again and facts.items() <= result.items():
        return result
    job.result.unlink(missing_ok=True)
    result = facts | measure() | {"name": name + ", untuned" * arguments.untuned, "threads": job.threads}
    result |= {"machine": f"{processor()}, {result['report']['target']}", "versions": versions()}
    store(job.result, result)
    return result


def run_kernel(name: str, arguments: argparse.Namespace) -> None:
    kernel = kernels.KERNELS[name]
    job = make_job(Benchmark(name, ROOT / f"bench/te/{name}.te"), 1, arguments)
    job.bindings = kernel.bindings(job.folder)
    measure = partial(kernels.measure, job, kernel, arguments.rounds)
    measured(job, name, arguments.kernel_trials, measure, arguments)


def run_task(task: Benchmark, threads: int, arguments: argparse.Namespace) -> None:
    job = make_job(task, threads, arguments)
    job.bindings = tasks.const_bindings(task.model, job.folder)
    measure = partial(single_task.measure, job, not arguments.untuned, arguments.rounds)
    measured(job, task.name, arguments.trials or arguments.kernel_trials, measure, arguments)


def run_network(text: str, batch: int, threads: int, arguments: argparse.Namespace) -> None:
    models = arguments.folder / "models"
    benchmark = catalog.find(text, batch, dict(arguments.shape), models)
    if arguments.task:
        for number in arguments.task:
            run_task(tasks.extract(benchmark, number, models), threads, arguments)
        return

    job = make_job(benchmark, threads, arguments)
    if arguments.prepare:
        networks.prepare(job, benchmark, models)
        return

    measure = partial(networks.measure, job, benchmark, not arguments.untuned, arguments.rounds, models)
    result = measured(job, benchmark.name, arguments.trials or NETWORK_TRIALS, measure, arguments)
    if arguments.new_weights and "retrained" not in result["errors"]:
        result["errors"]["retrained"] = networks.new_weights_error(job, benchmark, models)
    if arguments.layers and "layers" not in result:
        result["layers"] = layers.profile(job, benchmark, result, models)
    store(job.result, result)


def steps(arguments: argparse.Namespace) -> Iterator[tuple[str, Callable[[], None]]]:
    for text in arguments.benchmarks:
        if text in kernels.KERNELS:
            if not (arguments.untuned or arguments.task or arguments.prepare):
                yield text, partial(run_kernel, text, arguments)
            continue
        batches = arguments.batch if arguments.batch and catalog.is_torchvision(text) else [1]
        for batch, threads in product(batches, arguments.threads or [1, 2]):
            yield f"{text}, threads {threads}", partial(run_network, text, batch, threads, arguments)


def run_child(step: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        step()
    except BenchError as error:
        sys.exit(f"error: {error}")


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing needs cleaning up
    arguments = parse_arguments()
    has_failed = False
    for name, step in [] if arguments.tables else steps(arguments):
        # A process each, so that no job inherits another's threads, heap or crash.
        child = get_context("spawn").Process(target=run_child, args=(step,))
        child.start()
        child.join()
        if child.exitcode:
            print(f"error: {name}: status {child.exitcode}", file=sys.stderr)
            has_failed = True
    if arguments.prepare:
        return int(has_failed)

    results = report.write_all(arguments.folder, arguments.layers)
    is_right = all(tables.is_right(error) for result in results for error in result["errors"].values())
    return int(has_failed or not is_right)


if __name__ == "__main__":
    sys.exit(main())
