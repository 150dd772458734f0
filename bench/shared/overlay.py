"""An environment for packages that conflict with ours. It lies over this one, which lends it PyTorch."""

import sys
import sysconfig
from pathlib import Path

from bench.shared.programs import call


def overlay_python(folder: Path, packages: list[str]) -> Path:
    """Makes it, or brings it up to date."""
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    [own] = folder.glob("lib/*/site-packages")
    (own / "base.pth").write_text(sysconfig.get_path("purelib"))
    call(folder / "bin/python", "-m", "pip", "install", "--quiet", *packages)
    return folder / "bin/python"
