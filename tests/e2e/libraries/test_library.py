"""The generated library, as a C program meets it."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from network import Network
from programs import EXAMPLES, assert_close

HERE = Path(__file__).parent
API = (
    "supported create run destroy strerror variant_count select_variant input_count output_count input output"
    " set_shapes output_data seed set_stop idle state_count reset_state truncate_state"
)
KINDS = ["so", "a"]


def compile_program(cli, source, *more):
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    libraries = ["-lm", "-pthread", "-Wl,-rpath,$ORIGIN"]
    cli.call("cc", *warnings, "-D_GNU_SOURCE", "-I.", source, *more, *libraries, "-o", source.stem)
    return f"./{source.stem}"


def two_headed():
    """Neither its inputs nor its outputs are in alphabetical order."""
    net = Network()
    z, a = net.input("z", [1, 5, 9, 7]), net.input("a", [3, 11])
    net.output(net.relu(net.conv(z, 21, 3)), "maps")
    net.output(net.softmax(net.dense(a, 13)), "classes")
    return net


def check_sessions(cli, library, net, sessions, threads, slack):
    program = compile_program(cli, HERE / "sessions.c", library)
    # Odd sessions get zeros, so that memory shared between sessions shows in the even ones' outputs.
    for session in range(sessions):
        for index, array in enumerate(net.inputs.values()):
            (array * (1 - session % 2)).tofile(cli.folder / f"in_{session}_{index}")
    cli.call(program, sessions, threads, slack)
    for session in range(0, sessions, 2):
        for index, expected in enumerate(net.outputs.values()):
            actual = np.fromfile(cli.folder / f"out_{session}_{index}", np.float32)
            assert_close(actual.reshape(expected.shape), expected)


@pytest.mark.parametrize(("sessions", "threads"), [(1, 0), (1, 1), (1, 3), (1, 7), (4, 1), (3, 2)])
def test_any_number_of_sessions_and_threads(cli, tuned_net, sessions, threads):
    cli.apply("net.onnx", "--require-tuned")
    check_sessions(cli, "model.so", tuned_net, sessions, threads, slack=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("slack", [0, 1])
def test_buffers_in_order_at_any_address(cli, kind, slack):
    net = two_headed()
    net.save(cli.folder / "net.onnx")
    cli.apply("net.onnx", output=f"model.{kind}")
    (cli.folder / "net.onnx").unlink()
    check_sessions(cli, f"model.{kind}", net, 1, 2, slack)


@pytest.mark.parametrize(("kind", "table"), [("so", "--dyn-syms"), ("a", "--syms")])
def test_only_the_interface_is_exported(cli, net, kind, table):
    """An archive's members also share hidden symbols, which the prefix keeps from clashing."""
    cli.apply("net.onnx", "--name", "eye", output=f"lib.{kind}")
    listing = cli.call("readelf", "--wide", table, f"lib.{kind}").stdout
    defined = {row[2]: row[1] for row in re.finditer(r"(?:GLOBAL|WEAK) +(\w+) +(?!UND)\w+ (\S+)", listing)}
    exported = {name for name, visibility in defined.items() if visibility != "HIDDEN"}
    assert exported == {f"eye_{name}" for name in API.split()}
    assert all(name.startswith(("eye_", "eye.")) for name in defined)
    assert {path.name for path in cli.folder.iterdir()} == {"net.onnx", f"lib.{kind}", "lib.h"}


def test_shared_library_needs_only_the_c_library(cli, net):
    cli.apply("net.onnx")
    needed = re.findall(r"NEEDED +(\S+?)\.so", cli.call("objdump", "--private-headers", "model.so").stdout)
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libpthread"}


@pytest.mark.parametrize("kind", KINDS)
def test_two_libraries_in_one_program(cli, kind):
    two_headed().save(cli.folder / "net.onnx")
    cli.apply("net.onnx", output=f"model.{kind}")
    cli.apply(EXAMPLES / "shortest_paths.te", "--name", "other", output=f"other.{kind}")
    program = compile_program(cli, HERE / "describe.c", f"model.{kind}", f"other.{kind}")
    assert cli.call(program).stdout.splitlines() == [
        "model input z: type 1, 1260 bytes, 1 5 9 7",
        "model input a: type 1, 132 bytes, 3 11",
        "model output maps: type 1, 5292 bytes, 1 21 9 7",
        "model output classes: type 1, 156 bytes, 3 13",
        "other input distance: type 1, 64516 bytes, 127 127",
        "variants: 1",
        "selects 0: 1",
        "selects 1: 0",
        "has an input past the last: 0",
    ]


def count_resources(cli, threads, *pinning):
    counted = re.findall(r"^COUNTED\(\w+, [^,]+, (\w+)", (HERE / "resources.c").read_text(), re.MULTILINE)
    program = compile_program(
        cli, HERE / "resources.c", "model.a", *(f"-Wl,--wrap={name}" for name in counted)
    )
    return json.loads(cli.call(*pinning, program, threads).stdout)


@pytest.mark.parametrize(("threads", "started"), [(1, 0), (4, 3)])
def test_threads_as_asked_and_no_allocation_in_run(cli, tuned_net, threads, started):
    cli.apply("net.onnx", output="model.a")
    counts = count_resources(cli, threads)
    assert counts.pop("create") > 0
    assert counts == {"run": 0, "started": started, "joined": started}


def test_default_threads_are_those_of_the_build_or_the_usable_cores(cli, matmul):
    one_cpu = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    report = cli.call(*one_cpu, cli.build / "apply-best", matmul, "-o", "model.a", "--json")
    assert json.loads(report.stdout)["threads"] == 1

    cli.apply(EXAMPLES / "shortest_paths.te", "--threads", 1, output="model.a")
    assert count_resources(cli, 0)["started"] == 0

    cores = cli.json("apply-best", matmul, "-o", "model.a")["threads"]
    cli.apply(EXAMPLES / "shortest_paths.te", "--threads", 64, output="model.a")
    assert count_resources(cli, 0)["started"] == min(cores, 64) - 1
    assert count_resources(cli, 0, *one_cpu)["started"] == 0


def test_tensor_names_stay_text(cli):
    name = 'a "b" */ \\ %s ??/ é\n#error'
    net = Network()
    net.output(net.relu(net.input("x", [1])), name)
    net.save(cli.folder / "net.onnx")
    cli.apply("net.onnx", output="model.a")
    assert cli.call(compile_program(cli, EXAMPLES / "meson/call_model.c", "model.a")).stdout == f"{name}: 0\n"


def test_example_program(cli):
    cli.apply(EXAMPLES / "shortest_paths.te", output="model.a")
    name, *values = cli.call(compile_program(cli, EXAMPLES / "meson/call_model.c", "model.a")).stdout.split()
    ramp = (np.arange(127 * 127) % 17 / 17).reshape(127, 127)
    assert name == "shorter:"
    assert_close(np.array(values, float), (ramp[0, :, None] + ramp).min(axis=0)[:8])
