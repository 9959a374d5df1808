"""Call chains: the lines of the program that led to a draw or a seeding."""

from __future__ import annotations

import itertools
import linecache
import os
import re
import sys
from types import BuiltinFunctionType, FrameType, ModuleType
from typing import NamedTuple

from . import forwarding
from .installed import is_library, is_standard
from .protocol import digest, emit


class Site(NamedTuple):
    file: str
    line: int
    # In bytes, from 1.
    column: int | None
    function: str
    text: str | None
    library: bool
    has_generator: bool = False
    # Whether it only passes on the `generator=None` that its function was given.
    forwards_none: bool = False


# The lines of an exported program, which has no frames of its own. Innermost first.
recorded: tuple[Site, ...] = ()

_OWN = os.path.dirname(__file__) + os.sep
# Code that torch generates has no module of its own.
_GENERATED = re.compile(r"<frozen|<eval_with_key|.*-packages/torch/")

_known: dict[object, str] = {}
roles: dict[str, str] = {}


def callers() -> list[FrameType]:
    """Innermost first, without the agent's own."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not frame.f_code.co_filename.startswith(_OWN):
            frames.append(frame)
        frame = frame.f_back
    return frames


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_machinery(frame: FrameType) -> bool:
    """Whether it is of torch, numpy or the standard library, which are never to blame."""
    file = frame.f_code.co_filename
    package = module_of(frame).partition(".")[0]
    return is_standard(file) or package in ("torch", "numpy") or bool(_GENERATED.match(file))


def is_users(frame: FrameType) -> bool:
    return not is_machinery(frame) and not is_library(frame.f_code.co_filename)


def current(frames: list[FrameType], api: str | None = None, role: str | None = None) -> str:
    """The id of a chain, which is the same in every trial. It is reported when it is first seen.

    `role` is given where the values are known to be weights, or to be a library's own business.
    """
    key = (
        api,
        role,
        recorded,
        *[(it.f_code.co_filename, it.f_lineno, it.f_lasti) for it in frames],
    )
    if key not in _known:
        own = [frame for frame in frames if not is_machinery(frame)]
        helpers = forwarding.count_helpers(own) if own and own[0] is frames[0] else 0
        sites = [*recorded, *(site_of(frame, at < helpers) for at, frame in enumerate(own))]
        api, usual = api or _api(frames, sites), _role(frames)
        role = usual if usual == "setup" else role or usual
        _known[key] = digest([site[:3] for site in sites], api, role)
        roles[_known[key]] = role
        emit("chain", id=_known[key], api=api, role=role, sites=[site._asdict() for site in sites])
    return _known[key]


def site_at(file: str, line: int, function: str, column: int | None = None) -> Site:
    file = file if file.startswith("<") else os.path.abspath(file)
    text = linecache.getline(file, line).rstrip("\n") or None
    return Site(file, line, column, function, text, is_library(file))


def site_of(frame: FrameType, forwards_none: bool = False) -> Site:
    code, column = frame.f_code, None
    if hasattr(code, "co_positions"):
        place = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None), None)
        if place and place[0] == frame.f_lineno and place[2] is not None:
            column = place[2] + 1
    site = site_at(code.co_filename, frame.f_lineno or 0, code.co_name, column)
    takes_one = "generator" in code.co_varnames + code.co_cellvars
    has_generator = takes_one and frame.f_locals.get("generator") is not None
    return site._replace(has_generator=has_generator, forwards_none=forwards_none)


def _api(frames: list[FrameType], sites: list[Site]) -> str | None:
    """The torch function that drew, where the dispatcher knows only the op that it ended in."""
    if frames and module_of(frames[0]).startswith("torch."):
        function = frames[0].f_code.co_name
        if function.startswith("_"):
            return None
        return module_of(frames[0]).rpartition(".")[2] if function == "forward" else function
    if not sites or not sites[0].text or not sites[0].column:
        return None
    call = re.match(rb"(\w+)(?:\.\w+)*\(", sites[0].text.encode()[sites[0].column - 1 :])
    if not call:
        return None
    # A function or a module of torch's may have been imported under any name.
    head = frames[0].f_globals.get(call[1].decode()) if frames else None
    home = head.__module__ if isinstance(head, BuiltinFunctionType) else None
    home = head.__name__ if isinstance(head, ModuleType) else home
    is_torchs = call[1] in (b"torch", b"F") or (home or "").partition(".")[0] == "torch"
    name = head.__name__ if isinstance(head, BuiltinFunctionType) else call[0][:-1].decode()
    return name.rpartition(".")[2] if is_torchs else None


def is_setup(frames: list[FrameType]) -> bool:
    """Whether an installed library is being imported, or a compiler is at work."""
    below_user = itertools.takewhile(lambda frame: not is_users(frame), frames)
    modules = (module_of(it) for it in below_user if it.f_code.co_name == "<module>")
    is_import = any(module not in ("__main__", "__mp_main__") for module in modules)
    return is_import or is_compiling(frames)


def is_compiling(frames: list[FrameType]) -> bool:
    """Compilers draw for reasons of their own, and put back the state that they found."""
    context = getattr(sys.modules.get("torch._guards"), "TracingContext", None)
    is_tracing = getattr(context, "try_get", bool)()
    return bool(is_tracing) or any(module_of(it) == "torch._dynamo.convert_frame" for it in frames)


def _role(frames: list[FrameType]) -> str:
    # A DataLoader always draws a seed for its workers. If they use it, their draws are noise.
    is_loader = bool(frames) and module_of(frames[0]) == "torch.utils.data.dataloader"
    return "setup" if is_loader or is_setup(frames) else "noise"
