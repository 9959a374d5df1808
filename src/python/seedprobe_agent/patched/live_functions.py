"""Gives the functions of a module that is already loaded their patched code, for one trial."""

from __future__ import annotations

import contextlib
import dis
import gc
import os
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

_ADVICE = "prove it in a new process, with `seedprobe check --call`"


class CannotReplaceError(Exception):
    """The patch needs more than other code for a function."""


@contextlib.contextmanager
def replacing_functions(path: str, original: bytes, patched: bytes) -> Iterator[None]:
    functions = [it for it in gc.get_objects() if type(it) is FunctionType and _is_from(it, path)]
    with contextlib.ExitStack() as undo:
        for file in {function.__code__.co_filename for function in functions}:
            old, new = (compile(it, file, "exec", dont_inherit=True) for it in (original, patched))
            if _own_steps(old) != _own_steps(new):
                raise CannotReplaceError(f"it changes lines of {file} that have run; {_ADVICE}")
            pairs = {_place_of(pair[0]): pair for pair in zip(_within(old), _within(new))}
            for function in (it for it in functions if it.__code__.co_filename == file):
                before, after = pairs.get(_place_of(function.__code__), (None, None))
                if before == function.__code__ and after and before != after:
                    _replace(function, after, undo)
        del functions
        yield


@contextlib.contextmanager
def keeping_modes() -> Iterator[None]:
    """Sets back the mode of each of torch's modules, which a patch's `.eval()` changes."""
    module_class = getattr(sys.modules.get("torch.nn"), "Module", ())
    modules = (it for it in gc.get_objects() if issubclass(type(it), module_class))
    training = [module for module in modules if getattr(module, "training", False)]
    try:
        yield
    finally:
        for module in training:
            module.training = True


def _is_from(function: FunctionType, path: str) -> bool:
    # To read `__code__` runs the audit hooks, and a process has a hundred thousand functions.
    file = function.__globals__.get("__file__")
    if not isinstance(file, str) or not file.endswith(os.path.basename(path)):
        return False
    return os.path.realpath(function.__code__.co_filename) == path


def _within(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _within(inner)


def _place_of(code: CodeType) -> object:
    return code.co_name, code.co_firstlineno, code.co_code


def _own_steps(module: CodeType) -> object:
    """The names that a module's top level uses, and how many calls it makes."""
    return module.co_names, sum("CALL" in step.opname for step in dis.get_instructions(module))


def _replace(function: Any, code: CodeType, undo: contextlib.ExitStack) -> None:
    old = function.__code__
    if code.co_freevars != old.co_freevars:
        raise CannotReplaceError(f"`{code.co_name}` would need another closure; {_ADVICE}")
    for name in ("__code__", "__defaults__", "__kwdefaults__"):
        undo.callback(setattr, function, name, getattr(function, name))
    function.__code__ = code
    # A patch adds parameters only after the others, and each has the default `None`.
    if added := code.co_argcount - old.co_argcount:
        function.__defaults__ = (*(function.__defaults__ or ()), *[None] * added)
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    if new := keywords[old.co_kwonlyargcount :]:
        function.__kwdefaults__ = (function.__kwdefaults__ or {}) | dict.fromkeys(new)
