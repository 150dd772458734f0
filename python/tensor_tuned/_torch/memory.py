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


def _shared_mappings() -> list[range]:
    lines = (line.split() for line in Path("/proc/self/maps").read_bytes().splitlines())
    bounds = (own[0].split(b"-") for own in lines if own[1].endswith(b"s"))
    return [range(int(start, 16), int(stop, 16)) for start, stop in bounds]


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
    shared = _shared_mappings() if _process.pagemap >= 0 else []
    return {
        n
        for n, pages in enumerate(map(_own_pages, spans))
        if pages
        if any(own.start < pages.stop and pages.start < own.stop for own in shared)
        or not _process.register(pages)
    }


class Watch:
    """Of ranges of addresses, which must be mapped whenever it is asked.

    A forked child inherits no marks, so there a range that relies on them counts as written.
    """

    def __init__(self, spans: Sequence[range]) -> None:
        pages = list(map(_own_pages, spans))
        unmarked = find_unmarked(spans)
        self._page_copies = {n: (pages[n].start, bytes(_view(pages[n]))) for n in unmarked}
        self._scans = {n: _scan_request(own) for n, own in enumerate(pages) if own and n not in unmarked}
        with _process.lock:
            for other in list(_process.watches):  # protecting erases marks that they have not seen
                other._collect_marks()
            self._written = {n for n in self._scans if not _process.protect(pages[n])}
            self._process = _process
            _process.watches.add(self)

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
        pagemap = _process.pagemap if self._process is _process else -1
        self._written.update([n for n, scan in self._scans.items() if _ioctl(pagemap, _PAGEMAP_SCAN, scan)])

    def find_written(self) -> set[int]:
        """The positions of the ranges that were written since it was made."""
        self._collect_marks()
        written = {n for n, (start, copy) in self._page_copies.items() if _memcmp(start, copy, len(copy))}
        written |= self._written
        if b"".join(self._views) != self._copy:
            offset = 0
            for n, view in zip(self._owners, self._views, strict=True):
                if not self._copy.startswith(view, offset):
                    written.add(n)
                offset += len(view)
        return written


def _start_afresh() -> None:
    """The inherited files still mean the parent's memory."""
    global _process
    for file in _process.faults, _process.pagemap:
        _libc.close(file)
    _process = _Process()


_process = _Process()
os.register_at_fork(after_in_child=_start_afresh)
