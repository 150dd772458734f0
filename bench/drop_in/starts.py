"""Times builds with an empty cache and a full one, and the start of a session from the cache.

Each start is in a new process, after its imports. All take turns, and each figure is a median.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path

from bench.shared import catalog
from bench.shared.markdown_table import Columns, table
from bench.shared.programs import BUILD, ROOT
from bench.shared.results import Record, publish
from timing import interleaved_order

NAMES = ["resnet50", "minilm", "mobilenet_v2", "vit_base"]
START = """
import sys, time, {0}
began = time.perf_counter()
session = {0}.InferenceSession(sys.argv[1])
print(time.perf_counter() - began)
"""


def time_build(program: Path, model: Path, folder: Path, cache: str) -> float:
    shutil.rmtree(folder / "empty", ignore_errors=True)
    if cache == "empty":  # a first build replaces no library
        (folder / "model.so").unlink(missing_ok=True)
    environment = os.environ | {"TUNED_CACHE_DIR": str(folder / cache)}
    began = time.perf_counter()
    subprocess.run(
        [program, model, "-o", "model.so"], cwd=folder, env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - began


def time_start(package: str, model: Path, folder: Path) -> float:
    environment = os.environ | {"TUNED_CACHE_DIR": str(folder / "full")}
    return float(
        subprocess.check_output(
            [sys.executable, "-c", START.format(package), model], cwd=folder, env=environment
        )
    )


def measure(text: str, arguments: argparse.Namespace, folder: Path) -> Record:
    benchmark = catalog.find(text, 1, {}, arguments.folder / "models")
    model = benchmark.model
    steps: dict[str, Callable[[], float]] = {
        "first build": partial(time_build, BUILD / "apply-best", model, folder, "empty"),
        "unchanged build": partial(time_build, BUILD / "apply-best", model, folder, "full"),
        "our session": partial(time_start, "tensor_tuned", model, folder),
        "ONNX Runtime's session": partial(time_start, "onnxruntime", model, folder),
    }
    if arguments.other:
        steps["other first build"] = partial(time_build, arguments.other.resolve(), model, folder, "empty")

    steps["our session"]()  # fills the cache
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for name in interleaved_order(list(steps), arguments.rounds):
        seconds[name].append(steps[name]())
    return {"model": benchmark.name} | {
        f"{name}, s": f"{statistics.median(own):.3g}" for name, own in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run starts", description=__doc__)
    add = parser.add_argument
    add("benchmarks", nargs="*", metavar="MODEL", help=f"as for bench/run ({', '.join(NAMES)})")
    add("--other", type=Path, metavar="APPLY-BEST", help="of another version, to time too")
    add("--rounds", type=int, default=5, help="(%(default)s)")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for models and results (build-bench)")
    arguments = parser.parse_intermixed_args()
    arguments.folder = arguments.folder.resolve()

    rows = []
    for text in arguments.benchmarks or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(text, arguments, Path(folder)))
    columns: Columns = {name: itemgetter(name) for name in rows[0]}
    publish(table(columns, rows), arguments.folder, "starts.md")


if __name__ == "__main__":
    main()
