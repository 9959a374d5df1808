"""Ways of getting between a program and a library without changing what either does."""

from __future__ import annotations

import functools
import gc
import os
import sys
import threading
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any

from .protocol import unseen

Function = Callable[..., Any]


class _Thread(threading.local):
    # Whatever the agent itself causes, and whatever a draw is made of, is not recorded.
    is_inside = False
    # What decided the values of its latest draw.
    last_draw: str | None = None


this_thread = _Thread()

# Held across a whole draw, or one thread's draw would look like a gap in another's.
_lock = threading.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]

# Waiting on it lets other threads draw.
other_threads = threading.Condition(_lock)

# Each is called once, when the program first asks for something to be compiled.
before_compiling: list[Callable[[], object]] = []

_set_eval_frame: Function | None = None
_skip_code: Function | None = None
_uncompiled: list[CodeType] = []


def intercept(original: Function, watch: Function) -> Function:
    """Stands in for `original`. The program's own calls go to `watch`, and nested ones do not."""

    # Dynamo knows numpy's functions by their `__module__`, which this copies.
    @functools.wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if this_thread.is_inside:
            return original(*args, **kwargs)
        compiler = _set_eval_frame(None) if _set_eval_frame else None
        this_thread.is_inside = True
        try:
            with _lock:
                return watch(*args, **kwargs)
        finally:
            this_thread.is_inside = False
            if compiler is not None and _set_eval_frame:
                _set_eval_frame(compiler)

    return stand_in


def inside(action: Function) -> Function:
    """Makes `action` run as the agent's own work."""
    return intercept(action, action)


def uncompiled(function: Function) -> Function:
    """Marks a function of the agent's that the program may call in the middle of compiled code."""
    _uncompiled.append(function.__code__)
    if _skip_code:
        _skip_code(function.__code__)
    return function


def hide_from_dynamo(eval_frame: Any) -> None:
    """If Dynamo compiled the agent's frames, it would break the program's graphs elsewhere."""
    global _set_eval_frame, _skip_code
    _skip_code = eval_frame.skip_code
    for code in (inside(replace).__code__, *_uncompiled):
        eval_frame.skip_code(code)
    _set_eval_frame = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
    real = eval_frame._TorchDynamoContext.__init__

    @functools.wraps(real)
    def __init__(context: object, *args: Any, **kwargs: Any) -> None:
        real(context, *args, **kwargs)
        if isinstance(context, eval_frame.OptimizeContext):
            while before_compiling:
                before_compiling.pop()()

    eval_frame._TorchDynamoContext.__init__ = __init__


def guarded(action: Function, name: str) -> Function:
    """Makes `action` the agent's own work, so that a failure in it is only a doubt."""

    def attempt(*args: Any, **kwargs: Any) -> None:
        try:
            action(*args, **kwargs)
        except Exception as error:
            unseen(f"a call of {name} ({type(error).__name__})")

    return inside(attempt)


def before_call(owner: object, name: str, action: Function) -> None:
    """Calls `action` with the arguments of each call of a function or a method, if there is one."""
    real: Any = getattr(owner, name, None)
    watch = guarded(action, name)

    @functools.wraps(real)
    @uncompiled
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        watch(*args, **kwargs)
        return real(*args, **kwargs)

    if real:
        setattr(owner, name, stand_in)


def replace(kind: type, name: str, value: object) -> None:
    """Sets an attribute of a C type. A subclass would break `isinstance` and pickling."""
    import ctypes

    gc.get_referents(kind.__dict__)[0][name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


_audited: dict[str, list[Function]] = {}


def on_audit(event: str, action: Function) -> None:
    """All share one hook, since Python calls each hook for every event and none can be removed."""
    if not _audited:
        sys.addaudithook(_audit)
    _audited.setdefault(event, []).append(action)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _audited and not this_thread.is_inside:
        for action in _audited[event]:
            try:
                action(*arguments)
            except Exception as error:
                # An error here would become the program's own.
                unseen(f"a call of {event} ({type(error).__name__})")


_waiting: dict[str, list[Function]] = {}


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Calls `action` with a module once it is loaded, before whoever imports it can use it."""

    def attempt(module: object) -> None:
        try:
            action(module)
        except Exception as error:
            unseen(f"this release of {name} ({type(error).__name__}: {error})")

    if name in sys.modules:
        attempt(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(attempt)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        specs = (it.find_spec(name, path, target) for it in later if hasattr(it, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, name)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, name: str) -> None:
        self._loader, self._name = loader, name

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in _waiting.pop(self._name, []):
            action(module)
