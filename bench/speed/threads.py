"""What surplus threads cost, and how this build's runtime compares with another build's.

Each row is a ratio of median times, from interleaved rounds. It takes about a minute,
and wants a quiet machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.shared.programs import ROOT
from network import classifier

SURPLUS = 8
ROUNDS = 5
SAMPLE_MS = 150

Timer = Callable[[], float]


def build_library(build: Path, model: list[str], threads: int, library: Path) -> Path:
    command = [str(build / "apply-best"), *model, "-o", str(library), "--threads", str(threads)]
    subprocess.run(command, check=True, cwd=library.parent, stdout=subprocess.DEVNULL)
    return library


def time_ms(build: Path, library: Path, threads: int, runs: int) -> float:
    command = [str(build / "tuned"), "bench", str(library), "--json", "--runs", str(runs)]
    command += ["--threads", str(threads)] if threads else []
    return float(json.loads(subprocess.check_output(command))["median_ms"])


def compare(model: list[str], build: Path, baseline: Path | None, cores: int, folder: Path) -> None:
    fitting = build_library(build, model, cores, folder / "fitting.so")
    too_wide = build_library(build, model, SURPLUS * cores, folder / "too_wide.so")
    runs = max(10, round(SAMPLE_MS / time_ms(build, fitting, cores, 10)))
    timers: dict[str, Timer] = {
        f"{cores} threads": partial(time_ms, build, fitting, cores, runs),
        f"{SURPLUS * cores} threads, asked for": partial(time_ms, build, fitting, SURPLUS * cores, runs),
        f"built for {SURPLUS * cores}, by default": partial(time_ms, build, too_wide, 0, runs),
    }
    if baseline:
        other = build_library(baseline, model, cores, folder / "baseline.so")
        timers[f"baseline, {cores} threads"] = partial(time_ms, build, other, cores, runs)

    rounds = [[timer() for timer in timers.values()] for _ in range(ROUNDS)]
    for column, name in enumerate(timers):
        milliseconds = statistics.median(times[column] for times in rounds)
        ratio = statistics.median(times[column] / times[0] for times in rounds)
        print(f"  {name:<28}{milliseconds:10.4f} ms {ratio:7.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run threads", description=__doc__)
    add = parser.add_argument
    add("model", nargs="?", type=Path, help="a model to time after the built-in networks")
    add("--shape", action="append", default=[], help="for that model, as for apply-best")
    add("--build", type=Path, default=ROOT / "build", help="where the programs are")
    add("--baseline", type=Path, help="the folder with another version's apply-best")
    add("--cores", type=int, default=len(os.sched_getaffinity(0)), help="the thread count that fits")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, models = Path(name), {}
        # The smaller one is mostly barriers.
        for size, channels in (16, 8), (112, 32):
            classifier(size, channels).save(folder / f"{size}.onnx")
            models[f"classifier, {size}x{size}"] = [f"{size}.onnx"]
        if options.model:
            shapes = [f"--shape={shape}" for shape in options.shape]
            models[str(options.model)] = [str(options.model.resolve()), *shapes]
        baseline = options.baseline and options.baseline.resolve()
        for title, model in models.items():
            print(title)
            compare(model, options.build.resolve(), baseline, options.cores, folder)


if __name__ == "__main__":
    main()
