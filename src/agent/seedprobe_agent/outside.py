"""Notices what a program takes from outside: files, the network, native code and other programs."""

from __future__ import annotations

import itertools
import os
from types import FrameType
from typing import Any

from . import chains, process, programs
from .hooks import Function, inside, on_audit
from .protocol import FOLDER, PLAN, emit, unseen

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
    if process.is_root:
        for wrapper in _wrappers():
            _runs(wrapper, os.environ)
    handlers: dict[str, Function] = {
        "open": _opens,
        "os.link": lambda source, *_: _reads(source),
        "os.symlink": lambda source, *_: _reads(source),
        "socket.connect": _connects,
        "socket.sendto": _connects,
        "ctypes.dlopen": _loads,
        "ctypes.dlsym": _looks_up,
        "os.system": lambda line: _starts(["sh", "-c", line], None),
        "subprocess.Popen": lambda program, words, folder, env: _starts(words, env, folder),
        "os.posix_spawn": lambda program, words, env: _starts(words, env),
        "os.exec": lambda program, words, env: _becomes(words, env),
    }
    for event, handler in handlers.items():
        on_audit(event, inside(handler))


def _wrappers() -> list[list[str]]:
    """The command lines of the processes between seedprobe and this one."""
    found, pid = [], os.getppid()
    try:
        while pid not in (int(os.environ.get("SEEDPROBE_PARENT", PLAN["probe_pid"])), 0, 1):
            with (
                open(f"/proc/{pid}/cmdline", "rb") as words,
                open(f"/proc/{pid}/stat", "rb") as stat,
            ):
                found.append(os.fsdecode(words.read()).split("\0")[:-1])
                pid = int(stat.read().rpartition(b")")[2].split()[1])
    except OSError:
        unseen("the program that started Python")
    return found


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
    if path.endswith(_CODE) or chains.is_library(path) or path in _files:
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
        unseen("a server that it connects to")


def _loads(name: Any) -> None:
    path = os.fsdecode(name or "")
    # Inductor tries its compiler's output in a Python of its own.
    is_inductors = (os.environ.get("TORCHINDUCTOR_CACHE_DIR") or "/torchinductor_") in path
    if path and not is_inductors and _is_called_by_user():
        unseen(f"the native library {os.path.basename(path)}")


def _looks_up(library: object, name: object) -> None:
    if "rand" in str(name):
        unseen(f"the native function {name}")


def _is_called_by_user() -> bool:
    loaders = ("ctypes", "numpy.ctypeslib", "torch._ops", "torch._classes")
    frames = (it for it in chains.callers() if not chains.module_of(it).startswith(loaders))
    return any(map(chains.is_users, itertools.islice(frames, 1)))


def _starts(words: Any, env: Any, folder: Any = None) -> None:
    words = [words] if isinstance(words, (str, bytes, os.PathLike)) else words
    # Libraries ask `uname` and the like about the machine, and compilers run compilers.
    if not _is_housekeeping(chains.callers()):
        _runs([os.fsdecode(word) for word in words], os.environ if env is None else env, folder)
        process.next_child()


def _becomes(words: Any, env: Any) -> None:
    _starts(words, env)
    process.finish()


def _runs(words: list[str], env: Any, folder: Any = None) -> None:
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
    survey = programs.Survey(variables, os.fsdecode(folder or "."))
    survey.command(words)
    for program in survey.unwatched:
        unseen(program)
    for file in survey.files:
        _reads(file)
