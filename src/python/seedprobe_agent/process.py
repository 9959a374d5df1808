"""This process in a trial: its name, which is the same in every trial, and what it renders with."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from typing import Any

from . import installed, settings
from .hooks import unrecorded
from .protocol import VERSION, EventLog, Plan, digest

# Tells a child which of its parent's children it is.
PLACE_VARIABLE = "SEEDPROBE_PROCESS"
# The name that is claimed at the renderer's first call, which tells the trial's other processes.
_CALLED = "called"


class Process:
    """Making one reports the process to its trial, unless an earlier one has `loaded`."""

    def __init__(self, plan: Plan, events: EventLog, loaded: Process | None = None) -> None:
        self._plan, self._events = plan, events
        # Whether no watched Python started this one.
        self.is_root = PLACE_VARIABLE not in os.environ
        # Pythons that a shell starts one after another have one place, and take the next name.
        place = digest(os.environ.get(PLACE_VARIABLE), rank())
        self.name = next(filter(self.claim, (digest(place, it) for it in itertools.count())))
        # Why the renderer does not run on CUDA.
        self.fallback = plan.fallback
        # The GPU that a library other than torch has run on.
        self.other_gpu: int | None = None
        self.has_drawn = False
        self.notes_ops = False
        self._is_loading = not (plan.server and plan.requests)
        self._reported_rank: int | None = None
        self._children = 0
        self.started = time.perf_counter()
        # Until when the program was loading, and when it `began` to render.
        self.times = {"loaded": time.time()}
        if loaded:
            self.fallback, self.name, self.is_root = loaded.fallback, loaded.name, loaded.is_root
            # Its session numbers the next child again.
            self._children = loaded._children - 1
        # In a server, each trial says which processes took part from its beginning.
        if self.is_root and (plan.server or not loaded):
            events.emit("hello", protocol=VERSION, recorder="the Python agent")
        if not loaded:
            with contextlib.suppress(OSError):
                events.emit("process", pid=os.getpid(), program=os.readlink("/proc/self/exe"))

    def claim(self, name: str) -> bool:
        """Whether this is the trial's first process to ask for `name`."""
        try:
            os.makedirs(self._plan.file("processes", name))
        except FileExistsError:
            return False
        return True

    def number_next_child(self) -> None:
        self._children += 1
        os.environ[PLACE_VARIABLE] = digest(self.name, self._children)

    def become_child(self) -> None:
        """Takes a name of its own, after a fork."""
        self.name = digest(self.name, self._children)
        self.is_root, self._children, self._reported_rank = False, 0, None
        self.number_next_child()

    @unrecorded
    def end_loading(self) -> None:
        """Notes that the renderer is called now."""
        if self._is_loading:
            self._is_loading = False
            self.claim(_CALLED)

    def is_loading(self) -> bool:
        """Whether this session's first call or request is still to come. A command has none."""
        if self._is_loading and not self.is_root:
            self._is_loading = not os.path.exists(self._plan.file("processes", _CALLED))
        return self._is_loading

    def note_loading(self) -> None:
        self.times["loaded"] = time.time()

    def note_work(self, afresh: bool = False) -> None:
        if afresh or "began" not in self.times:
            self.times["began"] = time.time()

    def report_rank(self) -> None:
        number = rank()
        if number is not None and number != self._reported_rank:
            self._reported_rank = number
            self._events.emit("rank", process=self.name, rank=number)

    def report_end(self) -> None:
        self.report_rank()
        torch, describe = sys.modules.get("torch"), self._plan.describe
        on_gpu = bool(torch and torch.cuda.is_initialized())
        gpu = self._busiest_gpu(torch.cuda) if torch and on_gpu else self.other_gpu
        self._events.emit(
            "environment",
            torch=torch and str(torch.__version__),
            device="cpu" if gpu is None else f"cuda:{gpu}",
            fallback=self.fallback if gpu is None else None,
            threads=torch.get_num_threads() if torch else 0,
            child=not self.is_root,
            notes_ops=self.notes_ops,
            modules=_users_modules() if describe else [],
            package_files=installed.package_files() if describe else [],
            settings=settings.described(torch, on_gpu) if describe else {},
            packages=installed.packages() if describe and (self.is_root or self.has_drawn) else {},
        )
        if self.is_root:
            seconds = time.perf_counter() - self.started
            self._events.emit("end", seconds=seconds, lines=self._events.lines)

    def _busiest_gpu(self, cuda: Any) -> int:
        """The GPU that the plan names if it has held any tensor, and otherwise the one that has
        held most. The current device need not have any."""
        held = {index: _bytes_held(cuda, index) for index in range(cuda.device_count())}
        used = [index for index in held if held[index]]
        named = (index for index in used if self._plan.device == f"cuda:{index}")
        otherwise = cuda.current_device() if self.other_gpu is None else self.other_gpu
        return next(named, max(used, key=held.__getitem__, default=otherwise))


def _bytes_held(cuda: Any, index: int) -> int:
    """The most that torch's allocator has had on a GPU. A program's own allocator does not say."""
    with contextlib.suppress(RuntimeError, KeyError):
        counts = cuda.memory_stats_as_nested_dict(index)["reserved_bytes"]["all"]
        return int(max(counts["peak"], counts["allocated"]))
    return 0


def rank() -> int | None:
    """This process's rank in a distributed job, if it has one."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())
    found = (os.environ.get(it, "") for it in ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"))
    return next((int(it) for it in found if it.isdecimal() and len(it) < 10), None)


def _users_modules() -> list[str]:
    """The files of the user's own modules, without any that was generated during the probe."""
    # The agent's files are written as the probe begins.
    began = os.path.getmtime(__file__)
    files = (it for it in installed.users_files() if "/torchinductor_" not in it)
    return sorted(it for it in files if os.path.isfile(it) and os.path.getmtime(it) <= began)
