"""Tunes networks and kernels, checks them, and races them against ONNX Runtime and the processor's peak.

Finished work is kept, so the same command goes on after an interruption. The tables, on standard output,
hold every result in the folder. The status is 1 if a step failed or a library is wrong.
"""

import argparse
import os
import re
import shutil
import signal
import sys
from multiprocessing import get_context
from pathlib import Path

import onnxruntime

import expressions
import networks
import tables
from job import BUILD, ROOT, BenchError, Job, Record, call, load, store

SUBJECTS = [*networks.NAMES, *expressions.KERNELS]


def shape_binding(text: str) -> tuple[str, list[int]]:
    name, sizes = text.rsplit("=", 1)
    return name, [int(size) for size in sizes.split("x")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add(
        "subjects", nargs="*", metavar="SUBJECT", help=f"an .onnx file, or one of {', '.join(SUBJECTS)} (all)"
    )
    add("--shape", type=shape_binding, action="append", default=[], help="NAME=1x3x48x192, for the files")
    add("--threads", type=int, action="append", help="repeatable; kernels always take one (1 and 2)")
    add("--trials", type=int, default=2000, help="for a network (%(default)s)")
    add("--kernel-trials", type=int, default=500, help="for a kernel (%(default)s)")
    add("--rounds", type=int, default=15, help="of each race (%(default)s)")
    add("--target", default="native", help="as for tuned (%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    add("--again", choices=["measure", "tune"], help="drop the subjects' results from this step on")
    add("--tables", action="store_true", help="only print the results at hand")
    arguments = parser.parse_intermixed_args()
    for subject in arguments.subjects:
        if subject not in SUBJECTS and not Path(subject).is_file():
            parser.error(f"{subject} is neither a file nor one of {', '.join(SUBJECTS)}")
    if arguments.rounds < 2:
        parser.error("a spread needs at least two rounds")
    arguments.folder = arguments.folder.resolve()
    return arguments


def processor() -> str:
    rows = [line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()]
    facts = {key.strip(): value.strip() for key, _, value in rows}
    numbers = f"family {facts.get('cpu family', '?')}, model {facts.get('model', '?')}"
    return f"{facts.get('model name', 'unknown processor')} ({numbers}), {len(os.sched_getaffinity(0))} cores"


def versions() -> str:
    commit = call("git", "-C", ROOT, "describe", "--always", "--dirty").strip()
    return f"{call(BUILD / 'tuned', '--version').strip()} ({commit}), ONNX Runtime {onnxruntime.__version__}"


def label(subject: str, shapes: dict[str, list[int]]) -> str:
    path = Path(subject).resolve()
    name = path.parent.name if path.stem == "model" else path.stem
    return " ".join([name, *("x".join(map(str, shape)) for shape in shapes.values())])


def make_job(subject: str, shapes: dict[str, list[int]], threads: int, arguments: argparse.Namespace) -> Job:
    words = f"{label(subject, shapes)} {Path(arguments.target).stem} threads {threads}"
    folder = arguments.folder / re.sub(r"\W+", "-", processor()).lower() / words.replace(" ", "-")
    if arguments.again == "tune":
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    bindings = [f"--shape={name}={'x'.join(map(str, shape))}" for name, shape in shapes.items()]
    if subject in expressions.KERNELS:
        model, bindings = ROOT / f"bench/te/{subject}.te", expressions.KERNELS[subject].bindings(folder)
    elif subject in networks.NAMES:
        model = networks.exported(subject, 1, arguments.folder / "models")
    else:
        model = Path(subject).resolve()
    return Job(model, bindings, threads, arguments.target, folder)


def benchmark(subject: str, threads: int, arguments: argparse.Namespace) -> None:
    shapes = {} if subject in SUBJECTS else dict(arguments.shape)
    job = make_job(subject, shapes, threads, arguments)
    tuning = job.tune(arguments.kernel_trials if subject in expressions.KERNELS else arguments.trials)
    path = job.folder / "result.json"
    if load(path).get("tuning") == tuning and not arguments.again:
        return
    path.unlink(missing_ok=True)
    if subject in expressions.KERNELS:
        result = expressions.measure(job, expressions.KERNELS[subject], arguments.rounds)
    elif subject in networks.NAMES:
        other_weights = networks.exported(subject, 2, arguments.folder / "models")
        result = networks.measure(job, other_weights, shapes, arguments.rounds)
    else:
        result = networks.measure(job, networks.retrained(job.model, job.folder), shapes, arguments.rounds)
    facts: Record = {"name": label(subject, shapes), "threads": threads, "tuning": tuning}
    facts |= {"machine": f"{processor()}, {result['report']['target']}", "versions": versions()}
    store(path, facts | result)


def run_child(subject: str, threads: int, arguments: argparse.Namespace) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        benchmark(subject, threads, arguments)
    except BenchError as error:
        sys.exit(f"error: {error}")


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing needs cleaning up
    arguments = parse_arguments()
    has_failed = False
    for subject in [] if arguments.tables else arguments.subjects or SUBJECTS:
        for threads in [1] if subject in expressions.KERNELS else arguments.threads or [1, 2]:
            # A process each, so that no job inherits another's threads, heap or crash.
            child = get_context("spawn").Process(target=run_child, args=(subject, threads, arguments))
            child.start()
            child.join()
            if child.exitcode:
                print(f"error: {subject}, threads {threads}: status {child.exitcode}", file=sys.stderr)
                has_failed = True
    results = [load(path) for path in sorted(arguments.folder.glob("*/*/result.json"))]
    print(tables.markdown(results))
    is_right = all(tables.is_right(error) for result in results for error in result["errors"].values())
    return int(has_failed or not is_right)


if __name__ == "__main__":
    sys.exit(main())
