"""Tells the files of installed packages and of the standard library from the user's own."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import NamedTuple

from .hooks import this_thread

_STANDARD = os.path.dirname(os.__file__) + os.sep


class Distribution(NamedTuple):
    # As pip knows it.
    name: str
    version: str
    # Its top-level modules.
    modules: frozenset[str]


@functools.cache
def is_library(file: str) -> bool:
    """Whether pip or its like installed it, in whatever folder."""
    return "/site-packages/" in file or "/dist-packages/" in file or bool(distribution_of(file))


def is_standard(file: str) -> bool:
    # A virtual environment's packages may lie within the standard library's folder.
    return file.startswith(_STANDARD) and "-packages/" not in file


def top_module(file: str) -> tuple[str, str]:
    """The deepest folder on the path that holds a file, and the top-level module that it is in."""
    folders = (os.path.abspath(it) for it in sys.path if isinstance(it, str))
    folder = max((it for it in folders if file.startswith(it + os.sep)), key=len, default="")
    folder = folder or os.path.dirname(file)
    return folder, file[len(folder) + 1 :].split(os.sep)[0].split(".")[0]


def distribution_of(file: str) -> Distribution | None:
    if not os.path.isabs(file) or is_standard(file):
        return None
    folder, module = top_module(file)
    return next((it for it in distributions(folder) if module in it.modules), None)


@functools.cache
def distributions(folder: str) -> list[Distribution]:
    """Those in one folder. `importlib.metadata` takes far longer over this."""
    found = []
    was_inside, this_thread.is_inside = this_thread.is_inside, True
    try:
        for entry in sorted(it for it in os.listdir(folder or ".") if it.endswith(".dist-info")):
            name, _, version = entry.removesuffix(".dist-info").rpartition("-")
            modules = frozenset({name.lower(), *_modules_of(os.path.join(folder, entry))})
            found.append(Distribution(name.lower().replace("_", "-"), version, modules))
    except (OSError, TypeError):
        pass
    finally:
        this_thread.is_inside = was_inside
    return found


def _modules_of(info: str) -> set[str]:
    for listing in ("top_level.txt", "RECORD"):
        path = os.path.join(info, listing)
        with contextlib.suppress(OSError), open(path, errors="replace") as lines:
            return {line.split("/")[0].split(".")[0].strip() for line in lines}
    return set()
