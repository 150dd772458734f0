"""The package in python/."""

import os
import shutil
import signal
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import tensor_tuned
from graphs import X, node, save, value
from programs import EXAMPLES, HANG_SECONDS, assert_close, need
from tensor_tuned import Error, Session


@pytest.fixture(autouse=True)
def _in_folder(cli, monkeypatch):
    monkeypatch.setenv("TUNED_BIN", str(cli.build))
    monkeypatch.chdir(cli.folder)


def session_of(cli, text, **options):
    (cli.folder / "t.te").write_text(text)
    return Session(tensor_tuned.compile("t.te", "t.so", **options))


def test_tunes_compiles_and_runs(cli, net, capsys):
    shutil.move("net.onnx", "-tasks")
    assert "12 of 12 trials" in tensor_tuned.tune("-tasks", trials=12, threads=2, db=cli.folder / "a b.db")
    assert "12 of 12 trials" in capsys.readouterr().err
    with Session(
        tensor_tuned.compile("-tasks", "-net.so", db="a b.db", require_tuned=True, name="net")
    ) as session:
        [info] = session.get_inputs()
        assert (info.name, info.shape, info.type) == ("image", [1, 3, 23, 23], "tensor(float)")
        [logits] = session.run(None, net.inputs)
    assert_close(logits, net.outputs["logits"])
    with pytest.raises(Error, match="closed"):
        session.run(None, net.inputs)


def test_shapes_choose_the_variant_and_names_the_outputs(cli):
    save(cli, node("y = Neg x"), node("z = Abs x"), inputs=[value("x", ["n", 3])], outputs=["y", "z"])
    session = Session(
        tensor_tuned.compile("m.onnx", "m.so", shape={"x": (2, 3)}, variant=[{"n": 1}, {"x": [3, 3]}])
    )
    assert (session.variant_count, session.get_outputs(1)[0].shape) == (3, [1, 3])
    for x in X[:1], X, np.tile(X, (3, 2))[::2, ::2]:
        np.testing.assert_array_equal(session.run(["z", "y"], {"x": x}), [abs(x), -x])
    for error, saying, names, inputs in [
        (TypeError, "must be float32, and is float64", None, {"x": X.astype(float)}),
        (TypeError, "must be float32, and is >f4", None, {"x": X.astype(">f4")}),
        (TypeError, "is a list", None, {"x": X.tolist()}),
        (ValueError, r"(?s)\[2, 3\].*\[1, 3\].*and has \[3, 2\]", None, {"x": X.T}),
        (ValueError, r"inputs are \['x'\]", None, {"x": X, "w": X}),
        (ValueError, "no output 'w'", ["w"], {"x": X}),
    ]:
        with pytest.raises(error, match=saying):
            session.run(names, inputs)


def test_arrays_are_not_copied(cli):
    session = session_of(cli, "input x: f32[1000000]\ninput s: f32[]\noutput y[i:1000000] = x[i] * s[]")
    x, s, y = np.ones(10**6, np.float32), np.float32(2), np.zeros(10**6, np.float32)
    tracemalloc.start()
    [result] = session.run(None, {"x": x, "s": s})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result[-1] == 2
    assert peak < 1.1 * result.nbytes
    inputs = {"x": x, "s": np.array(s)}
    run = session.bind(inputs, {"y": y})
    x[:] = 5
    run()
    assert (y == 10).all()
    with pytest.raises(ValueError, match="overlap"):
        session.bind(inputs, {"y": x})


def test_python_goes_on_during_a_run(cli):
    session = session_of(
        cli, "input x: f32[400000]\noutput y[i:4000] = sum(k:100000) x[i + k] * x[k]", threads=1
    )
    x, y = np.ones(400000, np.float32), np.zeros(4000, np.float32)
    run, has_seen_half = session.bind({"x": x}, {"y": y}), False
    for _ in range(100):
        y[:] = 0
        thread = threading.Thread(target=run)
        thread.start()
        while thread.is_alive() and not has_seen_half:
            has_seen_half = y[0] != 0 and y[-1] == 0
        thread.join()
        if has_seen_half:
            return
    pytest.fail("no Python ran between a run's first result and its last")


def test_a_library_that_was_built_again_is_loaded_again_also_in_a_child(cli):
    sessions = [
        session_of(cli, f"input x: f32[2, 3]\noutput y[i:2, j:3] = x[i, j] * {n}.0", threads=2)
        for n in (2, 3)
    ]
    assert [session.run(None, {"x": X})[0][1, 0] for session in sessions] == [2, 3]
    script = "import numpy, os, tensor_tuned\ns = tensor_tuned.Session('t.so')\nchild = os.fork()\n"
    script += "y = s.run(None, {'x': numpy.ones((2, 3), 'f')})[0]\nchild and os.wait()\nprint(y[0, 0])"
    done = cli.call(
        sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": str(EXAMPLES.parent / "python")}
    )
    assert done.stdout.split() == ["3.0", "3.0"]


def test_a_child_that_is_forked_during_a_run_can_run(cli):
    session = session_of(cli, "input x: f32[2, 3]\noutput y[i:2, j:3] = x[i, j] + 1.0")
    with session._lock:  # as when another thread is in a run
        if (child := os.fork()) == 0:
            try:
                signal.alarm(HANG_SECONDS)
                os._exit(int(session.run(None, {"x": X})[0][1, 0] != X[1, 0] + 1))
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_failures_name_their_cause(cli, monkeypatch):
    session = session_of(cli, "input x: f32[3]\ninput at: i64[1]\noutput y[i:1] = x[at[i]]")
    with pytest.raises(Error, match="out of range"):
        session.run(None, {"x": X[0], "at": np.array([3])})
    (cli.folder / "cut.so").write_bytes((cli.folder / "t.so").read_bytes()[:5000])
    for path, saying in {
        "cut.so": "cut short",
        "t.te": "not a shared library",
        "/bin/sh": "not a library that",
    }.items():
        with pytest.raises(Error, match=saying):
            Session(path)
    with pytest.raises(Error, match=r"(?s)^missing\.onnx.*try: "):
        tensor_tuned.compile("missing.onnx", "m.so")
    with pytest.raises(Error, match="--trails"):
        tensor_tuned.tune("t.te", trails=1)
    monkeypatch.setenv("TUNED_BIN", str(cli.folder))
    with pytest.raises(Error, match="cannot find apply-best"):
        tensor_tuned.tune("t.te")


@pytest.mark.parametrize("site", ["lib/python3.11/site-packages", "."])
def test_the_wheels_programs_come_after_tuned_bin_and_before_the_path(cli, site):
    shutil.copytree(EXAMPLES.parent / "python/tensor_tuned", f"own/{site}/tensor_tuned")
    for folder in "own/bin", "named", "on_path":
        (cli.folder / folder).mkdir()
        (cli.folder / folder / "apply-best").touch(0o755)

    def found(**variables):
        script = "from tensor_tuned._programs import find_program; print(find_program('tuned').parent.name)"
        environment = {"PYTHONPATH": f"own/{site}", "PATH": "on_path"} | variables
        return cli.call(sys.executable, "-c", script, env=environment).stdout.strip()

    assert found() == "on_path"
    (cli.folder / "own/libexec/tensor-tuned").mkdir(parents=True)
    (cli.folder / "own/libexec/tensor-tuned/ld.lld").touch()
    assert found() == found(PATH="") == "bin"
    assert found(TUNED_BIN="named") == "named"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_it(cli, source):
    need("git")
    pytest.importorskip("hatchling")
    shutil.copytree(EXAMPLES.parent / "python", "clone/python")
    for name in "pyproject.toml", "meson.build":
        shutil.copy(EXAMPLES.parent / name, "clone")
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm all"
    cli.call("sh", "-c", f"cd clone && {commit}")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    origin = f"git+{(cli.folder / 'clone').as_uri()}"
    if source == "wheel":
        cli.call(sys.executable, "-m", "pip", "wheel", *offline, "./clone")
        [origin] = cli.folder.glob("tensor_tuned-*-py3-none-any.whl")
    cli.call(sys.executable, "-m", "pip", "install", *offline, "--target", "site", origin)
    shutil.rmtree("clone")
    session_of(cli, "input x: f32[2]\noutput y[i:2] = x[i]")
    script = "import tensor_tuned as t; print(t.__file__, t.Session('t.so').get_inputs()[0].shape)"
    done = cli.call(sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": "site"})
    assert done.stdout.endswith("site/tensor_tuned/__init__.py [2]\n")
    assert (cli.folder / "site/tensor_tuned/py.typed").exists()
