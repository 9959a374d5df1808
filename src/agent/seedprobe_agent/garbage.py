"""Spares a process the collection of its libraries' objects, as they load and as it ends.

For torch and diffusers, the first takes a fifth of the imports' time and the second two seconds.
"""

from __future__ import annotations

import _socket
import contextlib
import gc
import io
import os

from . import process


def postpone() -> None:
    gc.disable()


def set_aside() -> None:
    """Collects again, but none of the objects that exist by now."""
    files = _open_files()
    gc.freeze()
    gc.enable()

    def at_end() -> None:
        # What a frozen object refers to is never finalised, and output may depend on that.
        if _open_files() - files or _has_finalisers():
            gc.unfreeze()

    process.at_end.append(at_end)


def _open_files() -> set[str]:
    """Also those of native code, such as a video writer that was not released."""
    files = set()
    with contextlib.suppress(OSError):
        links = [f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd")]
        files = {os.readlink(link) for link in links if os.path.isfile(link)}
    return files


def _has_finalisers() -> bool:
    """Among the objects that are not frozen."""
    objects = gc.get_objects()
    kinds = {id(type(it)): type(it) for it in objects}
    due = {key for key, kind in kinds.items() if any("__del__" in vars(it) for it in kind.__mro__)}
    return any(id(type(it)) in due and not _is_done(it) for it in objects)


def _is_done(value: object) -> bool:
    """A socket, such as the one to a model's hub, holds nothing back."""
    with contextlib.suppress(Exception):
        return isinstance(value, _socket.socket) or (isinstance(value, io.IOBase) and value.closed)
    return False
