"""Names what a renderer keeps from one call to the next, and finds the line that changes it."""

from __future__ import annotations

import contextlib
import linecache
import re
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from .. import chains, installed, tracing
from ..hooks import uncompiled, unrecorded
from ..session import Session
from .snapshot import Slot, Snapshot

# A fused adapter changes hundreds of weights, and a few say enough.
_MOST_WEIGHTS = 5
_MOST_OTHERS = 40
# After this many lines the search for those that change the state ends, to bound its cost.
_MOST_LINES = 20_000


@contextlib.contextmanager
def reported(session: Session, earlier: Snapshot) -> Iterator[None]:
    """Brackets a call, and reports what had changed since `earlier` when that began."""
    changed = earlier.changes()
    weights = [it for it in changed if it.is_weight]
    others = sorted((it for it in changed if not it.is_weight), key=lambda it: it.library)
    finder = _LineFinder(weights[:_MOST_WEIGHTS] + others[:_MOST_OTHERS])
    # The search for lines slows a call down, so a trial of one call is spared it.
    is_wanted = len(session.plan.seeds) > 1
    with tracing.followed(finder.on_call) if is_wanted else contextlib.nullcontext():
        yield
    finder.report(session)


@contextlib.contextmanager
def changes_reported(session: Session, before: Snapshot) -> Iterator[None]:
    """Brackets a call, and reports what it changes of the weights and of the user's own values."""
    yield
    changed = [slot for slot in before.changes() if slot.is_weight or not slot.library]
    for slot in changed[:_MOST_OTHERS]:
        session.events.emit(
            "kept", name=slot.name, holder=slot.holder, library=slot.library, again=True, chain=None
        )


class _LineFinder:
    """Follows a call line by line, to see where each slot is changed, or else first named."""

    def __init__(self, slots: list[Slot]) -> None:
        self._slots = slots
        self._changed_at: dict[str, chains.Site] = {}
        self._named_at: dict[str, chains.Site] = {}
        # The slots that each function may touch.
        self._concerns: dict[CodeType, list[Slot]] = {}
        self._last: chains.Site | None = None
        self._nodes: dict[chains.Site, tuple[str, ...]] = {}
        self._lines_left = _MOST_LINES

    @uncompiled
    def on_call(self, frame: FrameType) -> Any:
        return self._on_line if self._lines_left > 0 and self._concerns_of(frame) else None

    @unrecorded
    def _concerns_of(self, frame: FrameType) -> list[Slot]:
        code = frame.f_code
        if code not in self._concerns:
            is_ours = code.co_filename.startswith(installed.AGENT_FILES)
            slots = [] if is_ours or chains.is_machinery(frame) else self._slots
            # The user's code is short, and may reach a slot under any name.
            words = (*code.co_names, *code.co_freevars)
            self._concerns[code] = [
                it for it in slots if chains.is_users(frame) or it.word in words
            ]
        return self._concerns[code]

    @unrecorded
    def _on_line(self, frame: FrameType, event: str, _: object) -> Any:
        self._lines_left -= 1
        open_slots = [it for it in self._concerns_of(frame) if it.name not in self._changed_at]
        for slot in open_slots if self._last else ():
            if self._last and slot.has_changed():
                self._changed_at[slot.name] = self._last
        # After a return, the caller's line goes on.
        running: FrameType | None = frame.f_back if event == "return" else frame
        while running and not self._concerns_of(running):
            running = running.f_back
        if running:
            file, line = running.f_code.co_filename, running.f_lineno
            self._last = chains.site_at(file, line, running.f_code.co_name)
            self._nodes[self._last] = chains.running_node()
            words = re.findall(r"\w+", linecache.getline(file, line))
            for slot in (it for it in open_slots if it.word in words):
                self._named_at.setdefault(slot.name, self._last)
        return self._on_line if self._lines_left > 0 else None

    @unrecorded
    def report(self, session: Session) -> None:
        for slot in self._slots:
            site = self._changed_at.get(slot.name) or self._named_at.get(slot.name)
            session.events.emit(
                "kept",
                name=slot.name,
                holder=slot.holder,
                # People keep their own state on a library's objects, too.
                library=slot.library and (not site or site.library),
                again=slot.has_changed(),
                chain=site and session.chains.at(site, self._nodes[site]),
            )
