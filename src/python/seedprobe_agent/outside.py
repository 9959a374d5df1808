"""Notices what a program takes from outside: files, the network and other programs."""

import functools
import itertools
import os
from collections.abc import Callable
from typing import Any

from . import chains, installed
from .file_functions import NATIVE_READERS, owner_and_name
from .protocol import UNTRACED_VARIABLE
from .session import Watcher

_MOST_FILES = 10_000
_MOST_CONSULTED = 1000
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/", "/lib", os.path.dirname(os.__file__))
_CODE = (".py", ".pyc", ".so")
# The callers that only fetch a model's files, find the other ranks or a free port, or ask their own
# server.
_HARMLESS_CLIENTS = """
    huggingface_hub.file_download huggingface_hub._snapshot_download huggingface_hub.hf_api
    accelerate.utils.other.is_port_in_use gradio.blocks.launch multiprocessing.
    torch.distributed. torch.hub
"""


class OutsideInputs(Watcher):
    def start(self) -> None:
        self._files: set[str] = set()
        self._consulted: set[str] = set()
        self._writes = 0
        # Is told of each opening of a file of data.
        self.opened: Callable[[str], None] = lambda _: None
        self._ignored = (
            *_SYSTEM,
            os.path.dirname(self.plan.path),
            *filter(None, [self.plan.loans]),
        )
        on_audit = self.session.on_audit
        if UNTRACED_VARIABLE in os.environ:
            on_audit("os.system", lambda _: self._report_program("/bin/sh"))
            on_audit("subprocess.Popen os.posix_spawn os.exec", self._report_program)
            if self.process.is_root and not self.session.is_attached:
                self._report_wrappers()
        on_audit("open", self._opens)
        on_audit("sqlite3.connect", self.consults)
        on_audit("os.rename", self._renames)
        on_audit("os.symlink", lambda _, link, *__: self._opens(link, None, os.O_WRONLY))
        on_audit("os.link os.symlink", self._reads)
        on_audit("socket.connect socket.sendto", self._connects)
        on_audit("os.system subprocess.Popen os.posix_spawn", self._starts_child)
        on_audit("os.exec", self._execs)
        for module, path in NATIVE_READERS if self.plan.describe else ():
            self.session.after_import(module, functools.partial(self._watch_reader, path))

    def _watch_reader(self, path: str, module: object) -> None:
        self.before_call(*owner_and_name(module, path), OutsideInputs._is_given)

    def _is_given(self, /, *args: object, **kwargs: object) -> None:
        for name in (it for it in (*args, *kwargs.values()) if isinstance(it, (str, os.PathLike))):
            self._reads(name)

    def _opens(self, path: object, _: object, flags: int) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        if flags & os.O_APPEND and self._writes < _MOST_FILES:
            self._writes += 1
            self.events.emit("appended", path=os.path.abspath(os.fsdecode(path)))
        if not flags & (os.O_WRONLY | os.O_TRUNC):
            self._reads(path)
            if self.plan.describe and not flags & os.O_CREAT and _is_missing_data(path):
                self.consults(path)
        elif self._writes < _MOST_FILES and not is_librarys_work():
            self._writes += 1
            file = os.path.abspath(os.fsdecode(path))
            self.events.emit("wrote", name=os.path.basename(file), path=file)

    def _renames(self, old: Any, new: Any, *folders: int) -> None:
        # A path that starts at an open folder cannot be told.
        if self._writes < _MOST_FILES and max(folders) < 0 and not is_librarys_work():
            self._writes += 1
            old, new = (os.path.abspath(os.fsdecode(path)) for path in (old, new))
            self.events.emit("renamed", old=old, new=new)

    def _reads(self, name: Any, *_: object) -> None:
        path = os.path.abspath(os.fsdecode(name))
        if path in self._files:
            return self.opened(path)
        if path.endswith(_CODE) or installed.is_library(path):
            return
        if path in ("/dev/urandom", "/dev/random"):
            self.events.unseen(path)
        is_data = not path.startswith(self._ignored) and os.path.isfile(path)
        if is_data and len(self._files) < _MOST_FILES and not is_librarys_work():
            self._files.add(path)
            self.recorder.read_file(path)
            self.events.emit("read", path=path, chain=self.chains.here("open"))
            self.opened(path)

    def consults(self, name: Any) -> None:
        """Reports a folder that is listed, a database, or a file that is missing. A run is resumed
        only while they are as they were."""
        if not self.plan.describe or not isinstance(name, (str, bytes, os.PathLike)):
            return
        path = os.path.abspath(os.fsdecode(name))
        is_new = path not in self._consulted and len(self._consulted) < _MOST_CONSULTED
        if is_new and not path.startswith(self._ignored) and not installed.is_library(path):
            self._consulted.add(path)
            if not is_librarys_work():
                self.events.emit("consulted", path=path)

    def _connects(self, *_: object) -> None:
        callers = (f"{chains.module_of(it)}.{it.f_code.co_name}" for it in chains.callers())
        if not any(caller.startswith(tuple(_HARMLESS_CLIENTS.split())) for caller in callers):
            self.events.unseen("a server that it connects to", "network")

    def _starts_child(self, *_: object) -> None:
        # Inductor starts compilers only while its cache is empty, which must renumber no child.
        if not is_librarys_work():
            self.process.number_next_child()

    def _execs(self, *_: object) -> None:
        self.process.number_next_child()
        self.session.finish()

    def _report_program(self, program: Any, *_: object) -> None:
        """Reports a program that seedprobe cannot trace itself. Its arguments may hold secrets and
        are left out, so no shell and no ffmpeg can then be cleared."""
        import shutil

        if path := shutil.which(os.fsdecode(program)):
            self.events.emit("program", path=os.path.realpath(path), name=os.path.basename(path))

    def _report_wrappers(self) -> None:
        """Reports the processes between seedprobe, or its launcher, and this one."""
        pid, top = os.getppid(), int(os.environ.get("SEEDPROBE_PARENT", self.plan.probe_pid))
        try:
            while pid not in (top, 0, 1):
                self.events.emit("program", path=os.readlink(f"/proc/{pid}/exe"))
                with open(f"/proc/{pid}/stat", "rb") as stat:
                    pid = int(stat.read().rpartition(b")")[2].split()[1])
        except OSError:
            self.events.unseen("the program that started Python")


def _is_missing_data(path: Any) -> bool:
    return not os.fsdecode(path).endswith(_CODE) and not os.path.lexists(path)


def is_librarys_work() -> bool:
    """Whether a library is being imported or a compiler is at work, so that no file is data.
    Inductor goes on building and loading kernels after the program has been compiled."""
    frames = chains.callers()
    inner = map(chains.module_of, itertools.takewhile(chains.is_machinery, frames))
    return any(it.startswith("torch._inductor.") for it in inner) or chains.is_setup(frames)
