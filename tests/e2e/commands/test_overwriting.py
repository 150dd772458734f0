"""Which files a command replaces, and what a killed one leaves behind."""

import json
import lzma
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import numpy as np
import pytest

from graphs import X, node, save, value, weight
from programs import EXAMPLES, HANG_SECONDS, Programs, wait_for

ROOT = EXAMPLES.parent
RUN = ("tuned", "run", "built.so", "--input", "x=x.npy", "--output-dir")

# For each file that is written: its name, and a command that writes it.
WRITERS = {
    "out.db": ("tuned", "db", "export", "-o", "out.db"),
    "out.jsonl": ("tuned", "db", "export", "-o", "out.jsonl"),
    "out.html": ("tuned", "report", "-o", "out.html"),
    "y.npy": (*RUN, "."),
    "out.so": ("apply-best", "m.onnx", "-o", "out.so"),
    "out.a": ("apply-best", "m.onnx", "-o", "out.a"),
    "out.h": ("apply-best", "m.onnx", "-o", "out.so"),
    "out.d": ("apply-best", "m.onnx", "-o", "out.so", "--depfile", "out.d"),
    "out.onnx": ("tuned", "quantize", "m.onnx", "out.onnx", "config.json"),
}


@pytest.fixture(scope="module")
def prepared(build, tmp_path_factory):
    cli = Programs(build, tmp_path_factory.mktemp("prepared"))
    random = np.random.default_rng(0)
    weights = [weight("w", random.standard_normal((3, 4)))]
    save(cli, node("y = MatMul x w"), node("z = Identity x"), outputs=["z", "y"], weights=weights)
    cli.tune("m.onnx", 2, "--threads", 1)
    cli.apply("m.onnx", output="built.so")
    np.save(cli.folder / "x.npy", X)
    (cli.folder / "calib").mkdir()
    np.save(cli.folder / "calib/0.npy", X)
    (cli.folder / "config.json").write_text(json.dumps({"path": "calib"}))
    return cli.folder


@pytest.fixture
def project(cli, prepared):
    """A model with its records, a library, an input, and what the quantiser needs."""
    shutil.copytree(prepared, cli.folder, dirs_exist_ok=True)
    return cli.folder


@pytest.mark.parametrize("name", WRITERS)
def test_only_a_file_of_the_same_kind_is_replaced_unasked(cli, project, name):
    path, words = project / name, WRITERS[name]
    path.write_text("/* written by hand */\n")
    cli.refuses(*words, saying=[f"{name}: writing it would destroy a file that is not", "--force"])
    for other in "m.onnx", "tuned.db":
        shutil.copy(project / other, path)
        cli.refuses(*words, saying=[name, "--force"])
    path.unlink()
    for target in "config.json", "unmounted/file":
        path.symlink_to(target)
        cli.refuses(*words, saying=[name, "--force"])
        path.unlink()
    path.mkdir()
    cli.refuses(*words, "--force", saying=[name, "is a folder"])
    path.rmdir()

    path.write_text("/* written by hand */\n")
    cli.call(*words, "--force")
    first = path.stat().st_ino
    assert b"by hand" not in path.read_bytes()
    os.link(path, project / "first")  # so that the second file cannot get the same inode
    cli.call(*words)
    assert path.stat().st_ino != first


def test_an_empty_file_is_replaced(cli, project):
    (project / "out.html").touch()
    cli.call(*WRITERS["out.html"])
    assert (project / "out.html").read_text().startswith("<!doctype html>")


@pytest.mark.parametrize("link", [os.link, os.symlink, os.rename])
def test_run_keeps_its_input(cli, project, link):
    link(project / "x.npy", project / "y.npy")
    given = "y.npy" if link is os.rename else "x.npy"
    words = ("tuned-runner", "run", "built.so", "--input", f"x={given}", "--output-dir")
    cli.refuses(*words, project, saying=[f"destroy the input {given}", "--output-dir"])
    assert "destroy the input" in cli.call(*words, "new/..", status=1).stderr
    cli.call(*words, ".", "--force")
    assert np.load(project / "y.npy").shape == (2, 4)


def test_an_export_that_is_read_or_was_tuned_into_is_kept(cli, project):
    export = WRITERS["out.db"]
    cli.call(*export)
    (project / "link.db").symlink_to("out.db")
    cli.refuses(*export, "--db", "link.db", saying=["destroy the input link.db"])
    cli.tune("m.onnx", 4, "--threads", 1, "--db", "out.db")
    cli.refuses(*export, saying=["not an export"])


def test_force_replaces_no_database_that_is_in_use(cli, project):
    shutil.copy(project / "tuned.db", project / "busy.db")
    (project / "out.db").symlink_to("busy.db")
    with closing(sqlite3.connect(project / "busy.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; UPDATE incumbents SET latency_ms = 7")
        cli.refuses(*WRITERS["out.db"], "--force", saying=["in use"])


@pytest.mark.parametrize(
    ("name", "addition"), [("out.jsonl", '{"note": "mine"}\n'), ("out.d", "all: out.so\n\ttrue\n")]
)
def test_a_list_that_the_user_has_added_to_is_kept(cli, project, name, addition):
    cli.call(*WRITERS[name])
    with (project / name).open("a") as file:
        file.write(addition)
    cli.refuses(*WRITERS[name], saying=[name, "--force"])


def test_the_trainer_replaces_only_its_own_tables(cli):
    corpus = lzma.decompress(min(ROOT.glob("costmodel/corpus/*.jsonl.xz")).read_bytes())
    (cli.folder / "in.jsonl").write_bytes(corpus.splitlines(keepends=True)[0])
    shutil.copy(ROOT / "costmodel/pretrained.txt", cli.folder)
    shutil.copy(ROOT / "README.md", cli.folder)
    words = str(cli.build / "tuned-pretrain"), "predict", "in.jsonl"
    cli.refuses(*words, "in.jsonl", saying=["destroy the input"])
    cli.refuses(*words, "README.md", saying=["not a table of numbers"])
    cli.call(*words, "README.md", "--force")
    for name in "README.md", "pretrained.txt":
        cli.call(*words, name)


def test_a_users_library_with_ours_inside_is_kept(cli, project):
    cli.call(*WRITERS["out.a"])
    (project / "own.c").write_text('#include "out.h"\nint own(void) { return model_supported(); }\n')
    cli.call("cc", "-fPIC", "-c", "own.c")
    cli.call("cc", "-shared", "-o", "out.so", "own.o", "out.a")
    cli.call("ar", "rb", "library.o", "out.a", "own.o")
    for name in "out.so", "out.a":
        cli.refuses(*WRITERS[name], saying=["not a library that apply-best wrote"])
    cli.call("strip", "built.so")
    cli.apply("m.onnx", "--name", "other", output="built.so")


def test_a_model_that_another_tool_quantised_is_kept(cli, project):
    nodes = node("q = QuantizeLinear x s"), node("y = DequantizeLinear q s")
    save(cli, *nodes, inputs=[value("x", [2])], weights=[weight("s", 1)], name="out.onnx")
    cli.refuses(*WRITERS["out.onnx"], saying=["not a model that `tuned quantize` wrote"])


@contextmanager
def stalled(cli, words, folder):
    """Runs a command up to its first call of the linker, which waits for a file called `go`."""
    folder.mkdir()
    source = ROOT / "tests/e2e/commands/stall_linker.c"
    cli.call("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", folder / "stall.so")
    environment = os.environ | {"LD_PRELOAD": str(folder / "stall.so"), "STALL": str(folder)}
    with cli.start(*words, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: (folder / "called").exists() or process.poll() is not None)
            yield process
        finally:
            (folder / "go").touch()


@pytest.mark.parametrize("name", ["out.so", "out.onnx"])
def test_the_next_run_removes_a_killed_commands_folder_and_no_other(cli, project, monkeypatch, name):
    def folders():
        return set(project.glob(".*"))

    monkeypatch.setenv("TMPDIR", str(project))
    with stalled(cli, WRITERS[name], project / "live") as live:
        in_use = folders()
        with stalled(cli, WRITERS[name], project / "killed") as killed:
            os.killpg(killed.pid, signal.SIGKILL)
            killed.wait(HANG_SECONDS)
        assert set() < in_use < folders()
        cli.call(*WRITERS[name])
        assert folders() == in_use
        (project / "live/go").touch()
        assert live.wait(HANG_SECONDS) == 0
    assert folders() == set()


def test_a_header_that_appears_during_the_build_is_kept(cli, project):
    with stalled(cli, WRITERS["out.d"], project / "linker") as process:
        (project / "out.h").write_text("int mine;\n")
        (project / "linker/go").touch()
        assert process.wait(HANG_SECONDS) == 1
    assert [path.read_text() for path in project.glob("out.*")] == ["int mine;\n"]
