"""Makes the calls of one trial, and saves the output of the last."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ..session import Session
from ..tensor_files import save
from . import Render

if TYPE_CHECKING:
    from ..kept.snapshot import Snapshot


def make_calls(session: Session, render: Render, at_first: Snapshot | None = None) -> None:
    """`at_first` is the renderer before its first call, if that was in an earlier trial."""
    plan = session.plan
    around_last: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
    if plan.watch_state:
        from .. import kept

        around_last = kept.reported(session, at_first or snapshot_of(render))

    def call(seed: int) -> object:
        session.events.emit("call")
        session.process.note_work(afresh=True)
        return render(seed)

    for seed in plan.seeds[:-1]:
        call(seed)
    with around_last:
        result = call(plan.seeds[-1])
    save(result, plan.file("output.safetensors"))


def snapshot_of(render: Render) -> Snapshot:
    from ..kept.snapshot import Snapshot

    return Snapshot(getattr(render, "__wrapped__", render))
