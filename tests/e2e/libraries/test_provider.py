"""The execution provider for ONNX Runtime, and `tuned compare`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from graphs import X, node, save, value, weight
from programs import EXAMPLES, ROOT, assert_close, python_with_onnx_runtime

PLUGIN = "libtuned_onnxruntime.so"


@pytest.fixture
def plugin(build):
    if not (build / PLUGIN).exists():
        pytest.skip('it needs a build with -Donnxruntime_headers="$(scripts/onnxruntime)"')
    return build / PLUGIN


def is_sanitized(plugin):
    return b"__asan_init" in plugin.read_bytes()


@pytest.fixture
def run_case(cli, plugin):
    environment = os.environ | {
        "TUNED_BIN": str(cli.build),
        "TUNED_CACHE_DIR": str(cli.folder / "cache"),
        "PYTHONPATH": f"{ROOT}/python:{ROOT}/tests/e2e/support",
    }
    if is_sanitized(plugin):
        pytest.skip("Python cannot load a plugin that has a sanitizer; the C program does")
    script = Path(__file__).with_name("provider_cases.py")
    return lambda name: cli.call(python_with_onnx_runtime(), script, name, env=environment)


@pytest.mark.parametrize("case", ["a_whole_graph", "operators_that_we_lack", "a_seeded_operator"])
def test_the_results_are_onnx_runtimes_and_come_from_our_libraries(run_case, case):
    assert "left to ONNX Runtime" not in run_case(case).stderr


def test_a_run_that_a_library_refuses_is_left_to_onnx_runtime(run_case):
    done = run_case("runs_that_a_library_refuses")
    assert done.stderr.count('runs like this one are left to ONNX Runtime: dimension 0 of input "') == 1
    assert done.stdout.count("indices element out of data bounds") == 2


@pytest.mark.parametrize("case", ["a_stale_note_of_a_shape", "branches_of_different_ranks"])
def test_so_is_a_run_at_shapes_that_were_not_foreseen(run_case, case):
    assert "runs like this one are left to ONNX Runtime" in run_case(case).stderr


def test_so_is_a_part_that_cannot_be_built(run_case):
    complaints = run_case("a_build_that_fails").stderr
    assert "error: bad.db" in complaints
    assert "part 0 is left to ONNX Runtime" in complaints


def test_wrong_options_are_named(run_case):
    printed = run_case("wrong_options").stdout
    for cause in "db=missing.db: there is no such file", "threads=many: expected", 'no option "treads"':
        assert cause in printed


def test_a_c_program_uses_the_installed_provider(cli, plugin, prefix):
    options = json.loads((cli.build / "meson-info/intro-buildoptions.json").read_text())
    [headers] = [Path(own["value"]) for own in options if own["name"] == "onnxruntime_headers"]
    library = next(own for parent in headers.parents for own in parent.glob("lib/libonnxruntime.so"))
    compiler = ["clang-19", "-fsanitize=address,undefined"] if is_sanitized(plugin) else ["cc"]
    linking = [library, f"-Wl,-rpath,{library.parent}", "-o", "run_model"]
    cli.call(*compiler, "-Wall", "-Werror", EXAMPLES / "provider/run_model.c", "-isystem", headers, *linking)

    w = np.linspace(-1, 1, 1200, dtype=np.float32).reshape(3, 400)
    inner = {
        name: helper.make_graph([node(f"{name}_y = Abs s")], name, [], [value(f"{name}_y")]) for name in "ab"
    }
    nodes = [
        node("p = MatMul x w"),
        node("b = ai.onnx.ml.Binarizer p"),
        node("s = Sub p b"),
        node("m = ReduceMax s", keepdims=0),
        node("c = Cast m", to=9),
        node("y = If c", then_branch=inner["a"], else_branch=inner["b"]),
    ]
    graph = helper.make_graph(nodes, "graph", [value("x", ["n", 3])], [value("y")], [weight("w", w)])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 2)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)  # the library may be older than onnx
    (cli.folder / "m.onnx").write_bytes(model.SerializeToString())

    cache = cli.folder / "cache"
    (cli.folder / "leaks").write_text("leak:cpuinfo_\n")  # ONNX Runtime keeps its table of processors
    done = cli.call(
        "./run_model",
        prefix / "lib/tensor-tuned" / PLUGIN,
        "m.onnx",
        env=os.environ | {"TUNED_CACHE_DIR": str(cache), "LSAN_OPTIONS": f"suppressions={cli.folder}/leaks"},
    )
    product = (np.arange(3) / 100 @ w)[:6]
    assert_close(np.array(done.stdout.split(), float), abs(product - (product > 0)))
    assert "left to ONNX Runtime" not in done.stderr
    assert sum(b".tuned.model" in path.read_bytes() for path in cache.glob("entries/*")) == 2


def test_the_plugin_exports_only_its_entry_points(cli, plugin):
    names = cli.call("nm", "--dynamic", "--defined-only", "--just-symbols", plugin).stdout.split()
    assert [name for name in names if not name.startswith("_")] == ["CreateEpFactories", "ReleaseEpFactory"]


def test_compare_checks_and_times_both(cli):
    python = ["--python", python_with_onnx_runtime(), "--rounds", 1]
    nodes = node("y = MatMul x w"), node("at = NonZero x")
    outputs = [value("y"), value("at", None, 7)]
    save(cli, *nodes, inputs=[value("x", ["n", 3])], outputs=outputs, weights=[weight("w", X.T)])
    report = cli.json("tuned", "compare", "m.onnx", *python, "--threads", 1, *cli.bind("--input", {"x": X}))
    assert (report["sizes"], report["threads"], report["exact"]) == ({"n": 2}, 1, 0)
    assert [(own["name"], own["agrees"]) for own in report["outputs"]] == [("y", True), ("at", True)]
    assert report["speedup"] == pytest.approx(report["onnxruntime_ms"] / report["tuned_ms"])

    save(cli, node("y = RandomUniformLike x"))
    done = cli.call("tuned", "compare", "m.onnx", *python, status=1)
    assert "y: DIFFERS" in done.stdout
    assert 'output "y" differs from ONNX Runtime' in done.stderr


def test_compare_says_what_is_missing(cli, matmul):
    save(cli, node("y = Neg x"))
    cli.refuses("tuned", "compare", "m.onnx", "--python", "false", saying=["pip install onnxruntime"])
    cli.refuses("tuned", "compare", matmul, saying=["expected one ONNX model"], status=2)
