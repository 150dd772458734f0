"""PyTorch's models as arguments, and the backend of torch.compile. The cases are in pytorch_cases.py."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest

from programs import EXAMPLES, Programs, python_with_pytorch

ROOT = EXAMPLES.parent
SCRIPT = Path(__file__).with_name("pytorch_cases.py")
CASES = re.findall(r"^def (\w+_\w+_\w+)\(\):", SCRIPT.read_text(), re.MULTILINE)


def declare_entry_point(folder):
    """As pip would, from pyproject.toml."""
    [(group, points)] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "entry-points"
    ].items()
    metadata = folder / "tensor_tuned-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: tensor-tuned\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\ntuned = {points['tuned']}\n")


@pytest.fixture(scope="module")
def outcomes(build, tmp_path_factory):
    cli = Programs(build, tmp_path_factory.mktemp("pytorch"))
    declare_entry_point(cli.folder)
    environment = {
        "PYTHONPATH": f"{ROOT / 'python'}:{cli.folder}",
        "TUNED_BIN": str(build),
        "TUNED_CACHE_DIR": str(cli.folder / "cache"),
    }
    cli.call(python_with_pytorch(), SCRIPT, *CASES, env=os.environ | environment)
    return json.loads((cli.folder / "outcomes.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_that(outcomes, case):
    if reason := outcomes[case].get("skipped"):
        pytest.skip(reason)
    if failure := outcomes[case].get("failed"):
        pytest.fail(failure, pytrace=False)


def test_the_package_does_not_import_pytorch(cli):
    script = "import sys, tensor_tuned; assert 'torch' not in sys.modules"
    cli.call(sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": str(ROOT / "python")})
