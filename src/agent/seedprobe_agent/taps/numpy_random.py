"""numpy's global generator, `RandomState` and `Generator`. Each is known by its bit generator."""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any

from .. import chains, recorder
from ..hooks import Function, inside, intercept, replace, uncompiled
from ..picks import Redraw
from ..protocol import digest, digest_bytes
from ..steering import bands
from . import entropy, weights

_NOT_DRAWS = ("seed", "get_state", "set_state", "spawn")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# Mixing redraws of these could give a result that they cannot produce.
_DEPENDENT = ("choice", "permut", "shuffle", "dirichlet", "multi", "bytes")

# The seeding that made each `SeedSequence` give out a state, with the sequence to keep its id.
_sequences: dict[int, tuple[object, recorder.Seeding]] = {}
_from_system: set[int] = set()


def seed(random: Any, value: int) -> None:
    random.seed(value % (1 << 32))


def install(random: Any) -> None:
    for kind in (random.RandomState, random.Generator):
        for name, real in list(vars(kind).items()):
            if callable(real) and not name.startswith("_") and name not in _NOT_DRAWS:
                replace(kind, name, intercept(real, functools.partial(_draw, name, real)))
    _hook(random.RandomState, "seed", _reseed)
    _hook(random.BitGenerator, "random_raw", _draw_bits)
    _hook(random.MT19937, "_legacy_seeding", _legacy_seeding)
    sequence = vars(random.SeedSequence)
    replace(random.SeedSequence, "generate_state", _GenerateState(sequence["generate_state"]))
    field = sequence["entropy"]
    replace(
        random.SeedSequence,
        "entropy",
        property(intercept(field.__get__, functools.partial(_read_entropy, field))),
    )
    for kind in (getattr(random, name) for name in _BIT_GENERATORS if hasattr(random, name)):
        state = vars(kind)["state"]
        getter = intercept(state.__get__, functools.partial(_get_state, state))
        setter = intercept(state.__set__, functools.partial(_set_state, state))
        replace(kind, "state", property(getter, setter))
    random.default_rng = intercept(
        random.default_rng, functools.partial(_default_rng, random.default_rng)
    )

    random.bit_generator.randbits = inside(
        functools.partial(_ask_system, random.bit_generator.randbits)
    )

    # The module's functions were bound before this.
    shared = random.mtrand._rand
    for module in (random, random.mtrand):
        for name, function in list(vars(module).items()):
            if getattr(function, "__self__", None) is shared:
                setattr(module, name, getattr(shared, function.__name__))
    recorder.begin(_engine(shared._bit_generator), recorder.NEVER, entropy=True)


def _hook(kind: type, name: str, watch: Function) -> None:
    real = vars(kind)[name]
    replace(kind, name, intercept(real, functools.partial(watch, real)))


def _engine(bits: Any, kind: str = "RandomState") -> recorder.Engine:
    is_shared = bits is sys.modules["numpy.random"].mtrand._rand._bit_generator
    name = "numpy global" if is_shared else f"numpy {kind}"
    return recorder.Engine(id(bits), name, lambda: digest(_flat(bits.state)))


def _flat(state: Any) -> object:
    if isinstance(state, dict):
        return [_flat(part) for part in state.values()]
    return digest_bytes(state.tobytes()) if hasattr(state, "tobytes") else state


def _number(value: Any) -> object:
    return int(value) if isinstance(value, sys.modules["numpy"].integer) else value


def _reseed(real: Function, generator: Any, seed: Any = None) -> None:
    recorder.before_seeding(_engine(generator._bit_generator))
    real(generator, seed)
    recorder.begin(
        _engine(generator._bit_generator), recorder.here(_number(seed)), entropy=seed is None
    )


def _legacy_seeding(real: Function, bits: Any, seed: Any) -> None:
    """`RandomState(seed)` ends here. Its constructor cannot be replaced."""
    recorder.before_seeding(_engine(bits))
    real(bits, seed)
    recorder.begin(_engine(bits), recorder.here(_number(seed)))


class _GenerateState:
    """`SeedSequence.generate_state`, which tells a constructor's call from the program's.

    A constructor is native, so it looks the method up and calls it within one instruction of its
    caller. The program needs two.
    """

    def __init__(self, real: Function) -> None:
        self._real = real

    def __get__(self, sequence: Any, kind: object = None) -> Function:
        looked_up_at = sys._getframe(1).f_lasti

        @uncompiled
        def generate_state(*args: Any, **kwargs: Any) -> Any:
            is_constructor = sequence is not None and sys._getframe(1).f_lasti == looked_up_at
            watch = functools.partial(
                _seed_generator if is_constructor else _draw_state, self._real
            )
            return intercept(self._real, watch)(
                *([] if sequence is None else [sequence]), *args, **kwargs
            )

        return generate_state


def _seed_generator(real: Function, sequence: Any, *args: Any, **kwargs: Any) -> Any:
    """Every other constructor ends here, before there is a generator to follow."""
    _sequences[id(sequence)] = (sequence, recorder.here(_number(sequence.entropy)))
    return real(sequence, *args, **kwargs)


def _draw_state(real: Function, sequence: Any, *args: Any, **kwargs: Any) -> Any:
    """Each call gives the same words again, so each is a stream with one draw."""
    words, chain = (
        real(sequence, *args, **kwargs),
        chains.current(chains.callers(), "generate_state"),
    )
    state = digest_bytes(sequence.pool.tobytes())
    engine = recorder.Engine(object(), "numpy SeedSequence", lambda: state)
    if _is_from_system(sequence.entropy):
        tracked = recorder.begin(engine, recorder.NEVER, chain, entropy=True)
    else:
        tracked = recorder.begin(engine, recorder.here(_number(sequence.entropy)))
    redraw = recorder.drew(tracked, chain, "generate_state", words.size, noise=words.tobytes)
    if redraw is None:
        return words
    seeds = itertools.count(redraw.seed)
    pool = redraw.pool(lambda: real(type(sequence)(next(seeds)), *args, **kwargs))
    return _pick(redraw, pool, "generate_state", None)


def _ask_system(real: Function, bits: int) -> int:
    """`RandomState(seed)` asks for entropy and discards it, so the request itself is no draw."""
    _from_system.add(value := real(bits))
    return int(value)


def _is_from_system(value: object) -> bool:
    return isinstance(value, int) and value in _from_system


def _read_entropy(field: Any, sequence: Any) -> Any:
    value = field.__get__(sequence)
    redraw = entropy.draw("SeedSequence.entropy", 1) if _is_from_system(value) else None
    if redraw is None:
        return value
    seeds = itertools.count(redraw.seed)
    return bands.pick(
        redraw, redraw.pool(lambda: int(digest(seed := next(seeds)) + digest(-seed), 16))
    )


def _default_rng(real: Function, seed: Any = None) -> Any:
    generator = real(seed)
    engine, seeding = _engine(generator.bit_generator, "Generator"), recorder.here(_number(seed))
    if seed is None:
        recorder.begin(engine, recorder.NEVER, seeding.chain, entropy=True)
    elif not recorder.knows(engine.key):
        recorder.begin(engine, seeding)
    return generator


def _get_state(state: Any, bits: Any) -> Any:
    recorder.saved(_engine(bits))
    return state.__get__(bits)


def _set_state(state: Any, bits: Any, value: Any) -> None:
    engine = _engine(bits, "RandomState" if type(bits).__name__ == "MT19937" else "Generator")
    recorder.before_seeding(engine)
    state.__set__(bits, value)
    recorder.restored(engine)


def _find(engine: recorder.Engine, bits: Any, api: str) -> tuple[recorder.Tracked, str]:
    chain = chains.current(chains.callers(), api)
    recorder.give_way(engine.key)
    _, seeding = _sequences.get(id(getattr(bits, "_seed_seq", None)), (None, recorder.SOMEWHERE))
    return recorder.seen(engine, chain, seeding), chain


def _draw_bits(real: Function, bits: Any, *args: Any, **kwargs: Any) -> Any:
    tracked, chain = _find(_engine(bits, "Generator"), bits, "random_raw")
    result = real(bits, *args, **kwargs)
    size = getattr(result, "size", 1)
    redraw = recorder.drew(tracked, chain, "random_raw", size, noise=lambda: _values(result))
    if redraw is None or result is None:
        return result
    other = type(bits)(redraw.seed)
    return _pick(redraw, redraw.pool(lambda: real(other, *args, **kwargs)), "random_raw", None)


def _draw(name: str, real: Function, generator: Any, /, *args: Any, **kwargs: Any) -> Any:
    random = sys.modules["numpy.random"]
    is_legacy = isinstance(generator, random.RandomState)
    engine = _engine(generator._bit_generator, "RandomState" if is_legacy else "Generator")
    tracked, chain = _find(engine, generator._bit_generator, name)

    subject = args[0] if args else kwargs.get("x", kwargs.get("a"))
    target = subject if name == "shuffle" else kwargs.get("out")
    before = _copy(target) if recorder.intervenes and target is not None else None
    result = real(generator, *args, **kwargs)
    drawn = result if target is None else target
    size = len(drawn) if name in ("shuffle", "bytes") else getattr(drawn, "size", 1)
    size = size if isinstance(size, int) else 1

    def noise() -> bytes | None:
        array = sys.modules["numpy"].ndarray
        given = [it for it in (*args, *kwargs.values()) if it is not kwargs.get("out")]
        is_of_data = name == "shuffle" or any(isinstance(it, array) and it.ndim for it in given)
        return None if is_of_data else _values(drawn)

    redraw = recorder.drew(tracked, chain, name, size, noise=noise) if size else None
    if redraw is None:
        weights.drew_array(tracked.stream, chain, drawn)
        return result

    bits = random.PCG64(redraw.seed)
    other = random.RandomState(bits) if is_legacy else random.Generator(bits)

    def again() -> Any:
        if target is None:
            return real(other, *args, **kwargs)
        _assign(target, before)
        real(other, *args, **kwargs)
        return _copy(target)

    picked = _pick(redraw, redraw.pool(again), name, subject)
    weights.drew_array(tracked.stream, chain, picked)
    if target is None:
        return picked
    _assign(target, picked)
    return result


def _values(drawn: object) -> bytes | None:
    numpy = sys.modules["numpy"]
    if not isinstance(drawn, (numpy.ndarray, numpy.generic, int, float)):
        return None
    array = numpy.asarray(drawn)
    return array.tobytes() if array.dtype.kind in "biuf" else None


def _pick(redraw: Redraw, pool: list[Any], name: str, options: object) -> Any:
    numpy = sys.modules["numpy"]
    if redraw.each_value and isinstance(pool[0], numpy.ndarray) and not name.startswith(_DEPENDENT):
        ordered = numpy.sort(pool, axis=0)
        firsts = ordered.reshape(len(pool), -1)[:, 0].tolist()
        bands.survey(redraw, firsts, ordered.dtype.kind == "f", is_followed=False)
        picked = ordered[redraw.place(), ...].copy()
        if picked.dtype.kind in "iu":
            columns = ordered.reshape(len(pool), -1).T.tolist()
            picked.flat[:] = [bands.divisible(redraw, column) for column in columns]
        return picked
    return bands.pick(redraw, pool, options)


def _copy(target: Any) -> Any:
    if hasattr(target, "clone"):
        return target.clone()
    return target.copy() if isinstance(target, sys.modules["numpy"].ndarray) else list(target)


def _assign(target: Any, values: Any) -> None:
    if isinstance(values, list):
        for place, value in enumerate(values):
            target[place] = value
    else:
        target[...] = values
