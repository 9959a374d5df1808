"""The recorder's side of the protocol in docs/formats.md: a plan in, events out."""

from __future__ import annotations

import hashlib
import json
import os
from typing import Any

VERSION = 1
FOLDER = os.path.dirname(os.environ["SEEDPROBE_PLAN"])

with open(os.environ["SEEDPROBE_PLAN"], "rb") as _file:
    PLAN: dict[str, Any] = json.load(_file)

_EVENTS = os.path.join(FOLDER, "events.jsonl")
_said: set[object] = set()
_exit = os._exit
# How many events this process has written.
lines = 0


def emit(event: str, **fields: object) -> None:
    """One appending write, so that processes do not mix their lines and a killed one loses none.

    The file is opened each time: a program may close every descriptor, and reuse the number.
    """
    global lines
    # A name that is not UTF-8 holds lone surrogates, which JSON has no room for.
    line = (
        json.dumps({"event": event, **fields}, ensure_ascii=False).encode(errors="replace") + b"\n"
    )
    try:
        events = os.open(_EVENTS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            if os.write(events, line) != len(line):
                raise OSError("the disk is full")
        finally:
            os.close(events)
    except OSError as error:
        # A record with holes could give a false pass.
        os.write(2, f"seedprobe: cannot write {_EVENTS}: {error}\n".encode())
        _exit(1)
    lines += 1


def unseen(what: str, name: str | None = None) -> None:
    """Names something that may draw where the agent cannot see. `name` is what `--trust` takes."""
    emit_once("unseen", what=what, name=name)


def emit_once(event: str, **fields: object) -> None:
    key = (event, *fields.values())
    if key not in _said:
        _said.add(key)
        emit(event, **fields)


def digest(*parts: object) -> str:
    """A short name for the parts that is the same in every process."""
    return digest_bytes(ascii(parts).encode())


def digest_bytes(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


class RefusalError(Exception):
    """The input cannot be run. The message gives the cause and the next step."""
