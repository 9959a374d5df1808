"""Has the kernel refuse this thread, and all that it starts, any change to files and any TCP."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct

# These system calls have the same numbers on every processor that torch runs on.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_FOR_VERSION = 1
_PATH_BENEATH = 1
_SET_NO_NEW_PRIVILEGES = 38

_WRITE_FILE = 1 << 1
# The rights to remove a folder or a file, and to make each of the seven kinds of file.
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
# Later rights, and the first version that has each.
_MOVE, _FIRST_WITH_MOVE = 1 << 13, 2
_TRUNCATE, _FIRST_WITH_TRUNCATE = 1 << 14, 3
_CONNECT_TCP, _FIRST_WITH_TCP = 1 << 1, 4

_libc = ctypes.CDLL(None, use_errno=True)


def restrict(folders: list[str], devices: list[str]) -> None:
    """Allows any change within `folders`, and writing to what exists at or within `devices`.
    It cannot be undone. Raises an `OSError` if the kernel has no Landlock."""
    version = _system_call(_CREATE_RULESET, None, 0, _ASK_FOR_VERSION)
    writing = _WRITE_FILE | (_TRUNCATE if version >= _FIRST_WITH_TRUNCATE else 0)
    changing = writing | _REMOVE_AND_MAKE | (_MOVE if version >= _FIRST_WITH_MOVE else 0)
    handled = struct.pack("=QQ", changing, _CONNECT_TCP if version >= _FIRST_WITH_TCP else 0)
    ruleset = _system_call(_CREATE_RULESET, handled, len(handled), 0)
    try:
        for folder in folders:
            _allow(ruleset, folder, changing)
        for device in devices:
            with contextlib.suppress(OSError):
                _allow(ruleset, device, writing)
        _checked(_libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
        _system_call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH)
    try:
        _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _system_call(*arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
    return _checked(_libc.syscall(*words))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
