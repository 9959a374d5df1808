"""Asks seedprobe, which traces this process, to tap the generators of a native library."""

from __future__ import annotations

import _signal
import ctypes
import os
import threading

from ..protocol import UNTRACED_VARIABLE, Plan

# `tgkill` on x86-64. The request is in three arguments that it ignores, of which this is the last.
_SEND_SIGNAL = 234
_MARK = int.from_bytes(b"seedprob", "big")

_system_call = ctypes.CDLL(None).syscall
_system_call.argtypes = (*[ctypes.c_long] * 4, ctypes.c_char_p, ctypes.c_long, ctypes.c_long)


def ask_for_taps(plan: Plan, package: str, file: str) -> None:
    """Returns once the file will be tapped as it is loaded. Untraced, the signal does nothing."""
    is_tapped = not plan.server and UNTRACED_VARIABLE not in os.environ
    if is_tapped and os.uname().machine == "x86_64":
        path = os.path.realpath(file) if os.sep in file else file.split(".so")[0] + "."
        request = os.fsencode(f"{package}\0{path}")
        thread = (os.getpid(), threading.get_native_id())
        _system_call(_SEND_SIGNAL, *thread, _signal.SIGURG, request, len(request), _MARK)
