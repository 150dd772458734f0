"""Runs ONNX's own test cases in ONNX Runtime, with our execution provider and without it.

A case that passes without us must pass with us. The status is 1 otherwise.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import numpy_helper

import tensor_tuned.onnxruntime
from bench.conformance.onnx_cases import DRAWN, SUITES, Ended, compare, find_cases, read_tensor
from bench.shared.programs import ROOT

QUIET = 4


def run(case: Path, graph: onnx.GraphProto, provider: object) -> None:
    """Raises unless the case passes."""
    session = onnxruntime.InferenceSession(case / "model.onnx", providers=[provider], enable_fallback=False)
    data = case / "test_data_set_0"
    feed: dict[str, Any] = {
        own.name: numpy_helper.to_array(onnx.load_tensor(data / f"input_{number}.pb"))
        for number, own in enumerate(session.get_inputs())
    }
    for number, (value, actual) in enumerate(zip(graph.output, session.run(None, feed), strict=True)):
        compare(
            value.name, actual, read_tensor(data / f"output_{number}.pb", value), bool(DRAWN.match(case.name))
        )


def judge(case: Path) -> tuple[str, str]:
    """A word for the counts, and details."""
    onnxruntime.set_default_logger_severity(QUIET)
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    try:
        run(case, graph, "CPUExecutionProvider")
    except Exception:
        return "fail without us", ""

    tensor_tuned.onnxruntime.register()
    with tempfile.TemporaryDirectory() as parts:
        try:
            run(case, graph, (tensor_tuned.onnxruntime.PROVIDER, {"export": parts}))
        except Exception as error:
            return "BROKEN", error.verdict.details if isinstance(error, Ended) else str(error)
        return "pass with parts of ours" if any(Path(parts).iterdir()) else "pass with none", ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run provider_cases", description=__doc__)
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"a folder of cases, or one of {', '.join(SUITES)} (the last)",
    )
    add("--match", default="", metavar="REGEX", help="only the cases with such a name")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for generated cases (build-bench)")
    arguments = parser.parse_args()
    suites = arguments.suites or SUITES[-1:]
    cases = [case for suite in suites for case in find_cases(suite, arguments.folder)]
    cases = [case for case in cases if re.search(arguments.match, case.name)]

    counts: Counter[str] = Counter()
    with ProcessPoolExecutor() as pool:
        for case, (word, details) in zip(cases, pool.map(judge, cases), strict=True):
            counts[word] += 1
            if details:
                print(f"{case.name}: {details}", flush=True)
    summary = ", ".join(f"{count} {word}" for word, count in counts.most_common())
    print(f"ONNX Runtime {onnxruntime.__version__}: of {len(cases)} cases, {summary}")
    return int("BROKEN" in counts)


if __name__ == "__main__":
    sys.exit(main())
