"""Finds the helpers in a call chain: functions that draw with whatever generator they are given.

A helper that was given none is not at fault, so a finding points at the line that called it.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from types import FrameType


def count_helpers(frames: list[FrameType]) -> int:
    """How many of the innermost frames pass on, as the generator, a parameter that is None."""
    keyword: str | None = "generator"
    place = None
    for count, frame in enumerate(frames):
        code, values = frame.f_code, frame.f_locals
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        unset = [name for name in names if values.get(name, 0) is None]
        rest = len(names) + bool(code.co_flags & inspect.CO_VARARGS)
        own_keywords = code.co_varnames[rest] if code.co_flags & inspect.CO_VARKEYWORDS else None
        if not unset and not (own_keywords and count):
            return count
        given = (it for call in _calls_at(frame) for it in _arguments(call, keyword, place))
        for name, is_unpacked in given:
            if not is_unpacked and name in unset:
                # A method's caller does not write its first argument.
                is_method = bool(names) and hasattr(type(values.get(names[0])), code.co_name)
                keyword, place = name, names.index(name) - is_method
                break
            if is_unpacked and name == own_keywords and count:
                break
            passed = values.get(name) if is_unpacked else None
            if isinstance(passed, dict) and passed.get(keyword, 0) is None and keyword in unset:
                place = None
                break
        else:
            return count
    return len(frames)


def _arguments(call: ast.Call, keyword: str | None, place: int | None) -> list[tuple[str, bool]]:
    """The variables that may be a call's generator, and whether each is unpacked with `**`."""
    given = [(it.value, it.arg is None) for it in call.keywords if it.arg in (keyword, None)]
    given += (
        [(call.args[place], False)] if place is not None and 0 <= place < len(call.args) else []
    )
    return [(value.id, is_unpacked) for value, is_unpacked in given if isinstance(value, ast.Name)]


def _calls_at(frame: FrameType) -> list[ast.Call]:
    line = frame.f_lineno
    calls = _calls_in(frame.f_code.co_filename)
    return [it for it in calls if it.lineno <= line <= (it.end_lineno or it.lineno)]


@functools.cache
def _calls_in(file: str) -> list[ast.Call]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
