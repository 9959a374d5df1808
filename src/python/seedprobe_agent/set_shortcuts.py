"""Notices a set that is made into a list, which from Python 3.13 on asks it for no iterator.

`sys.monitoring` tells of each instruction of the user's that can do so, but not of its operand. So
the sets within its reach are reported: a call's first argument, those that its line names, and one
that has just been made.
"""

from __future__ import annotations

import collections
import dis
import gc
import inspect
import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from . import chains, installed
from .hooks import Function, this_thread, uncompiled, unrecorded
from .local_variables import local_variable
from .session import Watcher

_MONITORING: Any = getattr(sys, "monitoring", None)
# The numbers of the tools that Python reserves for no debugger, profiler or optimiser.
_FREE_TOOLS = (4, 3)
_MAKERS_OF_LISTS = (list, sorted, list.extend)
# How often one instruction is looked at, so that a loop is not slowed for long.
_MOST_LOOKS = 100
# A set that is an operand is among this many of the newest containers.
_NEWEST = 3


class SetShortcuts(Watcher):
    def report_to(self, report: Function) -> None:
        """Has `report` called with a frame and each set that it may be making into a list."""
        self._report = report
        self._looks: collections.Counter[tuple[CodeType, int]] = collections.Counter()
        # By each function of the user's, the offsets at which it extends a list without a call.
        self._extensions: dict[CodeType, set[int]] = {}
        self._tool = next((tool for tool in _FREE_TOOLS if not _MONITORING.get_tool(tool)), None)
        if self._tool is None:
            return self.events.emit("untested", message="the order of a set that becomes a list")
        events = _MONITORING.events
        _MONITORING.use_tool_id(self._tool, "seedprobe")
        self.session.undo.callback(self.stop)
        _MONITORING.register_callback(self._tool, events.PY_START, self._on_start)
        _MONITORING.register_callback(self._tool, events.CALL, self._on_call)
        _MONITORING.register_callback(self._tool, events.INSTRUCTION, self._on_instruction)
        _MONITORING.set_events(self._tool, events.PY_START)
        _MONITORING.restart_events()

    def stop(self) -> None:
        if self._tool is not None:
            tool, self._tool = self._tool, None
            _MONITORING.set_events(tool, 0)
            for code in list(self._extensions):
                _MONITORING.set_local_events(tool, code, 0)
            _MONITORING.free_tool_id(tool)

    @uncompiled
    def _on_start(self, code: CodeType, _: int) -> object:
        file = code.co_filename
        if not file.startswith(installed.AGENT_FILES) and not installed.is_pythons(file):
            self._follow_if_users(sys._getframe(1))
        return _MONITORING.DISABLE

    @unrecorded
    def _follow_if_users(self, frame: FrameType) -> None:
        if self._tool is not None and chains.is_users(frame):
            self._extensions[frame.f_code] = {
                instruction.offset
                for instruction in dis.get_instructions(frame.f_code)
                if instruction.opname == "LIST_EXTEND" or instruction.argrepr == "+="
            }
            events = _MONITORING.events.CALL | _MONITORING.events.INSTRUCTION
            _MONITORING.set_local_events(self._tool, frame.f_code, events)

    @uncompiled
    def _on_call(self, code: CodeType, offset: int, function: object, first: object) -> object:
        if not any(function is maker for maker in _MAKERS_OF_LISTS):
            return _MONITORING.DISABLE
        operands = gc.get_objects(0)[-_NEWEST:] if function is list.extend else [first]
        return self._look(sys._getframe(1), offset, operands, function is list.extend)

    @uncompiled
    def _on_instruction(self, code: CodeType, offset: int) -> object:
        if offset not in self._extensions.get(code, ()):
            return _MONITORING.DISABLE
        return self._look(sys._getframe(1), offset, gc.get_objects(0)[-_NEWEST:], True)

    @uncompiled
    def _look(self, frame: FrameType, offset: int, values: list[object], by_name: bool) -> object:
        if not this_thread.is_in_agent:
            for value in [*values, *(_named_on_its_line(frame) if by_name else ())]:
                if type(value) is set or type(value) is frozenset:
                    self._report(frame, value)
        self._looks[frame.f_code, offset] += 1
        return _MONITORING.DISABLE if self._looks[frame.f_code, offset] >= _MOST_LOOKS else None


def _named_on_its_line(frame: FrameType) -> Iterator[object]:
    """The values of the variables on a frame's line, and of their attributes there."""
    line = unrecorded(linecache.getline)(frame.f_code.co_filename, frame.f_lineno)
    for dotted in re.findall(r"[^\W\d][\w.]*", line):
        name, *attributes = dotted.split(".")
        value = local_variable(frame, name, frame.f_globals.get(name))
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)
        yield value
