"""`seedprobe.trace`: which generator each draw of a block came from."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ._attached import attachment
from ._program import Error, Program
from ._result import Site, site_from


@dataclass(frozen=True)
class Draws:
    """What one line drew from one generator, between two seedings of it."""

    generator: str
    call: str
    site: Site | None
    count: int
    values: int
    #: The seed and the line that gave it, if that happened within the block.
    seed: int | None
    seeded_at: Site | None


class Trace:
    """The draws of a block, once that has ended. It prints as the report of `seedprobe trace`."""

    def __init__(self, run_dir: str | os.PathLike[str] | None = None) -> None:
        self._options = [] if run_dir is None else [f"--run-dir={run_dir}"]
        self._json: dict[str, Any] | None = None
        self._text = "a trace whose block has not ended"

    @property
    def json(self) -> dict[str, Any]:
        """All that `seedprobe trace --json` gives."""
        if self._json is None:
            raise Error("a trace has its draws only after its `with` block has ended")
        return self._json

    @property
    def draws(self) -> list[Draws]:
        """By generator, and then by line. A library's draws for its own set-up are left out."""
        return [
            Draws(
                stream["generator"],
                call["api"],
                site_from(call["site"]),
                call["draws"],
                call["values"],
                stream["seed"],
                site_from(stream["site"]),
            )
            for stream in self.json["streams"]
            for call in stream["calls"]
            if call["role"] != "setup"
        ]

    @property
    def complete(self) -> bool:
        """False if something may have drawn out of sight."""
        return bool(self.json["complete"])

    def __repr__(self) -> str:
        return self._text.rstrip()

    def __enter__(self) -> Trace:
        with contextlib.ExitStack() as stack:
            self._start(stack, sys._getframe(1).f_back)
            self._ending = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.close()

    def _start(self, stack: contextlib.ExitStack, boundary: FrameType | None) -> None:
        def read_report() -> None:
            self._text = program.answer()
            with open(os.path.join(run_dir, "report.json"), "rb") as report:
                self._json = json.load(report)

        run_dir = ""
        process = stack.enter_context(attachment())
        program = stack.enter_context(Program(["trace", "--attached=", *self._options]))
        stack.callback(read_report)
        run_dir = stack.enter_context(process.watching(program.socket.detach(), boundary))


def trace(*, run_dir: str | os.PathLike[str] | None = None) -> Trace:
    """Lists the draws that a `with` block makes. It changes none of them."""
    return Trace(run_dir)
