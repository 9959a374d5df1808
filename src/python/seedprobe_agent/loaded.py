"""What a process knows once its renderer has loaded, and from which each later trial goes on."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from . import global_generators
from .hooks import Function, unrecorded

if TYPE_CHECKING:
    from .session import Session


class Loaded:
    """The state of a session after the loading, or in a server after the latest request."""

    @unrecorded
    def __init__(self, session: Session) -> None:
        self.watchers = {kind: it.lasting_state() for kind, it in session.watchers.items()}
        self.process = copy.copy(session.process)
        self.recorder = session.recorder.lasting_state()


class GeneratorsAsLoaded:
    """The states that the generators have between the loading and the first call."""

    @unrecorded
    def __init__(self, session: Session, loaded: Loaded) -> None:
        self._resets = [
            it.generator.renew if it.entropy else it.generator.save()
            for it in loaded.recorder.generators
        ]
        # An unwatched trial sees no generator, so those that the first met are always set back.
        self._first_met = session.recorder.rewinds = {}

    def restore(self, latest: Session | None = None) -> None:
        """Makes every generator what it would be after loading in a new process: the seeded ones go
        back to that state, and the unseeded ones get new entropy."""
        rewinds = latest.recorder.rewinds if latest else None
        met: dict[object, Function] = (rewinds or {}) | self._first_met
        for action in [*met.values(), global_generators.renew, *self._resets]:
            action()
