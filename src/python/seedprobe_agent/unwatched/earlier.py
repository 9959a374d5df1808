"""Notices the use of what an attached process had before its session: children and connections."""

from __future__ import annotations

import contextlib
import os
import re
import socket
from typing import Any

from ..hooks import unrecorded
from ..session import Watcher

_SENDERS = (
    ("socket", "socket", "send"),
    ("socket", "socket", "sendall"),
    ("ssl", "SSLSocket", "send"),
)


class EarlierHelpers(Watcher):
    @unrecorded
    def start(self) -> None:
        pids = (int(it) for it in os.listdir("/proc") if it.isdecimal())
        found = {pid: _activity(pid) for pid in pids if pid != self.plan.probe_pid}
        self._children = {pid: activity for pid, activity in found.items() if activity}
        self.session.at_finish.append(self._report_children)
        # A connection that is made during the session is judged as it is made.
        self._new_sockets: set[int] = set()
        self.session.on_audit("socket.connect", lambda own, _: self._new_sockets.add(_inode(own)))
        for place in _SENDERS:
            self.before_method(*place, EarlierHelpers._sends)

    def _report_children(self) -> None:
        if self.process.is_root and any(_activity(pid) != it for pid, it in self._children.items()):
            self.events.unseen("a child process that was running already", "children")

    def _sends(self, own: Any, /, *_: object, **__: object) -> None:
        if own.family != socket.AF_UNIX and _inode(own) not in self._new_sockets:
            self.events.unseen("a server that it connects to", "network")


def _inode(connection: Any) -> int:
    """What tells a connection from any other, without keeping it open."""
    return os.fstat(connection.fileno()).st_ino


def _activity(pid: int) -> list[bytes]:
    """How often a child of this process has been given a core. Empty for any other process."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        status = file.read()
        if b"\nPPid:\t%d\n" % os.getpid() in status:
            return re.findall(rb"ctxt_switches:\s*(\d+)", status)
    return []
