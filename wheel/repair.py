"""Usage: repair.py WHEEL FOLDER

Writes the wheel that meson-python built into FOLDER, with the libraries that it needs and their licences.
It runs on the Python of the build's conda environment, which is where those libraries are.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from auditwheel import policy
from auditwheel.libc import Libc
from auditwheel.main import main as auditwheel
from auditwheel.wheeltools import InWheel

from isolation import erase_prefix, make_symbols_private
from licences import add_licences

PLATFORM = "manylinux_2_17_x86_64"
PRIVATE_FOLDER = "libexec/tensor-tuned"
TOOLS = Path(sys.prefix)

# auditwheel expects these on every system, with these families of symbol versions. A small system has no
# GLib, and an old one has the others in versions too old for conda-forge's libraries.
ALSO_BUNDLED = {
    "libglib-2.0.so.0": [],
    "libstdc++.so.6": ["GLIBCXX", "CXXABI"],
    "libgcc_s.so.1": ["GCC"],
    "libz.so.1": ["ZLIB"],
}


def write_stricter_policy(path: Path) -> None:
    platforms = json.loads(policy._POLICY_JSON_MAP[Libc.GLIBC].read_text())
    for platform in platforms:
        platform["lib_whitelist"] = [name for name in platform["lib_whitelist"] if name not in ALSO_BUNDLED]
        for library, families in ALSO_BUNDLED.items():
            platform["blacklist"].pop(library, None)
            for family in families:
                platform["symbol_versions"].get("x86_64", {}).pop(family, None)
    path.write_text(json.dumps(platforms))


def bundle_libraries(wheel: Path, scratch: Path) -> Path:
    """Fails if anything in the wheel needs a newer glibc than PLATFORM has."""
    stricter = scratch / "policy.json"
    write_stricter_policy(stricter)

    version = wheel.name.split("-")[1]
    after_name = f"-{version}.data/data/{PRIVATE_FOLDER}"
    options = [f"--plat={PLATFORM}", "--only-plat", f"--lib-sdir={after_name}", "--zip-compression-level=0"]
    with (
        patch.dict(policy._POLICY_JSON_MAP, {Libc.GLIBC: stricter}),
        patch.dict(os.environ, LD_LIBRARY_PATH=str(TOOLS / "lib")),
        patch.object(sys, "argv", ["auditwheel", "repair", *options, f"--wheel-dir={scratch}", str(wheel)]),
    ):
        if auditwheel():
            sys.exit("auditwheel failed")
    [bundled] = scratch.glob("*.whl")
    return bundled


def main() -> None:
    wheel, folder = map(Path, sys.argv[1:])
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        bundled = bundle_libraries(wheel, Path(scratch))
        with InWheel(bundled, folder / bundled.name) as root:
            [data], [metadata] = root.glob("*.data/data"), root.glob("*.dist-info")
            private = data / PRIVATE_FOLDER
            binaries = [*data.glob("bin/*"), *root.glob("*.data/scripts/*"), *private.iterdir()]
            make_symbols_private(private / "libtuned_onnxruntime.so", binaries)
            erase_prefix(TOOLS, binaries)
            add_licences(TOOLS, private.glob("lib*-*.so*"), metadata / "licenses")


if __name__ == "__main__":
    main()
