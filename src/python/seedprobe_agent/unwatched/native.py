"""Notices native code that runs after it has been imported, unless it is known to be harmless.

Linux maps a page of code when it is first needed. Once a library's pages have been unmapped, any
that is back shows that its code ran, whoever called it and however. The library cannot tell.
"""

from __future__ import annotations

import _ctypes
import _frozen_importlib
import atexit
import ctypes
import functools
import gc
import mmap
import os
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any, ClassVar

from .. import chains, installed
from ..hooks import unrecorded
from ..session import Watcher
from . import tap_requests

# The packages whose native code has no generator, or only one that is watched or reported.
_HARMLESS = """
    OpenEXR PIL _brotli aiohttp av blake3 charset_normalizer comfy_aimdo comfy_kitchen contourpy
    coverage cuda/bindings cuda/pathfinder cv2 debugpy decord frozenlist functorch google/_upb
    google/protobuf greenlet h5py hf_transfer hf_xet httptools jaxlib kiwisolver lmdb lxml
    markupsafe matplotlib meteorjson ml_dtypes mlx msgpack multidict numpy onnx onnxruntime optree
    orjson pandas propcache psutil pydantic_core pynvml regex rpds safetensors scipy sentencepiece
    simplejson skimage sklearn soundfile soxr sqlalchemy threadpoolctl tokenizers tomli torch
    torchaudio torchcodec torchvision tornado triton ujson uvloop watchfiles websockets wrapt xxhash
    yaml yarl zmq zstandard
"""
# The C library's generators, and its functions that could find one out of sight.
_C_GENERATORS = re.compile(r"rand|entropy|strfry|^dlv?sym$", re.IGNORECASE)
# Its functions that only ask about the process or its memory, and those of Python's own C API.
_C_SAFE = re.compile("free|getpid|gnu_get_libc_version|madvise|malloc(_trim)?|memcpy|prctl|_?Py.+")
# The package that people know a library's native half by.
_FRONTS = {"llvmlite": "numba", "cupy_backends": "cupy", "cupyx": "cupy"}
# The methods with which a worker hands on a result, or says that one is ready.
_HAND_OVERS = (
    ("multiprocessing.connection", "Connection", "_send_bytes"),
    ("multiprocessing.synchronize", "Condition", "notify"),
)
_CFFI = "_cffi_backend"
# The modules that use ctypes only for their callers.
_LOADERS = ("ctypes.", "numpy.ctypeslib.", "torch._ops.", "torch._classes.")
# How many collections of the youngest objects may still meet those that an import made.
_COLLECTIONS_AFTER_AN_IMPORT = 2
# An entry of the page map has eight bytes. Its top two bits say that the page is in use, and the
# third that it is the file's own.
_ENTRY = 8
_KINDS = b"".join(b"-" if top < 0x40 else b"f" if top & 0x20 else b"c" for top in range(256))

_IMPORTLIB: Any = _frozen_importlib
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)

# The addresses at which a library's code begins and ends.
Ranges = list[tuple[int, int]]


class NativeCode(Watcher):
    """Watches each native library, under the name that `--trust` takes for it."""

    # The libraries and the C functions that ctypes has found, which outlast a session.
    _opened: ClassVar[set[tuple[str, str]]] = set()
    _functions: ClassVar[set[str]] = set()

    def start(self) -> None:
        session = self.session
        # How many threads are importing a library, and the actions that are told whether any is.
        self._imports = 0
        self.on_import: list[Callable[[bool], None]] = []
        # The name and the file of each library whose code is yet to be found in memory.
        self._new = list(self._opened)
        self._watched: dict[str, Ranges] = {}
        self._used: set[str] = set()
        self._reported: set[str] = set()
        self._collections_to_ignore = 0
        # Whether a collection is under way, during which another thread may look for use.
        self._is_collecting = False
        self._load, _IMPORTLIB._load_unlocked = _IMPORTLIB._load_unlocked, self._load_module
        session.undo.callback(self._remove_hooks)
        session.on_audit("import", self._imports_module)
        session.on_audit("ctypes.dlopen", self._opens_library)
        session.on_audit("ctypes.dlsym ctypes.dlsym/handle", self._looks_up)
        session.on_audit("open", self._report_from_a_worker)
        session.at_finish.append(self._report_for_good)
        for place in _HAND_OVERS:
            self.before_method(*place, NativeCode._report_from_a_worker)
        self._watch_loaded()

    def _remove_hooks(self) -> None:
        _IMPORTLIB._load_unlocked = self._load
        gc.callbacks[:] = [it for it in gc.callbacks if it != self._collects]
        atexit.unregister(self._report_for_good)

    @unrecorded
    def _watch_loaded(self) -> None:
        """Takes what was loaded before the session as if it had just been."""
        for name in sorted(self._functions):
            self._report_function(name)
        for name, file in installed.module_files().items():
            if file.endswith(".so") and not _is_compilers_file(file):
                self._imports_module(name, file)
        self._settle()

    def _load_module(self, spec: ModuleSpec) -> Any:
        """Stands in for the import system's function, to forget what a library runs as it loads."""
        file = spec.origin or ""
        if not (file.endswith(".so") or installed.is_library(file)):
            return self._load(spec)
        self._count_imports(1)
        try:
            return self._load(spec)
        finally:
            self._count_imports(-1)

    @unrecorded
    def _count_imports(self, change: int) -> None:
        self._note_use()
        self._imports += change
        _IMPORTLIB._load_unlocked = self._load if self._imports else self._load_module
        for action in self.on_import:
            action(self._imports > 0)
        if not self._imports:
            self._settle()

    def _settle(self) -> None:
        """Begins to watch for use, now that the libraries have loaded."""
        self._scan(self._unmap)
        if self._watched:
            self._collections_to_ignore = _COLLECTIONS_AFTER_AN_IMPORT
            if self._collects not in gc.callbacks:
                gc.callbacks.append(self._collects)
            # The libraries' own exit handlers run after this one.
            atexit.unregister(self._report_for_good)
            atexit.register(self._report_for_good)

    @unrecorded
    def _collects(self, phase: str, details: dict[str, int]) -> None:
        """Leaves out a garbage collection, which runs the code of each type that it meets."""
        self._is_collecting = False
        if self._imports or not (details["generation"] or self._collections_to_ignore):
            return
        if phase == "start":
            self._note_use()
            self._is_collecting = True
        else:
            self._collections_to_ignore = max(0, self._collections_to_ignore - 1)
            self._scan(self._unmap)

    def _imports_module(self, name: str, native_file: str | None, *_: object) -> None:
        file = native_file and os.path.abspath(native_file)
        if file and not _is_harmless(file) and not _is_compiler_loading():
            package = _package_of(file, name.split(".")[0])
            self._new.append((package, file))
            tap_requests.tap(self.plan, package, file)

    def _opens_library(self, name: Any) -> None:
        path, caller = os.fsdecode(name or ""), _unknown_caller()
        if caller and not _is_c_library(path) and not _is_compilers_file(path):
            package = _package_of(caller, os.path.basename(path))
            self._opened.add((package, path))
            tap_requests.tap(self.plan, package, path)
            if self._imports:
                self._new.append((package, path))
            else:
                self._used.add(package)

    def _looks_up(self, library: Any, symbol: Any) -> None:
        """Counts a function of the C library by itself, since that library runs all the time.

        A generator counts whoever looks it up, even in an import: it may be called later.
        """
        name, path = os.fsdecode(symbol), os.fsdecode(getattr(library, "_name", "?") or "")
        is_exempt = self._imports or _C_SAFE.fullmatch(name) or not _unknown_caller()
        if is_exempt and not _C_GENERATORS.search(name):
            return
        handle = getattr(library, "_handle", library)
        if _is_c_library(path) or _ends_in_c_library(handle, name):
            self._report_function(name)

    def _report_function(self, name: str) -> None:
        self._functions.add(name)
        self.events.unseen(f"the native function {name}", name)

    def _find_new(self) -> None:
        code = _code_by_file() if self._new else {}
        while self._new:
            name, file = self._new.pop()
            paths = [os.path.realpath(file)]
            if os.sep not in file:
                # The system finds a bare name in its own folders, and follows it to a longer one.
                paths = [it for it in code if os.path.basename(it).startswith(file.split(".so")[0])]
            ranges = [it for path in paths for it in code.get(path, ())]
            if ranges and name not in self._used:
                self._watched.setdefault(name, []).extend(ranges)

    def _unmap(self, ranges: Ranges) -> bool:
        """Leaves alone each page that was changed in memory, since the change would be lost.
        Returns whether such a page may then run unnoticed."""
        for start, end in ranges:
            kinds = _kinds_of_pages(start, end)
            for unchanged in re.finditer(b"[^c]+", kinds):
                first, last = (page * mmap.PAGESIZE for page in unchanged.span())
                _madvise(start + first, last - first, mmap.MADV_DONTNEED)
            if b"c" in kinds and not tap_requests.guard(self.plan, start):
                return True
        return False

    def _note_use(self) -> None:
        if not self._imports and not self._is_collecting:
            self._scan(_has_run)

    def _scan(self, look: Callable[[Ranges], object]) -> None:
        """Calls `look` with the code of each watched library. A true result counts it as used."""
        try:
            self._find_new()
            self._used.update([name for name, ranges in self._watched.items() if look(ranges)])
        except OSError:
            # Where the system does not show the pages, whatever is loaded counts as used.
            self._used.update(self._watched, (name for name, _ in self._new))
            self._new = []
        for name in self._used:
            self._watched.pop(name, None)

    @unrecorded
    def _report(self) -> None:
        # `conda run` only starts the renderer, in a process of its own.
        if "conda.cli.main_run" in sys.modules:
            return
        self._note_use()
        new = self._used - self._reported
        self._reported |= new
        for name in sorted(new - {_CFFI} | (_users_of_cffi() if _CFFI in new else set())):
            self.events.unseen(f"the native code of {name}", name)

    def _report_for_good(self) -> None:
        self._report()
        self._watched.clear()

    def _report_from_a_worker(self, /, *_: object, **__: object) -> None:
        """Reports before a worker hands on a result, since it may be killed as soon as it has."""
        is_due = self._watched or self._new or self._used != self._reported
        if is_due and not self.process.is_root:
            self._report()


def _unknown_caller() -> str | None:
    """The file that is using ctypes, unless that is known to be harmless."""
    frames = (it for it in chains.callers() if not f"{chains.module_of(it)}.".startswith(_LOADERS))
    file = next((it.f_code.co_filename for it in frames), None)
    return None if file is None or _is_harmless(file) else file


@functools.cache
def _is_harmless(file: str) -> bool:
    if not installed.is_library(file):
        return installed.is_standard(file)
    folder, top = installed.top_module(file)
    # Several makers' packages may share a namespace, such as `google`.
    within_top = "/".join(file[len(folder) + 1 :].split(os.sep)[:2])
    return not {top, within_top, *installed.installed_with(file)}.isdisjoint(_HARMLESS.split())


def _package_of(file: str, otherwise: str) -> str:
    top = installed.top_module(file)[1] if installed.is_library(file) else otherwise
    return _FRONTS.get(top, top)


def _is_compiler_loading() -> bool:
    """Whether inductor is loading a kernel, whose random numbers come from a draw that is seen, or
    Triton the code that launches its kernels, each of which is judged by itself."""
    frames = (it for it in chains.callers() if not installed.is_pythons(it.f_code.co_filename))
    return next(map(chains.module_of, frames), "").startswith(("torch._inductor.", "triton."))


def _is_compilers_file(path: str) -> bool:
    """Whether a file lies in the cache of either."""
    inductors = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or "/torchinductor_"
    return inductors in path or (os.environ.get("TRITON_CACHE_DIR") or "/.triton/cache/") in path


def _users_of_cffi() -> set[str]:
    """The packages that hold a library through cffi. It only calls those, so its use is theirs."""
    found = {"cffi"} if "cffi.api" in sys.modules else set()
    for name, names in installed.loaded_modules().items():
        holds_one = any(type(it).__module__ == _CFFI for it in list(names.values()))
        file = names.get("__file__")
        if holds_one and name != _CFFI and isinstance(file, str) and not _is_harmless(file):
            found.add(name.split(".")[0])
    return found


def _is_c_library(path: str) -> bool:
    """Whether a path names the C library, or is empty and so stands for the whole process."""
    return not path or os.path.basename(path).startswith(("libc.so", "libc-", "libm.so"))


def _ends_in_c_library(handle: int, name: str) -> bool:
    """Whether a look-up ends in the C library. Any handle may: it also searches dependencies."""
    try:
        return _ctypes.dlsym(handle, name) == _ctypes.dlsym(ctypes.CDLL("libm.so.6")._handle, name)
    except OSError:
        return False


def _code_by_file() -> dict[str, Ranges]:
    found: dict[str, Ranges] = {}
    with open("/proc/self/maps", "rb") as maps:
        for span, rights, _, _, _, *file in (line.rstrip(b"\n").split(None, 5) for line in maps):
            if file and rights == b"r-xp":
                start, end = (int(it, 16) for it in span.split(b"-"))
                found.setdefault(os.fsdecode(file[0]), []).append((start, end))
    return found


def _has_run(ranges: Ranges) -> bool:
    return any(b"f" in _kinds_of_pages(start, end) for start, end in ranges)


def _kinds_of_pages(start: int, end: int) -> bytes:
    """A letter for each page: `-` if it is not in use, `f` if it is the file's, `c` if changed."""
    first, last = (address // mmap.PAGESIZE * _ENTRY for address in (start, end))
    with open("/proc/self/pagemap", "rb", buffering=0) as page_map:
        entries = os.pread(page_map.fileno(), last - first, first)
    if len(entries) != last - first:
        raise OSError("the page map cannot be read")
    return entries[_ENTRY - 1 :: _ENTRY].translate(_KINDS)
