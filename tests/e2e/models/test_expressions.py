"""Tensor expressions in .te files, untuned and tuned, against NumPy."""

import numpy as np
import pytest

from programs import EXAMPLES


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def dense_relu():
    x, weights, bias = normal(128, 768), normal(768, 3072), normal(3072)
    y = np.maximum(x.astype(np.float64) @ weights + bias, 0)
    return {"x": x}, {"weights": weights, "bias": bias}, {"y": y}


def shortest_paths():
    distance = np.abs(normal(127, 127))
    return {"distance": distance}, {}, {"shorter": (distance[:, :, None] + distance).min(axis=1)}


def template_match():
    signal, templates = normal(211, 13), normal(7, 13, 37)
    windows = signal[2 * np.arange(97)[:, None] + 3 * np.arange(7)]
    score = np.abs(windows[..., None] - templates).max(axis=1).sum(axis=1).min(axis=0)
    return {"signal": signal, "templates": templates}, {}, {"score": score}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.te")), ids=lambda path: path.stem)
def test_example_is_right_untuned_and_tuned(cli, path):
    inputs, constants, expected = globals()[path.stem]()
    bindings = cli.bind("--const", constants)
    assert cli.apply(path, *bindings) == {"default"}
    cli.check(inputs, expected)
    cli.tune(path, 12, *bindings)
    assert cli.failures() == []
    assert cli.apply(path, *bindings, "--require-tuned") == {"exact"}
    cli.check(inputs, expected)


@pytest.mark.parametrize(("target", "register"), [("llvm-avx2", "ymm"), ("llvm-avx512", "zmm")])
@pytest.mark.parametrize("name", ["shortest_paths", "template_match"])
def test_unusual_operator_becomes_vector_code(cli, name, target, register):
    cli.apply(EXAMPLES / f"{name}.te", "--target", target)
    lines = cli.call("objdump", "--disassemble", "model.so").stdout.splitlines()
    assert any(register in line and ("vaddps" in line or "vsubps" in line) for line in lines)
    assert any("zmm" in line for line in lines) == (register == "zmm")


def test_file_from_a_windows_editor_is_the_same_task(cli, matmul):
    text = (cli.folder / matmul).read_text()
    tasks = cli.json("tuned", "tasks", matmul)
    (cli.folder / matmul).write_bytes(text.strip().replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli.json("tuned", "tasks", matmul) == tasks
    (cli.folder / matmul).rename(cli.folder / "MATMUL.TE")
    assert cli.json("tuned", "tasks", "MATMUL.TE")[0]["key"] == tasks[0]["key"]


def test_tasks_counts_two_operations_for_a_multiply_add(cli, matmul):
    [task] = cli.json("tuned", "tasks", matmul)
    assert (task["weight"], task["flops"]) == (1, 2 * 48 * 80 * 96)


def test_index_out_of_range_fails_the_run(cli):
    (cli.folder / "lookup.te").write_text(
        "input table: f32[5, 20]\ninput ids: i64[3]\noutput rows[i:3, j:20] = table[ids[i], j]\n"
    )
    cli.tune("lookup.te", 4)
    assert cli.failures() == []
    cli.apply("lookup.te")
    table, ids = normal(5, 20), np.array([4, 0, 2])
    cli.check({"table": table, "ids": ids}, {"rows": table[ids]})
    inputs = cli.bind("--input", {"table": table, "ids": ids + 1})
    assert (
        "out of range"
        in cli.call("tuned", "run", "model.so", *inputs, "--output-dir", "out", status=1).stderr
    )
    assert not list(cli.folder.glob("out/*"))
