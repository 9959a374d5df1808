"""The socket on which seedprobe asks a process that holds a renderer for trials."""

from __future__ import annotations

import _socket
import contextlib
import os

from .protocol import Plan


class Channel:
    """A request is the path of a plan and a zero byte. The reply is one byte, which is 0 if the
    trial ended well."""

    def __init__(self, descriptor: int) -> None:
        self._socket = _socket.socket(fileno=descriptor)
        # The program may have set a time limit for all new sockets.
        self._socket.setblocking(True)

    @classmethod
    def from_input(cls) -> Channel:
        """Takes the socket that is this process's input, and leaves the program an empty one."""
        channel = cls(os.dup(0))
        with open(os.devnull) as empty:
            os.dup2(empty.fileno(), 0)
        return channel

    @classmethod
    def to(cls, address: str) -> Channel | None:
        """Connects to the socket at this path. None if seedprobe has gone."""
        socket = _socket.socket(_socket.AF_UNIX)
        try:
            socket.connect(address)
        except OSError:
            return None
        return cls(socket.detach())

    def next_message(self) -> str | None:
        """Waits for a request. None once seedprobe has no more."""
        request = b""
        with contextlib.suppress(OSError):
            while not request.endswith(b"\0") and (more := self._socket.recv(4096)):
                request += more
        return os.fsdecode(request[:-1]) if request.endswith(b"\0") else None

    def next_plan(self) -> Plan | None:
        path = self.next_message()
        return None if path is None else Plan.read(path)

    def reply(self, has_failed: bool) -> None:
        with contextlib.suppress(OSError):
            self._socket.send(bytes([has_failed]), _socket.MSG_NOSIGNAL)

    def close(self) -> None:
        self._socket.close()

    def abandon(self) -> None:
        """Forgets a descriptor whose number the program may be using by now."""
        self._socket.detach()
