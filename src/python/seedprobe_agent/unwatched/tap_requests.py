"""Asks seedprobe, which traces this process, for taps in a native library.

A request is a signal that does nothing by default. It lies in three arguments that the system call
which sends the signal ignores.
"""

from __future__ import annotations

import ctypes
import os
import threading

from ..protocol import UNTRACED_VARIABLE, Plan

# `tgkill` and its signal on x86-64, the only processor that has taps.
_SEND_SIGNAL, _SIGURG = 234, 23

_system_call = ctypes.CDLL(None).syscall
_system_call.argtypes = (*[ctypes.c_long] * 4, ctypes.c_void_p, ctypes.c_long, ctypes.c_long)


def tap(plan: Plan, package: str, file: str) -> None:
    """Has a library's generators tapped when it is loaded."""
    path = os.path.realpath(file) if os.sep in file else file.split(".so")[0] + "."
    text = os.fsencode(f"{package}\0{path}")
    _ask(plan, b"seed-tap", text, len(text))


def guard(plan: Plan, address: int) -> bool:
    """Whether one of a library's other pages will be mapped once a page with taps in it runs."""
    return _ask(plan, b"seed-use", address, 0)


def _ask(plan: Plan, kind: bytes, subject: bytes | int, size: int) -> bool:
    if plan.server or UNTRACED_VARIABLE in os.environ or os.uname().machine != "x86_64":
        return False
    thread = (os.getpid(), threading.get_native_id())
    mark = int.from_bytes(kind, "big")
    return bool(_system_call(_SEND_SIGNAL, *thread, _SIGURG, subject, size, mark) == 1)
