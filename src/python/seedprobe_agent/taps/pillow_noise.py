"""The tap for Pillow's `effect_noise` and `effect_spread`, which draw from the C library's `rand`.

They are all of its functions that draw. The generator is not touched until one is called.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..hooks import Function
from ..picks import Redraw
from ..protocol import digest_bytes
from ..recorder import UNSEEDED, UNSEEN_SEEDING, Generator
from ..session import Watcher

# glibc's state is a word that holds its kind and its place, and then a table of words.
_WORDS_BY_KIND = (1, 7, 15, 31, 63)
_USUAL_KIND, _USUAL_BYTES = 3, 128
# A seeding fills the table by this multiplier and modulus, and then discards ten rounds of it.
_MULTIPLIER, _MODULUS, _ROUNDS = 16807, (1 << 31) - 1, 10
# Each step adds to a word the one that lies this far behind it.
_LAG = 3
# The seed that a process begins with.
_FIRST_SEED = 1


class PillowNoise(Watcher):
    def start(self) -> None:
        image = sys.modules["PIL.Image"]
        self.intercept(image, "effect_noise", PillowNoise._draw, "effect_noise")
        self.intercept(image.Image, "effect_spread", PillowNoise._draw, "effect_spread")

    def _draw(self, name: str, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        if _glibc() is None:
            self.events.unseen(f"Pillow's {name}, with a C library other than glibc")
            return real(*args, **kwargs)
        recorder, chain = self.recorder, self.chains.here(name)
        recorder.reorder_threads(_RAND.key)
        recorder.before_draw(_RAND)
        seed = None if recorder.knows(_RAND.key) else _fresh_seed()
        first = UNSEEDED if seed in (None, _FIRST_SEED) else UNSEEN_SEEDING._replace(seed=seed)
        tracked = recorder.catch_up(_RAND, first=first)
        picture = real(*args, **kwargs)
        if _RAND.state() == tracked.state:
            return picture

        def again(seed: int) -> Any:
            with _seeded_aside(seed):
                return real(*args, **kwargs)

        is_noise, size = name == "effect_noise", picture.width * picture.height
        redraw = recorder.record_draw(
            tracked, chain, name, size, lambda: picture.tobytes() if is_noise else None
        )
        return _replacement(redraw, again, is_noise) if redraw else picture


def _replacement(redraw: Redraw, again: Callable[[int], Any], is_noise: bool) -> Any:
    """The picture that `redraw` asks for. Only in plain noise are the pixels independent."""
    if redraw.search and is_noise:
        pictures = (again(redraw.seed + number) for number in range(redraw.search.redraws))
        if redraw.search.is_for_highest:
            return max(pictures, key=lambda picture: picture.getextrema()[1])
        return min(pictures, key=lambda picture: picture.getextrema()[0])
    pool = redraw.pool(again)
    if redraw.percentile is None:
        return pool[0]
    if not (is_noise and redraw.each_value):
        return sorted(pool, key=lambda picture: picture.tobytes())[redraw.place()]
    pixels = [sorted(values) for values in zip(*(picture.tobytes() for picture in pool))]
    redraw.survey(pixels[0], is_continuous=False, may_follow=False)
    pool[0].frombytes(bytes(values[redraw.place()] for values in pixels))
    return pool[0]


@functools.cache
def _glibc() -> Any:
    """The C library, if it is glibc: there `setstate` reaches the generator of `rand` too."""
    library = ctypes.PyDLL(None)
    if not hasattr(library, "gnu_get_libc_version"):
        return None
    library.initstate.argtypes = (ctypes.c_uint, ctypes.c_void_p, ctypes.c_size_t)
    library.setstate.argtypes = (ctypes.c_void_p,)
    library.initstate.restype = library.setstate.restype = ctypes.c_void_p
    return library


@contextlib.contextmanager
def _seeded_aside(seed: int) -> Iterator[int]:
    """Has `rand` draw from another state meanwhile, and gives the address of the program's own."""
    other = ctypes.create_string_buffer(_USUAL_BYTES)
    own = _glibc().initstate(seed % (1 << 32), other, _USUAL_BYTES)
    try:
        yield own
    finally:
        _glibc().setstate(own)


def _read() -> bytes:
    with _seeded_aside(0) as own:
        kind = ctypes.c_int32.from_address(own).value % len(_WORDS_BY_KIND)
        return ctypes.string_at(own, 4 * (1 + _WORDS_BY_KIND[kind]))


def _write(state: bytes) -> None:
    # The program may have given the generator a table of another size since.
    if len(state) == len(_read()):
        with _seeded_aside(0) as own:
            ctypes.memmove(own, state, len(state))


def _fresh_seed() -> int | None:
    """The seed that `srand` was given, if nothing has drawn since. No hook runs in `srand`, so the
    rounds that it discards are undone, to see whether that leaves a table as a seed fills it."""
    state = _read()
    header, *table = struct.unpack(f"{len(state) // 4}I", state)
    if header != _USUAL_KIND:
        return None
    for step in reversed(range(_ROUNDS * len(table))):
        ahead = (step + _LAG) % len(table)
        table[ahead] = (table[ahead] - table[step % len(table)]) % (1 << 32)
    is_fresh = table[2] == table[1] * _MULTIPLIER % _MODULUS
    return table[0] if is_fresh else None


_RAND = Generator(
    object(),
    "the C library's rand",
    lambda: digest_bytes(_read()),
    _fresh_seed,
    save=lambda: functools.partial(_write, _read()),
)
