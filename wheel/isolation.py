"""Keeps the bundled libraries apart from the machine that built them, and from processes that load them."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from auditwheel.elfutils import elf_read_dt_needed
from elftools.elf.elffile import ELFFile

SYMBOL_PREFIX = "tuned_private_"


def erase_prefix(prefix: Path, binaries: list[Path]) -> None:
    """OpenSSL, GnuTLS and Kerberos look for settings and plugins under the prefix of their installation.

    On a user's machine anyone might own that path. Its replacement is as long, so no string moves.
    """
    old = bytes(prefix)
    new = b"/nonexistent".ljust(len(old), b"/")
    assert len(new) == len(old)
    for binary in binaries:
        binary.write_bytes(binary.read_bytes().replace(old, new))


def bundled_dependencies(library: Path) -> Iterator[Path]:
    for name in elf_read_dt_needed(library):
        if (dependency := library.with_name(name)).exists():
            yield dependency
            yield from bundled_dependencies(dependency)


def exported_names(library: Path) -> set[str]:
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        # The others are imports, and the names of symbol versions.
        defined = {symbol.name for symbol in symbols if isinstance(symbol["st_shndx"], int)}
    return defined - {"", "_init", "_fini"}


def make_symbols_private(plugin: Path, binaries: list[Path]) -> None:
    """Renames all that the plugin's libraries export.

    auditwheel gives their files names of their own. But the loader looks a symbol up in the host program's
    libraries first, so the plugin would still call a mix of the host's GLib or cJSON and ours.
    """
    libraries = set(bundled_dependencies(plugin))
    files = {library.name for library in libraries}
    names = {name for library in libraries for name in exported_names(library)}
    with tempfile.NamedTemporaryFile("w") as renaming:
        renaming.writelines(f"{name} {SYMBOL_PREFIX}{name}\n" for name in sorted(names))
        renaming.flush()
        for binary in binaries:
            if not files.isdisjoint([binary.name, *elf_read_dt_needed(binary)]):
                subprocess.run(["patchelf", "--rename-dynamic-symbols", renaming.name, binary], check=True)
