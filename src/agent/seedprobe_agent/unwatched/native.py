"""Notices native code that runs after it has been imported, unless it is known to be harmless."""

from __future__ import annotations

import _frozen_importlib
import atexit
import functools
import gc
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any, NamedTuple

from .. import chains, installed, process
from ..hooks import after_import, before_call, inside, on_audit
from ..protocol import unseen
from . import pages

# The native code of these has no generator, or draws only through one that is watched or declared.
_HARMLESS = """
    OpenEXR PIL _brotli aiohttp blake3 charset_normalizer contourpy cuda/bindings cuda/pathfinder
    cv2 decord frozenlist functorch google/_upb google/protobuf greenlet h5py hf_transfer hf_xet
    kiwisolver lmdb lxml markupsafe matplotlib ml_dtypes msgpack multidict numpy onnx onnxruntime
    optree orjson pandas propcache psutil pydantic_core pynvml regex rpds safetensors scipy
    simplejson skimage sklearn soundfile soxr threadpoolctl tokenizers tomli torch torchaudio
    torchvision triton ujson wrapt xxhash yaml yarl zstandard
"""
# Of the C library's functions, these only ask about the process or its memory.
_HARMLESS_FUNCTIONS = "free getpid gnu_get_libc_version madvise malloc malloc_trim memcpy prctl"
# The package that people know a library's native half by.
_FRONTS = {"jaxlib": "jax", "llvmlite": "numba", "cupy_backends": "cupy", "cupyx": "cupy"}
# With these a worker hands on a result, or says that one is ready.
_HAND_OVERS = (
    ("multiprocessing.connection", "Connection", "_send_bytes"),
    ("multiprocessing.synchronize", "Condition", "notify"),
)
_CFFI = "_cffi_backend"
_LOADERS = ("ctypes", "numpy.ctypeslib", "torch._ops", "torch._classes")


class _Loaded(NamedTuple):
    # What `--trust` calls it.
    name: str
    # Its path, or the name that the system looked it up by.
    file: str


# Each is called with whether a library is now being imported.
on_import: list[Callable[[bool], None]] = []

_new: list[_Loaded] = []
_watched: dict[str, pages.Ranges] = {}
_used: set[str] = set()
_reported: set[str] = set()
_importlib: Any = _frozen_importlib
_load = _importlib._load_unlocked
_imports = 0
_collections_to_ignore = 0


def install() -> None:
    _importlib._load_unlocked = _load_module
    on_audit("import", _imports_module)
    on_audit("ctypes.dlopen", inside(_opens_library))
    on_audit("ctypes.dlsym", inside(_looks_up))
    process.at_end.append(_report_for_good)
    on_audit("open", _report_from_a_worker)
    for module, kind, method in _HAND_OVERS:
        after_import(module, functools.partial(_report_before, kind, method))


def _report_before(kind: str, method: str, module: object) -> None:
    before_call(getattr(module, kind), method, _report_from_a_worker)


def _is_harmless(file: str) -> bool:
    if not installed.is_library(file):
        return installed.is_standard(file)
    (folder, top), distribution = installed.top_module(file), installed.distribution_of(file)
    # Several makers' packages may share a namespace, such as `google`.
    within_top = "/".join(file[len(folder) + 1 :].split(os.sep)[:2])
    modules = {top, within_top, *(distribution.modules if distribution else ())}
    return not modules.isdisjoint(_HARMLESS.split())


def _load_module(spec: ModuleSpec) -> Any:
    """Stands in for the import system's own function. Whatever a library runs as it loads is
    forgotten, which is not so for the user's own modules."""
    file = spec.origin or ""
    if not (file.endswith(".so") or installed.is_library(file)):
        return _load(spec)
    _begin_import()
    try:
        return _load(spec)
    finally:
        _end_import()


@inside
def _begin_import() -> None:
    global _imports
    _note_use()
    _imports += 1
    _importlib._load_unlocked = _load
    for action in on_import:
        action(True)


@inside
def _end_import() -> None:
    global _imports, _collections_to_ignore
    _imports -= 1
    if _imports:
        return
    _importlib._load_unlocked = _load_module
    for action in on_import:
        action(False)
    _forget_use()
    if _watched:
        _collections_to_ignore = 2
        if _collects not in gc.callbacks:
            gc.callbacks.append(_collects)
        # The libraries' own exit handlers run after this one.
        atexit.unregister(_report_for_good)
        atexit.register(_report_for_good)


@inside
def _collects(phase: str, details: dict[str, int]) -> None:
    """A collection runs the code of each type that it meets, which is no use of a library."""
    global _collections_to_ignore
    if _imports or not (details["generation"] or _collections_to_ignore):
        return
    if phase == "start":
        _note_use()
    else:
        _collections_to_ignore = max(0, _collections_to_ignore - 1)
        _forget_use()


def _imports_module(name: str, native_file: str | None, *_: object) -> None:
    if native_file:
        inside(_note_module)(name, os.path.abspath(native_file))


def _note_module(name: str, file: str) -> None:
    if not _is_harmless(file) and not _is_inductors(chains.callers()):
        top = installed.top_module(file)[1] if installed.is_library(file) else name.split(".")[0]
        _new.append(_Loaded(_FRONTS.get(top, top), file))


def _is_inductors(frames: list[FrameType]) -> bool:
    """Its kernels take their random numbers from a draw that is seen."""
    outer = next(
        (
            it
            for it in frames
            if not installed.is_standard(it.f_code.co_filename)
            and not it.f_code.co_filename.startswith("<frozen")
        ),
        None,
    )
    return bool(outer and chains.module_of(outer).startswith("torch._inductor."))


def _unknown_caller() -> str | None:
    """The file that uses ctypes, unless that is known to be harmless."""
    frames = (it for it in chains.callers() if not chains.module_of(it).startswith(_LOADERS))
    file = next((it.f_code.co_filename for it in frames), None)
    return None if file is None or _is_harmless(file) else file


def _opens_library(name: Any) -> None:
    path, caller = os.fsdecode(name or ""), _unknown_caller()
    # Inductor tries its compiler's output in a Python of its own.
    is_inductors = (os.environ.get("TORCHINDUCTOR_CACHE_DIR") or "/torchinductor_") in path
    if not path or not caller or is_inductors or _is_c_library(path):
        return
    own = (
        installed.top_module(caller)[1] if installed.is_library(caller) else os.path.basename(path)
    )
    if _imports:
        _new.append(_Loaded(_FRONTS.get(own, own), path))
    else:
        _used.add(_FRONTS.get(own, own))


def _is_c_library(path: str) -> bool:
    return not path or os.path.basename(path).startswith(("libc.so", "libc-", "libm.so"))


def _looks_up(library: object, name: object) -> None:
    """The C library runs all the time, so there each function counts by itself."""
    path = os.fsdecode(getattr(library, "_name", None) or "")
    is_pythons = type(library).__name__ == "PyDLL"
    is_known = is_pythons or str(name) in _HARMLESS_FUNCTIONS.split()
    if _is_c_library(path) and not is_known and not _imports and _unknown_caller():
        unseen(f"the native function {name}", str(name))


def _find_new() -> None:
    code = pages.code_by_file() if _new else {}
    while _new:
        name, file = _new.pop()
        # The system finds a bare name in folders of its own, and follows it to a longer one.
        is_bare, stem = os.sep not in file, file.partition(".so")[0]
        paths = (
            [it for it in code if os.path.basename(it).startswith(stem)]
            if is_bare
            else [os.path.realpath(file)]
        )
        ranges = [it for path in paths for it in code.get(path, ())]
        if ranges and name not in _used:
            _watched.setdefault(name, []).extend(ranges)


def _note_use() -> None:
    if _imports:
        return
    try:
        _find_new()
        _used.update([name for name, ranges in _watched.items() if pages.has_run(ranges)])
    except OSError:
        _give_up()
    for name in _used:
        _watched.pop(name, None)


def _forget_use() -> None:
    try:
        _find_new()
        for ranges in _watched.values():
            pages.unmap(ranges)
    except OSError:
        _give_up()


def _give_up() -> None:
    """Where the system does not show the pages, whatever is loaded counts as used."""
    _used.update(_watched, (it.name for it in _new))
    _watched.clear()
    _new.clear()


@inside
def _report(*_: object) -> None:
    _note_use()
    new = _used - _reported
    _reported.update(new)
    for name in sorted(new - {_CFFI} | (_users_of_cffi() if _CFFI in new else set())):
        unseen(f"the native code of {name}", name)


def _report_for_good() -> None:
    _report()
    _watched.clear()


def _report_from_a_worker(*_: object, **__: object) -> None:
    """A worker may be killed as soon as it has handed on a result, so it reports before it does."""
    if not process.is_root and (_watched or _new or _used != _reported):
        _report()


def _users_of_cffi() -> set[str]:
    """cffi only calls other libraries, so its use counts against the packages that hold one."""
    found = {"cffi"} if "cffi.api" in sys.modules else set()
    for name, module in list(sys.modules.items()):
        names = dict(vars(module)) if type(module) is type(sys) else {}
        holds_one = any(type(it).__module__ == _CFFI for it in names.values())
        file = names.get("__file__")
        if holds_one and name != _CFFI and isinstance(file, str) and not _is_harmless(file):
            found.add(name.split(".")[0])
    return found
