"""Runs the real programs in a folder of a test's own."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from network import TOLERANCE, relative_error

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "examples"
PROGRAMS = ["tuned", "apply-best", "tuned-cache", "tuned-runner"]
HANG_SECONDS = 300  # only there to end a hang


def read_terminal(descriptor):
    """All that is written to a pseudo-terminal until its other side closes. Closes this side too."""
    written = b""
    with suppress(OSError):  # which is how a terminal says that the other side has gone
        while chunk := os.read(descriptor, 65536):
            written += chunk
    os.close(descriptor)
    return written


def wait_for(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def children(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n" in path.read_text():
                found.append(int(path.parent.name))
    return found


def has_ended(pid):
    with suppress(OSError):
        return "\nState:\tZ" in Path(f"/proc/{pid}/status").read_text()
    return True


def python_with_onnx_runtime():
    """Debian has no ONNX Runtime, so it comes from CI's own environment if this one lacks it."""
    for python in (sys.executable, EXAMPLES.parent / "build-tools/bin/python"):
        probe = ["sh", "-c", '"$0" -c "import onnx, onnxruntime"', python]
        if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
            return str(python)
    return pytest.skip("this needs onnx and onnxruntime; `.ci/run test` installs them")


def python_with_pytorch():
    """An interpreter that TORCH_PYTHON names is trusted to have PyTorch, so CI fails instead of skipping."""
    if python := os.environ.get("TORCH_PYTHON"):
        return python
    if not all(map(find_spec, ["torch", "torchvision"])):
        pytest.skip("it needs PyTorch: run `scripts/setup torch`, or name an interpreter in TORCH_PYTHON")
    return sys.executable


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"it needs {program}")


def assert_close(actual, expected):
    assert relative_error(actual, expected) <= TOLERANCE


def assert_no_sanitizer_report(text):
    """A worker's report does not reach the exit status."""
    assert "Sanitizer" not in text, text
    assert "runtime error:" not in text, text


class Programs:
    def __init__(self, build, folder):
        self.build = build
        self.folder = folder

    def command(self, program, *arguments):
        is_ours = program in PROGRAMS
        return [str(self.build / program) if is_ours else program, *map(str, arguments)]

    def call(self, *words, status=0, **options):
        done = subprocess.run(
            self.command(*words),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=HANG_SECONDS,
            check=False,
            **options,
        )
        assert done.returncode == status, f"{done.args}\n{done.stdout}{done.stderr}"
        assert_no_sanitizer_report(done.stderr)
        return done

    @contextmanager
    def start(self, *words, **options):
        """In a process group of its own, as under a shell."""
        with subprocess.Popen(self.command(*words), cwd=self.folder, process_group=0, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def json(self, *words):
        return json.loads(self.call(*words, "--json").stdout)

    def tune(self, model, trials, *options):
        return self.call("tuned", model, "--trials", trials, "--seed", 1, *options)

    def apply(self, model, *options, output="model.so"):
        """Returns the set of the places that the tasks' schedules came from."""
        report = self.json("apply-best", model, "-o", output, *options)
        return {task["source"] for task in report["tasks"]}

    def bind(self, option, arrays):
        words = []
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)
            words += [option, f"{name}={name}.npy"]
        return words

    def check(self, inputs, expected, library="model.so", program="tuned"):
        """Runs the library, and compares all of its outputs."""
        for stale in self.folder.glob("outputs/*"):
            stale.unlink()
        self.call(program, "run", library, *self.bind("--input", inputs), "--output-dir", "outputs")
        outputs = {path.stem: np.load(path) for path in self.folder.glob("outputs/*.npy")}
        assert outputs.keys() == expected.keys()
        for name, value in expected.items():
            assert_close(outputs[name], value)

    def query(self, sql):
        with closing(sqlite3.connect(f"{(self.folder / 'tuned.db').as_uri()}?mode=rw", uri=True)) as database:
            return database.execute(sql).fetchall()

    def value(self, sql):
        [(value,)] = self.query(sql)
        return value

    def trials_so_far(self):
        """While a job runs, and may not have made its database yet."""
        with suppress(sqlite3.OperationalError):
            return self.value("SELECT count(*) FROM trials")
        return 0

    def failures(self):
        return self.query("SELECT status, error, schedule FROM trials WHERE status != 'ok'")

    def names(self):
        return sorted(path.name for path in self.folder.iterdir())

    def files(self):
        return {path: path.is_file() and path.read_bytes() for path in self.folder.rglob("*")}

    def refuses(self, *words, saying, status=1, **options):
        """The command fails with a cause and what to try, and leaves the folder as it was."""
        before = self.files()
        done = self.call(*words, status=status, **options)
        assert done.stdout == ""
        message = done.stderr[done.stderr.index("error: ") :]
        for text in [*saying, "\n  try: "]:
            assert text in message
        assert self.files() == before
