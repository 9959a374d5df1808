"""Reports a custom node that changes a value which it was given. ComfyUI's cache holds that very
value, so the node's next run starts from what this one left."""

from __future__ import annotations

import contextlib
import sys
from types import FrameType
from typing import Any

from .. import chains, installed, tracing
from ..hooks import Function, uncompiled, unrecorded
from ..kept.snapshot import fingerprint
from ..session import Watcher

# How many values of a tensor are compared, and how many containers deep it may lie.
_SAMPLES = 1 << 18
_MOST_DEPTH = 4
_MOST_ITEMS = 100
# After this many lines the search for the one that writes ends, to bound its cost.
_MOST_LINES = 5000


class InputWrites(Watcher):
    def start(self) -> None:
        # By the id of each custom node that is about to run, its inputs.
        self._given: dict[str, dict[str, Any]] = {}
        self._running: dict[str, _Run] = {}
        self.intercept(sys.modules["execution"], "get_input_data", InputWrites._gather)
        context = sys.modules["comfy_execution.utils"].CurrentNodeContext
        self.before_call(context, "__enter__", InputWrites._enter)
        self.before_call(context, "__exit__", InputWrites._leave)

    def _gather(
        self, real: Function, inputs: Any, kind: Any, node: str, /, *args: Any, **kwargs: Any
    ) -> Any:
        result = real(inputs, kind, node, *args, **kwargs)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
        linked = {name: it for name, it in result[0].items() if isinstance(inputs.get(name), list)}
        if not installed.is_comfyuis(file) and not file.startswith(installed.AGENT_FILES):
            self._given = {node: linked}
        return result

    def _enter(self, context: Any) -> None:
        node = context.context.node_id
        if self._given.get(node):
            # The search for what is kept follows the last call's lines, so this has the first's.
            is_followed = self.plan.watch_state and not tracing.is_following()
            self._running[node] = _Run(self._given[node], is_followed)

    def _leave(self, context: Any, /, *_: object) -> None:
        node = str(context.context.node_id)
        if run := self._running.pop(node, None):
            for name, site in run.end().items():
                own = node.partition(".")[0]
                chain = site and self.chains.at(site, (own,))
                self.events.emit_once("overwrote", node=own, input=name, chain=chain)


class _Run:
    """One run of a node's function."""

    def __init__(self, inputs: dict[str, Any], is_followed: bool) -> None:
        self._inputs = inputs
        self._unchanged = {name: _state_of(value, _MOST_DEPTH) for name, value in inputs.items()}
        self._changed_at: dict[str, chains.Site | None] = {}
        self._last: chains.Site | None = None
        self._lines_left = _MOST_LINES
        self._following = contextlib.ExitStack()
        if is_followed:
            self._following.enter_context(tracing.followed(self._on_call))

    def end(self) -> dict[str, chains.Site | None]:
        """Each input that it has changed, with the line that did if that is known."""
        self._following.close()
        self._note_changes()
        return self._changed_at

    @uncompiled
    def _on_call(self, frame: FrameType) -> Any:
        is_wanted = self._lines_left > 0 and self._unchanged and _is_of_a_node(frame)
        return self._on_line if is_wanted else None

    @unrecorded
    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        self._note_changes()
        self._lines_left -= 1
        # After a return, the caller's line goes on.
        running: FrameType | None = frame.f_back if event == "return" else frame
        while running and not _is_of_a_node(running):
            running = running.f_back
        is_going_on = self._lines_left > 0 and bool(self._unchanged)
        self._last = None
        if running and is_going_on:
            code = running.f_code
            self._last = chains.site_at(code.co_filename, running.f_lineno, code.co_name)
        return self._on_line if is_going_on else None

    def _note_changes(self) -> None:
        for name, state in list(self._unchanged.items()):
            if _state_of(self._inputs[name], _MOST_DEPTH) != state:
                self._changed_at[name] = self._last
                del self._unchanged[name]


@unrecorded
def _is_of_a_node(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(installed.AGENT_FILES) and chains.is_users(frame)


def _state_of(value: Any, depth: int) -> object:
    parts: Any = value.values() if type(value) is dict else value
    if not depth or type(value) not in (dict, list, tuple):
        return fingerprint(value, _SAMPLES)
    return len(value), [_state_of(part, depth - 1) for part in list(parts)[:_MOST_ITEMS]]
