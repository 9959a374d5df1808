"""The standard library's `random`."""

from __future__ import annotations

import _random
import functools
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .. import chains, recorder
from ..hooks import Function, after_import, intercept
from ..picks import Redraw, shuffled
from ..protocol import digest, unseen
from ..steering import bands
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

    # The generators that known libraries make for names of their own, such as `tempfile`'s.
    libraries_own: set[int] = set()

    def reseed(real: Function, instance: Any, *args: Any, **kwargs: Any) -> None:
        is_new = not recorder.knows(id(instance))
        recorder.before_seeding(engine(instance))
        real(instance, *args, **kwargs)
        value = args[0] if args else kwargs.get("a")
        seeding = recorder.here(value)
        if value is None and is_new:
            if entropy.role_of(chains.callers()):
                libraries_own.add(id(instance))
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
        own = (getattr(type(instance), it) is not getattr(random.Random, it) for it in _PRIMITIVES)
        if not is_system and any(own):
            unseen(
                f"{type(instance).__name__}, which has an algorithm of its own",
                type(instance).__name__,
            )
            return real(instance, *args, **kwargs)
        if name == "choices":
            # Its weights may be an iterator, which a redraw would find empty.
            args = tuple(map(_lasting, args))
            kwargs = {key: _lasting(value) for key, value in kwargs.items()}
        is_own = id(instance) in libraries_own or (
            instance is random._inst and _is_for_a_name(frames)
        )
        chain = "" if is_system else chains.current(frames, name, "setup" if is_own else None)
        if not is_own:
            recorder.give_way(id(instance))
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
            # Entropy is counted in bytes.
            is_bits = name == "getrandbits" and args
            redraw = entropy.draw(name, (args[0] + 7) // 8 if is_bits else size)
        if redraw is None:
            return result
        method = getattr(random.Random(redraw.seed), name)
        if name == "shuffle":
            return _reshuffle(redraw, method, subject, before)
        return bands.pick(redraw, redraw.pool(lambda: method(*args, **kwargs)), subject)

    watchers: dict[str, Function] = {"seed": reseed, "getstate": getstate, "setstate": setstate}
    builtin = random.random
    after_import(
        "torch._dynamo", lambda it: _keep_graph_break(it.variables.builder, builtin, random.random)
    )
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


def _is_for_a_name(frames: list[FrameType]) -> bool:
    """Whether the standard library draws for itself, as it does for a message's boundary."""
    caller = next((it for it in frames if chains.module_of(it) != "random"), None)
    return bool(
        caller and chains.module_of(caller).startswith(("email.", "multiprocessing.", "uuid"))
    )


def _keep_graph_break(builder: Any, real: Function, stand_in: Function) -> None:
    """Some releases of Dynamo break the graph at the builtin `random.random`, and would not at a
    method in its place. Fewer graphs get other seeds from inductor, and so other frames."""
    wrap = builder.VariableBuilder._wrap.__code__
    rules = getattr(builder, "trace_rules", None)
    if "_supported_random_functions" in wrap.co_names or not hasattr(rules, "lookup"):
        return
    if getattr(rules.lookup(real), "__name__", "").startswith("Skip"):  # type: ignore[union-attr]
        builder.UserDefinedObjectVariable._supported_random_functions().discard(stand_in)


def _noise(name: str, result: object) -> bytes | None:
    """An item that was chosen is the program's data, and is not noise."""
    if name == "choice" or not isinstance(result, (int, float, bytes)):
        return None
    return (hex(result) if isinstance(result, int) else result.hex()).encode()


def _lasting(argument: object) -> object:
    return list(argument) if isinstance(argument, Iterator) else argument


def _reshuffle(redraw: Redraw, shuffle: Function, sequence: Any, before: list[Any]) -> None:
    order = bands.pick(redraw, redraw.pool(lambda: shuffled(shuffle, len(before))))
    for place, source in enumerate(order):
        sequence[place] = before[source]
