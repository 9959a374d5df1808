"""Notices where the program reads the clock, which always gives it the true time.

A seed that is made from the date is the same in every repeat. So each seeding that follows a
reading is reported, with whether anything else explains its value.
"""

from __future__ import annotations

import contextlib
import functools
import json
import linecache
import os
import re
import sys
import time
from types import FrameType
from typing import Any

from . import chains, flows, installed
from .hooks import NativeStandIn, this_thread, uncompiled, unrecorded
from .seed_values import UNEXPLAINED, SeedValues
from .session import Watcher

# The functions of `time` that read the clock, unless they are given a time. `strftime` does too.
_READERS = ("time", "time_ns", "asctime", "ctime", "gmtime", "localtime")
_READERS_OF_DATETIME = (("date", "today"), ("datetime", "now"), ("datetime", "utcnow"))
# The modules that read the clock only to hand the time to their caller.
_CALENDARS = ("arrow.", "email.utils.", "pendulum.")
# The readings that no hook sees: the program `date`, and numpy's own.
_DATE_PROGRAM = re.compile(r"(^|[/\s(`])date($|\s)")
_NUMPYS_READING = re.compile(r"""datetime64\(["'](today|now)""")
# The file in which a trial's processes tell each other of their latest reading.
_LATEST_READING = ("processes", "clock.json")


class ClockReadings(Watcher):
    LASTING = ("_own", "_by_library")

    def start(self) -> None:
        # The user's lines that have read the clock, and the first in each file of a library's.
        self._own: dict[flows.Line, chains.Site] = {}
        self._by_library: dict[str, chains.Site] = {}
        # The files whose further readings tell nothing, and the user's lines that are reported.
        self._known: set[object] = set()
        self._values = SeedValues(self.session)
        self.recorder.was_seeded = self._report_seeding
        for name in _READERS:
            self.session.patch(time, name, NativeStandIn.of(time, name, _after_reader))
        self.session.patch(time, "strftime", NativeStandIn.of(time, "strftime", _after_strftime))
        self.session.after_import("datetime", self._patch_datetime)
        self.session.on_audit("subprocess.Popen", self._starts_program)

    def _starts_program(self, _: object, words: Any, *__: object) -> None:
        words = [words] if isinstance(words, (str, bytes, os.PathLike)) else words
        if any(_DATE_PROGRAM.search(os.fsdecode(word)) for word in words):
            for frame in list(filter(chains.is_users, chains.callers()))[:1]:
                self.note(frame)

    def _patch_datetime(self, module: Any) -> None:
        def patch(kind: type, name: str) -> None:
            real = vars(kind)[name]

            @uncompiled
            def stand_in(cls: type, /, *args: Any, **kwargs: Any) -> Any:
                _note_reading(sys._getframe().f_back)
                return real.__get__(None, cls)(*args, **kwargs)

            stand_in.__name__ = name
            self.session.patch(kind, name, classmethod(stand_in))

        for kind, name in _READERS_OF_DATETIME:
            patch(getattr(module, kind), name)

    @uncompiled
    def note(self, frame: FrameType) -> None:
        file = frame.f_code.co_filename
        if file not in self._known and (file, frame.f_lineno) not in self._known:
            self._note_new(frame)

    @unrecorded
    def _note_new(self, frame: FrameType) -> None:
        file = frame.f_code.co_filename
        if f"{chains.module_of(frame)}.".startswith(_CALENDARS) and frame.f_back:
            self.note(frame.f_back)
        elif file.startswith(installed.AGENT_FILES) or chains.is_machinery(frame):
            self._known.add(file)
        elif installed.is_comfyuis(file):
            # It times each node, and so has read the clock before any of them seeds.
            self._known.add(file)
        elif not chains.is_users(frame):
            self._known.add(file)
            site = chains.site_of(frame)
            self._by_library.setdefault(site.file, site)
        else:
            self._known.add((file, frame.f_lineno))
            site = self._own[file, frame.f_lineno] = chains.site_of(frame)
            self.events.emit("time", chain=self.chains.at(site, ()))
            self._tell_other_processes(site)

    def _tell_other_processes(self, reading: chains.Site) -> None:
        """A worker may be given a seed that was made from the date in its parent."""
        path = self.plan.file(*_LATEST_READING)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(f"{path}.{os.getpid()}", "w") as file:
                json.dump(reading._replace(text=None), file)
            os.replace(file.name, path)

    def _told_by_another_process(self) -> chains.Site | None:
        with contextlib.suppress(OSError), open(self.plan.file(*_LATEST_READING)) as file:
            site = chains.Site(*json.load(file))
            return chains.site_at(site.file, site.line, site.function, site.column)
        return None

    @unrecorded
    def _report_seeding(self, chain: str, seed: object) -> None:
        sites = self.chains.reported[chain]["sites"]
        is_plain = isinstance(seed, int) and seed in self.plan.seeds
        if seed is None or self.chains.roles[chain] == "setup":
            return
        own = list(self._own.values())
        # numpy's readings are known only from the source, so they count only if it leads here.
        behind = None if is_plain else _reading_behind(sites, own + _readings_of_numpy(sites))
        # A library's own reading counts only for a seeding that the same file takes part in.
        in_libraries = filter(None, (self._by_library.get(site["file"]) for site in sites))
        latest = own[-1] if own else self._told_by_another_process() or next(in_libraries, None)
        reading = behind or latest
        if reading is None:
            return self._values.accept(seed)
        parts = [UNEXPLAINED] if behind else self._values.parts_of(seed, sites)
        if parts:
            reading_id = self.chains.at(reading, ())
            self.events.emit_once("timed", chain=chain, reading=reading_id, parts=tuple(parts))


def _reading_behind(sites: list[dict[str, Any]], readings: list[chains.Site]) -> chains.Site | None:
    """The latest of `readings` that the source leads from to the user's line among `sites`."""
    line = next(((site["file"], site["line"]) for site in sites if not site["library"]), None)
    if line is None:
        return None
    files = frozenset({line[0], *(reading.file for reading in readings)})
    for reading in reversed(readings):
        if line in flows.lines_reached((reading.file, reading.line), files):
            return reading
    return None


def _readings_of_numpy(sites: list[dict[str, Any]]) -> list[chains.Site]:
    files = dict.fromkeys(site["file"] for site in sites if not site["library"])
    return [reading for file in files for reading in _readings_of_numpy_in(file)]


@functools.cache
def _readings_of_numpy_in(file: str) -> list[chains.Site]:
    lines = enumerate(linecache.getlines(file), 1)
    return [chains.site_at(file, at, "") for at, text in lines if _NUMPYS_READING.search(text)]


@uncompiled
def _note_reading(caller: FrameType | None) -> None:
    readings = ClockReadings.active()
    if readings and caller and not this_thread.is_in_agent:
        readings.note(caller)


@uncompiled
def _after_reader(
    caller: FrameType | None, _: object, args: tuple[object, ...], __: object
) -> None:
    if not args or args[0] is None:
        _note_reading(caller)


@uncompiled
def _after_strftime(
    caller: FrameType | None, _: object, args: tuple[object, ...], __: object
) -> None:
    if len(args) == 1:
        _note_reading(caller)
