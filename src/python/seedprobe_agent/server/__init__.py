"""Has one process of a server hold a session around each request, as seedprobe tells it to."""

from __future__ import annotations

import _thread
import contextlib
import os
import sys

from .. import begin, chains, kept, tracing
from ..channel import Channel
from ..comfyui import supplies
from ..hooks import unrecorded
from ..kept.snapshot import Snapshot
from ..loaded import GeneratorsAsLoaded, Loaded
from ..protocol import Plan, digest
from ..session import Session
from .lockstep import Lockstep

# What seedprobe says apart from the path of a plan, which begins a trial.
_LAST_REQUEST, _END, _ANEW = "last", "end", "anew"
# The link beside the socket to the plan of the trial that is under way.
_PLAN = "plan"
# Is set where single nodes of ComfyUI's are checked, to the folder of their pack or to nothing.
_PACK_VARIABLE = "SEEDPROBE_NODE_PACK"


class ServerProcess:
    """Making one connects this process, and each that it forks, to seedprobe."""

    def __init__(self, session: Session) -> None:
        self._address = session.plan.server or ""
        self._channel: Channel | None = None
        # What the latest session knew, and the keys of the generators that the first one met.
        self._known: Loaded | None = None
        self._first_met: set[object] | None = None
        # The server before the trial's first request, if the plan asks what the requests keep.
        self._at_first: Snapshot | None = None
        self._last_request = contextlib.ExitStack()
        # What the start-up left, in a server that several probes may use in turn.
        self._at_start: tuple[Loaded, GeneratorsAsLoaded] | None = None
        if (pack := os.environ.get(_PACK_VARIABLE)) is not None and session.process.is_root:
            session.after_import("nodes", lambda nodes: supplies.add_to(session, nodes, pack))
        if session.plan.follows_lines:
            tracing.prepare_all_threads()
        os.register_at_fork(after_in_child=self._become_child)
        self._listen()

    def _become_child(self) -> None:
        # A worker that replaces another is forked from elsewhere, which must not show in chains.
        chains.boundary = sys._getframe(1).f_back
        if self._channel:
            self._channel.close()
        if self._known and not Session.active:
            self._known.process.name, self._known.process.is_root = digest(os.getpid()), False
        self._listen()

    def _listen(self) -> None:
        if self._connect():
            # A trial may have begun without this process.
            with contextlib.suppress(OSError):
                self._carry_out(os.readlink(os.path.join(os.path.dirname(self._address), _PLAN)))
            # `threading` does not list such a thread, and no exit waits for it.
            _thread.start_new_thread(self._obey, ())

    @unrecorded
    def _connect(self) -> bool:
        self._channel = Channel.to(self._address)
        return self._channel is not None

    def _obey(self) -> None:
        while self._channel:
            if (message := self._channel.next_message()) is None:
                # The program may have closed every descriptor, as a daemon does.
                self._channel.abandon()
                self._connect()
                continue
            try:
                self._carry_out(message)
            except Exception:
                sys.excepthook(*sys.exc_info())
                self._channel.reply(has_failed=True)
            else:
                self._channel.reply(has_failed=False)

    def _carry_out(self, message: str) -> None:
        if Session.active and message == Session.active.plan.path:
            return
        if message == _ANEW and self._at_start:
            self._known, generators = self._at_start
            generators.restore()
        elif message not in (_LAST_REQUEST, _ANEW):
            self._end()
            if message != _END:
                self._begin(Plan.read(message))
        elif message == _LAST_REQUEST and Session.active and self._at_first:
            self._last_request.enter_context(kept.reported(Session.active, self._at_first))

    def _begin(self, plan: Plan) -> None:
        session = begin(plan, self._known)
        session.process.note_work()
        self._at_first = Snapshot.of_users_modules() if plan.watch_state else None
        if plan.watch_changes:
            before = Snapshot.of_users_modules()
            self._last_request.enter_context(kept.changes_reported(session, before))
        if plan.requests > 1:
            Lockstep(session)

    def _end(self) -> None:
        if not (session := Session.active):
            return
        try:
            self._last_request.close()
            self._at_first = None
            if session.plan.watch:
                self._remember(session)
        finally:
            session.end()

    def _remember(self, session: Session) -> None:
        """Keeps what the next session goes on from. Most generators serve one request, so one that
        a whole request has not touched is dropped, unless it is global or was loaded."""
        self._known = Loaded(session)
        generators = self._known.recorder.generators
        if self._first_met is None:
            self._first_met = {it.generator.key for it in generators}
            if _PACK_VARIABLE in os.environ:
                self._at_start = self._known, GeneratorsAsLoaded(session, self._known)
        used = {it.generator.key for it in generators if it.is_global or not it.is_carried}
        lasting = used | self._first_met
        generators[:] = [it for it in generators if it.generator.key in lasting]
