"""The tap for OpenCV's generator, of which each thread has its own.

Many of OpenCV's algorithms may draw from it. The usual ones are watched, and any other is noticed
by the generator having moved.
"""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..hooks import Function, uncompiled
from ..picks import Redraw
from ..protocol import digest
from ..recorder import UNSEEDED
from ..session import Watcher
from . import opencv_state
from .opencv_state import ThreadState

# The functions that fill an array with independent values, and all that are watched.
_FILLERS = ("randn", "randu")
_DRAWS = (*_FILLERS, "randShuffle", "kmeans", "grabCut")


class OpencvRandom(Watcher):
    def start(self) -> None:
        cv2: Any = sys.modules["cv2"]
        # By thread: the word that it had when this session met it.
        self._first_states: dict[ThreadState, int] = {}
        if not hasattr(cv2, "setRNGSeed"):
            return
        self._set_seed = inspect.unwrap(cv2.setRNGSeed)
        draws = [name for name in _DRAWS if hasattr(cv2, name)]
        if (place := opencv_state.find_place(self._set_seed)) is None:
            self.events.unseen("OpenCV's generator, whose state was not found", "cv2")
            for name in draws:
                self.before_call(cv2, name, OpencvRandom._report_use, name)
            return
        self._place = place
        for name in draws:
            self.intercept(cv2, name, OpencvRandom._draw, name)
        self.intercept(cv2, "setRNGSeed", OpencvRandom._seed)
        # A thread calls this as it starts.
        self.session.patch(
            threading.Thread, "_set_native_id", _meeting(vars(threading.Thread)["_set_native_id"])
        )
        self._first_states = {state: state.read() for state in list(opencv_state.known_states)}
        self.session.at_finish.append(self._finish)
        # A server's sessions begin in a thread of the agent's.
        if not (self.plan.server and self.session.loaded):
            self.recorder.catch_up(self.meet_thread().generator())

    def meet_thread(self) -> ThreadState:
        state = opencv_state.own_state(self._place, self._set_seed)
        self._first_states.setdefault(state, state.read())
        return state

    def _report_use(self, name: str, /, *_: object, **__: object) -> None:
        self.events.unseen(f"OpenCV's {name}")

    def _report_unwatched_use(self, state: ThreadState) -> None:
        """Reports a generator that has moved before it had a stream, in which that is a gap."""
        if not self.recorder.knows(state) and state.read() != self._first_states[state]:
            self.events.unseen("a function of OpenCV's that drew from its generator")

    def _finish(self) -> None:
        rewinds = self.recorder.rewinds
        for state, first in list(self._first_states.items()):
            self._report_unwatched_use(state)
            if rewinds is not None and not state.has_ended():
                rewinds.setdefault(state, functools.partial(state.write, first))

    def _seed(self, real: Function, /, *args: Any, **kwargs: Any) -> None:
        state = self.meet_thread()
        self._report_unwatched_use(state)
        self.recorder.before_seeding(state.generator())
        real(*args, **kwargs)
        [seed] = (*args, *kwargs.values())
        self.recorder.begin_stream(state.generator(), self.recorder.seeding_here(int(seed or 0)))

    def _draw(self, name: str, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        numpy: Any = sys.modules["numpy"]
        recorder, chain, state = self.recorder, self.chains.here(name), self.meet_thread()
        recorder.reorder_threads(state)
        self._report_unwatched_use(state)
        tracked = recorder.catch_up(state.generator(), chain, UNSEEDED)
        given = (*args, *kwargs.values()) if recorder.is_replaced(tracked, chain) else ()
        # These functions work in place, so a redraw needs the arrays as they were.
        arrays = [array for array in given if isinstance(array, numpy.ndarray)]
        originals = [(array, array.copy()) for array in arrays if array.flags.writeable]
        before = state.read()
        result = real(*args, **kwargs)
        if (after := state.read()) == before:
            return result

        def again(seed: int) -> Any:
            for array, original in originals:
                array[...] = original
            state.write(int(digest(seed), 16))
            try:
                return real(*args, **kwargs)
            finally:
                state.write(after)

        size = result.size if isinstance(result, numpy.ndarray) else 0
        is_filled = size > 0 and name in _FILLERS
        redraw = recorder.record_draw(
            tracked, chain, name, size, lambda: result.tobytes() if is_filled else None
        )
        if redraw is None:
            return result
        if not size:
            return again(redraw.seed)
        result[...] = _other_values(redraw, lambda seed: again(seed).copy(), is_filled)
        return result


def _other_values(redraw: Redraw, again: Callable[[int], Any], is_independent: bool) -> Any:
    numpy: Any = sys.modules["numpy"]
    if redraw.search and is_independent:
        return redraw.rarest(again, lambda values: values.astype("float64"))
    pool = redraw.pool(again)
    if not (redraw.each_value and is_independent):
        return redraw.pick(pool)
    ordered = numpy.sort(pool, axis=0)
    columns = ordered.reshape(len(pool), -1).T.tolist()
    is_continuous = ordered.dtype.kind == "f"
    redraw.survey(columns[0], is_continuous, may_follow=False)
    if is_continuous:
        return ordered[redraw.place()]
    return numpy.reshape([redraw.divisible(column) for column in columns], pool[0].shape)


@functools.cache
def _meeting(real: Function) -> Function:
    """A stand-in that meets each new thread. It takes no lock, which the starter may be holding."""

    @functools.wraps(real)
    @uncompiled
    def stand_in(thread: threading.Thread) -> None:
        real(thread)
        if tap := OpencvRandom.active():
            tap.meet_thread()

    return stand_in
