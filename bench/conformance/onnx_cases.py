"""Runs ONNX's own test cases through apply-best and the generated library.

A case passes, is refused with a message, is wrong, or crashes. The status is 1 if any is wrong or crashes.

With --open, every dimension of every input gets a name of its own. Only if that fails do lengths of 1 stay
fixed, as broadcasting needs, and then equal lengths share a name. A case is "limited" if it passes once the
dimensions that apply-best asks for are fixed. Refused and limited cases are listed by operator. A limited
case is wrong unless `tuned info --operators` says that one of its operators needs a fixed size.
"""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from bench.conformance.open_cases import Opening
from bench.shared.programs import ROOT

DEBIAN = Path("/usr/share/libonnx-testdata/data")
SUITES = ["debian-node", "debian-pytorch", "current-node"]
# Debian's cases whose results later releases of ONNX replaced with those of ONNX Runtime and PyTorch.
SUPERSEDED = {
    DEBIAN / "node/test_maxunpool_export_with_output_shape",
    DEBIAN / "node/test_resize_downsample_scales_cubic_align_corners",
    DEBIAN / "node/test_resize_downsample_scales_linear_align_corners",
}
DRAWN = re.compile("test_bernoulli|test_training_dropout(?!_zero_ratio)")  # from NumPy's random numbers
HANG_SECONDS = 120
RTOL, NARROW_RTOL, ATOL = 1e-3, 1e-2, 1e-4

Staged = dict[str, tuple[Path, list[int]]]  # each input's file and shape


@dataclass
class Verdict:
    word: str  # passed, limited, refused, wrong or crashed
    details: str = ""


class Ended(Exception):
    def __init__(self, word: str, details: str, error: str = "") -> None:
        self.verdict = Verdict(word, details)
        self.error = error  # all that a program said, if it refused the model or its inputs


def write_current_cases(folder: Path) -> None:
    """Writes the cases of the installed onnx package, which ships code that generates them, not files."""
    from onnx.backend.test.case import node

    partial = folder.with_suffix(".partial")
    with warnings.catch_warnings(action="ignore"):
        cases = node.collect_testcases(None)
    for case in cases:
        data = partial / case.name / "test_data_set_0"
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, data.parent / "model.onnx")
        for role, values in zip(("input", "output"), case.data_sets[0], strict=True):
            for number, value in enumerate(values):
                if isinstance(value, np.ndarray | np.generic):
                    onnx.save_tensor(numpy_helper.from_array(np.asarray(value)), data / f"{role}_{number}.pb")
                elif isinstance(value, TensorProto):
                    onnx.save_tensor(value, data / f"{role}_{number}.pb")
    partial.rename(folder)


def find_cases(suite: str, folder: Path) -> list[Path]:
    parents = {
        "debian-node": [DEBIAN / "node"],
        "debian-pytorch": [DEBIAN / "pytorch-converted", DEBIAN / "pytorch-operator"],
        "current-node": [folder / f"onnx-{onnx.__version__}"],
    }.get(suite, [Path(suite)])
    if suite == "current-node" and not parents[0].exists():
        write_current_cases(parents[0])
    cases = sorted(path.parent for parent in parents for path in parent.glob("*/model.onnx"))
    if not cases:
        sys.exit(f"error: {suite} has no cases in {parents[0]}; Debian's are in libonnx-testdata")
    return [case for case in cases if case not in SUPERSEDED]


def call(*words: object) -> subprocess.CompletedProcess[str]:
    command = [str(word) for word in words]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=HANG_SECONDS)
    except subprocess.TimeoutExpired:
        raise Ended("crashed", f"{command[0]} hung") from None
    if done.returncode and not (
        done.returncode in (1, 2) and re.search("^error: ", done.stderr, re.MULTILINE)
    ):
        raise Ended("crashed", f"status {done.returncode}: {done.stderr.strip()[-300:]}")
    return done


def read_tensor(path: Path, declared: onnx.ValueInfoProto) -> TensorProto:
    """Old cases store bf16 as uint16."""
    tensor = onnx.load_tensor(path)
    if tensor.data_type == TensorProto.UINT16 and declared.type.tensor_type.elem_type == TensorProto.BFLOAT16:
        tensor.data_type = TensorProto.BFLOAT16
    return tensor


def stage_inputs(case: Path, graph: onnx.GraphProto, folder: Path) -> Staged:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {}
    for number, value in enumerate(value for value in graph.input if value.name not in weights):
        source = case / f"test_data_set_0/input_{number}.pb"
        if value.type.HasField("tensor_type") and source.exists():
            tensor = read_tensor(source, value)
            onnx.save_tensor(tensor, folder / source.name)
            inputs[value.name] = folder / source.name, list(tensor.dims)
    return inputs


def is_dynamic(value: onnx.ValueInfoProto) -> bool:
    kind = value.type.tensor_type
    return not kind.HasField("shape") or any(
        not d.HasField("dim_value") or d.dim_value < 0 for d in kind.shape.dim
    )


def tune_case(arguments: argparse.Namespace, words: list[object], folder: Path) -> None:
    """Builds the library again, from records alone. Every task must get one, and no trial may fail."""
    database = folder / "tuned.db"
    tasks = json.loads(call(arguments.build / "tuned", "tasks", *words, "--json").stdout)
    setting = ["--db", database, "--target", arguments.target]
    done = call(arguments.build / "tuned", *words, *setting, "--trials", arguments.trials * len(tasks))
    if done.returncode or "could not be measured" in done.stdout or "such as:" in done.stdout:
        raise Ended("wrong", f"tuning: {(done.stdout + done.stderr * done.returncode).splitlines()[-1]}")
    done = call(
        arguments.build / "apply-best", *words, *setting, "-o", folder / "model.so", "--require-tuned"
    )
    if done.returncode:
        raise Ended("wrong", done.stderr.splitlines()[0])


def compile_case(
    arguments: argparse.Namespace, model: Path, inputs: Staged, dynamic: list[str], folder: Path
) -> dict[str, Path]:
    """Fixes the shapes of the `dynamic` inputs. Returns each input's file."""
    shapes = {name: "x".join(map(str, inputs[name][1])) for name in dynamic}
    words: list[object] = [model, *(f"--shape={name}={shape or 'scalar'}" for name, shape in shapes.items())]
    done = call(
        arguments.build / "apply-best", *words, "-o", folder / "model.so", "--target", arguments.target
    )
    if done.returncode:
        raise Ended("refused", done.stderr.split("model.onnx: ", 1)[-1].splitlines()[0], done.stderr)
    if arguments.trials:
        tune_case(arguments, words, folder)
    return {name: path for name, (path, _) in inputs.items()}


def contradicts_its_model(graph: onnx.GraphProto, inputs: dict[str, Path]) -> bool:
    """A few published cases have an input of another shape than their model declares."""
    fixed = [value for value in graph.input if value.name in inputs and not is_dynamic(value)]
    declared = {value.name: [d.dim_value for d in value.type.tensor_type.shape.dim] for value in fixed}
    return any(list(onnx.load_tensor(inputs[name]).dims) != shape for name, shape in declared.items())


def compare(name: str, actual: NDArray[Any], tensor: TensorProto, is_drawn: bool) -> None:
    expected = numpy_helper.to_array(tensor)
    if tensor.data_type == TensorProto.BFLOAT16:
        expected = expected.astype(np.float32)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise Ended("wrong", f"{name} is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}")
    agrees = actual == expected
    if is_drawn:
        # Each element is 0 or one other value, so two draws agree wherever neither is 0.
        agrees = (actual == 0) | (expected == 0) | np.isclose(actual, expected, RTOL, ATOL)
    elif expected.dtype.kind == "f":
        rtol = NARROW_RTOL if tensor.data_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16) else RTOL
        agrees = np.isclose(
            actual.astype(np.float64), expected.astype(np.float64), rtol, ATOL, equal_nan=True
        )
    if not np.all(agrees):
        first = int(np.argmin(agrees))
        raise Ended("wrong", f"element {first} of {name} is {actual.flat[first]}, not {expected.flat[first]}")


def check_outputs(
    build: Path, case: Path, graph: onnx.GraphProto, inputs: dict[str, Path], folder: Path
) -> None:
    bound = [f"--input={name}={path}" for name, path in inputs.items()]
    done = call(build / "tuned-runner", "run", folder / "model.so", *bound, "--output-dir", folder / "out")
    if done.returncode:
        word = "refused" if contradicts_its_model(graph, inputs) else "wrong"
        raise Ended(word, done.stderr.splitlines()[0], done.stderr)

    written = re.findall(rf"{re.escape(str(folder))}/out/.*?\.npy", done.stdout)
    if len(written) != len(graph.output):
        raise Ended("wrong", f"it has {len(written)} outputs, not {len(graph.output)}")
    for number, (value, path) in enumerate(zip(graph.output, written, strict=True)):
        expected = read_tensor(case / f"test_data_set_0/output_{number}.pb", value)
        compare(value.name, np.load(path), expected, bool(DRAWN.match(case.name)))


@functools.cache
def operators_with_fixed_sizes(build: Path) -> set[str]:
    _, *tables = call(build / "tuned", "info", "--operators").stdout.split("\n\n")
    rows = [line.split("|") for table in tables for line in table.splitlines()[2:]]
    return {row[1].strip() for row in rows if row[-2].strip()}


def limited(build: Path, graph: onnx.GraphProto, fixed: list[str]) -> Verdict:
    details = f"needs {', '.join(fixed)} fixed"
    if any(node.op_type in operators_with_fixed_sizes(build) for node in graph.node):
        return Verdict("limited", details)
    return Verdict("wrong", f"{details}, which the operator table does not say")


def run_opened(
    arguments: argparse.Namespace, case: Path, graph: onnx.GraphProto, staged: Staged, folder: Path
) -> Verdict:
    opening = Opening({name: shape for name, (_, shape) in staged.items()})
    while True:
        opening.write(case / "model.onnx", folder / "model.onnx")
        try:
            inputs = compile_case(arguments, folder / "model.onnx", staged, [], folder)
            check_outputs(arguments.build, case, graph, inputs, folder)
        except Ended as ended:
            # A run may refuse an open length of 1 that is to broadcast.
            is_refused = ended.verdict.word == "refused"
            if ended.error and (opening.relax(ended.error) if is_refused else opening.keep_ones()):
                continue
            if ended.error and not is_refused:
                # Or sizes at which the fixed model is refused too, in which case this raises.
                compile_case(arguments, case / "model.onnx", staged, list(staged), folder)
            raise
        else:
            fixed = opening.had_to_fix(list(inputs))
            return limited(arguments.build, graph, fixed) if fixed else Verdict("passed")


def run_case(arguments: argparse.Namespace, case: Path) -> Verdict:
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        staged = stage_inputs(case, graph, folder)
        try:
            if arguments.open:
                return run_opened(arguments, case, graph, staged, folder)
            dynamic = [value.name for value in graph.input if value.name in staged and is_dynamic(value)]
            inputs = compile_case(arguments, case / "model.onnx", staged, dynamic, folder)
            check_outputs(arguments.build, case, graph, inputs, folder)
        except Ended as ended:
            return ended.verdict
    return Verdict("passed")


def operator_of(case: Path) -> str:
    kinds = {node.op_type for node in onnx.load(case / "model.onnx", load_external_data=False).graph.node}
    kinds = kinds - {"Constant"} or kinds
    return kinds.pop() if len(kinds) == 1 else "several operators"


def run_suite(arguments: argparse.Namespace, suite: str) -> bool:
    """Prints what does not pass, and the counts. Returns whether nothing is wrong or crashes."""
    cases = [case for case in find_cases(suite, arguments.folder) if re.search(arguments.match, case.name)]
    counts: Counter[str] = Counter()
    groups: dict[tuple[str, str, str], list[str]] = {}
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for case, verdict in zip(cases, pool.map(lambda case: run_case(arguments, case), cases), strict=True):
            counts[verdict.word] += 1
            if arguments.open and verdict.word in ("limited", "refused"):
                groups.setdefault((operator_of(case), verdict.word, verdict.details), []).append(case.name)
            elif verdict.word != "passed":
                print(f"{verdict.word:8}{case.name}: {verdict.details}", flush=True)

    for (operator, word, details), names in sorted(groups.items()):
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        print(f"{word:8}{operator} ({names[0]}{more}): {details}")
    words = ["passed", *["limited"] * arguments.open, "refused", "wrong", "crashed"]
    print(
        f"{suite}: of {len(cases)} cases, {', '.join(f'{counts[word]} {word}' for word in words)}", flush=True
    )
    return not counts["wrong"] and not counts["crashed"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run conformance", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"a folder of cases, or one of {', '.join(SUITES)} (all)")
    add("--match", default="", metavar="REGEX", help="only the cases with such a name")
    add("--open", action="store_true", help="make the inputs' dimensions open")
    add("--target", default="native", help="as for apply-best (%(default)s)")
    add("--trials", type=int, default=0, help="tune each case, with this many trials for each task")
    add("--build", type=Path, default=ROOT / "build", help="where the programs are")
    add("--folder", type=Path, default=ROOT / "build-bench", help="for generated cases (build-bench)")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="cases at once")
    arguments = parser.parse_args()
    verdicts = [run_suite(arguments, suite) for suite in arguments.suites or SUITES]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
