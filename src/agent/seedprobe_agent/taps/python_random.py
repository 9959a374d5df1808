"""The standard library's `random`."""

from __future__ import annotations

import _random
import functools
from collections.abc import Iterator
from typing import Any

from .. import chains, recorder
from ..hooks import Function, intercept
from ..picks import Redraw, shuffled
from ..protocol import digest, unseen
from . import entropy

_PRIMITIVES = ("random", "getrandbits")


def seed(random: Any, value: int) -> None:
    random.seed(value)


def install(random: Any) -> None:
    def engine(instance: Any) -> recorder.Engine:
        name = "python random" if instance is random._inst else "python Random"
        return recorder.Engine(
            id(instance), name, lambda: digest(hash(_random.Random.getstate(instance)))
        )

    def reseed(real: Function, instance: Any, *args: Any, **kwargs: Any) -> None:
        if recorder.is_for_scratch_name(chains.callers()):
            real(instance, *args, **kwargs)
            return
        is_new = not recorder.knows(id(instance))
        recorder.before_seeding(engine(instance))
        real(instance, *args, **kwargs)
        value = args[0] if args else kwargs.get("a")
        seeding = recorder.here(value)
        if value is None and is_new:
            recorder.begin(engine(instance), recorder.NEVER, seeding.chain, entropy=True)
        else:
            recorder.begin(engine(instance), seeding, entropy=value is None)

    def getstate(real: Function, instance: Any) -> Any:
        recorder.saved(engine(instance))
        return real(instance)

    def setstate(real: Function, instance: Any, state: Any) -> None:
        recorder.before_seeding(engine(instance))
        real(instance, state)
        recorder.restored(engine(instance))

    def draw(real: Function, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        name, frames = real.__name__, chains.callers()
        is_system = isinstance(instance, random.SystemRandom)
        if not recorder.knows(id(instance)) and recorder.is_for_scratch_name(frames):
            return real(instance, *args, **kwargs)
        own = (getattr(type(instance), it) is not getattr(random.Random, it) for it in _PRIMITIVES)
        if not is_system and any(own):
            unseen(f"{type(instance).__name__}, which has an algorithm of its own")
            return real(instance, *args, **kwargs)
        if name == "choices":
            # Its weights may be an iterator, which a redraw would find empty.
            args = tuple(map(_lasting, args))
            kwargs = {key: _lasting(value) for key, value in kwargs.items()}
        chain = "" if is_system else chains.current(frames, name)
        tracked = None if is_system else recorder.seen(engine(instance), chain, recorder.SOMEWHERE)
        subject: Any = (
            args[0] if args else kwargs.get("x", kwargs.get("seq", kwargs.get("population")))
        )
        before = list(subject) if name == "shuffle" else []
        result = real(instance, *args, **kwargs)
        size = len(before) or (len(result) if name in ("choices", "sample", "randbytes") else 1)
        if tracked:
            redraw = recorder.drew(tracked, chain, name, size, noise=lambda: _noise(name, result))
        else:
            redraw = entropy.draw(name, size)
        if redraw is None:
            return result
        method = getattr(random.Random(redraw.seed), name)
        if name == "shuffle":
            return _reshuffle(redraw, method, subject, before)
        return redraw.whole(redraw.pool(lambda: method(*args, **kwargs)), subject)

    watchers: dict[str, Function] = {"seed": reseed, "getstate": getstate, "setstate": setstate}
    names = [name for name in random.__all__ if hasattr(random._inst, name)]
    for name in names:
        real = getattr(random.Random, name)
        setattr(
            random.Random, name, intercept(real, functools.partial(watchers.get(name, draw), real))
        )
        # The module's functions were bound before this.
        setattr(random, name, getattr(random._inst, name))
        if name in vars(random.SystemRandom) and name not in watchers:
            real = getattr(random.SystemRandom, name)
            setattr(random.SystemRandom, name, intercept(real, functools.partial(draw, real)))
    recorder.begin(engine(random._inst), recorder.NEVER, entropy=True)


def _noise(name: str, result: object) -> bytes | None:
    """An item that was chosen is the program's data, and is not noise."""
    if name == "choice" or not isinstance(result, (int, float, bytes)):
        return None
    return (hex(result) if isinstance(result, int) else result.hex()).encode()


def _lasting(argument: object) -> object:
    return list(argument) if isinstance(argument, Iterator) else argument


def _reshuffle(redraw: Redraw, shuffle: Function, sequence: Any, before: list[Any]) -> None:
    order = redraw.whole(redraw.pool(lambda: shuffled(shuffle, len(before))))
    for place, source in enumerate(order):
        sequence[place] = before[source]
