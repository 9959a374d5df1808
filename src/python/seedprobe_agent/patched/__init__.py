"""Has Python run patched copies of some source files in the place of the real ones.

The code keeps the real file's name. No file is changed, and no bytecode is read or written for one.
"""

from __future__ import annotations

import contextlib
import functools
import io
import linecache
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import decode_source
from types import CodeType
from typing import Any

from ..hooks import Function, unrecorded
from ..session import Watcher
from .live_functions import CannotReplaceError, keeping_modes, replacing_functions


class PatchedSources(Watcher):
    def start(self) -> None:
        session = self.session
        # By the resolved path of each real file, its patched text.
        self._sources = {path: _read(copy) for path, copy in self.plan.patched_sources.items()}
        session.patch(SourceFileLoader, "get_code", _get_code, everywhere=False)
        # `runpy` opens a script with this, for a spawned worker or a launcher.
        session.patch(io, "open_code", _open_code, everywhere=False)
        # Findings quote from here, and TorchScript compiles from here.
        session.patch(linecache, "updatecache", _update_cache, everywhere=False)
        self._forget_lines()
        session.undo.callback(self._forget_lines)
        if session.is_attached:
            self._replace_loaded_code()
        else:
            _watch_for_script()

    @unrecorded
    def source_of(self, path: object) -> bytes | None:
        return self._sources.get(os.path.realpath(path)) if isinstance(path, str) else None

    def _forget_lines(self) -> None:
        names = {os.path.basename(path) for path in self._sources}
        for path in [path for path in linecache.cache if os.path.basename(path) in names]:
            del linecache.cache[path]

    def _replace_loaded_code(self) -> None:
        undo = self.session.undo
        with contextlib.ExitStack() as stack:
            try:
                for path, source in self._sources.items():
                    stack.enter_context(replacing_functions(path, _read(path), source))
            except CannotReplaceError as error:
                self.events.emit("refused", message=str(error))
            undo.push(stack.pop_all())
        undo.enter_context(keeping_modes())


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _patched(path: object) -> bytes | None:
    watcher = PatchedSources.active()
    return watcher.source_of(path) if watcher else None


def _get_code(loader: Any, name: str, real: Function = SourceFileLoader.get_code) -> Any:
    source = _patched(loader.path)
    return real(loader, name) if source is None else loader.source_to_code(source, loader.path)


def _open_code(path: str, real: Function = io.open_code) -> Any:
    source = _patched(path)
    return real(path) if source is None else io.BytesIO(source)


def _update_cache(path: str, variables: Any = None, real: Function = linecache.updatecache) -> Any:
    source = _patched(path)
    if source is None:
        return real(path, variables)
    lines = io.StringIO(decode_source(source)).readlines()
    # An entry with no time is never compared with its file.
    linecache.cache[path] = (len(source), None, lines, path)
    return lines


@functools.cache
def _watch_for_script() -> None:
    """Python reads its main script in native code. So a patched one is run from the audit event
    that comes just before, and the process ends there."""

    def run_instead(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "cpython.run_file" and (source := _patched(arguments[0])) is not None:
            _run_as_main(compile(source, arguments[0], "exec", dont_inherit=True))
            sys.exit()

    # Without this, no tracing function would run while the script does.
    run_instead.__cantrace__ = True  # type: ignore[attr-defined]
    sys.addaudithook(run_instead)


def _run_as_main(code: CodeType) -> None:
    variables, path = vars(sys.modules["__main__"]), code.co_filename
    variables.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    exec(code, variables)
