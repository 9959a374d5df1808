"""Keeps the agent's own work out of the record, and out of sight of torch's compiler."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar, cast

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class _Thread(threading.local):
    # Whether it runs the agent's own work, or the inner calls of a draw. Neither is recorded.
    is_in_agent = False


this_thread = _Thread()

# Held across a whole draw, or one thread's draw would look like a gap in another's.
_lock = threading.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]

# A thread that waits on this lets other threads draw.
other_threads = threading.Condition(_lock)


class _Dynamo:
    """What is known of this process's torch compiler. If that compiled the agent's frames, it would
    break the program's graphs in other places than it does unwatched."""

    def __init__(self) -> None:
        self.set_eval_frame: Function | None = None
        self.skip_code: Function | None = None
        self.skipped: set[CodeType] = set()
        # Whether the program has asked for anything to be compiled.
        self.has_compiled = False


dynamo = _Dynamo()


def uncompiled(function: F) -> F:
    """Marks a function of the agent's that the program may call in the middle of compiled code."""
    dynamo.skipped.add(function.__code__)
    if dynamo.skip_code:
        dynamo.skip_code(function.__code__)
    return function


def unrecorded(action: F) -> F:
    """Makes `action` the agent's own work: no hook sees it, and one thread runs it at a time."""

    @functools.wraps(action)
    @uncompiled
    def run(*args: Any, **kwargs: Any) -> Any:
        if this_thread.is_in_agent:
            return action(*args, **kwargs)
        set_compiler = dynamo.set_eval_frame
        compiler = set_compiler(None) if set_compiler else None
        this_thread.is_in_agent = True
        try:
            with _lock:
                return action(*args, **kwargs)
        finally:
            this_thread.is_in_agent = False
            if compiler is not None and set_compiler:
                set_compiler(compiler)

    return cast(F, run)


class NativeStandIn:
    """A native function that tells a listener of each call: the caller's frame, the result and
    the arguments. A function written in Python would become a method of a class that held it."""

    def __init__(self, module: str, name: str, real: Function, listener: Function) -> None:
        self.real, self._listener = real, listener
        self.__name__ = self.__qualname__ = name
        self.__module__ = module

    @staticmethod
    def of(module: Any, name: str, listener: Function) -> NativeStandIn:
        """Every session gets the same one, so that one which the program kept can be pickled."""
        real = getattr(module, name)
        return _native_stand_in(module.__name__, name, real, listener)

    @uncompiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self.real(*args, **kwargs)
        if not this_thread.is_in_agent:
            self._listener(sys._getframe().f_back, result, args, kwargs)
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "real"), name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self.real)  # type: ignore[arg-type]

    def __reduce__(self) -> str:
        return self.__name__


_native_stand_in = functools.cache(NativeStandIn)
