"""Finds and ends the processes that a renderer has left running in a process that is the user's.

A pool's workers are not among them. They belong to an object that the user may go on using, and
end with it; to kill one can make that object hang.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from typing import Any, NamedTuple

from . import chains
from .hooks import unrecorded
from .protocol import PLAN_VARIABLE, Plan
from .session import Session, Watcher

_LEAST_SECONDS_TO_WAIT = 10.0
_SECONDS_TO_STOP = 2.0
_SECONDS_BETWEEN_LOOKS = 0.02
# Parts of the command lines of the helpers that torch and Python keep for their own use.
_STANDING_HELPERS = (b"_inductor/compile_worker/", b"resource_tracker", b"torch_shm_manager")
# What the command line of the seedprobe program has, which serves this process.
_OF_SEEDPROBE = b"\0--attached="
_FORK_SERVER = b"multiprocessing.forkserver"
# The modules that start processes for a pool, or for another object that ends them itself.
_POOLS = (
    "concurrent.futures.process",
    "joblib.",
    "loky.",
    "multiprocess.pool",
    "multiprocessing.managers",
    "multiprocessing.pool",
    "torch.utils.data.",
)
# How the marks begin that forked children leave among a trial's `processes`. A daemon that was
# forked has neither its parent nor a new environment to be known by.
_FORKED = "forked-"
_SET_CHILD_SUBREAPER, _GET_CHILD_SUBREAPER = 36, 37

_prctl = ctypes.CDLL(None).prctl


class _Process(NamedTuple):
    pid: int
    parent: int
    # In clock ticks since the machine started. With the pid, it names one process for good.
    started: int
    has_ended: bool


class _Starts(Watcher):
    """Notes each process that `multiprocessing` starts, and whether it is a pool's."""

    def note_in(self, is_of_pool: weakref.WeakKeyDictionary[Any, bool]) -> None:
        self._is_of_pool = is_of_pool
        self.before_method("multiprocessing.process", "BaseProcess", "start", _Starts._starts)

    def _starts(self, process: Any) -> None:
        self._is_of_pool[process] = chains.module_of(chains.callers()[0]).startswith(_POOLS)


class Leftovers:
    """The processes that have begun since this was made."""

    def __init__(self) -> None:
        self._earlier = {(process.pid, process.started) for process in _living()}
        self._ended_earlier = {process.pid for process in _all() if process.has_ended}
        threads = set(os.listdir("/proc/self/task"))
        self._other_threads = threads - {str(threading.get_native_id())}
        self._plans: list[Plan] = []
        self._is_of_pool: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        self._has_waited_in_vain = False
        # A daemon that has left its parent and its environment can only be known by adopting it.
        # Where the program has other children, the daemons of those would be adopted too.
        children = {process.pid for process in _living() if process.parent == os.getpid()}
        others = [pid for pid in children if not _is_helper(_read(pid, "cmdline"))]
        self._adopts = not others and not _adopt_orphans(True)

    def watch(self, session: Session) -> None:
        """Follows the processes that the session's trial starts."""
        self._plans.append(session.plan)
        session.after_fork.append(lambda: session.process.claim(f"{_FORKED}{os.getpid()}"))
        _Starts(session).note_in(self._is_of_pool)

    @unrecorded
    def report(self, session: Session) -> None:
        """Gives the processes as long again as the render took, and reports those that go on."""
        rendered_for = time.perf_counter() - session.process.started
        seconds = 0 if self._has_waited_in_vain else max(rendered_for, _LEAST_SECONDS_TO_WAIT)
        deadline = time.monotonic() + seconds
        while (names := self._names_at_work()) and time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        self._has_waited_in_vain |= bool(names)
        for name in sorted(names):
            session.events.emit("abandoned", name=name)

    def stop(self) -> None:
        """Ends them, but for those of threads that were running before, which may be other work."""
        stopped: set[int] = set()
        for request in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _SECONDS_TO_STOP
            while (found := self._find(self._children_of_others())) and time.monotonic() < deadline:
                for pid in found if request is signal.SIGKILL else found - stopped:
                    with contextlib.suppress(OSError):
                        os.kill(pid, request)
                stopped |= found
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        # `multiprocessing` takes a child that another has waited for to be alive for good.
        getattr(sys.modules.get("multiprocessing"), "active_children", bool)()
        if self._adopts:
            _adopt_orphans(False)
            stopped |= self._ended_orphans()
        for pid in stopped:
            with contextlib.suppress(OSError):
                os.waitpid(pid, os.WNOHANG)

    def _ended_orphans(self) -> set[int]:
        """The children that have ended since this was made, and that no `Popen` will wait for."""
        ended = {it.pid for it in _all() if it.has_ended and it.parent == os.getpid()}
        ended -= self._ended_earlier | {plan.probe_pid for plan in self._plans}
        objects = gc.get_objects() if ended else ()
        return ended - {it.pid for it in objects if issubclass(type(it), subprocess.Popen)}

    def _names_at_work(self) -> set[str]:
        names = {_name_of(pid) for pid in self._find(set())}
        return names - {"sleep", ""}

    def _find(self, spared: set[int]) -> set[int]:
        new = [it for it in _living() if (it.pid, it.started) not in self._earlier]
        if not new:
            return set()
        ours = {it.pid for it in new if it.parent == os.getpid() or self._is_marked(it.pid)}
        ours |= self._started_by_multiprocessing(for_pools=False) & {it.pid for it in new}
        spared = spared | self._started_by_multiprocessing(for_pools=True)
        commands = {it: _read(it.pid, "cmdline") for it in new if it.pid in ours}
        fork_servers = set()
        for process, command in commands.items():
            if _is_helper(command):
                spared.add(process.pid)
            elif _FORK_SERVER in command and process.parent == os.getpid():
                fork_servers.add(process.pid)
        return _with_descendants(ours, new) - _with_descendants(spared, new) - fork_servers

    def _started_by_multiprocessing(self, for_pools: bool) -> set[int]:
        pids = set()
        for process, is_of_pool in list(self._is_of_pool.items()):
            # One that has been closed has no pid any more.
            with contextlib.suppress(ValueError):
                pids |= {process.pid} if is_of_pool == for_pools else set()
        return pids

    def _is_marked(self, pid: int) -> bool:
        variables = _read(pid, "environ").split(b"\0")
        return any(
            os.fsencode(f"{PLAN_VARIABLE}={plan.path}") in variables
            or os.path.exists(plan.file("processes", f"{_FORKED}{pid}"))
            for plan in self._plans
        )

    def _children_of_others(self) -> set[int]:
        lists = (_read(os.getpid(), f"task/{thread}/children") for thread in self._other_threads)
        return {int(pid) for children in lists for pid in children.split()}


def _all() -> list[_Process]:
    processes = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdecimal()):
        if fields := _read(pid, "stat").rpartition(b")")[2].split():
            processes.append(_Process(pid, int(fields[1]), int(fields[19]), fields[0] in b"ZX"))
    return processes


def _living() -> list[_Process]:
    return [process for process in _all() if not process.has_ended]


def _is_helper(command: bytes) -> bool:
    return any(part in command for part in (*_STANDING_HELPERS, _OF_SEEDPROBE))


def _adopt_orphans(adopts: bool) -> bool:
    """Has Linux make this process the parent of its orphaned descendants, or not. Says whether it
    did so before."""
    before = ctypes.c_int()
    _prctl(_GET_CHILD_SUBREAPER, ctypes.byref(before), 0, 0, 0)
    _prctl(_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)
    return bool(before.value)


def _with_descendants(pids: set[int], among: list[_Process]) -> set[int]:
    children = {process.pid for process in among if process.parent in pids} - pids
    return _with_descendants(pids | children, among) if children else pids


def _name_of(pid: int) -> str:
    """The name by which a program was called, which `trust` takes. Empty if it has ended."""
    return os.path.basename(os.fsdecode(_read(pid, "cmdline").partition(b"\0")[0]))


def _read(pid: int, name: str) -> bytes:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""
