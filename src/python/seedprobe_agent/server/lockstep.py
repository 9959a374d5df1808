"""Makes requests that are sent at once overlap, by having them take turns.

A request takes a step at each line of the user's code, each call within a library, and each draw.
A thread then waits until another has taken one. A task of an event loop cannot wait, so it is
resumed late after each `await`. Either order is one that the server could have had by itself.
"""

from __future__ import annotations

import collections
import sys
import threading
import time
import traceback
import weakref
from types import FrameType
from typing import Any

from .. import chains, installed, tracing
from ..hooks import Function, other_threads, this_thread, uncompiled, unrecorded
from ..session import Watcher

# How long the first request waits for all to arrive, and any request for another's next step.
_SECONDS_TO_GATHER = 2.0
_SECONDS_FOR_A_TURN = 0.3
_SECONDS_BETWEEN_LOOKS = 0.002
# The limits that bound the cost: the steps of a thread at one line, the lines that are looked at
# in all, and the waits in vain.
_MOST_STEPS_AT_A_LINE = 100
_MOST_LINES = 1_000_000
_MOST_VAIN_WAITS = 30
# The errors that end a loop or a wait, and are no sign of a race.
_ORDINARY = ("StopIteration", "StopAsyncIteration", "GeneratorExit", "TimeoutError", "Empty")


class Lockstep(Watcher):
    def start(self) -> None:
        self._lines, self._vain_waits, self._has_ended = 0, 0, False
        self._steps: collections.Counter[object] = collections.Counter()
        # The threads and the tasks that have taken a step, in that order, and the last to do so.
        self._threads: dict[int, int] = {}
        # A task goes by the id of a weak reference, since a later task may get its own.
        self._tasks: dict[int, weakref.ref[Any]] = {}
        self._last: int | None = None
        # Whether that one has waited in vain, as it does if it holds a lock that the others need.
        self._is_alone = False
        self._gathered_by: float | None = None
        self.recorder.take_turn = lambda: self._step_at(chains.callers()[0])
        self.session.undo.enter_context(tracing.followed(self._on_call))
        self.session.at_finish.append(self._finish)
        for module, kind in (("asyncio", "BaseEventLoop"), ("uvloop", "Loop")):
            if loop := getattr(sys.modules.get(module), kind, None):
                self.intercept(loop, "call_soon", Lockstep._call_soon)

    @uncompiled
    def _on_call(self, frame: FrameType) -> Any:
        file = frame.f_code.co_filename
        if this_thread.is_in_agent or file.startswith(("<", *installed.AGENT_FILES)):
            return None
        return self._enters(frame) if self._is_on() else None

    @unrecorded
    def _enters(self, frame: FrameType) -> Any:
        if chains.is_users(frame):
            return self._on_line
        if threading.get_ident() in self._threads and not chains.is_machinery(frame):
            self._step_at(frame)
        return None

    @unrecorded
    def _on_line(self, frame: FrameType, event: str, details: Any) -> Any:
        if event == "line":
            self._step_at(frame)
        elif event == "exception" and self._is_on():
            self._note_error(frame, *details)
        return self._on_line if self._is_on() else None

    def _note_error(self, frame: FrameType, kind: type, error: object, trace: Any) -> None:
        """Reports the innermost line of the user's that an error leaves, unless it is a refusal."""
        is_refusal = any(hasattr(error, it) for it in ("status_code", "get_response"))
        inner = (it for it, _ in traceback.walk_tb(trace) if it is not frame)
        if (
            not is_refusal
            and kind.__name__ not in _ORDINARY
            and not any(map(chains.is_users, inner))
        ):
            self.events.emit_once("raised", chain=self.chains.of([frame], "raise"))

    @uncompiled
    def _is_on(self) -> bool:
        is_spent = self._lines >= _MOST_LINES or self._vain_waits >= _MOST_VAIN_WAITS
        return not is_spent and not self._has_ended

    def _finish(self) -> None:
        if not self._is_on():
            self.events.emit("untested", message="a race late in a request: the turns had a limit")
        self._has_ended = True

    def _step_at(self, frame: FrameType) -> None:
        place = (threading.get_ident(), frame.f_code, frame.f_lineno)
        self._lines += 1
        self._steps[place] += 1
        if self._steps[place] <= _MOST_STEPS_AT_A_LINE and self._is_on():
            self._step()

    def _step(self) -> None:
        self._gathered_by = self._gathered_by or time.monotonic() + _SECONDS_TO_GATHER
        asyncio = sys.modules.get("asyncio")
        if asyncio and asyncio._get_running_loop():
            task = weakref.ref(asyncio.current_task() or asyncio._get_running_loop())
            self._tasks[id(task)] = task
            return self._note_step(id(task))
        own = threading.get_ident()
        self._threads[own] = self._threads.get(own, 0) + 1
        self._note_step(own)
        # In step, requests write equal values to what they share. So in a repeat, one draws ahead.
        is_ahead = self.plan.reorder_threads and own == next(iter(self._threads))
        if not self._is_alone and not (is_ahead and self._threads[own] % 2 == 0):
            # Those that wait for the rest wake together, and a turn's time counts only from then.
            seconds = self._gathered_by - time.monotonic()
            other_threads.wait_for(lambda: len(self._threads) >= self.plan.requests, seconds)
            lines = None
            # Another may be under way in a loop whose lines no longer count as steps.
            while lines != self._lines and self._last == own:
                lines = self._lines
                other_threads.wait_for(lambda: self._last != own, _SECONDS_FOR_A_TURN)
            self._note_wait(own)

    def _note_step(self, own: int) -> None:
        self._is_alone &= self._last == own
        self._last = own
        other_threads.notify_all()

    def _deadline_for_a_task(self) -> float:
        gathering = self._gathered_by if len(self._tasks) < self.plan.requests else None
        return max(time.monotonic() + _SECONDS_FOR_A_TURN, gathering or 0)

    def _may_resume(self, own: int) -> bool:
        is_late = time.monotonic() > (self._gathered_by or 0)
        return self._last != own and (is_late or len(self._tasks) >= self.plan.requests)

    def _note_wait(self, own: int) -> None:
        if self._last == own:
            self._is_alone, self._vain_waits = True, self._vain_waits + 1
        elif (own in self._threads) == (self._last in self._threads):
            self.events.emit_once("overlap")

    def _call_soon(self, real: Function, loop: Any, run: Any, /, *args: Any, **kwargs: Any) -> Any:
        references = map(id, weakref.getweakrefs(getattr(run, "__self__", None)))
        own = next((reference for reference in references if reference in self._tasks), None)
        if own is None or self._is_alone or not self._is_on():
            return real(loop, run, *args, **kwargs)
        deadline = self._deadline_for_a_task()

        def resume() -> None:
            # The task may only have handed its work to a thread, which takes turns by itself.
            is_due = self._may_resume(own) or self._last in self._threads
            if is_due or time.monotonic() > deadline:
                unrecorded(self._note_wait)(own)
                run(*args)
            else:
                loop.call_later(_SECONDS_BETWEEN_LOOKS, resume, **kwargs)

        return real(loop, resume, **kwargs)
