"""Stands in for a library's function only on the lines that call it by name, as `torch.empty(3)`.

Compilers, modes and pickle know such a function by its identity, and keep it in tables that outlive
a session. So it stays where it is, and whoever looks it up for anything but a call gets it.
"""

from __future__ import annotations

import importlib
import linecache
import re
import sys
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any

from .hooks import Function, this_thread, uncompiled

# Is given the frame that looks up a name, that name and its value. Returns what the frame gets.
Chooser = Callable[[FrameType, str, Any], Any]


class _ModuleFunction:
    """A descriptor for a name whose value stays among its module's variables."""

    def __init__(self, name: str, choose: Chooser) -> None:
        self._name, self._choose = name, choose

    @uncompiled
    def __get__(self, module: ModuleType | None, _: object = None) -> Any:
        if module is None:
            return self
        try:
            value = module.__dict__[self._name]
        except KeyError:
            raise AttributeError(self._name) from None
        caller = sys._getframe().f_back
        if caller is None or this_thread.is_in_agent:
            return value
        return self._choose(caller, self._name, value)

    def __set__(self, module: ModuleType, value: object) -> None:
        module.__dict__[self._name] = value

    def __delete__(self, module: ModuleType) -> None:
        if self._name not in module.__dict__:
            raise AttributeError(self._name)
        del module.__dict__[self._name]


class InheritedMethod:
    """A descriptor for a class to hold under the name of a method of its base's."""

    def __init__(self, real: Any, choose: Chooser) -> None:
        self._real, self._choose = real, choose

    @uncompiled
    def __get__(self, instance: object, kind: type | None = None) -> Any:
        method = self._real.__get__(instance, kind)
        caller = sys._getframe().f_back
        if caller is None or instance is None or this_thread.is_in_agent:
            return method
        return self._choose(caller, self._real.__name__, method)


def watch_lookups(module: ModuleType, names: Iterable[str], choose: Chooser) -> Function:
    """Has `choose` answer each lookup of these names. Returns the function that ends this."""
    original = type(module)
    members: dict[str, object] = {name: _ModuleFunction(name, choose) for name in names}
    # cloudpickle and dill know a module by its exact class.
    members["__reduce__"] = lambda it: (importlib.import_module, (it.__name__,))
    watched = type(original.__name__, (original,), members)
    module.__class__ = watched

    def stop() -> None:
        if type(module) is watched:
            module.__class__ = original

    return stop


def is_import(frame: FrameType) -> bool:
    """Whether the running line takes names from a module, to call them where no stand-in is."""
    return _line_of(frame).lstrip().startswith("from ")


def only_calls(frame: FrameType, name: str) -> bool:
    """Whether the running line calls an attribute of this name, and uses it in no other way."""
    uses = re.findall(rf"\.{name}\b(\(?)", _line_of(frame).partition("#")[0])
    return bool(uses) and all(uses)


def _line_of(frame: FrameType) -> str:
    try:
        return linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0)
    except (SyntaxError, ValueError):
        return ""
