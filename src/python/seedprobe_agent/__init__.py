"""seedprobe's recorder for Python programs. It watches and intervenes, and never judges.

`begin(plan)` and `end()` bracket one trial, any number of times in a process. The agent runs in the
user's environment, so it needs only the standard library. It imports neither numpy nor torch: each
is tapped once the program has imported it.
"""

from __future__ import annotations

import importlib
import sys

from .clock import ClockReadings
from .hooks import unrecorded
from .injection import GlobalSeed
from .loaded import Loaded
from .outside import OutsideInputs
from .protocol import Plan
from .session import Session
from .taps.entropy import Entropy
from .unwatched.libraries import KnownLibraries
from .unwatched.native import NativeCode
from .variation import SetOrder

__all__ = ["Plan", "begin", "end"]


def begin(plan: Plan, loaded: Loaded | None = None) -> Session:
    """Begins to record a trial, into the folder of its plan. With `loaded`, the record goes on from
    that of an earlier session's loading."""
    session = Session(plan, loaded)
    try:
        _add_watchers(session)
        session.rebind(*sys.modules)
    except BaseException:
        session.end()
        raise
    return session


def end() -> None:
    """Writes the trial's last events, and puts back each function that the session replaced."""
    Session.current().end()


def _add_watchers(session: Session) -> None:
    @unrecorded
    def load(module: str, watcher: str) -> None:
        getattr(importlib.import_module(module, __name__), watcher)(session)

    plan = session.plan
    if plan.patched_sources:
        load(".patched", "PatchedSources")
    if plan.watch:
        for watcher in (Entropy, NativeCode, KnownLibraries, OutsideInputs, ClockReadings):
            watcher(session)
        session.after_import("av", lambda _: load(".encoders", "Encoders"))
        session.after_import("random", lambda _: load(".taps.python_random", "PythonRandom"))
        session.after_import("numpy.random", lambda _: load(".taps.numpy_random", "NumpyRandom"))
        session.after_import("torch", lambda _: load(".taps.torch_random", "TorchRandom"))
        session.after_import("jax", lambda _: load(".taps.jax_random", "JaxRandom"))
        session.after_import("mlx.core", lambda _: load(".taps.mlx_random", "MlxRandom"))
        session.after_import("onnxruntime", lambda _: load(".taps.onnx_random", "OnnxRandom"))
        session.after_import("cv2", lambda _: load(".taps.opencv_random", "OpencvRandom"))
        session.after_import("PIL.Image", lambda _: load(".taps.pillow_noise", "PillowNoise"))
        if plan.describe:
            load(".optional_files", "OptionalFiles")
        if session.is_attached:
            load(".unwatched.earlier", "EarlierHelpers")
        if plan.watch_sets:
            SetOrder(session)
        if plan.memory:
            load(".empty_memory", "EmptyMemory")
    if plan.nodes and (plan.describe or plan.watch_state) and "execution" in sys.modules:
        load(".comfyui.input_writes", "InputWrites")
    # It comes after the watchers of files, which must not see those that it hides.
    if plan.hidden_files:
        load(".hiding", "HiddenFiles")
    # It comes after the taps, which must see its seedings.
    GlobalSeed(session)
    if plan.flags:
        load(".flags", "HeldFlags")
    if plan.locate:
        session.after_import("torch", lambda _: load(".locate", "OpRecorder"))
    session.after_import("torch", lambda _: session.process.note_loading())
