"""Reports the programs around this one, where seedprobe cannot trace them itself.

Their arguments may hold secrets and are left out, so no shell and no ffmpeg can then be cleared.
"""

from __future__ import annotations

import os
from typing import Any

from .. import process
from ..hooks import inside, on_audit
from ..protocol import PLAN, emit, unseen


def install() -> None:
    if "SEEDPROBE_UNTRACED" not in os.environ:
        return
    if process.is_root:
        _report_wrappers()
    on_audit("os.system", inside(lambda _: _starts("/bin/sh")))
    for event in ("subprocess.Popen", "os.posix_spawn", "os.exec"):
        on_audit(event, inside(_starts))


def _report_wrappers() -> None:
    """The processes between seedprobe, or its launcher, and this one."""
    pid = os.getppid()
    try:
        while pid not in (int(os.environ.get("SEEDPROBE_PARENT", PLAN["probe_pid"])), 0, 1):
            emit("program", path=os.readlink(f"/proc/{pid}/exe"))
            with open(f"/proc/{pid}/stat", "rb") as stat:
                pid = int(stat.read().rpartition(b")")[2].split()[1])
    except OSError:
        unseen("the program that started Python")


def _starts(program: Any, *_: object) -> None:
    import shutil

    path = shutil.which(os.fsdecode(program))
    if path:
        emit("program", path=os.path.realpath(path), name=os.path.basename(path))
