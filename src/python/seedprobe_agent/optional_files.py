"""Reports the files of data that a program was ready to do without, since each may be a cache."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from types import FrameType
from typing import Any

from . import chains, file_functions, handlers, installed
from .hooks import Function, uncompiled, unrecorded
from .outside import OutsideInputs
from .session import Watcher

_MOST_REMEMBERED = 100_000
# The standard packages and functions that look at a file for another reason than to learn whether
# it is there.
_OTHER_PACKAGES = ("importlib", "_frozen_importlib_external", "linecache", "pkgutil", "shutil")
_OTHER_FUNCTIONS = (
    *("realpath", "_joinrealpath", "resolve", "islink", "is_symlink", "samefile"),
    *("getsize", "getmtime", "isdir", "is_dir"),
)


class OptionalFiles(Watcher):
    def start(self) -> None:
        # The device and the inode of each file that was asked for, and each folder that was listed.
        self._asked: set[tuple[int, int]] = set()
        self._reported: set[str] = set()
        self.session.watchers[OutsideInputs].opened = self._opened
        for name in ("stat", "lstat", "access"):
            file_functions.replace(self.session, os, name, _ask)
        self.session.on_audit("os.listdir os.scandir", self._lists)

    @unrecorded
    def found(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Notes a file that the program has found to be there."""
        path = args[0] if args else kwargs["path"]
        if not isinstance(path, int) and is_programs_question():
            self._remember(path, kwargs.get("dir_fd"))

    @unrecorded
    def missed(self, path: Any) -> None:
        """Notes a file that the program has found not to be there."""
        if self.plan.describe and is_programs_question():
            self.session.watchers[OutsideInputs].consults(path)

    def _lists(self, folder: Any) -> None:
        if is_programs_question():
            folder = os.curdir if folder is None else folder
            self._remember(folder)
            self.session.watchers[OutsideInputs].consults(folder)

    def _remember(self, path: Any, dir_fd: int | None = None) -> None:
        if len(self._asked) < _MOST_REMEMBERED and (identity := _identity(path, dir_fd)):
            self._asked.add(identity)

    def _opened(self, path: str) -> None:
        if path in self._reported:
            return
        was_asked = (
            _identity(path) in self._asked or _identity(os.path.dirname(path)) in self._asked
        )
        if was_asked or any(map(handlers.catches_missing_file, _programs_frames())):
            self._reported.add(path)
            self.events.emit("optional", path=path)


@uncompiled
def _ask(real: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Runs `os.stat`, `os.lstat` or `os.access`."""
    try:
        result = real(*args, **kwargs)
    except FileNotFoundError:
        if watcher := OptionalFiles.active():
            watcher.missed(args[0] if args else kwargs["path"])
        raise
    is_file = result if isinstance(result, bool) else not stat.S_ISDIR(result.st_mode)
    if is_file and (watcher := OptionalFiles.active()):
        watcher.found(args, kwargs)
    return result


def is_programs_question() -> bool:
    """Whether the running look at a file or a folder is to learn what is there, and is not the
    business of Python, torch or numpy."""
    frame: FrameType | None = sys._getframe()
    while frame:
        code, package = frame.f_code, chains.module_of(frame).partition(".")[0]
        if installed.is_pythons(code.co_filename):
            if package in _OTHER_PACKAGES or code.co_name in _OTHER_FUNCTIONS:
                return False
        elif not code.co_filename.startswith(installed.AGENT_FILES):
            return package not in ("torch", "numpy", "importlib_metadata", "pkg_resources")
        frame = frame.f_back
    return False


def _programs_frames() -> list[FrameType]:
    """The running frames, without those of a library that runs the program and catches anything."""
    frames = [it for it in chains.callers() if not chains.is_machinery(it)]
    users = [place for place, frame in enumerate(frames) if chains.is_users(frame)]
    return frames[: users[-1] + 1] if users else frames


def _identity(path: Any, dir_fd: int | None = None) -> tuple[int, int] | None:
    """What tells a file or a folder from any other, under whichever name."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        status = os.stat(path, dir_fd=dir_fd)
        return status.st_dev, status.st_ino
    return None
