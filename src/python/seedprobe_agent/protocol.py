"""The recorder's side of the protocol in docs/contributing/protocol.md: a plan in, events out."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

VERSION = 1
PLAN_VARIABLE = "SEEDPROBE_PLAN"
# Is set where seedprobe cannot see the programs that a trial starts, so that the agent must.
UNTRACED_VARIABLE = "SEEDPROBE_UNTRACED"
# A draw of up to this many values may be a choice, so it can be sent to a point in its range.
MOST_VALUES_OF_A_CHOICE = 256
# Writing a line costs as much as the rest of a small draw. So once a record is long, routine lines
# are written many at a time.
_LINES_BEFORE_HOLDING = 10_000
_MOST_HELD_BACK = 250

# A copy is made in half the time of a new one.
_new_hasher = hashlib.blake2b(digest_size=8).copy
# A session replaces this method, to see the program's own hashes.
_add_to_hasher = hashlib.blake2b.update

# Ends the process at once. `os._exit` itself is patched to write a session's last events.
exit_now = os._exit


class Plan(NamedTuple):
    """What to do in one trial. docs/contributing/protocol.md has each field but the first."""

    # The plan's own file, which child processes read. The trial's other files go beside it.
    path: str
    entry: Any = None
    args: Mapping[str, str] = {}
    batch: Any = None
    device: str | None = None
    seeds: Sequence[int] = ()
    signed_seeds: bool = False
    inject_seed: bool = False
    fallback: str | None = None
    probe_pid: int = 0
    watch: bool = True
    describe: bool = False
    keeps_noise: bool = False
    loans: str | None = None
    entropy_salt: str = ""
    reorder_threads: bool = False
    watch_sets: bool = False
    watch_parameters: bool = False
    watch_state: bool = False
    watch_changes: bool = False
    stays: bool = False
    attached: str | None = None
    server: str | None = None
    requests: int = 0
    follows_lines: bool = False
    nodes: Sequence[dict[str, str]] = ()
    interventions: Sequence[dict[str, Any]] = ()
    unseeded: Any = None
    hash_seed: int | None = None
    memory: Any = None
    hidden_files: Sequence[str] = ()
    flags: Sequence[str] = ()
    flag_lines: Sequence[str] = ()
    noted_ops: Sequence[str] = ()
    locate: Any = None
    patched_sources: Mapping[str, str] = {}

    @classmethod
    def read(cls, path: str) -> Plan:
        with open(path, "rb") as file:
            fields = json.load(file)
        return cls(path, **{name: fields[name] for name in cls._fields[1:] if name in fields})

    def file(self, *names: str) -> str:
        """A path in the trial's folder."""
        return os.path.join(os.path.dirname(self.path), *names)


class EventLog:
    """This process's writer of a trial's `events.jsonl`."""

    def __init__(self, path: str, may_exit: bool = True, closes_with: int | None = None) -> None:
        """`closes_with` is seedprobe's process, where this one may outlive that."""
        self._path, self._may_exit, self._closes_with = path, may_exit, closes_with
        # Why the log could not be written, in a process that is not seedprobe's to end.
        self.failure: str | None = None
        self._written_once: set[object] = set()
        self.lines = 0
        # Values that the program keeps after the trial may still report to its log.
        self.is_closed = False
        # Lines that wait to be written together. None where each is written at once.
        self._held_back: list[str] | None = None

    def emit(self, event: str, **fields: object) -> None:
        """Appends a line in one write, so that processes mix none and a killed one loses none.

        The file is opened each time: a program may close every descriptor, and reuse the number.
        """
        self._append(json.dumps({"event": event, **fields}, ensure_ascii=False))

    def emit_routine(self, line: str) -> None:
        """Appends an event that is written out already, and that the next may as well go with."""
        held = self._held_back
        if held is None or self.lines < _LINES_BEFORE_HOLDING or len(held) >= _MOST_HELD_BACK:
            return self._append(line)
        held.append(line)
        self.lines += 1

    def hold_back(self, may: bool) -> None:
        """Lets routine lines wait, or not. Only the first process's may: if it is killed, its
        missing `end` shows that the record is not whole. A fork drops its parent's."""
        self._held_back = [] if may else None

    def is_open(self) -> bool:
        """Whether the trial is still being recorded."""
        if self._closes_with and not os.path.exists(f"/proc/{self._closes_with}"):
            self.is_closed = True
        return not self.is_closed

    def _append(self, text: str) -> None:
        if not self.is_open():
            return
        if self._held_back:
            text, self._held_back = "\n".join([*self._held_back, text]), []
        # A name that is not UTF-8 holds lone surrogates, which JSON has no room for.
        line = text.encode(errors="replace") + b"\n"
        try:
            events = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                if os.write(events, line) != len(line):
                    raise OSError("the disk is full")
            finally:
                os.close(events)
        except OSError as error:
            # A record with holes could give a false pass.
            self.failure, self.is_closed = f"cannot write {self._path}: {error}", True
            if self._may_exit:
                os.write(2, f"seedprobe: {self.failure}\n".encode(errors="replace"))
                exit_now(1)
        self.lines += 1

    def emit_once(self, event: str, **fields: object) -> None:
        key = (event, *fields.values())
        if key not in self._written_once:
            self._written_once.add(key)
            self.emit(event, **fields)

    def unseen(self, what: str, name: str | None = None) -> None:
        """Reports something that may draw where the agent cannot see. `--trust` takes `name`."""
        self.emit_once("unseen", what=what, name=name)


def digest(*parts: object) -> str:
    """A short name for the parts that is the same in every process."""
    return digest_bytes(ascii(parts).encode())


def digest_bytes(data: bytes) -> str:
    hasher = _new_hasher()
    _add_to_hasher(hasher, data)
    return hasher.hexdigest()


class RefusalError(Exception):
    """The input cannot be run. The message gives the cause and the next step."""
