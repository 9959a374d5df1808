"""Tells whether a shared library's code has run, from which of its pages are mapped.

Linux maps a page of code when it is first needed. Once the pages have been unmapped, any that is
back shows that the code ran, whoever called it and however. The library cannot tell.
"""

from __future__ import annotations

import ctypes
import mmap
import os

Ranges = list[tuple[int, int]]

# An entry of the page map has eight bytes, and its top two bits say that the page is in use.
_ENTRY = 8
_UNUSED = bytes(range(1 << 6))

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def code_by_file() -> dict[str, Ranges]:
    found: dict[str, Ranges] = {}
    with open("/proc/self/maps", "rb") as maps:
        for span, rights, _, _, _, *file in (line.rstrip(b"\n").split(None, 5) for line in maps):
            if file and rights == b"r-xp":
                start, end = (int(it, 16) for it in span.split(b"-"))
                found.setdefault(os.fsdecode(file[0]), []).append((start, end))
    return found


def unmap(ranges: Ranges) -> None:
    """Leaves alone any code that was changed in memory, since the change would be lost."""
    for start, end in ranges:
        # The third bit from the top says that a page is the file's own.
        if all(flags & 0x20 for flags in _flags(start, end)):
            _madvise(start, end - start, mmap.MADV_DONTNEED)


def has_run(ranges: Ranges) -> bool:
    return any(_flags(start, end) for start, end in ranges)


def _flags(start: int, end: int) -> bytes:
    """The top byte of the entry of each page that is in use."""
    first, last = (address // mmap.PAGESIZE * _ENTRY for address in (start, end))
    page_map = os.open("/proc/self/pagemap", os.O_RDONLY)
    try:
        entries = os.pread(page_map, last - first, first)
    finally:
        os.close(page_map)
    if len(entries) != last - first:
        raise OSError("the page map cannot be read")
    return entries[_ENTRY - 1 :: _ENTRY].translate(None, _UNUSED)
