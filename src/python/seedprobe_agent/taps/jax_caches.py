"""Keeps JAX's caches from hiding a draw, and from holding anything of a trial's afterwards."""

from __future__ import annotations

import functools
import sys
from typing import Any, ClassVar

from ..hooks import Function
from ..session import Watcher
from .jax_streams import JaxStreams

jax: Any = sys.modules["jax"]

# What a program with marks has among the objects that it keeps alive.
SIGN_OF_MARKS = object()


class JaxCaches(Watcher):
    # How many functions had been traced when the latest watched session of the process ended.
    _known_tracings: ClassVar[int | None] = None

    def start(self) -> None:
        # What was traced with no session watching has no marks.
        if JaxCaches._known_tracings is None or _tracings() != JaxCaches._known_tracings:
            jax.clear_caches()
        self.session.undo.callback(self._leave, _tracings())
        if self.plan.interventions or self.plan.unseeded:
            # A value that is drawn while a function is traced becomes a constant of its code.
            compiler: Any = sys.modules["jax._src.compiler"]
            self.session.patch(compiler, "_cache_write", _write_nothing)
        self._run_marked_code_at_once()
        context = sys.modules["jax._src.interpreters.mlir"].ModuleContext
        self.session.patch(context, "__init__", _sharing_no_marks(context.__init__))

    def _run_marked_code_at_once(self) -> None:
        """Makes a call of code with marks wait for its end. A mark that was still to run
        could fall into the next session, or wait for a tap that is waiting for its result."""
        pjit: Any = sys.modules["jax._src.pjit"]
        executor = sys.modules["jax._src.interpreters.pxla"].ExecuteReplicated
        self.session.patch(pjit, "_get_fastpath_data", _unless_marked(pjit._get_fastpath_data))
        self.session.patch(executor, "__call__", _waiting(executor.__call__))

    def _leave(self, tracings_at_start: int | None) -> None:
        has_traced = tracings_at_start is None or _tracings() != tracings_at_start
        if self.session.is_attached and has_traced:
            jax.clear_caches()
        JaxCaches._known_tracings = _tracings()


class _LoweringsWithoutMarks(dict[Any, Any]):
    """A program's cache of lowered functions, which refuses those that call the host.

    Two calls of one function may run in either order. With a copy each, they are told apart.
    """

    def __init__(self, host_callbacks: list[object]) -> None:
        self._host_callbacks = host_callbacks
        # By each function that is being lowered: how many calls to the host there were before.
        self._counts: dict[object, int] = {}

    def get(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self._counts[key] = len(self._host_callbacks)
        return super().get(key, default)

    def __setitem__(self, key: Any, lowered: Any) -> None:
        if self._counts.pop(key, None) in (None, len(self._host_callbacks)):
            super().__setitem__(key, lowered)


@functools.cache
def _sharing_no_marks(real: Function) -> Function:
    def initialise(context: Any, /, *args: Any, **kwargs: Any) -> None:
        real(context, *args, **kwargs)
        for name in ("lowering_cache", "cached_primitive_lowerings"):
            if kwargs.get(name) is None and hasattr(context, name):
                setattr(context, name, _LoweringsWithoutMarks(context.host_callbacks))

    return initialise


def has_marks(executor: Any) -> bool:
    """Whether the program of one of JAX's executors was compiled with marks."""
    return any(kept is SIGN_OF_MARKS for kept in getattr(executor, "keepalive", None) or ())


def _tracings() -> int | None:
    """How often JAX has traced a function since its caches were cleared, if this release tells."""
    trace = getattr(sys.modules["jax._src.interpreters.partial_eval"], "trace_to_jaxpr", None)
    return int(trace.cache_info().misses) if trace and hasattr(trace, "cache_info") else None


def _write_nothing(*_: object, **__: object) -> None:
    """Stands in for the function that adds to the persistent cache."""


@functools.cache
def _unless_marked(real: Function) -> Function:
    """Denies code with marks the native way of being called, which no hook sees."""

    def fast_path(executable: Any, /, *args: Any, **kwargs: Any) -> Any:
        if has_marks(getattr(executable, "unsafe_call", None)):
            return None
        return real(executable, *args, **kwargs)

    return fast_path


@functools.cache
def _waiting(real: Function) -> Function:
    def execute(executor: Any, /, *args: Any) -> Any:
        if has_marks(executor) and (streams := JaxStreams.active()):
            return streams.run_program(lambda: real(executor, *args), args)
        return real(executor, *args)

    return execute
