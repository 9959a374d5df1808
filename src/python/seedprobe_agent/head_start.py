"""Lets a script's process import its libraries before its turn to render.

Before Python runs the script, the agent runs those of its leading imports that are of standard or
trusted libraries, and waits. No line of the user's own code runs before that wait.

What those imports made is never collected as garbage. For torch and diffusers, that saves a fifth
of the imports' time, and two seconds at the exit.
"""

import ast
import contextlib
import fcntl
import functools
import gc
import importlib
import os
import sys
import time
from importlib.util import find_spec
from typing import Any

from . import finalisers, installed
from .hooks import unrecorded
from .protocol import exit_now
from .session import Watcher

# The libraries that are trusted, with all that they import, to take no seed from the clock and to
# touch no file of the renderer's while they load.
_LIBRARIES = """
    PIL accelerate cv2 diffusers einops huggingface_hub imageio librosa matplotlib numpy omegaconf
    onnxruntime pandas peft safetensors scipy skimage sklearn timm torch torchaudio torchsde
    torchvision tqdm transformers xformers yaml
"""
# The audit events of a fork, and of each way to start Python other than on a script.
_WAIT_AT = "os.fork cpython.run_command cpython.run_module cpython.run_stdin"


class HeadStart(Watcher):
    """Holds a process that has made its first imports until its trial may begin."""

    def start(self) -> None:
        session, is_first = self.session, self.process.is_root
        # seedprobe keeps this file locked until the trial may begin. Each side appends words to it.
        self._turn = self.plan.file("turn")
        if not is_first or os.getppid() != self.plan.probe_pid or not os.path.exists(self._turn):
            return
        self._has_waited = False
        # The import of the script's that is being run, once there is one.
        self._import: Any = None
        self._append("loaded")
        gc.disable()
        # Unlike other actions, this one is recorded: it does the script's work.
        session.audit_actions["cpython.run_file"] = [self._import_and_wait]
        session.on_audit(_WAIT_AT, self._wait)
        # A library may import a file of the user's, and so may `site`.
        session.on_audit("exec", lambda it: self._runs(it is not self._import and it.co_filename))
        session.on_audit("import", lambda _, file, *__: self._runs(file))
        # A library that starts CUDA would take memory from the render whose turn it is.
        session.after_import("torch", lambda it: self._has_waited or it.cuda._lazy_call(self._wait))

    def _import_and_wait(self, script: str) -> None:
        """Runs the script's leading imports as its own lines, so that their chains are the same."""
        names = {"__name__": "__main__", "__file__": script}
        try:
            for statement in _statements(script):
                if self._has_waited or not _is_trusted_import(statement):
                    break
                self._import = compile(ast.Module([statement], []), script, "exec")
                exec(self._import, names)
        except Exception as error:
            # The script would end here too. To import again would run a library's code twice.
            self._wait()
            from_script = error.__traceback__ and error.__traceback__.tb_next
            sys.excepthook(type(error), error.with_traceback(from_script), from_script)
            sys.exit(1)
        finally:
            self._wait()

    def _runs(self, file: Any) -> None:
        """Waits before a file runs, unless it is standard or a trusted library has imported it."""
        if self._has_waited or not file or file.startswith(("<", *installed.AGENT_FILES)):
            return
        if not installed.is_standard(file) and not (self._import and installed.is_library(file)):
            self._wait()

    @unrecorded
    def _wait(self, *_: object) -> None:
        if self._has_waited:
            return
        self.session.at_finish.append(functools.partial(_thaw_if_needed, finalisers.open_files()))
        gc.freeze()
        gc.enable()
        since = time.perf_counter()
        with open(self._turn) as turn:
            self._append("waiting")
            fcntl.flock(turn, fcntl.LOCK_SH)
            if "go" not in turn.read().split():
                exit_now(1)
        # The wait is no part of the render's time.
        self.process.started += time.perf_counter() - since
        self.process.note_loading()
        # An earlier render may have made a folder that was missing when imports looked for it.
        importlib.invalidate_caches()
        self._has_waited = True

    def _append(self, word: str) -> None:
        with open(self._turn, "a") as turn:
            turn.write(f"{word}\n")


@unrecorded
def _statements(script: str) -> list[ast.stmt]:
    """A script's statements, without its docstring. A pipe has none: it can be read only once."""
    if os.path.isfile(script):
        with contextlib.suppress(Exception), open(script, "rb") as source:
            module = ast.parse(source.read(), script)
            return module.body[ast.get_docstring(module) is not None :]
    return []


def _is_trusted_import(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        return not statement.level and _is_trusted(statement.module or "")
    return isinstance(statement, ast.Import) and all(_is_trusted(it.name) for it in statement.names)


def _is_trusted(module: str) -> bool:
    """Whether a name leads to a standard or trusted library, and not to a file that shadows it."""
    top = module.partition(".")[0]
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    origin = (spec and spec.origin) or ""
    is_standard = origin in ("built-in", "frozen") or installed.is_standard(origin)
    return is_standard or (top in _LIBRARIES.split() and installed.is_library(origin))


def _thaw_if_needed(earlier: set[str]) -> None:
    """Has the frozen objects collected after all, if output may depend on it: what they refer to is
    never finalised otherwise."""
    if finalisers.are_owed(earlier):
        gc.unfreeze()
