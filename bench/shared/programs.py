"""Runs the project's programs and the benchmarks' own helpers, and says why one failed."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
MAX_REASON_CHARACTERS = 160


class BenchError(Exception):
    pass


def python_module(name: str) -> list[str]:
    """The command that runs a module in a new interpreter. -P keeps the working directory off its path."""
    return [sys.executable, "-P", "-m", name]


def announce(*words: object) -> list[str]:
    """Prints a command on standard error, and returns its words as strings."""
    command = [str(word) for word in words]
    print(f"$ {shlex.join(command)}", file=sys.stderr, flush=True)
    return command


def call(*words: object, cwd: Path | None = None) -> str:
    """Runs a command that must succeed, and returns its standard output."""
    done = subprocess.run(announce(*words), cwd=cwd, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"{words[0]} ended with status {done.returncode}")
    return done.stdout


def failure_reason(status: int, log: Path) -> str:
    """Why a program failed, in one line: the signal that ended it, or else the last line of its log."""
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"

    lines = [line.strip() for line in log.read_text(errors="replace").splitlines() if line.strip()]
    # ncnn names the cause first, and its last line only says that it has no graph.
    causes = [line for line in lines if "not exists or registered" in line]
    return (causes or lines[-1:] or [f"status {status}"])[0][:MAX_REASON_CHARACTERS]
