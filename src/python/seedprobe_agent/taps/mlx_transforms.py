"""Stands in for the functions that `mx.compile` and `mx.vmap` return. The program may keep one
after its session, and then it does only what MLX's own would."""

from __future__ import annotations

import weakref
from types import FunctionType
from typing import Any

from ..hooks import Function, this_thread, unrecorded
from ..session import Watcher
from .mlx_arrays import arrays_in, mx
from .mlx_draws import TracedDraws
from .mlx_keys import MlxKeys
from .mlx_traces import Batching, Compiling, Trace, is_placeholder, new_table, tracing

# The modules of MLX's own whose compiled functions draw nothing.
NOISELESS_MODULES = ("mlx.nn.layers.activations", "mlx.nn.layers.upsample")


class MlxTransforms(Watcher):
    def start(self) -> None:
        self.intercept(mx, "compile", MlxTransforms._compile)
        self.intercept(mx, "vmap", MlxTransforms._vmap)

    def _compile(self, real: Function, /, fun: Any, *args: Any, **kwargs: Any) -> Any:
        if not callable(fun) or (type(fun) is FunctionType and fun.__module__ in NOISELESS_MODULES):
            return real(fun, *args, **kwargs)
        return _Compiled(fun, lambda traced: real(traced, *args, **kwargs))

    def _vmap(self, real: Function, /, fun: Any, *args: Any, **kwargs: Any) -> Any:
        if not callable(fun):
            return real(fun, *args, **kwargs)
        return _Batched(fun, lambda traced: real(traced, *args, **kwargs))


def _watcher() -> TracedDraws | None:
    return None if this_thread.is_in_agent else TracedDraws.active()


class _Transformed:
    """Like MLX's own, it has the attributes of the program's function, and is never bound."""

    def __init__(self, function: Function, transform: Function) -> None:
        self.__wrapped__, self._transform = function, transform
        self.__doc__ = function.__doc__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


class _Batched(_Transformed):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, watcher = self.__wrapped__, _watcher()
        if watcher is None:
            return self._transform(function)(*args, **kwargs)
        keys: MlxKeys = watcher.session.watchers[MlxKeys]
        lineage = keys.shared_lineage(args)

        def traced(*placeholders: Any) -> Any:
            with tracing(Batching(list(arrays_in(placeholders)), lineage)):
                return function(*placeholders)

        return self._transform(traced)(*args, **kwargs)


class _Compiled(_Transformed):
    def __init__(self, function: Function, transform: Function) -> None:
        super().__init__(function, transform)
        # A trace that no tap saw must not serve a watched call, so each kind has its own.
        self._unwatched = transform(lambda *args, **kwargs: function(*args, **kwargs))
        self._forget_traces()

    def _forget_traces(self) -> None:
        function = self.__wrapped__

        def traced(table: Any, /, *args: Any, **kwargs: Any) -> tuple[Any, list[Any], Trace | None]:
            watcher = _watcher()
            # Within another transform, or with compiling turned off, MLX only calls the function.
            if watcher is None or not is_placeholder(table):
                return function(*args, **kwargs), [], None
            compiling = Compiling(Trace(watcher.trial), table)
            with tracing(compiling):
                return function(*args, **kwargs), compiling.keys, compiling.trace

        self._watched = self._transform(traced)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        watcher = _watcher()
        if watcher is None:
            return self._unwatched(*args, **kwargs)
        table = new_table()
        result, keys, trace = self._watched(table, *args, **kwargs)
        if trace and (trace.live or trace.frozen):
            self._record(watcher, trace, keys, table, (args, kwargs), result)
        return result

    @unrecorded
    def _record(
        self,
        watcher: TracedDraws,
        trace: Trace,
        keys: list[Any],
        table: Any,
        given: object,
        result: object,
    ) -> None:
        session = watcher.session
        is_new = not trace.calls
        if is_new and session.is_attached and any(draw.is_replaced for draw in trace.frozen):
            session.undo.callback(_forget_traces, weakref.ref(self))
        lineage = None
        if not all(draw.is_global for draw in trace.live):
            lineage = session.watchers[MlxKeys].shared_lineage(given)
        watcher.record_call(trace, keys, table, lineage)
        if lineage:
            session.watchers[MlxKeys].hand_down(lineage, result)


def _forget_traces(find: weakref.ref[_Compiled]) -> None:
    if (compiled := find()) is not None:
        compiled._forget_traces()
