"""Follows the recipes of docs/exporting.md, from the error that names one to a library's results, and
docs/generation.md from a model to text.

The converters' needs conflict, so each has a virtual environment, in the folder that RECIPE_ENVIRONMENTS
names. A recipe without one is skipped. docs/architecture.md says how to make them.
"""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from programs import EXAMPLES, ROOT

ORIGINALS = Path(__file__).parent / "originals"
# By heading: the script that makes a small original, with its arguments, and the files that users may name.
RECIPES = {
    "PyTorch": (["make_checkpoint.py"], ["checkpoint.pt"]),
    "safetensors": (["make_llama.py"], ["model/model.safetensors"]),
    "GGUF": (["make_llama.py", "gguf"], ["model.gguf"]),
    "TFLite": (["make_tflite.py"], ["model.tflite"]),
    "Caffe": (["make_caffe.py"], ["deploy.prototxt", "net.caffemodel"]),
}


def section(heading):
    _, text = (ROOT / "docs/exporting.md").read_text().split(f"\n## {heading}\n")
    return text.split("\n## ")[0]


def commands_of(heading):
    """Without those that install the converter."""
    [block] = re.findall(r"^```sh\n(.*?)^```", section(heading), re.MULTILINE | re.DOTALL)
    return re.sub(r"^pip install .*\n", "", block, flags=re.MULTILINE)


def environment_for(heading):
    folder = os.environ.get("RECIPE_ENVIRONMENTS")
    programs = Path(folder or "", heading.lower(), "bin").absolute()
    if not folder or not programs.exists():
        pytest.skip(f"it needs the recipe's packages in $RECIPE_ENVIRONMENTS/{heading.lower()}")
    return os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": "", "HF_HUB_OFFLINE": "1"}


def test_every_recipe_that_an_error_names_exists():
    table = (ROOT / "src/onnx/format/foreign.c").read_text()
    headings = set(re.findall(r', "([\w ]+)"\}\},', table))
    assert headings >= RECIPES.keys()
    assert all(commands_of(heading) for heading in headings)


@pytest.mark.parametrize("heading", RECIPES)
def test_recipe(cli, heading):
    environment = environment_for(heading)
    (script, *arguments), files = RECIPES[heading]
    cli.call("python", ORIGINALS / script, *arguments, env=environment)
    for file in files:
        cli.refuses("apply-best", file, "-o", "model.so", saying=[f'"{heading}" in docs/exporting.md'])

    cli.call("bash", "-ec", commands_of(heading), env=environment)
    cli.apply("model.onnx")
    cli.check(*(dict(np.load(cli.folder / name)) for name in ("inputs.npz", "expected.npz")))


def test_generating_text(cli):
    environment = environment_for("generation") | {"PYTHONPATH": str(ROOT / "python")}
    environment["PATH"] = f"{cli.build}:{environment['PATH']}"
    cli.call("python", ORIGINALS / "make_chat_model.py", "Why is the sky blue?", env=environment)
    expected = json.loads((cli.folder / "answer.json").read_text())
    (cli.folder / "examples").symlink_to(EXAMPLES)

    page = (ROOT / "docs/generation.md").read_text()
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    for shown, small in (
        (r"^pip install .*", ""),
        (r"^MODEL=.*", "MODEL=chat"),
        (r"--trials \d+", "--trials 6"),
    ):
        script = re.sub(shown, small, script, flags=re.MULTILINE)
    lines = cli.call("bash", "-ec", script, env=environment).stdout.splitlines()
    assert lines.count(expected["text"]) == 2, "from Python and from C"

    # The program now has the library of the GenAI builder's file.
    printed = cli.call("./generate", 100, expected["tokens"][-1], *expected["prompt"]).stdout
    assert list(map(int, printed.split())) == expected["tokens"]
