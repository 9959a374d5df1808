"""`seedprobe.diff`: which frames differ, and by how much."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

from ._program import Error, Program


class Diff:
    """How two sets of frames differ. It prints as the report of `seedprobe diff`."""

    def __init__(self, json: dict[str, Any], text: str) -> None:
        #: All that `seedprobe diff --json` gives.
        self.json = json
        self.same: bool = json["same"]
        self._text = text

    def __bool__(self) -> bool:
        raise TypeError(
            "a diff could be true for equal frames or for unequal ones; ask for `.same`"
        )

    def __repr__(self) -> str:
        return self._text.rstrip()


def diff(a: object, b: object, *, tolerance: float | None = None) -> Diff:
    """Compares tensors, arrays or pictures, lists of them, or the paths of files that hold some.

    `tolerance` accepts values that differ by at most so much, in the frames' own units.
    """
    with tempfile.TemporaryDirectory() as folder:
        options = [] if tolerance is None else [f"--tolerance={tolerance}"]
        words = [*options, "--", _saved(a, folder, "a"), _saved(b, folder, "b")]
        with Program(["diff", "--json", *words]) as data, Program(["diff", *words]) as text:
            answers = [it.answer().replace(folder + os.sep, "") for it in (data, text)]
        return Diff(json.loads(answers[0]), answers[1])


def _saved(frames: object, folder: str, name: str) -> str:
    from seedprobe_agent.protocol import RefusalError
    from seedprobe_agent.tensor_files import save

    if isinstance(frames, (str, os.PathLike)):
        return str(os.fspath(frames))
    try:
        save(frames, path := os.path.join(folder, f"{name}.safetensors"), f"`{name}` is")
    except RefusalError as refusal:
        raise Error(str(refusal)) from None
    return path
