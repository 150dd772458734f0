"""Checks that includes point one way, and that each outside library is seen only by the folders meant to."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NOT_THE_PRODUCT = ("tests", "examples", "bench", "build", "debian", "wheel", ".")

# What each folder may include besides itself. A row may name only rows above it, and "schedule/*" stands for
# all of that folder's rows. A folder with no row belongs to the nearest one around it.
USES = {
    "runtime": "",
    "base": "runtime",
    "link": "base",
    "cache": "base",
    "te": "base",
    "tensor": "base",
    "loader": "base runtime tensor",
    "graph": "base runtime te tensor",
    "graph/passes": "base te graph",
    "onnx/format": "base tensor graph",
    "onnx/operators": "base te graph onnx/format",
    "onnx/operators/shared": "base runtime te graph onnx/operators",
    "onnx/operators/families": "base runtime te tensor graph onnx/operators onnx/operators/shared",
    "onnx": "base te tensor graph/* onnx/format onnx/operators onnx/operators/families",
    "schedule/target": "base te",
    "schedule/data": "base te schedule/target",
    "schedule/ir": "base runtime te schedule/target",
    "schedule/loops": "base runtime te schedule/target schedule/data schedule/ir",
    "schedule/lower": "base runtime te schedule/target schedule/data schedule/ir schedule/loops",
    "plan": "base runtime te graph schedule/ir",
    "codegen": "base runtime te schedule/*",
    "costmodel": "base te schedule/target schedule/data schedule/loops",
    "tuner/rewrites": "base te schedule/target schedule/loops",
    "tuner/sketch": "base te schedule/* costmodel tuner/rewrites",
    "tuner/search": "base te schedule/* costmodel tuner/rewrites tuner/sketch",
    "db": "base",
    "measure": "",
    "measure/process": "base runtime",
    "measure/bundle": "base runtime te schedule/ir plan",
    "measure/harness": "base runtime te measure measure/process measure/bundle",
    "measure/runner": "base measure measure/process measure/bundle measure/harness",
    "measure/compile": "base runtime link te schedule/* codegen measure/process measure/bundle"
    " measure/runner",
    "apply": "base runtime link cache te loader graph schedule/* plan codegen costmodel tuner/search db",
    "quantize/request": "base onnx",
    "quantize/samples": "base te tensor loader onnx quantize/request",
    "quantize/network": "base tensor onnx/format quantize/request",
    "quantize/analysis": "base te loader graph apply quantize/request quantize/samples quantize/network",
    "quantize/writer": "base te tensor onnx/format onnx/operators onnx quantize/network",
    "quantize/blocks": "base tensor onnx/format quantize/request quantize/network quantize/writer",
    "quantize": "base onnx apply quantize/request quantize/analysis quantize/writer quantize/blocks",
    "scheduler/job": "base te graph schedule/target costmodel tuner/search db measure/*",
    "scheduler/selection": "base runtime te graph plan db measure/* scheduler/job",
    "scheduler/service": "base runtime te schedule/data db measure/* scheduler/job scheduler/selection",
    "report": "base te schedule/data schedule/loops costmodel db",
    "rpc": "base db measure/* scheduler/service report",
    "provider": "base runtime cache tensor onnx/format",
    "cli/shared": "base te db loader onnx measure/* scheduler/* rpc",
    "cli/commands": "base cache te tensor loader graph onnx schedule/target schedule/data schedule/loops"
    " codegen tuner/search db measure/* apply quantize scheduler/* report rpc cli/shared",
    "cli": "base cache costmodel measure/* apply cli/shared cli/commands",
}

# The runtime is linked into users' programs, so it sees no library at all.
HOST = " ".join({layer.split("/")[0] for layer in USES} - {"runtime"})
LIBRARIES = {
    r"llvm(-c)?/.*": "codegen",
    r"xgboost/.*": "costmodel",
    r"sqlite3\.h": "db",
    r"xxhash\.h": "cache",
    r"uv\.h": "measure scheduler rpc cli",
    r"microhttpd\.h|curl/.*|gnutls/.*": "rpc",
    r"seccomp\.h": "measure",
    r"magick/.*": "quantize",
    r"protobuf-c/.*|.*\.pb-c\.h": "tensor onnx provider",
    r"onnxruntime_.*": "provider",
    r"glib(-unix)?\.h|glib/.*|(cjson/)?cJSON\.h": HOST,
}

GENERATED = "library_interface.h"
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def layer_of(path: Path) -> str | None:
    """The row of USES that a source or a header belongs to."""
    folders = (str(parent).removeprefix("src/") for parent in path.parents)
    return next((folder for folder in folders if folder in USES), None)


def layers_used_by(layer: str) -> set[str]:
    names = USES[layer].split()
    return {name for name in names if not name.endswith("/*")} | {
        other for other in USES if f"{other.split('/')[0]}/*" in names
    }


def include_fault(source: Path, layer: str, header: str, is_quoted: bool) -> str | None:
    for pattern, folders in LIBRARIES.items():
        if re.fullmatch(pattern, header):
            return (
                None
                if layer.split("/")[0] in folders.split()
                else f"only these folders may include it: {folders}"
            )
    if ".." in Path(header).parts:
        return "name a header from its folder down"
    owner = layer_of(Path(header))
    if owner is None:
        # A library is compiled with the routines and the rest of the runtime in one folder.
        folders_seen = source.parents[:2] if source.parent.name == "routines" else [source.parent]
        is_neighbour = header == GENERATED or any((ROOT / seen / header).exists() for seen in folders_seen)
        return "it is in none of the product's folders" if is_quoted and not is_neighbour else None
    return None if owner in (layer, *layers_used_by(layer)) else f"{layer} may not depend on {owner}"


def faults() -> Iterator[str]:
    for position, row in enumerate(USES):
        for later in sorted(layers_used_by(row) - set(list(USES)[:position])):
            yield f"the table lets {row} use {later}, which is not above it"
    tops = [top for top in ROOT.iterdir() if top.is_dir() and not top.name.startswith(NOT_THE_PRODUCT)]
    for source in sorted(path.relative_to(ROOT) for top in tops for path in top.rglob("*.[ch]")):
        layer = layer_of(source)
        if layer is None:
            yield f"{source}: its folder needs a row in .ci/check_includes.py"
            continue
        for number, line in enumerate((ROOT / source).read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            if match and (fault := include_fault(source, layer, match[2], match[1] == '"')):
                yield f"{source}:{number}: {match[2]}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
