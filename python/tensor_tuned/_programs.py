"""Calls the programs. A keyword is the option of that name."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias

from ._library import Error, PathLike
from ._models import Model, model_file

Scalar: TypeAlias = str | int | float | PathLike
Pairs: TypeAlias = Mapping[str, Scalar | Sequence[int]]
Option: TypeAlias = Scalar | Pairs | Sequence[Scalar | Pairs] | None

WHEEL_FOLDER = "libexec/tensor-tuned"  # under the prefix: the wheel's linker and libraries

_ALL, _NOTHING = re.compile(""), re.compile("(?!)")
_PROGRESS = re.compile(r"warning: |[a-z ]+: \d+ of \d+$")


def tune(
    model: Model,
    *,
    example_inputs: object = None,
    dynamic_shapes: object = None,
    quiet: bool = False,
    **options: Option,
) -> str:
    """Tunes a model, and returns what `tuned` printed. The same call again goes on where it stopped.

    For example: `trials=2000`, `time_limit="10m"`, `db="x.db"`, `threads=1`, `shape={"x": (1, 3, 48, 320)}`.
    A PyTorch module needs `example_inputs`, and takes `dynamic_shapes` as torch.export does.
    """
    with model_file(model, example_inputs, dynamic_shapes) as path:
        return _call("tuned", [*_arguments(options), _operand(path)], _NOTHING if quiet else _ALL)


def compile(
    model: Model,
    library: PathLike,
    *,
    example_inputs: object = None,
    dynamic_shapes: object = None,
    **options: Option,
) -> Path:
    """Writes a .so or a .a, and its header. Give it the shapes, the `state` and the `db` of `tune`."""
    with model_file(model, example_inputs, dynamic_shapes) as path:
        _call("apply-best", [f"--out={os.fspath(library)}", *_arguments(options), _operand(path)], _PROGRESS)
    return Path(library)


def open_cached_library(model: PathLike | bytes, **options: Option) -> BinaryIO:
    """The model's library for this machine, from the cache or newly compiled. The file may have no name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx") if isinstance(model, bytes) else Path(model)
        if isinstance(model, bytes):
            path.write_bytes(model)

        def find_and_open() -> BinaryIO:
            arguments = ["library", _operand(path), folder, *_arguments(options)]
            return Path(_call("tuned-cache", arguments, _PROGRESS).split("\n")[-2]).open("rb")

        try:
            return find_and_open()
        except FileNotFoundError:  # another process has just removed it, to make room
            return find_and_open()


def find_cache() -> Path | None:
    """The cache's folder, or None if the cache is off."""
    folder, _, use = _call("tuned-cache", [], _NOTHING).rpartition(": ")
    return None if re.search(r" of 0\s", use) else Path(folder)


def _operand(path: PathLike) -> str:
    """So that no name is taken for an option or a command."""
    text = os.fspath(path)
    return text if Path(text).is_absolute() or ("." in text and not text.startswith("-")) else f"./{text}"


def _text(value: Scalar | Pairs | Sequence[int]) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_text(own)}" for name, own in value.items())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return "x".join(map(str, value)) or "scalar"
    return str(value)


def _arguments(options: Mapping[str, Option]) -> Iterator[str]:
    for keyword, value in options.items():
        flag = "--" + keyword.replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, Mapping) and keyword != "variant":
            yield from (f"{flag}={_text({name: own})}" for name, own in value.items())
        elif isinstance(value, Sequence) and not isinstance(value, str):
            yield from (f"{flag}={_text(item)}" for item in value)
        elif value is not None and value is not False:
            yield f"{flag}={_text(value)}"


def _wheel_programs() -> Path | None:
    """pip puts them under the prefix of lib/pythonX.Y/site-packages, or with --target beside the package."""
    above = Path(__file__).absolute().parents
    prefixes = (*above[1:2], *above[4:5])
    return next((prefix / "bin" for prefix in prefixes if (prefix / WHEEL_FOLDER / "ld.lld").exists()), None)


def find_program(program: str) -> Path:
    """Beside `apply-best`, since another program is also called `tuned`."""
    found = shutil.which("apply-best", path=os.environ.get("TUNED_BIN") or _wheel_programs())
    if not found:
        raise Error(
            "cannot find apply-best: install tuned, and put its programs on PATH or their folder in TUNED_BIN"
        )
    return Path(found).resolve().with_name(program)


def _call(program: str, arguments: list[str], shown: re.Pattern[str]) -> str:
    """The lines that `shown` matches pass through `sys.stderr`, so that a notebook shows it too."""
    lines: list[str] = []
    with subprocess.Popen(
        [find_program(program), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="surrogateescape",
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line)
                if shown.match(line):
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()  # on which it stores its trials, and ends
            raise
    text = "".join(lines)
    if process.returncode:
        cause = ("\n" + text).partition("\nerror: ")[2] or text
        raise Error(cause.strip() or f"{program} ended with status {process.returncode}")
    return text
