"""seedprobe's recorder for Python programs. It watches and intervenes, and never judges.

It runs in the user's environment, so it needs only the standard library, and it imports neither
numpy nor torch: each is tapped when the program itself imports it.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from types import ModuleType

from . import head_start, injection, outside, process
from .hooks import after_import, inside
from .protocol import PLAN
from .steering import clock, set_order
from .taps import entropy
from .unwatched import libraries, native, programs

_TAPS = {"random": "python_random", "numpy.random": "numpy_random", "torch": "torch_generators"}


# The seed for each library's global generator, if the agent is to give it one.
_injected: list[int] = []


def start() -> None:
    process.begin()
    os.register_at_fork(after_in_child=_injected.clear)
    if PLAN["inject_seed"] and injection.is_due():
        _injected.append(PLAN["seeds"][-1])
    if PLAN["watch"]:
        entropy.install()
        for watcher in (native, libraries, programs, clock, set_order):
            watcher.install()
    for library in _TAPS:
        after_import(library, _tap)
    for part in ("flags", "locate"):
        if PLAN[part]:
            importlib.import_module(f"{__name__}.{part}").install()
    after_import("torch", lambda _: process.note_loading())
    if PLAN["watch"]:
        outside.install()
    head_start.install()
    with head_start.importing():
        _run_hidden_sitecustomize()


def seed_libraries(seed: int) -> None:
    """Seeds the global generators that are loaded, and any that is loaded later."""
    _injected[:] = [seed]
    for library in _TAPS:
        if library in sys.modules:
            _seed(sys.modules[library])


def _tap(library: ModuleType) -> None:
    if PLAN["watch"]:
        inside(_tap_of(library).install)(library)
    if _injected:
        _seed(library)


def _seed(library: ModuleType) -> None:
    with process.as_harness():
        _tap_of(library).seed(library, _injected[0])


def _tap_of(library: ModuleType) -> ModuleType:
    return importlib.import_module(f"{__name__}.taps.{_TAPS[library.__name__]}")


def _run_hidden_sitecustomize() -> None:
    own = os.path.dirname(os.path.dirname(__file__))
    spec = importlib.machinery.PathFinder.find_spec(
        "sitecustomize", [it for it in sys.path if it != own]
    )
    if spec and spec.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])
