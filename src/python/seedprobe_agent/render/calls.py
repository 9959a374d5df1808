"""Makes the calls of one trial, and saves the output of the last."""

from __future__ import annotations

import contextlib
import traceback
from typing import TYPE_CHECKING

from .. import chains
from ..hooks import unrecorded
from ..installed import AGENT_FILES
from ..session import Session
from ..tensor_files import save
from . import Render

if TYPE_CHECKING:
    from ..kept.snapshot import Snapshot


def make_calls(session: Session, render: Render, at_first: Snapshot | None = None) -> None:
    """`at_first` is the renderer before its first call, if that was in an earlier trial."""
    plan = session.plan
    around_last: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if plan.watch_state or plan.watch_changes:
        from .. import kept

        bracket = kept.reported if plan.watch_state else kept.changes_reported
        around_last = bracket(session, at_first or snapshot_of(render))

    def call(seed: int) -> object:
        session.events.emit("call")
        session.process.end_loading()
        session.process.note_work(afresh=True)
        try:
            return render(seed)
        except Exception as error:
            _report_line_of(error, session)
            raise

    for seed in plan.seeds[:-1]:
        call(seed)
    with around_last:
        result = call(plan.seeds[-1])
    save(result, plan.file("output.safetensors"))


@unrecorded
def _report_line_of(error: Exception, session: Session) -> None:
    """Reports the innermost line of the user's that an error came through."""
    lines = traceback.walk_tb(error.__traceback__)
    outside = [line for line in lines if not line[0].f_code.co_filename.startswith(AGENT_FILES)]
    for frame, number in [line for line in outside if chains.is_users(line[0])][-1:]:
        site = chains.site_at(frame.f_code.co_filename, number, frame.f_code.co_name)
        session.events.emit("raised", chain=session.chains.at(site, ()))


def snapshot_of(render: Render) -> Snapshot:
    from ..kept.snapshot import Snapshot

    return Snapshot(getattr(render, "__wrapped__", render))
