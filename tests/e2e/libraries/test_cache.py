"""Builds through the cache, and `tensor_tuned.InferenceSession`, which starts from it."""

import os
import queue
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from graphs import X, node, save, value, weight
from programs import HANG_SECONDS, assert_close
from tensor_tuned import Error, InferenceSession

W = np.random.default_rng(0).standard_normal((3, 400)).astype(np.float32)


@pytest.fixture(autouse=True)
def entries(cli, monkeypatch):
    """The folder of a cache of the test's own."""
    monkeypatch.setenv("TUNED_BIN", str(cli.build))
    monkeypatch.setenv("TUNED_CACHE_DIR", str(cli.folder / "my cache"))
    monkeypatch.chdir(cli.folder)
    return cli.folder / "my cache/entries"


def inodes(entries):
    """An entry that is made again is another file."""
    return {path.name: (path.stat().st_ino, path.stat().st_size) for path in entries.iterdir()}


def dense(cli, weights=W, name="m.onnx", shape=("rows", 3)):
    inputs, outputs = [value("x", shape)], [value("y", [shape[0], 400])]
    nodes = node("p = MatMul x w"), node("y = Relu p")
    return save(cli, *nodes, inputs=inputs, outputs=outputs, weights=[weight("w", weights)], name=name)


def assert_computes(session, weights=W):
    assert_close(session.run(None, {"x": X})[0], np.maximum(X @ weights, 0))


def library_of(cli, model, *options):
    return Path(cli.call("tuned-cache", "library", model, ".", *options).stdout.rstrip("\n"))


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()
    path.write_bytes(content)


@pytest.mark.parametrize(
    "options", [[], ["--dim", "rows=2", "--variant", "rows=70"]], ids=["open", "variants"]
)
def test_the_bytes_are_the_same_with_no_cache_and_an_empty_full_or_damaged_one(cli, entries, options):
    def build(**environment):
        cli.call("apply-best", dense(cli), "-o", "m.so", *options, env=os.environ | environment)
        return (cli.folder / "m.so").read_bytes()

    expected = build(TUNED_CACHE_SIZE="0")
    assert not entries.exists()
    assert build() == expected
    stored = inodes(entries)
    assert len(stored) >= 3
    assert build() == expected
    assert inodes(entries) == stored

    sound = {path: path.read_bytes() for path in entries.iterdir()}
    for path in sound:
        damage(path)
    assert build() == expected
    assert {path: path.read_bytes() for path in sound} == sound


def test_kernels_serve_other_weights_and_names_but_no_other_setting(cli, entries):
    cli.apply(dense(cli, shape=X.shape), "--threads", 1)
    stored = inodes(entries)
    cli.apply(dense(cli, -W, shape=X.shape), "--threads", 1, "--name", "other")
    assert inodes(entries) == stored
    cli.check({"x": X}, {"y": np.maximum(X @ -W, 0)})
    cli.apply("m.onnx", "--threads", 2)
    assert inodes(entries).keys() > stored.keys()


def test_a_session_needs_no_compiler_and_starts_again_from_the_cache(cli, entries, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert_computes(InferenceSession(dense(cli)))
    stored = inodes(entries)
    shutil.copy("m.onnx", "-moved")
    for model in "m.onnx", Path("-moved"), Path("m.onnx").read_bytes():
        assert_computes(InferenceSession(model, providers=["CPUExecutionProvider"]))
    assert inodes(entries) == stored

    library = library_of(cli, "m.onnx")
    sound = library.read_bytes()
    damage(library)
    assert_computes(InferenceSession("m.onnx"))
    assert library.read_bytes() == sound

    before = Path("m.onnx").stat()
    dense(cli, -W)
    os.utime("m.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_computes(InferenceSession("m.onnx"), -W)


def test_equal_graphs_with_other_external_data_get_other_libraries(cli):
    for folder, weights in ("a", W), ("b", -W):
        Path(folder).mkdir()
        model = onnx.load(dense(cli, weights, shape=X.shape))
        onnx.save(model, f"{folder}/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    assert Path("a/m.onnx").read_bytes() == Path("b/m.onnx").read_bytes()
    assert_computes(InferenceSession("a/m.onnx"), W)
    assert_computes(InferenceSession("b/m.onnx"), -W)
    assert library_of(cli, "a/m.onnx").parent.name == "entries"

    shutil.copy("b/w.bin", "a/w.bin")
    assert library_of(cli, "a/m.onnx") == library_of(cli, "b/m.onnx")


def test_new_records_are_taken(cli, matmul):
    untuned = library_of(cli, matmul, "--threads", 1)
    with pytest.raises(Error, match="no record"):
        InferenceSession(matmul, threads=1, require_tuned=True)
    cli.tune(matmul, 2, "--threads", 1)
    assert library_of(cli, matmul, "--threads", 1) != untuned
    assert InferenceSession(matmul, threads=1, require_tuned=True).get_outputs()[0].shape == [48, 80]


def test_processes_that_start_at_once_get_one_library(cli, entries):
    command = cli.command("tuned-cache", "library", dense(cli, shape=X.shape), ".")

    def start(_):
        path = subprocess.check_output(command, text=True, timeout=HANG_SECONDS).rstrip("\n")
        return path, Path(path).stat().st_ino

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(start, range(3)))) == 1


def test_a_session_works_without_room_or_a_folder_and_outlives_its_entry(cli, entries, monkeypatch, capsys):
    session = InferenceSession(dense(cli, shape=X.shape), threads=1)
    assert " 0 entries" in cli.call("tuned-cache", "clear").stdout
    with session._first._lock:  # as during another thread's run
        if len(os.sched_getaffinity(0)) > 1:
            assert_computes(session)

    monkeypatch.setenv("TUNED_CACHE_SIZE", "20K")
    assert_computes(InferenceSession("m.onnx"))
    assert 0 < sum(size for _, size in inodes(entries).values()) <= 20000
    monkeypatch.setenv("TUNED_CACHE_DIR", "m.onnx/cache")
    assert_computes(InferenceSession("m.onnx"))
    assert "warning: compiling without a cache" in capsys.readouterr().err


def test_a_session_has_the_members_of_onnx_runtimes(cli):
    model = onnx.load(dense(cli))
    model.model_version, model.doc_string = 7, "about"
    onnx.helper.set_model_props(model, {"character": "a\né\n", "empty": ""})
    options = SimpleNamespace(intra_op_num_threads=1)
    session = InferenceSession(model.SerializeToString(), options)
    described = [(own.name, own.type, own.shape) for own in session.get_inputs() + session.get_outputs()]
    assert described == [("x", "tensor(float)", ["rows", 3]), ("y", "tensor(float)", ["rows", 400])]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.graph_name, meta.version, meta.description) == (
        "test",
        "graph",
        7,
        "about",
    )
    assert meta.custom_metadata_map == {"character": "a\né\n", "empty": ""}
    assert session.get_providers() == ["TunedExecutionProvider"]

    expected = np.maximum(X @ W, 0)
    assert_close(session.run(["y"], {"x": X.tolist()}, None)[0], expected)
    heard = queue.Queue()
    for x, message in (X, ""), (X.T, 'dimension 1 of input "x"'):
        session.run_async(None, {"x": x}, lambda *results: heard.put(results), "mine")
        outputs, given, error = heard.get(timeout=HANG_SECONDS)
        assert (len(outputs), given, error[: len(message) or None]) == (not message, "mine", message)

    binding, y = session.io_binding(), np.zeros_like(expected)
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close(y, expected)
    assert_close(binding.copy_outputs_to_cpu()[0], expected)

    with ThreadPoolExecutor(4) as pool:
        for rows, [result] in enumerate(
            pool.map(lambda n: session.run(None, {"x": X[:1].repeat(n, 0)}), range(40))
        ):
            np.testing.assert_allclose(result, expected[:1].repeat(rows, 0), atol=1e-5)


def test_a_session_names_what_is_wrong_with_a_model(cli):
    with pytest.raises(Error, match=r"(?s)^\S*missing\.onnx: cannot read.*try: "):
        InferenceSession("missing.onnx")
    with pytest.raises(Error, match=r"(?s)unsupported operator: Unheard.*try: [^\n]*$"):
        InferenceSession(save(cli, node("y = Unheard x")))
