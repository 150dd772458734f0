"""Checks that includes point one way, and that each outside library is seen only by the folders meant to."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_THE_PRODUCT = ("tests", "examples", "bench", "build", "debian", ".")

# What each folder may include besides itself. A row may name only rows above it.
USES = {
    "runtime": "",
    "base": "runtime",
    "te": "base",
    "tensor": "base",
    "loader": "base runtime tensor",
    "graph": "base te tensor",
    "onnx": "base te tensor graph",
    "schedule": "base runtime te",
    "codegen": "base runtime te schedule",
    "costmodel": "base te schedule",
    "tuner": "base te schedule costmodel",
    "db": "base",
    "measure": "base runtime te schedule codegen",
    "apply": "base runtime te loader graph schedule codegen tuner db",
    "quantize": "base te tensor loader graph onnx apply",
    "scheduler": "base runtime te graph schedule costmodel tuner db measure apply",
    "report": "base te schedule costmodel db",
    "rpc": "base db measure scheduler report",
    "cli": "base runtime te tensor graph onnx schedule codegen costmodel tuner db measure apply scheduler"
    " rpc loader quantize report",
}

# The runtime is linked into users' programs, so it sees no library at all.
HOST = " ".join(folder for folder in USES if folder != "runtime")
LIBRARIES = {
    r"llvm(-c)?/.*": "codegen",
    r"xgboost/.*": "costmodel",
    r"sqlite3\.h": "db",
    r"uv\.h": "measure scheduler rpc cli",
    r"microhttpd\.h|curl/.*|gnutls/.*": "rpc",
    r"seccomp\.h": "measure",
    r"magick/.*": "quantize",
    r"protobuf-c/.*|.*\.pb-c\.h": "tensor onnx",
    r"glib(-unix)?\.h|glib/.*|(cjson/)?cJSON\.h": HOST,
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def folder_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def include_fault(source: Path, header: str, is_quoted: bool) -> str | None:
    folder = folder_of(source)
    for pattern, folders in LIBRARIES.items():
        if re.fullmatch(pattern, header):
            return None if folder in folders.split() else f"only these folders may include it: {folders}"
    if ".." in Path(header).parts:
        return "name a header from its folder down"
    owner = folder_of(Path(header))
    if owner not in USES:
        is_neighbour = "/" not in header and (ROOT / source.parent / header).exists()
        return "it is in none of the product's folders" if is_quoted and not is_neighbour else None
    return None if owner in (folder, *USES[folder].split()) else f"{folder} may not depend on {owner}"


def faults() -> Iterator[str]:
    for position, (folder, used) in enumerate(USES.items()):
        for later in sorted(set(used.split()) - set(list(USES)[:position])):
            yield f"the table lets {folder} use {later}, which is not above it"
    tops = [top for top in ROOT.iterdir() if top.is_dir() and not top.name.startswith(NOT_THE_PRODUCT)]
    for source in sorted(path.relative_to(ROOT) for top in tops for path in top.rglob("*.[ch]")):
        if folder_of(source) not in USES:
            yield f"{source}: its folder needs a row in .ci/check_includes.py"
            continue
        for number, line in enumerate((ROOT / source).read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (fault := include_fault(source, match[2], match[1] == '"')):
                yield f"{source}:{number}: {match[2]}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
