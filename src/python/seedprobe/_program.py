"""Runs the `seedprobe` program beside this process."""

from __future__ import annotations

import functools
import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence

# The exit codes of a command that has an answer: passed, failed and inconclusive.
_ANSWERS = (0, 1, 4)
_RENDERER_FAILED = 3


class Error(Exception):
    """seedprobe cannot give an answer. The message names the cause."""


class Program:
    """One command of the program. As a context, it is ended when the block is left."""

    def __init__(self, words: Sequence[str], variables: Mapping[str, str] | None = None) -> None:
        # Unlike a pipe, a file never fills while this process is busy rendering.
        self._outputs = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.socket, theirs = socket.socketpair()
        # The result is for this process to show, and not for a terminal or a CI runner.
        inherited = {key: it for key, it in os.environ.items() if key != "GITHUB_ACTIONS"}
        try:
            # In a session of its own, it does not get the Ctrl-C that is meant for the renderer.
            self._process = subprocess.Popen(
                [_executable(), *words],
                stdin=theirs.fileno(),
                stdout=self._outputs[0],
                stderr=self._outputs[1],
                env={**inherited, **(variables or {}), "NO_COLOR": "1"},
                start_new_session=True,
            )
        except OSError as error:
            self._close()
            raise Error(f"cannot start the seedprobe program: {error}") from None
        finally:
            theirs.close()

    def __enter__(self) -> Program:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._close()

    def answer(self, renderers_error: BaseException | None = None) -> str:
        """Waits for what the command prints, or raises the renderer's error if it ended on that."""
        code = self._process.wait()
        for output in self._outputs:
            output.seek(0)
        printed, complaint = (it.read().decode(errors="replace") for it in self._outputs)
        if code in _ANSWERS:
            return printed
        if code == _RENDERER_FAILED and renderers_error:
            raise renderers_error
        if code < 0:
            raise Error(f"the seedprobe program was lost: it was killed by signal {-code}")
        raise Error(complaint[max(complaint.find("error: "), 0) :].removeprefix("error: ").strip())

    def _close(self) -> None:
        self.socket.close()
        for output in self._outputs:
            output.close()


def _executable() -> str:
    found = os.environ.get("SEEDPROBE_PROGRAM") or _installed() or shutil.which("seedprobe")
    if not found:
        raise Error("the seedprobe program is missing; install seedprobe's wheel again")
    return found


@functools.cache
def _installed() -> str | None:
    """The program from this package's own wheel, whose folder need not be on PATH."""
    from importlib import metadata

    beside = os.path.dirname(os.path.dirname(__file__))
    wheels = metadata.distributions(name="seedprobe", path=[beside])
    files = (it for wheel in wheels for it in wheel.files or () if it.name == "seedprobe")
    return next(filter(os.path.isfile, (str(it.locate()) for it in files)), None)
