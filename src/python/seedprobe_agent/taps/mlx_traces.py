"""Reaches the draws of a function that `mx.compile` or `mx.vmap` traces with placeholders.

Nothing is traced twice, and no float passes through anything of ours, so the kernels are the same.

A compiled function also returns the key of each draw, and also takes a table of other keys. MLX
computes lazily, so after a call the keys are read and the table is filled in before any draw is
made. What is compiled therefore holds no replaced value.

Under `mx.vmap`, a key passes through a function whose own rule for batching gets the real keys.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..hooks import Function, unrecorded
from .mlx_arrays import mx
from .mlx_keys import Lineage
from .mlx_picks import Draw

# How many draws one trace may make. Each has a row of the table: a key, and 1 if that is used.
MOST_DRAWS = 4096
_WORDS_OF_A_ROW = 3
_EMPTY_TABLE = memoryview(bytes(4 * _WORDS_OF_A_ROW * MOST_DRAWS)).cast("I")


class LiveDraw(NamedTuple):
    """A draw whose key is computed in each call, from the arguments or from the global state."""

    draw: Draw
    is_global: bool


class FrozenDraw(NamedTuple):
    """A draw whose key was known during the trace, so that each call gives the same values."""

    draw: Draw
    state: str
    is_replaced: bool
    # That of its key, if it was given one.
    lineage: Lineage | None = None
    # Whether it drew from the global state, and whether nothing had seeded that.
    is_global: bool = False
    is_unseeded: bool = False


class Trace:
    """The draws of one trace of a compiled function. MLX returns it with each call's results."""

    def __init__(self, trial: object) -> None:
        # What stands for the trial that made it.
        self.trial = trial
        self.live: list[LiveDraw] = []
        self.frozen: list[FrozenDraw] = []
        self.calls = 0
        # Whether it made more draws than the table has rows.
        self.is_partial = False


class Compiling:
    """A trace by `mx.compile` that is under way."""

    def __init__(self, trace: Trace, table: Any) -> None:
        self.trace, self._table = trace, table
        # For each live draw, its key or the global state before it.
        self.keys: list[Any] = []

    def replaceable(self, key: Any, draw: Draw, global_state: Any = None) -> Any:
        """Adds a live draw, and gives the key to make it with. It uses ops that MLX does not fuse,
        or to read the real key would also compute this one."""
        start = _WORDS_OF_A_ROW * len(self.keys)
        self.trace.live.append(LiveDraw(draw, global_state is not None))
        self.keys.append(key if global_state is None else global_state)
        other = mx.take(self._table, mx.array([start, start + 1]))
        if key.ndim > 1:
            other = mx.random.split(other, math.prod(key.shape[:-1])).reshape(key.shape)
        return mx.take(mx.stack([key, other]), mx.take(self._table, mx.array(start + 2)), axis=0)


class Batching(NamedTuple):
    """A trace by `mx.vmap` that is under way."""

    arguments: list[Any]
    lineage: Lineage | None

    def when_batched(self, key: Any, use: Function) -> Any:
        """A placeholder for `key`, which becomes what `use` makes of the whole batch of keys."""

        def rule(inputs: tuple[Any, ...], axes: tuple[int | None, ...]) -> tuple[Any, int | None]:
            if axes[0] is None:
                return use(inputs[0]), None
            return use(mx.moveaxis(inputs[0], axes[0], 0)), 0

        passed_on = mx.custom_function(lambda own, *_: own)
        passed_on.vmap(unrecorded(rule))
        # With the arguments among its inputs, the rule runs even for a key that is not batched.
        return passed_on(key, *map(mx.stop_gradient, self.arguments))


class _UnderWay(threading.local):
    # This thread's traces, the outermost first.
    traces: tuple[Compiling | Batching, ...] = ()


under_way = _UnderWay()


@contextlib.contextmanager
def tracing(trace: Compiling | Batching) -> Iterator[None]:
    outer = under_way.traces
    under_way.traces = (*outer, trace)
    try:
        yield
    finally:
        under_way.traces = outer


def new_table() -> Any:
    """A table that replaces no key."""
    return mx.array(_EMPTY_TABLE)


def fill_row(table: Any, row: int, key: Any) -> None:
    """Writes into the table's memory, which a call that is yet to be computed will read."""
    words = memoryview(table)
    for place, word in enumerate([*key.tolist(), 1], _WORDS_OF_A_ROW * row):
        words[place] = word


def is_placeholder(array: Any) -> bool:
    try:
        mx.eval(array)
    except (ValueError, RuntimeError):
        return True
    return False
