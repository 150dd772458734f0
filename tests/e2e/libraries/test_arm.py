"""llvm-neon from this machine, with QEMU in the place of an arm64 board. Nothing here measures speed."""

import json
import os
import platform
import shutil

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

import qdq
from blocks import BlockMatrix, rounded
from graphs import save, value
from programs import EXAMPLES, ROOT, Programs, assert_close

CASES = ROOT / "tests/cases"
CROSS_BUILD = EXAMPLES.parent / "build-arm64"
RUNNER = CROSS_BUILD / "tuned-runner"
NEON = ("--target", "llvm-neon", "--threads", 2)
# It has nothing beyond the first version of the architecture.
OLD_PROCESSOR = "cortex-a53"

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these tests cross from x86_64")


def qemu(processor=OLD_PROCESSOR):
    return ["qemu-aarch64", "-cpu", processor, "-L", CROSS_BUILD / "sysroot"]


class Board(Programs):
    """`tuned-runner` is the arm64 one."""

    processor = OLD_PROCESSOR

    def command(self, program, *arguments):
        if program == "tuned-runner":
            return list(map(str, [*qemu(self.processor), RUNNER, *arguments]))
        return super().command(program, *arguments)


@pytest.fixture
def board(build, tmp_path):
    for tool in ("qemu-aarch64", "aarch64-linux-gnu-gcc"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is missing: run scripts/setup cross")
    if not RUNNER.exists():
        pytest.skip("there is no arm64 runner: run scripts/cross-runner")
    return Board(build, tmp_path)


def read_tensors(case, kind):
    return sorted(
        (case / "test_data_set_0").glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1])
    )


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_graph_gives_its_expected_outputs(board, case):
    graph = onnx.load(case / "model.onnx", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    names = [value.name for value in graph.input if value.name not in weights]
    shapes, bindings = [], []
    for name, path in zip(names, read_tensors(case, "input"), strict=True):
        bindings += ["--input", f"{name}={path}"]
        if case.name.startswith("dynamic_dims"):
            shapes += ["--shape", f"{name}={'x'.join(map(str, onnx.load_tensor(path).dims))}"]
    board.apply(case / "model.onnx", *NEON, *shapes)
    lines = board.call(
        "tuned-runner", "run", "model.so", *bindings, "--output-dir", "out"
    ).stdout.splitlines()
    for line, path in zip(lines, read_tensors(case, "output"), strict=True):
        actual = np.load(board.folder / line[line.rindex(" in out/") + len(" in ") :])
        np.testing.assert_allclose(actual, to_array(onnx.load_tensor(path)), rtol=1e-5, atol=1e-5)


def test_operations_whose_instructions_differ_from_x86(board):
    reals = np.float32(
        [0, 1, -1, 0.5, -2.5, 3.5, 255.5, -129, 65520, 3e9, -3e9, 1e-7, np.inf, -np.inf, np.nan]
    )
    whole = np.int32([0, 1, -1, 2, -2, 7, -7, 3, 127, -128, 1000, 100, -3, 2**31 - 1, -(2**31)])
    a, b = np.broadcast_arrays(reals[:, None], reals)
    m, n = np.broadcast_arrays(whole[:, None].astype(np.int64), whole.astype(np.int64))
    with np.errstate(all="ignore"):
        rows = {
            "max(x[i], x[j])": np.maximum(a, b),
            "min(max(x[j], 0.0), 6.0)": np.clip(b, 0, 6),
            "round(x[j])": np.rint(b),
            "f16(x[j])": b.astype(np.float16),
            "f32(f16(x[j]))": b.astype(np.float16).astype(np.float32),
            "i32(x[j])": np.clip(np.nan_to_num(b.astype(np.float64)), -(2**31), 2**31 - 1).astype(np.int32),
            "u8(x[j])": np.clip(np.nan_to_num(b), 0, 255).astype(np.uint8),
            "k[i] / k[j]": (m // n).astype(np.int32),
            "k[i] % k[j]": (m % n).astype(np.int32),
            "i8(k[j])": n.astype(np.int8),
            "select(i + j < 15, x[i + j], 9.0)": np.float32([[*reals[i:], *[9] * i] for i in range(15)]),
        }
    outputs = "".join(f"output y{number}[i:15, j:15] = {value}\n" for number, value in enumerate(rows))
    (board.folder / "edges.te").write_text(f"input x: f32[15]\ninput k: i32[15]\n{outputs}")
    board.apply("edges.te", *NEON)
    inputs = board.bind("--input", {"x": reals, "k": whole})
    board.call("tuned-runner", "run", "model.so", *inputs, "--output-dir", "out")
    for number, (formula, expected) in enumerate(rows.items()):
        np.testing.assert_array_equal(
            np.load(board.folder / f"out/y{number}.npy"), expected, formula, strict=True
        )


def test_static_library_links_into_an_arm64_program(board):
    (board.folder / "twice.te").write_text("input x: f32[5]\noutput y[i:5] = x[i] * 2.0\n")
    (board.folder / "main.c").write_text(
        '#include "model.h"\n#include <stdio.h>\n'
        "int main(void) {\n"
        "    float x[5] = {1, 2, 3, 4, 5}, y[5];\n"
        "    int status = model_run(model_create(0), (const void *[]){x}, (void *[]){y});\n"
        '    printf("%g %g", y[0], y[4]);\n'
        "    return status;\n"
        "}\n"
    )
    board.apply("twice.te", *NEON, output="model.a")
    board.call("aarch64-linux-gnu-gcc", "main.c", "model.a", "-pthread", "-lm", "-o", "main")
    assert board.call(*qemu(), "./main").stdout == "2 10"


@pytest.mark.parametrize(
    ("target", "processor"),
    [("llvm-neon", OLD_PROCESSOR), ("llvm-neon+dotprod", "cortex-a76"), ("llvm-neon+i8mm", "max")],
)
def test_int8_is_exact(board, target, processor):
    net = qdq.convolutional()
    net.save(board.folder / "m.onnx")
    board.processor = processor
    board.apply("m.onnx", "--target", target, "--threads", 2)
    board.call("tuned-runner", "run", "model.so", *board.bind("--input", net.inputs), "--output-dir", "out")
    np.testing.assert_array_equal(np.load(board.folder / "out/logits.npy"), net.outputs["logits"])


def test_weights_in_blocks_are_multiplied_by_smmla(board):
    matrix = BlockMatrix(40, 64)
    rows = np.random.default_rng(0).normal(size=(7, 64)).astype(np.float32)
    product = matrix.product("y", "x", accuracy_level=4)
    model = save(board, product, inputs=[value("x", rows.shape)], weights=matrix.packed())
    target = ("--target", "llvm-neon+dotprod+i8mm", "--threads", 1)
    assert "smmla" in board.call("tuned", "tasks", model, "--show", 1, "--as", "asm", *target).stdout

    board.processor = "max"
    board.apply(model, *target)
    board.call("tuned-runner", "run", "model.so", *board.bind("--input", {"x": rows}), "--output-dir", "out")
    assert_close(np.load(board.folder / "out/y.npy"), rounded(rows, 32) @ matrix.values.T)


def test_bf16_instruction_gives_what_widening_does(board, net):
    board.processor = "max"
    results = []
    for target in ("llvm-neon", "llvm-neon+bf16"):
        board.apply("net.onnx", "--target", target, "--threads", 1, "--precision", "bf16")
        board.call(
            "tuned-runner", "run", "model.so", *board.bind("--input", net.inputs), "--output-dir", "out"
        )
        results.append(np.load(board.folder / "out/logits.npy"))
    np.testing.assert_allclose(*results, atol=5e-3 * np.abs(results[0]).max())


def test_library_runs_only_where_its_features_are(board, matmul):
    bench = ("bench", "model.so", "--runs", 1)
    report = board.json("apply-best", matmul, "-o", "model.so", "--target", "llvm-neon+dotprod")
    assert (report["device"], report["emulated"]) == ("unknown", False)
    board.refuses("tuned", *bench, saying=["a library for aarch64, and this machine is x86_64"])
    board.refuses("tuned-runner", *bench, saying=["lacks instructions"])
    board.processor = "cortex-a76"
    assert "emulated" in board.call("tuned-runner", *bench).stdout

    board.apply(matmul, "--target", "llvm-neon+dotprod+bf16")
    board.refuses("tuned-runner", *bench, saying=["lacks instructions"])
    board.processor = "max"
    assert board.json("tuned-runner", *bench)["emulated"] is True

    board.apply(matmul, "--target", "llvm-avx2")
    board.refuses("tuned-runner", *bench, saying=["a library for x86_64, and this machine is aarch64"])


def test_emulated_x86_is_labelled_too(cli, build, matmul):
    if not shutil.which("qemu-x86_64"):
        pytest.skip("qemu-x86_64 is missing: run scripts/setup cross")
    if b"__asan_init" in (build / "tuned-runner").read_bytes():
        pytest.skip("AddressSanitizer's memory layout does not fit under QEMU")
    cli.apply(matmul, "--target", "llvm-avx2", "--threads", 1)
    bench = ("bench", "model.so", "--runs", 1)
    assert cli.json("tuned-runner", *bench)["emulated"] is False
    emulated = cli.call("qemu-x86_64", "-cpu", "max", build / "tuned-runner", *bench, "--json")
    assert json.loads(emulated.stdout)["emulated"] is True


def test_compiler_for_the_wrong_architecture_or_none(cli, matmul):
    command = ("apply-best", matmul, "-o", "model.so", *NEON)
    cli.refuses(*command, "--cc", "cc", saying=["the target is aarch64", "aarch64-unknown-linux-gnu"])
    (cli.folder / "own.c").touch()
    lacking = {"env": os.environ | {"PATH": "/nonexistent"}}
    cli.refuses(*command, "--link", "own.c", **lacking, saying=["install gcc-aarch64-linux-gnu"])


def test_x86_daemon_tunes_on_an_arm64_runner(board, fleet, net):
    trials = 24
    daemon = fleet.daemon("--no-local")
    fleet.runner(daemon)
    daemon.wait_until(lambda: [runner["state"] for runner in daemon.runners()] == ["idle"])
    job = daemon.submit("net.onnx", "--target", "llvm-neon", "--threads", 1, "--trials", trials, "--seed", 1)
    daemon.wait_until(lambda: "llvm-neon" in (daemon.job(job)["message"] or ""))

    fleet.start(*qemu(), RUNNER, *daemon.client_options())
    report = daemon.wait_for_end(job)
    assert (report["state"], report["trials_done"]) == ("done", trials)
    x86, arm = daemon.runners()
    assert (x86["architecture"], x86["emulated"], x86["trials"]) == ("x86_64", False, 0)
    assert (arm["architecture"], arm["emulated"], arm["features"]) == ("aarch64", True, ["neon"])
    assert board.failures() == []
    [(target, device, runner)] = board.query("SELECT DISTINCT target, device, runner FROM trials")
    assert (target, device) == ("llvm-neon", "emulated-0x41-8-0xd03")
    assert "(emulated)" in runner

    applied = board.json("apply-best", "net.onnx", "-o", "model.so", "--require-tuned")
    assert (applied["target"], applied["emulated"]) == ("llvm-neon", True)
    board.check(net.inputs, net.outputs, program="tuned-runner")
    assert "timed under an emulator" in board.call("apply-best", "net.onnx", "-o", "model.so").stdout
