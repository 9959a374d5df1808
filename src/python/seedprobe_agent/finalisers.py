"""Tells whether a process may end without collecting its garbage, which takes torch a second."""

import _socket
import contextlib
import gc
import io
import os
import sys
from collections.abc import Callable

from . import installed


def are_owed(open_earlier: set[str], counts: Callable[[type], bool] = lambda _: True) -> bool:
    """Whether a file is still open, or an object that is not frozen has work left in a finaliser
    of a class that `counts`."""
    objects = gc.get_objects()
    kinds = {id(type(value)): type(value) for value in objects}
    due = {
        key
        for key, kind in kinds.items()
        if any("__del__" in vars(base) and counts(base) for base in kind.__mro__)
    }
    is_any_due = not all(_is_done(value) for value in objects if id(type(value)) in due)
    return bool(open_files() - open_earlier) or is_any_due


def is_users(kind: type) -> bool:
    file = installed.variables_of(sys.modules.get(kind.__module__)).get("__file__")
    return isinstance(file, str) and not (installed.is_library(file) or installed.is_pythons(file))


def open_files() -> set[str]:
    """The process's open files, also those of native code such as a video writer."""
    with contextlib.suppress(OSError):
        links = [f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")]
        return {os.readlink(link) for link in links if os.path.isfile(link)}
    return set()


def _is_done(value: object) -> bool:
    """Whether an object holds no output back: it is a socket, or a closed file."""
    with contextlib.suppress(Exception):
        return isinstance(value, _socket.socket) or (isinstance(value, io.IOBase) and value.closed)
    return False
