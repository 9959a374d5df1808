"""Reads one local variable of a running function, and leaves its frame as it was.

Before Python 3.13, `frame.f_locals` copies every variable into a dictionary that stays on the
frame. That keeps a deleted model alive, and changes what the program got from `locals()`. So in
those releases, whose layout is final, the variable is read from the frame's memory.
"""

from __future__ import annotations

import ctypes
import sys
from types import CellType, CodeType, FrameType
from typing import Any

_WORD = ctypes.sizeof(ctypes.c_void_p)
# In 3.11 and 3.12, a frame's second field points to a record whose variables follow nine words.
_RECORD_POINTER = object.__basicsize__ + _WORD
_VARIABLES_IN_RECORD = 9 * _WORD
# In earlier releases, the first variable is the frame's last field.
_VARIABLES_IN_FRAME = FrameType.__basicsize__ - _WORD


def local_variable(frame: FrameType, name: str, default: object = None) -> Any:
    """The value of a variable of one of this thread's frames, or `default` if it has none."""
    if sys.version_info >= (3, 13):
        return frame.f_locals.get(name, default)
    code = frame.f_code
    place = _place_of(code, name)
    if place is None:
        return default
    try:
        value: Any = ctypes.py_object.from_address(_first_variable(frame) + place * _WORD).value
        is_shared = name in code.co_cellvars or name in code.co_freevars
        return value.cell_contents if is_shared and type(value) is CellType else value
    except ValueError:
        # It is not yet assigned, or has been deleted.
        return default


def _place_of(code: CodeType, name: str) -> int | None:
    """A variable's place among those of its frame. An inner function may share it, in a cell."""
    if sys.version_info >= (3, 11):
        cells = [cell for cell in code.co_cellvars if cell not in code.co_varnames]
        names = [*code.co_varnames, *cells, *code.co_freevars]
    else:
        # An argument that moves into a cell leaves its own place empty.
        plain = ["" if variable in code.co_cellvars else variable for variable in code.co_varnames]
        names = [*plain, *code.co_cellvars, *code.co_freevars]
    return names.index(name) if name in names else None


def _first_variable(frame: FrameType) -> int:
    if sys.version_info < (3, 11):
        return id(frame) + _VARIABLES_IN_FRAME
    return ctypes.c_size_t.from_address(id(frame) + _RECORD_POINTER).value + _VARIABLES_IN_RECORD
