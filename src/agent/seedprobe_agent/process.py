"""This process's place in the trial: a name that is the same in every trial, and its two ends."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from . import environment, protocol
from .hooks import after_import, inside
from .protocol import FOLDER, PLAN, VERSION, digest, emit

# Tells a child which of its parent's children it is.
_PLACE = "SEEDPROBE_PROCESS"

name = ""
# Whether no watched Python started this one.
is_root = False
# Who is credited with the next seeding.
seeder = "renderer"
# Why a renderer that the agent calls does not run on CUDA.
fallback: str | None = None
has_drawn = False
at_end: list[Callable[[], None]] = []

_reported_ranks: dict[str, int] = {}
_children = 0
_started = time.perf_counter()
_has_ended = False
_real_exit = os._exit
_clock: dict[str, float] = {"loaded": time.time()}


def begin() -> None:
    global name, is_root
    is_root = _PLACE not in os.environ
    place = digest(os.environ.get(_PLACE), rank())
    name = next(it for it in (digest(place, count) for count in itertools.count()) if _claim(it))
    next_child()
    if is_root:
        emit("hello", protocol=VERSION, recorder="the Python agent")
    with contextlib.suppress(OSError):
        emit("process", pid=os.getpid(), program=os.readlink("/proc/self/exe"))
    os.register_at_fork(before=next_child, after_in_child=_forked)
    after_import("multiprocessing.process", _number_workers)
    atexit.register(finish)

    def _exit(status: int) -> NoReturn:
        finish()
        _real_exit(status)

    _exit.__module__, _exit.__qualname__ = "os", "_exit"
    os._exit = _exit


def _claim(wanted: str) -> bool:
    """Pythons that a shell starts one after another have the same place, and take turns."""
    try:
        os.makedirs(os.path.join(FOLDER, "processes", wanted))
    except FileExistsError:
        return False
    return True


def next_child() -> None:
    global _children
    _children += 1
    os.environ[_PLACE] = digest(name, _children)


def _forked() -> None:
    global name, is_root, _children
    name, is_root, _children = digest(name, _children), False, 0
    next_child()


def _number_workers(module: Any) -> None:
    """Workers start at once, so the order in which they arrive says nothing."""
    real_start = module.BaseProcess.start

    def start(self: object) -> None:
        next_child()
        real_start(self)

    module.BaseProcess.start = start


def is_worker() -> bool:
    """Whether `multiprocessing` started it, so that the program's first line is not run here."""
    return "--multiprocessing-fork" in sys.argv


def is_first() -> bool:
    return _claim("first")


def note_loading() -> None:
    """Until its work begins, the program is still loading."""
    _clock["loaded"] = time.time()


def note_work(afresh: bool = False) -> None:
    if afresh or "began" not in _clock:
        _clock["began"] = time.time()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Around time that is no part of the render's."""
    global _started
    since = time.perf_counter()
    yield
    _started += time.perf_counter() - since
    note_loading()


def abandon() -> NoReturn:
    """Ends a process that is not to render, and runs no handler of the program's."""
    _real_exit(1)


def report_rank() -> None:
    number = rank()
    if number is not None and _reported_ranks.get(name) != number:
        _reported_ranks[name] = number
        emit("rank", process=name, rank=number)


def rank() -> int | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())
    found = (os.environ.get(it, "") for it in ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"))
    return next((int(it) for it in found if it.isdecimal() and len(it) < 10), None)


@contextlib.contextmanager
def as_harness() -> Iterator[None]:
    """Around a seeding that the agent makes on the renderer's behalf."""
    global seeder
    earlier, seeder = seeder, "harness"
    try:
        yield
    finally:
        seeder = earlier


@inside
def finish() -> None:
    global _has_ended
    if _has_ended:
        return
    _has_ended = True
    emit("clock", ended=time.time(), **_clock)
    for action in at_end:
        action()
    report_rank()
    torch = sys.modules.get("torch")
    on_gpu = bool(torch and torch.cuda.is_initialized())
    emit(
        "environment",
        torch=torch and str(torch.__version__),
        device=f"cuda:{torch.cuda.current_device()}" if torch and on_gpu else "cpu",
        fallback=None if on_gpu else fallback or PLAN["fallback"],
        threads=torch.get_num_threads() if torch else 0,
        child=not is_root,
        modules=environment.users_modules() if PLAN["describe"] else [],
        settings=environment.settings(on_gpu) if PLAN["describe"] else {},
        packages=environment.packages() if PLAN["describe"] and (is_root or has_drawn) else {},
    )
    if is_root:
        emit("end", seconds=time.perf_counter() - _started, lines=protocol.lines)
