"""Finds the state of OpenCV's generator, which is one word for each thread.

OpenCV has no function that reads it, and `setRNGSeed` sets only half of it. It keeps a thread's
data behind a pthread key, as a vector of pointers, and one of those points to the word.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
import threading
import weakref
from collections.abc import Iterator
from typing import NamedTuple

from ..hooks import Function
from ..protocol import digest
from ..recorder import Generator

# The state that a thread begins with, which is also what seed 0 gives.
_FIRST_STATE = 0xFFFF_FFFF
# Two seeds by which the word is recognised.
_MARKS = (0x5EED_1B0E, 0x2C0F_FEE5)
_MOST_SLOTS = 256
_POINTER = struct.calcsize("P")

_get_specific = ctypes.PyDLL(None).pthread_getspecific
_get_specific.argtypes, _get_specific.restype = (ctypes.c_uint,), ctypes.c_void_p


class Place(NamedTuple):
    """Where every thread has its word: under which pthread key, and at which index."""

    key: int
    slot: int


class ThreadState:
    """One thread's word, which is freed when that thread ends."""

    def __init__(self, address: int) -> None:
        self._word: ctypes.c_uint64 | None = ctypes.c_uint64.from_address(address)
        self._last = self._word.value

    def generator(self) -> Generator:
        return Generator(self, "OpenCV's generator", lambda: digest(self.read()), save=self.save)

    def read(self) -> int:
        word = self._word
        return self._last if word is None else word.value

    def write(self, state: int) -> None:
        if (word := self._word) is not None:
            word.value = state

    def save(self) -> Function:
        return functools.partial(self.write, self.read())

    def has_ended(self) -> bool:
        return self._word is None

    def end(self) -> None:
        self._last, self._word = self.read(), None


class _Owner:
    """Python lets go of it as its thread ends, which is before OpenCV frees that thread's data."""

    def __init__(self, state: ThreadState) -> None:
        self.state = state

    def __del__(self) -> None:
        self.state.end()


_own = threading.local()
# The states of the threads that have been met, in any session.
known_states: weakref.WeakSet[ThreadState] = weakref.WeakSet()


def own_state(place: Place, set_seed: Function) -> ThreadState:
    """The state of the thread that is running."""
    if not hasattr(_own, "owner"):
        if not _address_at(place):
            # OpenCV makes a thread's data when it first needs that.
            set_seed(0)
        _own.owner = _Owner(ThreadState(_address_at(place)))
        known_states.add(_own.owner.state)
    state: ThreadState = _own.owner.state
    return state


def _address_at(place: Place) -> int:
    if not (vector := _get_specific(place.key)):
        return 0
    start, end = struct.unpack("PP", ctypes.string_at(vector, 2 * _POINTER))
    slot = start + place.slot * _POINTER
    return ctypes.c_size_t.from_address(slot).value if slot < end else 0


@functools.cache
def find_place(set_seed: Function) -> Place | None:
    """Looks for the word that follows two seedings, and puts back what that held."""
    try:
        memory = os.open("/proc/self/mem", os.O_RDONLY)
    except OSError:
        return None
    try:
        before = dict(_candidates(memory))
        marked = []
        for mark in _MARKS:
            set_seed(mark)
            marked.append({place for place, word in _candidates(memory) if word == mark})
    finally:
        os.close(memory)
    set_seed(0)
    place = min(marked[0] & marked[1], default=None)
    if place:
        own_state(place, set_seed).write(before.get(place, _FIRST_STATE))
    return place


def _candidates(memory: int) -> Iterator[tuple[Place, int]]:
    """The word behind each entry of whatever looks like a vector among this thread's keys."""

    # Other libraries' keys hold anything, and through this file a wrong address is only an error.
    def read(address: int, layout: str) -> tuple[int, ...]:
        with contextlib.suppress(OSError, OverflowError, struct.error):
            return struct.unpack(layout, os.pread(memory, struct.calcsize(layout), address))
        return ()

    for key in range(os.sysconf("SC_THREAD_KEYS_MAX")):
        vector = _get_specific(key)
        start, end = (read(vector, "PP") if vector else ()) or (0, 0)
        count = (end - start) // _POINTER
        for slot, address in enumerate(read(start, f"{count}P") if 0 < count < _MOST_SLOTS else ()):
            yield from ((Place(key, slot), word) for word in read(address, "Q"))
