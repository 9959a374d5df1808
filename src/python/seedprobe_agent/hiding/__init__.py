"""Tells a program that some of its files are missing, and keeps it from acting on that.

A program that misses a file may write it anew, delete its folder or download it. So Python's own
writes go to a scratch folder. The kernel refuses any others: seedprobe confines the process before
it starts, and removes that folder after it.
"""

from __future__ import annotations

import _socket
import errno
import os
import sys
from typing import Any

from ..hooks import this_thread, unrecorded
from ..outside import is_librarys_work
from ..session import Watcher
from .overlay import Overlay, is_within
from .redirection import Redirection

_MOST_EVENTS = 10_000
_PROGRAM_EVENTS = ("os.exec", "os.posix_spawn", "os.system", "subprocess.Popen")
_SOCKET_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg")
# The variables that name folders in which native code writes.
_FOLDER_VARIABLES = ("TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
# The name that is claimed at the first miss, which tells the trial's other processes.
_MISSED = "missed"


class HiddenFiles(Watcher):
    def start(self) -> None:
        trial = os.path.realpath(self.plan.file())
        self._scratch = os.path.join(trial, "scratch")
        self._withholdings = 0
        # By each path at which a hidden file may be looked for, its name in the plan.
        self._hidden: dict[str, str] = {}
        for name in self.plan.hidden_files:
            folder, base = os.path.split(name)
            self._hidden[os.path.realpath(name)] = name
            self._hidden[os.path.join(os.path.realpath(folder), base)] = name
        self._move_temporary_files()
        sys.dont_write_bytecode = True
        overlay = Overlay(trial, self._scratch, set(self._hidden), self._missed, self._withheld)
        Redirection(self.session, overlay, self._closed)
        sys.addaudithook(self._audit)

    def _move_temporary_files(self) -> None:
        """Gives native code folders to write in. A hidden file among the temporary ones is then
        looked for in the new folder, and so is hidden there too."""
        old = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
        for variable in _FOLDER_VARIABLES:
            folder = os.path.join(self._scratch, variable.lower())
            os.makedirs(folder, exist_ok=True)
            self.session.set_variable(variable, folder)
        for path, name in list(self._hidden.items()):
            if is_within(path, old):
                moved = os.path.join(os.environ["TMPDIR"], os.path.relpath(path, old))
                os.makedirs(os.path.dirname(moved), exist_ok=True)
                self._hidden[moved] = name
        if "tempfile" in sys.modules:
            vars(sys.modules["tempfile"])["tempdir"] = None

    def _missed(self, path: str) -> None:
        self.process.claim(_MISSED)
        self.events.emit_once("missed", path=self._hidden[path])

    def _has_missed(self) -> bool:
        return os.path.exists(self.plan.file("processes", _MISSED))

    def _withheld(self, path: str | None) -> None:
        """Reports a change that was not made. Each is reported, as its place among the draws is
        what tells a cache."""
        if not self._has_missed():
            return
        if path in self._hidden:
            self.events.emit("withheld", path=self._hidden[path])
        elif self._withholdings < _MOST_EVENTS and not is_librarys_work():
            self._withholdings += 1
            self.events.emit("withheld", path=path)

    def _closed(self, path: str) -> None:
        # A program may open its cache first, and then draw what it writes there.
        if path in self._hidden:
            self._withheld(path)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Unlike a session's own audit hook, this one lets an error reach the program."""
        if event in _SOCKET_EVENTS and arguments[0].family != _socket.AF_UNIX:
            self._refuse("connection")
        elif event in _PROGRAM_EVENTS and not this_thread.is_in_agent and not self._may_start():
            self._refuse("new program")

    @unrecorded
    def _may_start(self) -> bool:
        """Whether a program may start now. It is confined as well."""
        return not self._has_missed() or is_librarys_work()

    @unrecorded
    def _refuse(self, what: str) -> None:
        self._withheld(None)
        raise PermissionError(errno.EACCES, f"seedprobe allows no {what} while it hides a file")
