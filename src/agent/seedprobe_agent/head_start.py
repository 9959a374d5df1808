"""Lets a process import its libraries before its turn, and stops it before it does anything else.

The program runs as it always does, but for one pause. That comes before the first statement which
could read a clock, a file or a generator, or change anything outside the process. Whatever is not
understood brings the pause forward, which costs time and never a verdict.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import fcntl
import importlib
import os
import sys
import threading
from collections.abc import Iterator
from types import CodeType
from typing import Any

from . import garbage, installed, process
from .hooks import after_import, inside, on_audit
from .protocol import FOLDER, PLAN

# These are trusted, with all that they import, to take no seed from the clock and to touch no file
# of the renderer's while they load. Any other module is read as the program's own code is.
_LIBRARIES = """
    PIL accelerate cv2 diffusers einops huggingface_hub imageio librosa matplotlib numpy omegaconf
    onnxruntime pandas peft safetensors scipy skimage sklearn timm torch torchaudio torchsde
    torchvision tqdm transformers xformers yaml
"""
# With these a script sets up its paths, its variables and its warnings.
_PLAIN_CALLS = """
    Path abspath append dirname filterwarnings getLogger getcwd getenv insert join setdefault
    simplefilter str
"""
_PLAIN_NODES = (
    *(ast.Assign, ast.Expr, ast.keyword, ast.Attribute, ast.Subscript, ast.BinOp),
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.expr_context, ast.operator),
)

_AGENT = os.path.dirname(os.path.dirname(__file__)) + os.sep
# seedprobe keeps this file locked until the process's turn. Each side appends words to it.
_TURN = os.path.join(FOLDER, "turn")

_import = builtins.__import__
_is_early = False
_is_in_library = False
_depth = 0
# For each file that is running, how many more imports it makes before it does anything else.
_imports_left: dict[str, int] = {}
_stamps: dict[str, object] = {}


def install() -> None:
    global _is_early
    if not process.is_root or os.getppid() != PLAN["probe_pid"] or not os.path.exists(_TURN):
        return
    _is_early = True
    _say("loaded")
    garbage.postpone()
    builtins.__import__ = _watch_import
    on_audit("exec", _runs_code)
    on_audit("cpython.run_file", _runs_file)
    on_audit("import", _loads)
    for event in ("cpython.run_command", "cpython.run_stdin", "os.fork"):
        on_audit(event, lambda *_: wait())
    after_import("torch", _wait_before_cuda)


def _wait_before_cuda(torch: Any) -> None:
    """A library that starts CUDA would take memory from the render whose turn it is."""
    if _is_early:
        torch.cuda._lazy_call(wait)


def wait() -> None:
    """Returns when it is this process's turn, which it may be already."""
    if _is_early:
        _wait()


@inside
def _wait() -> None:
    global _is_early
    # Another thread may have waited while this one was kept out.
    if not _is_early:
        return
    garbage.set_aside()
    with open(_TURN) as turn, process.paused():
        _say("waiting")
        fcntl.flock(turn, fcntl.LOCK_SH)
        if "go" not in turn.read().split():
            process.abandon()
    if any(_stamp(file) != stamp for file, stamp in _stamps.items()):
        process.abandon()
    # An earlier render may have made a folder that was missing when imports looked for it.
    importlib.invalidate_caches()
    _is_early = False
    if builtins.__import__ is _watch_import:
        builtins.__import__ = _import


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """The standard library is trusted where it is imported, and not where it is the program."""
    global _depth
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1


def _watch_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    global _is_in_library
    if not _is_early or threading.current_thread() is not threading.main_thread():
        return _import(name, globals, locals, fromlist, level)
    is_trusted = level == 0 and name.partition(".")[0] in _LIBRARIES.split()
    if is_trusted:
        builtins.__import__, _is_in_library = _import, True
    try:
        with importing():
            module = _import(name, globals, locals, fromlist, level)
    finally:
        if is_trusted:
            _is_in_library = False
            if builtins.__import__ is not _import:
                wait()
            elif _is_early:
                builtins.__import__ = _watch_import
    # Python itself imports `runpy`, from no frame.
    caller = sys._getframe().f_back
    importer = caller.f_code.co_filename if caller else ""
    if importer in _imports_left:
        _imports_left[importer] -= 1
        if _imports_left[importer] <= 0:
            wait()
    return module


def _is_trusted(file: str) -> bool:
    is_standard = file.startswith("<") or installed.is_standard(file)
    return (
        file.startswith(_AGENT)
        or (_is_in_library and installed.is_library(file))
        or (_depth > 0 and is_standard)
    )


def _loads(name: str, native_file: str | None, *_: object) -> None:
    if _is_early and native_file and not _is_trusted(native_file):
        wait()


def _runs_code(code: CodeType) -> None:
    if _is_early and not _is_trusted(code.co_filename):
        _runs_file(code.co_filename)


def _runs_file(file: str) -> None:
    if not _is_early:
        return
    try:
        # The imports of a file that a library runs are not counted.
        count = 0 if _is_in_library else _leading_imports(file)
    except (OSError, SyntaxError, ValueError, RecursionError):
        count = 0
    if count == 0:
        wait()
    elif count is not None:
        _imports_left[os.path.abspath(file)] = _imports_left[file] = count


@inside
def _leading_imports(file: str) -> int | None:
    """How many come before the first statement that must wait. None if it has no such statement."""
    _stamps[os.path.abspath(file)] = _stamp(file)
    if not os.path.isfile(file):
        return 0
    with open(file, "rb") as source:
        statements = ast.parse(source.read()).body
    count = 0
    for statement in statements:
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            count += len(statement.names) if isinstance(statement, ast.Import) else 1
        elif not all(map(_is_plain, ast.walk(statement))):
            return count
    return None


def _is_plain(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, _PLAIN_NODES)
    name = getattr(node.func, "attr", getattr(node.func, "id", ""))
    if name in ("realpath", "resolve"):
        # A render may point any other link elsewhere.
        return any(getattr(part, "id", "") == "__file__" for part in ast.walk(node))
    return name in _PLAIN_CALLS.split()


def _stamp(file: str) -> object:
    """Tells a file from the same file written again, by a render that went before."""
    with contextlib.suppress(OSError):
        found = os.stat(file)
        return found.st_ino, found.st_size, found.st_ctime_ns
    return None


@inside
def _say(word: str) -> None:
    with open(_TURN, "a") as turn:
        turn.write(f"{word}\n")
