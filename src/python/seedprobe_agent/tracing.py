"""Hands each function that the program calls to a follower, which may then see its lines."""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .hooks import Function, uncompiled

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_follower: Function | None = None


@uncompiled
def _on_call(frame: FrameType, *_: object) -> Any:
    tracer = _follower(frame) if _follower else None
    # Before Python 3.11, tracing copies a frame's variables. A resumed generator has more of them
    # than its caller holds, and only further events make it let go of those that are deleted.
    if tracer is None and sys.version_info < (3, 11) and frame.f_code.co_flags & _RESUMABLE:
        return _on_line
    return tracer


@uncompiled
def _on_line(*_: object) -> Any:
    return _on_line


def prepare_all_threads() -> None:
    """Lets a follower see this thread and every later one. Before Python 3.12, a thread that is
    running cannot be reached from another."""
    threading.settrace(_on_call)
    sys.settrace(_on_call)


def is_following() -> bool:
    """Whether there is a follower already. There can be only one."""
    return _follower is not None


@contextlib.contextmanager
def followed(follower: Function) -> Iterator[None]:
    """Follows this thread, and any that were prepared. `follower` gives a frame's tracer."""
    global _follower
    debugger, _follower = sys.gettrace(), follower
    sys.settrace(_on_call)
    try:
        yield
    finally:
        sys.settrace(debugger)
        _follower = None
