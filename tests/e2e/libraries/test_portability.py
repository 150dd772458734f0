"""A generated library among other compilers, C libraries, processors and floating-point states."""

import json
import os
import platform
import re
from pathlib import Path

import numpy as np
import pytest

from programs import EXAMPLES, assert_close, need

HERE = Path(__file__).parent
CALL_MODEL = EXAMPLES / "meson/call_model.c"
OLD_GLIBC = EXAMPLES.parent / "build-old-glibc/x86_64-conda-linux-gnu/sysroot"
# For each target: its compiler, and what runs its programs.
MACHINES = {
    "native": ("cc", []),
    "llvm-neon": ("aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this is about x86")
each_target = pytest.mark.parametrize("target", ["native", pytest.param("llvm-neon", marks=on_x86)])


def machine(target):
    compiler, emulator = MACHINES[target]
    need(compiler, *emulator[:1])
    return compiler, emulator


@pytest.fixture
def powers(cli):
    """A model that calls libm's exp, log and pow, which have new versions in glibc 2.29."""
    (cli.folder / "powers.te").write_text(
        "input x: f32[4096]\noutput y[i:4096] = f32(pow(exp(f64(x[i])), log(f64(x[i]) + 2.0)))\n"
    )
    return "powers.te"


def assert_prints_powers(done):
    x = np.arange(8) / 17
    assert_close(np.array(done.stdout.split()[1:], float), np.exp(x) ** np.log(x + 2))


@each_target
def test_the_callers_floating_point_state_changes_nothing_and_is_kept(cli, target):
    compiler, emulator = machine(target)
    (cli.folder / "product.te").write_text(
        "input a: f32[65536]\ninput b: f32[65536]\noutput y[i:65536] = a[i] * b[i]\n"
    )
    cli.apply("product.te", "--target", target, "--threads", 2, output="model.a")
    cli.call(compiler, "-I.", HERE / "float_state.c", "model.a", "-lm", "-pthread", "-o", "call")
    for threads in 1, 2:
        cli.call(*emulator, "./call", threads)


@each_target
def test_an_archive_needs_no_compilers_runtime(cli, powers, target):
    compiler, emulator = machine(target)
    cli.apply(powers, "--target", target, output="model.a")
    cli.call(
        compiler, "-I.", CALL_MODEL, "model.a", "-nodefaultlibs", "-lm", "-lpthread", "-lc", "-o", "call"
    )
    assert_prints_powers(cli.call(*emulator, "./call"))


@on_x86
@pytest.mark.parametrize("compiler", ["clang-14", "clang-19 -fuse-ld=lld-19"])
def test_other_compilers_build_it(cli, powers, compiler):
    need(compiler.split()[0])
    cli.apply(powers, "--target", "llvm-avx2", "--cc", compiler)
    cli.call("cc", "-I.", CALL_MODEL, "model.so", "-Wl,-rpath,$ORIGIN", "-o", "call")
    assert_prints_powers(cli.call("./call"))


@on_x86
def test_a_feature_counts_only_if_the_system_saves_its_registers(cli, powers):
    need("qemu-x86_64")
    cli.apply(powers, "--target", "llvm-avx2", output="model.a")
    cli.call("cc", "-I.", CALL_MODEL, "model.a", "-lm", "-pthread", "-o", "call")
    for processor in "Haswell", "Haswell,vendor=HygonGenuine", "Haswell,vendor=CentaurHauls":
        assert_prints_powers(cli.call("qemu-x86_64", "-cpu", processor, "./call"))
    for processor in "Haswell,-xsave", "Haswell,-fma", "Haswell,level=6":
        assert "cannot run the model" in cli.call("qemu-x86_64", "-cpu", processor, "./call", status=1).stderr


@each_target
@pytest.mark.parametrize("output", ["model.so", "model.a"])
def test_it_is_built_with_no_tool_on_the_path_and_survives_strip(cli, powers, target, output):
    compiler, emulator = machine(target)
    cli.call(
        "apply-best", powers, "--target", target, "-o", output, env=os.environ | {"PATH": "/nonexistent"}
    )
    assert cli.call("readelf", "--wide", "--all", output).stderr == ""
    for tool in [], [compiler.removesuffix("cc").removesuffix("g") + "strip", "--strip-unneeded", output]:
        assert not tool or cli.call(*tool).stderr == ""
        cli.call(compiler, "-I.", CALL_MODEL, output, "-lm", "-pthread", "-Wl,-rpath,$ORIGIN", "-o", "call")
        assert_prints_powers(cli.call(*emulator, "./call"))


@each_target
@pytest.mark.parametrize("uses_compiler", [False, True], ids=["by itself", "--cc"])
def test_a_shared_library_demands_nothing_newer_than_glibc_2_17(cli, powers, target, uses_compiler):
    compiler, _ = machine(target)
    cli.apply(powers, "--target", target, *["--cc", compiler] * uses_compiler)
    listing = cli.call("readelf", "--wide", "--dynamic", "--dyn-syms", "--version-info", "model.so").stdout
    assert {"libc.so.6", "libm.so.6", "libpthread.so.0"} <= set(re.findall(r"NEEDED.*\[(.*)\]", listing))
    versions = {tuple(map(int, version.split("."))) for version in re.findall(r"GLIBC_([\d.]+)", listing)}
    assert max(versions, default=()) <= (2, 17)
    # With a version, an old loader would look for these in libc, and nowhere else.
    imported = set(re.findall(r"UND (\S+)", listing))
    assert {"pthread_create", "exp", "log", "pow"} <= imported
    assert not [name for name in imported if re.match(r"pthread_\w+@", name)]


@on_x86
def test_a_target_with_no_rounding_instruction_does_not_call_roundeven(cli):
    """glibc has it only from 2.25 on."""
    target = json.loads((EXAMPLES.parent / "configs/targets/llvm-avx2.json").read_text())
    target |= {"name": "sse2", "features": "sse2", "vector_bytes": 16, "extensions": {}, "dots": {}}
    (cli.folder / "sse2.json").write_text(json.dumps(target))
    (cli.folder / "round.te").write_text(
        "input x: f32[19]\noutput y[i:19] = round(x[i])\noutput z[i:19] = round(f64(x[i]))\n"
    )
    cli.apply("round.te", "--target", "sse2.json")
    assert "roundeven" not in cli.call("nm", "--dynamic", "model.so").stdout

    x = np.arange(-9, 10, dtype=np.float32) / 2
    cli.check({"x": x}, {"y": np.rint(x), "z": np.rint(x.astype(float))})


@on_x86
@pytest.mark.parametrize("is_threaded", [False, True], ids=["plain caller", "threaded caller"])
def test_a_shared_library_runs_on_glibc_2_17(cli, powers, is_threaded):
    if not OLD_GLIBC.exists():
        pytest.skip("it needs: micromamba create -p ./build-old-glibc -c conda-forge sysroot_linux-64=2.17")
    cli.apply(powers, "--threads", 2)
    libraries = f"{OLD_GLIBC}/lib64"
    old = [
        f"--sysroot={OLD_GLIBC}",
        f"-B{OLD_GLIBC}/usr/lib64",
        f"-L{libraries}",
        f"-Wl,-rpath-link,{libraries}",
    ]
    threads = ["-Wl,--no-as-needed", "-lpthread"] if is_threaded else []
    cli.call("cc", *old, "-I.", CALL_MODEL, *threads, "model.so", "-o", "call")
    loader = [f"{libraries}/ld-2.17.so", "--library-path", f"{libraries}:."]
    assert f"{libraries}/libc.so.6" in cli.call(*loader, "--list", "./call").stdout
    assert_prints_powers(cli.call(*loader, "./call"))


@pytest.mark.parametrize(
    ("compiler", "soname"), [("cc", "my net,1.so"), ("cc -Wl,-soname,libnet.so.3", "libnet.so.3")]
)
def test_the_soname_is_the_files_name_unless_the_compiler_is_given_one(cli, powers, compiler, soname):
    (cli.folder / "out").mkdir()
    cli.apply(powers, "--cc", compiler, output="out/my net,1.so")
    listing = cli.call("readelf", "--dynamic", "out/my net,1.so").stdout
    assert re.findall(r"SONAME.*\[(.*)\]", listing) == [soname]


@on_x86
@pytest.mark.parametrize("options", [[], ["--cc", "cc"]], ids=["by itself", "--cc"])
def test_the_cet_notes_are_there_and_true(cli, net, options):
    cli.apply("net.onnx", "--target", "llvm-avx2", "--target", "llvm-avx512", *options)
    listing = cli.call("readelf", "--wide", "--all", "model.so").stdout
    assert "x86 feature: IBT, SHSTK" in listing
    assert not re.search(r"\((INIT|FINI)\)", listing)

    # An indirect call can reach what is exported, what data points at, and what code takes the address of.
    code = cli.call("objdump", "--disassemble", "--no-show-raw-insn", "model.so").stdout
    instructions = {int(at, 16): name for at, name in re.findall(r"^ *(\w+):\t(\S+)", code, re.MULTILINE)}
    for pattern in r"(\w+) +\d+ FUNC +GLOBAL +DEFAULT +\d", r"R_X86_64_RELATIVE +(\w+)", r"\tlea .*# (\w+) <":
        targets = {int(at, 16) for at in re.findall(pattern, listing + code)} & instructions.keys()
        assert {instructions[at] for at in targets} == {"endbr64"}, pattern
