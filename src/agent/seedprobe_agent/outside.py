"""Notices what a program takes from outside: files and the network."""

from __future__ import annotations

import itertools
import os
from types import FrameType
from typing import Any

from . import chains, installed, process
from .hooks import Function, inside, on_audit
from .protocol import FOLDER, emit, unseen

_MOST_FILES = 10_000
_SYSTEM = (
    "/proc/",
    "/sys/",
    "/dev/",
    "/etc/",
    "/usr/",
    "/lib",
    os.path.dirname(os.__file__),
    FOLDER,
)
_CODE = (".py", ".pyc", ".so")
# These fetch a model's files, or find the other ranks. No noise comes that way.
_HARMLESS_CLIENTS = (
    "huggingface_hub.file_download",
    "huggingface_hub._snapshot_download",
    "huggingface_hub.hf_api",
    "multiprocessing.",
    "torch.distributed.",
    "torch.hub",
)

_files: set[str] = set()


def install() -> None:
    handlers: dict[str, Function] = {
        "open": _opens,
        "os.link": lambda source, *_: _reads(source),
        "os.symlink": lambda source, *_: _reads(source),
        "socket.connect": _connects,
        "socket.sendto": _connects,
        "os.system": _starts,
        "subprocess.Popen": _starts,
        "os.posix_spawn": _starts,
        "os.exec": _becomes,
    }
    for event, handler in handlers.items():
        on_audit(event, inside(handler))


def _is_housekeeping(frames: list[FrameType]) -> bool:
    """Inductor goes on building and loading kernels after the program has been compiled."""
    inner = itertools.takewhile(chains.is_machinery, frames)
    builds_kernel = any(chains.module_of(it).startswith("torch._inductor.") for it in inner)
    return builds_kernel or chains.is_setup(frames)


def _opens(path: object, mode: object, flags: int) -> None:
    if isinstance(path, (str, bytes, os.PathLike)) and not flags & (os.O_WRONLY | os.O_TRUNC):
        _reads(path)


def _reads(name: Any) -> None:
    path = os.path.abspath(os.fsdecode(name))
    if path.endswith(_CODE) or installed.is_library(path) or path in _files:
        return
    if path in ("/dev/urandom", "/dev/random"):
        unseen(path)
    elif not path.startswith(_SYSTEM) and len(_files) < _MOST_FILES and os.path.isfile(path):
        frames = chains.callers()
        # A compiler's cache is not data, and neither is what a library reads while it is imported.
        if not _is_housekeeping(frames):
            _files.add(path)
            emit("read", path=path, chain=chains.current(frames, "open"))


def _connects(*_: object) -> None:
    callers = (f"{chains.module_of(it)}.{it.f_code.co_name}" for it in chains.callers())
    if not any(caller.startswith(_HARMLESS_CLIENTS) for caller in callers):
        unseen("a server that it connects to", "network")


def _starts(*_: object) -> None:
    # Compilers run compilers only when their cache is empty, which must not renumber the children.
    if not _is_housekeeping(chains.callers()):
        process.next_child()


def _becomes(*_: object) -> None:
    process.next_child()
    process.finish()
