"""Collects the licences of the outside code in the wheel."""

import json
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

# The conda packages whose files in the wheel are not auditwheel's copies.
LINKED_OR_COPIED = {"llvmdev", "lld"}
# Debian's packages, and the libraries that they bring.
FROM_DEBIAN = {"libcjson1": "libcjson", "libjs-chart.js": None}
PUBLIC_DOMAIN = "blessing"  # SPDX's name for SQLite's terms

PREFACE = """\
The wheel holds code of these packages, whose licences are in the folders of their names. Their sources are
named by their recipes at conda-forge, or are in Debian. Only names and paths in the libraries are changed.

"""


def library_name(path: str | Path) -> str:
    """Without its version, and without the hash that auditwheel adds."""
    return re.sub(r"-[0-9a-f]{8}$", "", Path(path).name.partition(".")[0])


def copy_texts(package: Path, licence: str, folder: Path) -> None:
    texts = list(package.glob("*/licenses"))
    for text in texts:
        shutil.copytree(text, folder, dirs_exist_ok=True)
    if not texts and licence != PUBLIC_DOMAIN:
        sys.exit(f"{package} has no text of its licence")
    if "GCC-exception" in licence:  # these packages have only the exception
        shutil.copy("/usr/share/common-licenses/GPL-3", folder)


def add_licences(prefix: Path, libraries: Iterable[Path], folder: Path) -> None:
    """`libraries` are auditwheel's copies from the conda environment at `prefix`."""
    bundled = {library_name(library) for library in libraries}
    unexplained = bundled - set(FROM_DEBIAN.values())
    index = PREFACE
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        name = package["name"]
        files = [file for file in package["files"] if re.fullmatch(r"lib/[^/]*\.so[^/]*", file)]
        own = bundled & {library_name(file) for file in files if not (prefix / file).is_symlink()}
        if own or name in LINKED_OR_COPIED:
            copy_texts(Path(package["extracted_package_dir"]), package["license"], folder / name)
            index += f"{name} {package['version']} ({package['build']}): {package['license']}\n"
            unexplained -= own
    if unexplained:
        sys.exit(f"no package is known to hold {', '.join(sorted(unexplained))}")

    for name in FROM_DEBIAN:
        (folder / name).mkdir()
        shutil.copy(f"/usr/share/doc/{name}/copyright", folder / name)
        index += f"{name}, from Debian\n"
    shutil.copytree(prefix / "share/doc/graphicsmagick", folder / "graphicsmagick")
    index += "graphicsmagick, built from Debian's source\n"
    (folder / "INDEX.txt").write_text(index)
