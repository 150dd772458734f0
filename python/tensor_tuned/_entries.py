"""Keeps small results of Python's in the programs' cache, which limits and clears them with its own."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ._programs import find_cache

_DIGEST_BYTES = hashlib.sha256().digest_size
_NAME_DIGITS = 40  # the programs take a file of any other name for the user's, and leave it


def _is_private(folder: Path) -> bool:
    status = folder.stat()
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _find_entries() -> Path | None:
    """As for the programs, a folder that others can write to is not used."""
    if not (cache := find_cache()):
        return None
    folder = cache / "entries"
    with suppress(OSError):
        cache.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if _is_private(cache) and _is_private(folder):
            return folder
    return None


def find_or_make(key: str, make: Callable[[], bytes]) -> bytes:
    """A damaged entry counts as missing, and one that cannot be stored is left out."""
    if not (folder := _find_entries()):
        return make()

    path = folder / hashlib.sha256(key.encode()).hexdigest()[:_NAME_DIGITS]
    with suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(content := entry[:-_DIGEST_BYTES]).digest() == entry[-_DIGEST_BYTES:]:
            with suppress(OSError):
                os.utime(path)  # marks it as used
            return content

    content = make()
    with suppress(OSError), tempfile.TemporaryDirectory(dir=folder.parent) as workplace:
        whole = Path(workplace, path.name)
        whole.write_bytes(content + hashlib.sha256(content).digest())
        whole.replace(path)
    return content
