"""Notices any write to ranges of memory, if possible without reading them.

Linux marks a page at the first write after it was protected, and a scan of the page table finds the marks.
That takes userfaultfd's asynchronous write protection, of Linux 6.7, which needs no handler and stops no
writer. Short ranges, and the ends of long ones, share their pages with other data. They are compared with
copies, and so are pages that get no marks.
"""

import ctypes
import mmap
import os
import platform
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_SHORT_BYTES = 4 * mmap.PAGESIZE

# From <linux/userfaultfd.h> and <linux/fs.h>. All arguments are structures of 64-bit words.
_SYS_USERFAULTFD = {"x86_64": 323, "aarch64": 282}
_UFFD_USER_MODE_ONLY, _UFFD_API = 1, 0xAA
_UFFD_FEATURE_WP_UNPOPULATED, _UFFD_FEATURE_WP_ASYNC = 1 << 13, 1 << 15
_UFFDIO_API, _UFFDIO_REGISTER, _UFFDIO_WRITEPROTECT = 0xC018AA3F, 0xC020AA00, 0xC018AA06
_UFFDIO_REGISTER_MODE_WP, _UFFDIO_WRITEPROTECT_MODE_WP = 2, 1
_PAGEMAP_SCAN, _PM_SCAN_CHECK_WPASYNC, _PAGE_IS_WRITTEN = 0xC0606610, 2, 2

_libc = ctypes.PyDLL(None)  # it keeps the GIL, which takes longer to win back than a scan does
_ioctl = _libc.ioctl
_ioctl.argtypes = ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p
_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t


def _words(*values: int) -> "ctypes.Array[ctypes.c_uint64]":
    return (ctypes.c_uint64 * len(values))(*values)


_found_region = _words(0, 0, 0)  # which nothing reads


def _view(span: range) -> memoryview:
    return memoryview((ctypes.c_char * len(span)).from_address(span.start))


def _own_pages(span: range) -> range:
    """None of a short range."""
    if len(span) <= _SHORT_BYTES:
        return range(span.stop, span.stop)
    return range(span.start + -span.start % mmap.PAGESIZE, span.stop - span.stop % mmap.PAGESIZE)


def _scan_request(pages: range) -> "ctypes.Array[ctypes.c_uint64]":
    """For the first written page. A scan fails where the pages are not registered."""
    where = pages.start, pages.stop, 0
    results = ctypes.addressof(_found_region), 1, 1
    categories = 0, _PAGE_IS_WRITTEN, 0, _PAGE_IS_WRITTEN
    return _words(12 * 8, _PM_SCAN_CHECK_WPASYNC, *where, *results, *categories)


def _overlap(a: range, b: range) -> bool:
    return a.start < b.stop and b.start < a.stop


class _Mapping(NamedTuple):
    span: range
    is_shared: bool
    path: bytes


def _file_mappings() -> list[_Mapping]:
    """Anonymous shared memory has a path too."""
    lines = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    return [
        _Mapping(range(*(int(end, 16) for end in bounds.split(b"-"))), access.endswith(b"s"), b"".join(path))
        for bounds, access, _, _, inode, *path in lines
        if int(inode)
    ]


def _stamp(path: bytes) -> tuple[int, int]:
    """The file's inode and its time of change, or zeros if it is gone."""
    try:
        status = Path(os.fsdecode(path)).stat()
    except OSError:
        return 0, 0
    return status.st_ino, status.st_mtime_ns


class _Process:
    """Its files are -1 where the system refuses them. Then nothing is registered, and every scan fails."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.watches = weakref.WeakSet[Watch]()
        number = _SYS_USERFAULTFD.get(platform.machine(), -1)
        self.faults = _libc.syscall(ctypes.c_long(number), os.O_CLOEXEC | _UFFD_USER_MODE_ONLY)
        features = _UFFD_FEATURE_WP_UNPOPULATED | _UFFD_FEATURE_WP_ASYNC
        is_marking = _ioctl(self.faults, _UFFDIO_API, _words(_UFFD_API, features, 0)) == 0
        self.pagemap = _libc.open(b"/proc/self/pagemap", os.O_RDONLY | os.O_CLOEXEC) if is_marking else -1

    def register(self, pages: range) -> bool:
        request = _words(pages.start, len(pages), _UFFDIO_REGISTER_MODE_WP, 0)
        return self.pagemap >= 0 and _ioctl(self.faults, _UFFDIO_REGISTER, request) == 0

    def protect(self, pages: range) -> bool:
        request = _words(pages.start, len(pages), _UFFDIO_WRITEPROTECT_MODE_WP)
        return not _ioctl(self.faults, _UFFDIO_WRITEPROTECT, request)


def find_unmarked(spans: Sequence[range]) -> set[int]:
    """The positions of ranges whose pages the system will not mark, or that another process may write."""
    shared = [own.span for own in _file_mappings() if own.is_shared] if _process.pagemap >= 0 else []
    return {
        n
        for n, pages in enumerate(map(_own_pages, spans))
        if pages
        if any(_overlap(own, pages) for own in shared) or not _process.register(pages)
    }


class Watch:
    """Of ranges of addresses, which must be mapped whenever it is asked."""

    def __init__(self, spans: Sequence[range]) -> None:
        pages = list(map(_own_pages, spans))
        unmarked = find_unmarked(spans)
        self._page_copies = {n: (pages[n].start, bytes(_view(pages[n]))) for n in unmarked}
        self._marked = {n: own for n, own in enumerate(pages) if own and n not in unmarked}
        self._scans = {n: _scan_request(own) for n, own in self._marked.items()}
        with _process.lock:
            self._written = {n for n, own in self._marked.items() if not _start_marking(own)}
            _process.watches.add(self)

        # A private mapping follows its file without a mark, as that of a checkpoint does.
        self._files: dict[bytes, tuple[tuple[int, int], set[int]]] = {}
        for span, _, path in _file_mappings() if self._marked else ():
            if inside := {n for n, own in self._marked.items() if _overlap(own, span)}:
                self._files.setdefault(path, (_stamp(path), set()))[1].update(inside)

        ends = [
            (n, end)
            for n, (span, own) in enumerate(zip(spans, pages, strict=True))
            for end in (range(span.start, own.start), range(own.stop, span.stop))
            if end
        ]
        self._owners = [n for n, _ in ends]
        self._views = [_view(end) for _, end in ends]
        self._copy = b"".join(self._views)

    def _collect_marks(self) -> None:
        pagemap = _process.pagemap
        self._written.update([n for n, scan in self._scans.items() if _ioctl(pagemap, _PAGEMAP_SCAN, scan)])

    def find_written(self) -> set[int]:
        """The positions of the ranges that were written since it was made."""
        self._collect_marks()
        written = {n for n, (start, copy) in self._page_copies.items() if _memcmp(start, copy, len(copy))}
        written |= self._written
        for path, ((inode, changed), inside) in self._files.items():
            if (now := _stamp(path))[0] == inode and now[1] != changed:
                written |= inside
        if b"".join(self._views) != self._copy:
            offset = 0
            for n, view in zip(self._owners, self._views, strict=True):
                if not self._copy.startswith(view, offset):
                    written.add(n)
                offset += len(view)
        return written


def _start_marking(pages: range) -> bool:
    """Protecting erases marks. So it is skipped if a watch has these pages and none is marked, and otherwise
    all who share a page with them count it as written."""
    others = [
        (watch, n, own)
        for watch in _process.watches
        for n, own in watch._marked.items()
        if _overlap(own, pages) and n not in watch._written
    ]
    is_covered = any(own.start <= pages.start and pages.stop <= own.stop for _, _, own in others)
    if is_covered and not _ioctl(_process.pagemap, _PAGEMAP_SCAN, _scan_request(pages)):
        return True
    for watch, n, _ in others:
        watch._written.add(n)
    return _process.protect(pages)


def _prepare_fork() -> None:
    """A child inherits no marks."""
    _process.lock.acquire()
    for watch in _process.watches:
        watch._collect_marks()


def _resume_in_child() -> None:
    """The inherited files mean the parent's memory. They stay open, in case their numbers are now others'."""
    global _process
    watches, _process = _process.watches, _Process()
    _process.watches = watches
    for watch in watches:
        marked = watch._marked.items()
        watch._written |= {n for n, own in marked if not (_process.register(own) and _process.protect(own))}


_process = _Process()
os.register_at_fork(
    before=_prepare_fork, after_in_parent=lambda: _process.lock.release(), after_in_child=_resume_in_child
)
