"""Lends this process to one check or trace at a time."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._program import Error

if TYPE_CHECKING:
    from seedprobe_agent.attached import AttachedProcess

_in_use = threading.Lock()


@contextlib.contextmanager
def attachment() -> Iterator[AttachedProcess]:
    # The agent is imported only now, so that to have the package installed costs nothing.
    from seedprobe_agent.attached import AttachedProcess
    from seedprobe_agent.protocol import RefusalError
    from seedprobe_agent.session import Session

    if Session.active or not _in_use.acquire(blocking=False):
        raise Error(
            "another `check` or `trace` is watching this process, and they cannot be nested or run "
            "at once; let that one end first"
        )
    try:
        yield AttachedProcess()
    except RefusalError as refusal:
        raise Error(str(refusal)) from None
    finally:
        _in_use.release()
