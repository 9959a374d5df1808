"""Records the draws of MLX whose values are out of reach, and gives them other keys."""

from __future__ import annotations

import math
from typing import Any

from ..picks import Redraw
from ..recorder import Tracked
from ..session import Watcher
from .mlx_arrays import mx, state_of
from .mlx_keys import Lineage, MlxKeys
from .mlx_picks import Draw, other_key, other_keys
from .mlx_state import MlxState
from .mlx_traces import MOST_DRAWS, Batching, Compiling, FrozenDraw, Trace, fill_row, under_way

_UNREADABLE = "a draw of MLX's whose key cannot be read"
_FROZEN_EARLIER = "noise that MLX compiled into a function in an earlier render"


class TracedDraws(Watcher):
    def start(self) -> None:
        self._state: MlxState = self.session.watchers[MlxState]
        self._keys: MlxKeys = self.session.watchers[MlxKeys]
        # What stands for this trial in a trace, which may outlive it.
        self.trial = object()
        # The chains of the frozen draws from the global state that were reported as repeated.
        self._repeated: set[str] = set()

    def record(self, tracked: Tracked, draw: Draw, batch: int = 1) -> Redraw | None:
        """Records a draw that can only be replaced by way of its key."""
        values = draw.values * batch
        redraw = self.recorder.record_draw(tracked, draw.chain, draw.op, values, device=device())
        if redraw and redraw.each_value and values > 1:
            planned = self.recorder.replacements.values_for(
                tracked.stream, draw.chain, tracked.entropy
            )
            # One key cannot send several values to an end, and an unseeded draw may get to any.
            if planned["from"] == "key":
                what = "rare values of a small draw that MLX compiles or batches"
                self.events.emit_once("untried", what=what, name="mlx")
        return redraw

    def freeze(self, frozen: FrozenDraw) -> None:
        """Notes a draw with a known key in each function that is being compiled around it."""
        for trace in under_way.traces:
            if isinstance(trace, Compiling):
                trace.trace.frozen.append(frozen)

    def key_for(
        self,
        key: Any,
        draw: Draw,
        lineage: Lineage | None,
        traces: tuple[Compiling | Batching, ...],
    ) -> Any:
        """The key, or the batch of keys, to make a draw with inside these `traces`."""
        if state := state_of(key):
            tracked = self._keys.stream_at(state, draw.chain, draw.op, lineage)
            batch = math.prod(key.shape[:-1])
            redraw = self.record(tracked, draw, batch)
            whole = draw._replace(values=draw.values * batch)
            self.freeze(FrozenDraw(whole, state, redraw is not None, lineage))
            return other_keys(redraw, draw, key.shape) if redraw else key
        innermost = traces[-1] if traces else None
        if isinstance(innermost, Batching):
            lineage = lineage if lineage and lineage.fields else innermost.lineage
            return innermost.when_batched(
                key, lambda keys: self.key_for(keys, draw, lineage, traces[:-1])
            )
        return self._replaceable(innermost, key, draw)

    def key_from_state(self, state: Any, draw: Draw) -> Any:
        """The key for a draw from the global state, where a compiled function takes that."""
        compiling = [trace for trace in under_way.traces if isinstance(trace, Compiling)]
        _, key = mx.random.split(state)
        return self._replaceable(compiling[-1] if compiling else None, key, draw, state)

    def _replaceable(self, trace: Compiling | None, key: Any, draw: Draw, state: Any = None) -> Any:
        if trace is None:
            self.events.unseen(_UNREADABLE)
            return key
        if len(trace.keys) >= MOST_DRAWS:
            trace.trace.is_partial = True
            return key
        return trace.replaceable(key, draw, state)

    def record_call(
        self, trace: Trace, keys: list[Any], table: Any, lineage: Lineage | None
    ) -> None:
        """Records the draws of one call of a compiled function, and fills in its table."""
        if trace.is_partial:
            self.events.unseen(f"a function of MLX's that draws over {MOST_DRAWS} times")
        for frozen in trace.frozen if trace.calls else ():
            self._record_again(frozen, is_of_this_trial=trace.trial is self.trial)
        trace.calls += 1
        global_stream = None
        for row, ((draw, is_global), key) in enumerate(zip(trace.live, keys)):
            if (state := state_of(key)) is None:
                self.events.unseen(_UNREADABLE)
                continue
            self.chains.adopt(draw.fields)
            if is_global:
                tracked = global_stream = global_stream or self._state.stream_at(state, draw.chain)
                tracked.state = state
            else:
                tracked = self._keys.stream_at(state, draw.chain, draw.op, lineage)
            if redraw := self.record(tracked, draw, math.prod(key.shape[:-1])):
                fill_row(table, row, other_key(redraw, draw))

    def _record_again(self, frozen: FrozenDraw, is_of_this_trial: bool) -> None:
        """Records a later call's use of the values that a trace froze."""
        draw = frozen.draw
        self.freeze(frozen)
        if frozen.is_global:
            # In another trial they are noise that the renderer has kept, and no draw. Unseeded ones
            # are a fault already, and a stream that cannot be pinned would hinder its search.
            if is_of_this_trial and not frozen.is_unseeded and draw.chain not in self._repeated:
                self._repeated.add(draw.chain)
                self.record(self._keys.begin(frozen.state, draw.chain), draw)
            elif not is_of_this_trial and self.session.is_attached:
                self.events.unseen(_FROZEN_EARLIER)
            return
        self.chains.adopt(draw.fields)
        tracked = self._keys.stream_at(frozen.state, draw.chain, draw.op, frozen.lineage)
        redraw = self.record(tracked, draw)
        if is_of_this_trial or not (redraw or frozen.is_replaced):
            return
        if self.session.is_attached or self.plan.server:
            self.events.unseen(_FROZEN_EARLIER)
        else:
            self.events.emit_once("unrewindable")


def device() -> str:
    return "cpu" if mx.default_device().type == mx.cpu else "gpu"
