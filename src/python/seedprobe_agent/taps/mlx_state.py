"""Follows MLX's global state: a key that is split for each draw, and that the clock seeds."""

from __future__ import annotations

import atexit
import threading
from typing import Any

from ..global_generators import save_mlx, seed_of_mlx_key
from ..hooks import Function
from ..recorder import GONE, UNSEEDED, Generator, Tracked
from ..session import Watcher
from .mlx_arrays import mx, state_of


class _GlobalState:
    """The state that one thread draws from. Older releases have one for all threads."""

    def __init__(self, is_shared: bool) -> None:
        self._is_shared, self._thread = is_shared, threading.current_thread()
        # The key that was last read, and its digest.
        self._key: object = None
        self._digest = GONE
        self._is_closed = False
        self.generator = Generator(self, "mlx global", self._read, save=self._save)

    def _is_in_reach(self) -> bool:
        is_own = self._is_shared or threading.current_thread() is self._thread
        return is_own and not self._is_closed

    def close(self) -> None:
        """Reads the state for the last time. Once MLX has freed it, a reading would make a new one,
        which crashes a process that is exiting."""
        if self._key is not None:
            self._read()
        self._is_closed = True

    def _read(self) -> str:
        if self._is_in_reach() and (key := mx.random.state[0]) is not self._key:
            self._key, self._digest = key, state_of(key) or GONE
        return self._digest

    def _save(self) -> Function:
        restore = save_mlx() if self._is_in_reach() else bool
        return lambda: self._is_in_reach() and restore()


_shared_state = _GlobalState(is_shared=True)
_of_thread = threading.local()


def _generator() -> Generator:
    """The recorder's view of the state that this thread draws from."""
    if isinstance(mx.random.state, list):
        return _shared_state.generator
    if not hasattr(_of_thread, "state"):
        _of_thread.state = _GlobalState(is_shared=False)
    own: _GlobalState = _of_thread.state
    return own.generator


def _close(*_: object) -> None:
    """Lets go of this thread's state, which MLX frees in `clear_streams` and as Python exits."""
    if own := vars(_of_thread).pop("state", None):
        own.close()


class MlxState(Watcher):
    """Meets the state at its first use. To read it during the import would start MLX's device."""

    def start(self) -> None:
        self.intercept(mx.random, "seed", MlxState._seed)
        self.before_call(mx, "clear_streams", _close)
        # It runs before MLX's own handler, which is older, and so before the session's end.
        atexit.register(_close)
        self.session.undo.callback(atexit.unregister, _close)

    def _seed(self, real: Function, /, *args: Any, **kwargs: Any) -> None:
        generator = _generator()
        self.recorder.before_draw(generator)
        self.recorder.before_seeding(generator)
        real(*args, **kwargs)
        seeding = self.recorder.seeding_here(seed_of_mlx_key(mx.random.state[0]))
        self.recorder.begin_stream(generator, seeding).is_global = True

    def before_draw(self) -> None:
        """Lets another thread draw first if the plan says so, and saves an older state."""
        generator = _generator()
        self.recorder.reorder_threads(generator.key)
        self.recorder.before_draw(generator)

    def stream_at(self, state: str, chain: str) -> Tracked:
        """Brings the record up to date, for a draw that began in `state`."""
        recorder, generator = self.recorder, _generator()
        is_worker = threading.current_thread() is not threading.main_thread()
        if not recorder.knows(generator.key):
            # Workers start in any order, so each one's stream is named by its first draw.
            place = chain if is_worker else None
            recorder.begin_stream(generator, UNSEEDED, place, True, state).is_global = True
        tracked = recorder.catch_up(generator, state=state)
        if is_worker and tracked.is_from_loading and not self.plan.server:
            # Only the worker itself could set its state back.
            self.events.emit_once("unrewindable")
        return tracked
