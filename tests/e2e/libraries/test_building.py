"""Models as steps of other projects' builds, and libraries for several processors."""

import os
import platform
import shutil

import numpy as np
import onnx
import pytest

from graphs import node, save, weight
from programs import EXAMPLES, need

MAIN = """
#include "first.h"
#include "second.h"
#include <stdio.h>
int main(void) {
    float x[6] = {1, 1, 1, 1, 1, 1}, y[6], z[6];
    const void *in[] = {x}, *middle[] = {y};
    void *out[] = {y}, *last[] = {z};
    first_session *a = first_create(1);
    other_session *b = other_create(2);
    if (first_run(a, in, out) || other_run(b, middle, last))
        return 1;
    printf("%g\\n", z[0]);
    first_destroy(a);
    other_destroy(b);
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(app {language})
find_package(TensorTuned REQUIRED)
tuned_add_model(first MODEL "a model.onnx" {more})
tuned_add_model(second MODEL "a model.onnx" NAME other SHARED)
add_executable(app {main})
target_link_libraries(app PRIVATE first second)
"""
MODEL = "a model.onnx"


def write_model(cli, factor, name=MODEL):
    """Only its external weights depend on the factor."""
    model = onnx.load(cli.folder / save(cli, node("y = MatMul x w"), weights=[weight("w", np.eye(3))]))
    [tensor] = model.graph.initializer
    onnx.external_data_helper.set_external_data(tensor, "the weights.bin")
    tensor.ClearField("raw_data")
    if not (cli.folder / name).exists():
        (cli.folder / name).write_bytes(model.SerializeToString())
    (np.eye(3, dtype=np.float32) * factor).tofile(cli.folder / "the weights.bin")


def write_project(cli, language="C", more=""):
    need("cmake")
    main = "main.c" if language == "C" else "main.cpp"
    (cli.folder / main).write_text(MAIN)
    (cli.folder / "CMakeLists.txt").write_text(PROJECT.format(language=language, more=more, main=main))


def check_rebuilds(cli, model, build, run, expected):
    def count_steps():
        return cli.call(*build).stdout.count("weights, ")

    assert count_steps() > 0
    assert run() == expected(2)
    assert count_steps() == 0
    write_model(cli, 3, model)
    assert count_steps() > 0
    assert run() == expected(3)
    for changed in "my records.db", model:
        assert count_steps() == 0
        os.utime(cli.folder / changed)
        assert count_steps() > 0


@pytest.mark.parametrize(("generator", "language"), [("Ninja", "C"), ("Unix Makefiles", "CXX")])
def test_cmake_links_two_models_and_follows_their_files(cli, installed, generator, language):
    write_model(cli, 2)
    cli.tune(MODEL, 1, "--db", "my records.db")
    write_project(cli, language, 'DATABASE "my records.db" REQUIRE_TUNED')
    cli.call("cmake", "-S.", "-Bout", "-G", generator)
    check_rebuilds(
        cli, MODEL, ["cmake", "--build", "out"], lambda: cli.call("out/app").stdout, lambda f: f"{f * f}\n"
    )


def test_meson_example_follows_its_files(cli, installed):
    write_model(cli, 2, "a#.onnx")
    cli.tune("a#.onnx", 1, "--db", "my records.db")
    options = [f"-Dmodel={cli.folder}/a#.onnx", f"-Ddatabase={cli.folder}/my records.db"]
    cli.call("meson", "setup", "out", shutil.copytree(EXAMPLES / "meson", cli.folder / "project"), *options)

    def second_value():
        return float(cli.call("out/call_model").stdout.split()[2])

    check_rebuilds(
        cli, "a#.onnx", ["ninja", "-C", "out"], second_value, lambda f: pytest.approx(f / 17, rel=1e-5)
    )


def test_cmake_cross_compiles_for_an_emulator(cli, installed):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    write_model(cli, 2)
    write_project(cli)
    toolchain = {"SYSTEM_NAME": "Linux", "SYSTEM_PROCESSOR": "aarch64", "C_COMPILER": "aarch64-linux-gnu-gcc"}
    cli.call(
        "cmake", "-S.", "-Bout", "-GNinja", *(f"-DCMAKE_{key}={value}" for key, value in toolchain.items())
    )
    cli.call("cmake", "--build", "out")
    assert cli.call("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "out/app").stdout == "4\n"


def test_a_dependency_file_replaces_no_input(cli):
    write_model(cli, 2)
    words = ("apply-best", MODEL, "-o", "m.a", "--depfile", "the weights.bin")
    cli.refuses(*words, saying=["would destroy the input", "--depfile"])
    assert "--depfile" in cli.call(*words[:-1], "./m.a", status=2).stderr


TARGETS = ["--target", "llvm-avx2", "--target", "llvm-avx512"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these targets are x86's")


@on_x86
def test_each_target_has_its_own_records_and_their_order_changes_no_byte(cli, net):
    cli.tune("net.onnx", 12, "--target", "llvm-avx2", "--threads", 1)
    report = cli.json("apply-best", "net.onnx", "-o", "model.so", *TARGETS)
    [fallback] = report["fallbacks"]
    assert (report["target"], report["exact"]) == ("llvm-avx512", 0)
    assert (fallback["target"], fallback["exact"]) == ("llvm-avx2", len(fallback["tasks"]))
    cli.check(net.inputs, net.outputs)
    (cli.folder / "other folder").mkdir()
    cli.apply(cli.folder / "net.onnx", *TARGETS[2:], *TARGETS, output="other folder/model.so")
    assert (cli.folder / "other folder/model.so").read_bytes() == (cli.folder / "model.so").read_bytes()
    has_avx512 = "avx512bw" in cli.call("cat", "/proc/cpuinfo").stdout
    assert cli.json("tuned", "bench", "model.so", "--runs", 1)["target"] == TARGETS[3 if has_avx512 else 1]
    words = ("apply-best", "net.onnx", "-o", "x.so", *TARGETS)
    cli.refuses(*words, "--require-tuned", saying=["no record for --target llvm-avx512"])
    assert "architectures" in cli.call(*words, "--target", "llvm-neon", status=2).stderr


@on_x86
def test_an_emulated_processor_takes_the_target_that_it_has_or_none(cli, net):
    need("qemu-x86_64")
    cli.apply("net.onnx", *TARGETS, output="model.a")
    cli.call("cc", "-I.", EXAMPLES / "meson/call_model.c", "model.a", "-lm", "-pthread", "-o", "call")
    here, there = (
        cli.call(*words, "./call").stdout.split()[1:] for words in ([], ["qemu-x86_64", "-cpu", "max"])
    )
    np.testing.assert_allclose(np.float32(there), np.float32(here), rtol=1e-3, atol=1e-4)
    assert "cannot run the model" in cli.call("qemu-x86_64", "-cpu", "Nehalem", "./call", status=1).stderr


def test_tuning_takes_each_target_in_turn(cli, matmul):
    base = "llvm-avx2" if platform.machine() == "x86_64" else "llvm-neon"
    narrow = (EXAMPLES.parent / f"configs/targets/{base}.json").read_text().replace("32768", "16384")
    (cli.folder / "own.json").write_text(narrow.replace("65536", "16384"))
    cli.tune(matmul, 2, "--target", base, "--target", "own.json")
    assert cli.query("SELECT count(DISTINCT target), sum(trials_done) FROM jobs") == [(2, 4)]
    assert "one --target" in cli.call("tuned", "submit", matmul, *TARGETS, status=2).stderr
