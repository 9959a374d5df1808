"""Tells the user's own code an earlier time in a repeat, so that even a date changes.

Libraries keep the true time, which their locks, caches and certificates need.
"""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
import time
from typing import Any

from .. import chains
from ..hooks import Function, after_import, inside, replace, uncompiled
from ..installed import is_library, is_standard
from ..protocol import PLAN, emit

_SHIFT: int = PLAN["clock_shift"]
_FILE_TIMES = re.compile(r"(st_|get)([acm]|birth)time")
_AGENT = os.path.dirname(os.path.dirname(__file__))
_time, _localtime = time.time, time.localtime


class _StandIn:
    """Not a function, which would become a method where a class holds it, as loggers do."""

    def __init__(self, real: Function, shifted: Function) -> None:
        self._real, self._shifted = real, shifted
        self.__name__ = self.__qualname__ = real.__name__
        self.__module__ = "time"

    @uncompiled
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe().f_back
        is_shifted = caller is not None and _is_users(caller)
        return (self._shifted if is_shifted else self._real)(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


@uncompiled
def _is_users(frame: Any) -> bool:
    file = frame.f_code.co_filename
    if file not in _files:
        _files[file] = inside(_note_reader)(frame)
    return _files[file]


_files: dict[str, bool] = {}


def _note_reader(frame: Any) -> bool:
    is_users = frame in chains.callers() and chains.is_users(frame)
    return is_users and _may_shift()


@functools.cache
def _may_shift() -> bool:
    """Code that compares the clock with a file's time could take, or delete, the wrong files."""
    modules = (it for it in list(sys.modules.values()) if type(it) is type(sys))
    files = (vars(module).get("__file__") for module in modules)
    own = (it for it in files if isinstance(it, str) and not is_library(it) and not is_standard(it))
    texts = ("".join(linecache.getlines(it)) for it in own if not it.startswith(_AGENT))
    if any(map(_FILE_TIMES.search, texts)):
        emit("untested", message="another date, as the renderer also reads the times of files")
        return False
    emit("time")
    return True


def install() -> None:
    if not _SHIFT:
        return
    real = dict(vars(time))

    def of_seconds(name: str) -> Function:
        return lambda seconds=None: real[name](_time() - _SHIFT if seconds is None else seconds)

    def of_parts(name: str, before: int) -> Function:
        return lambda *args: real[name](
            *(*args, _localtime(_time() - _SHIFT))[: max(len(args), before + 1)]
        )

    shifted: dict[str, Function] = {
        "time": lambda: _time() - _SHIFT,
        "time_ns": lambda: real["time_ns"]() - _SHIFT * 10**9,
        **{name: of_seconds(name) for name in ("localtime", "gmtime", "ctime")},
        "strftime": of_parts("strftime", 1),
        "asctime": of_parts("asctime", 0),
    }
    for name, function in shifted.items():
        setattr(time, name, _StandIn(real[name], uncompiled(function)))
    after_import("datetime", _shift_dates)


def _shift_dates(module: Any) -> None:
    def shift(kind: type, name: str) -> None:
        real = vars(kind)[name]

        @uncompiled
        def stand_in(cls: type, /, *args: Any, **kwargs: Any) -> Any:
            found, caller = real.__get__(None, cls)(*args, **kwargs), sys._getframe().f_back
            return (
                found - module.timedelta(seconds=_SHIFT) if caller and _is_users(caller) else found
            )

        stand_in.__name__ = name
        replace(kind, name, classmethod(stand_in))

    shift(module.date, "today")
    shift(module.datetime, "now")
    shift(module.datetime, "utcnow")
