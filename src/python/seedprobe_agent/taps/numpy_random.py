"""The tap for numpy: the global generator, `RandomState`, `Generator` and `SeedSequence`."""

from __future__ import annotations

import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

from ..hooks import Function, uncompiled, unrecorded
from ..picks import Redraw
from ..protocol import digest, digest_bytes
from ..recorder import UNSEEDED, UNSEEN_SEEDING, Generator, Seeding, Tracked
from ..session import FRAMES_OF_A_HOOK, Watcher
from ..tensor_files import tensors_of
from .entropy import Entropy

numpy: Any = sys.modules["numpy"]
random: Any = sys.modules["numpy.random"]

_NOT_DRAWS = ("seed", "get_state", "set_state", "spawn")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# The draws whose values depend on each other. Mixing redraws could give an impossible result.
_DEPENDENT = ("choice", "permut", "shuffle", "dirichlet", "multi", "bytes")
# The draws that have no rare value to look for, or that cost far more than their values do.
_UNSEARCHED = ("permut", "shuffle", "bytes", "multivariate")
# The draws that give one number, if they get plain numbers and no more of them than this.
_SINGLE = dict.fromkeys(("random", "random_sample", "rand", "randn", "standard_normal"), 0)
_SINGLE |= dict.fromkeys(("uniform", "normal", "integers", "randint"), 2)
_NUMBERS = frozenset((int, float))
_DOUBLE = struct.Struct("d")
# numpy's own getter, which is taken before any session replaces it.
_STATE_OF_PCG = {random.PCG64: random.PCG64.state.__get__}


class NumpyRandom(Watcher):
    """Tracks each generator by its bit generator, which is called `bits` here."""

    LASTING = ("_sequences", "_from_system")

    def start(self) -> None:
        # By id, each `SeedSequence` that seeded a generator (to keep the id in use), and how.
        self._sequences: dict[int, tuple[object, Seeding]] = {}
        # The numbers that numpy has had from the system.
        self._from_system: set[object] = set()
        tap, sequence, patch = NumpyRandom, random.SeedSequence, self.session.patch
        for kind in (random.RandomState, random.Generator):
            for name, real in list(vars(kind).items()):
                if callable(real) and not name.startswith("_") and name not in _NOT_DRAWS:
                    self.intercept(kind, name, tap._draw, name)
        self.intercept(random.RandomState, "seed", tap._seed)
        self.intercept(random.MT19937, "_legacy_seeding", tap._seed)
        self.intercept(random.BitGenerator, "random_raw", tap._draw, "random_raw")
        self.intercept(random, "default_rng", tap._default_rng)
        patch(sequence, "generate_state", _GenerateState(sequence.generate_state))
        read_entropy = self.stand_in(sequence.entropy.__get__, tap._read_entropy)
        patch(sequence, "entropy", property(read_entropy))
        for kind in (getattr(random, name) for name in _BIT_GENERATORS if hasattr(random, name)):
            getter = self.stand_in(kind.state.__get__, tap._get_state)
            setter = self.stand_in(kind.state.__set__, tap._set_state)
            patch(kind, "state", property(getter, setter))
        # Unlike a stand-in, this also runs within a draw or a seeding.
        ask_system = functools.partial(self._ask_system, random.bit_generator.randbits)
        patch(random.bit_generator, "randbits", unrecorded(ask_system))
        for kind in (random.RandomState, random.Generator):
            self.recorder.keys_by_class[id(kind)] = lambda owner: id(owner._bit_generator)
        self.session.rebind("numpy.random", "numpy.random.mtrand")
        self.recorder.meet_global(_generator(random.mtrand._rand._bit_generator))

    def _ask_system(self, real: Function, bits: int) -> object:
        """Notes entropy, but as no draw: `RandomState(seed)` asks for some and discards it."""
        self._from_system.add(value := real(bits))
        return value

    def _seeding(self, seed: Any, sequence: object = None) -> Seeding:
        number = int(seed) if isinstance(seed, numpy.integer) else seed
        return self.recorder.seeding_here(number, sequence)

    def _note_numbers(self, drawn: object) -> None:
        if isinstance(drawn, int):
            self.recorder.drew_numbers([drawn])
        elif isinstance(drawn, (numpy.ndarray, numpy.integer)) and drawn.dtype.kind in "iu":
            self.recorder.drew_numbers(map(int, drawn.flat))

    def _seed(self, real: Function, owner: Any, /, seed: Any = None) -> None:
        """Seeds a `RandomState`, or the bits of one whose constructor cannot be replaced."""
        generator = _generator(getattr(owner, "_bit_generator", owner))
        self.recorder.before_seeding(generator)
        real(owner, seed)
        is_entropy = seed is None and isinstance(owner, random.RandomState)
        self.recorder.begin_stream(generator, self._seeding(seed), entropy=is_entropy)

    def _default_rng(self, real: Function, /, seed: Any = None) -> Any:
        result = real(seed)
        generator, seeding = _generator(result.bit_generator, "Generator"), self._seeding(seed)
        if seed is None:
            made = Seeding(None, made=seeding.chain)
            self.recorder.begin_stream(generator, made, seeding.chain, entropy=True)
        elif not self.recorder.knows(generator.key):
            is_entropy = self._has_systems_state(result.bit_generator)
            self.recorder.begin_stream(generator, seeding, entropy=is_entropy)
        return result

    def _seed_by_sequence(self, real: Function, sequence: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Notes the seeding of any other constructor, before there is a generator to follow."""
        self._sequences[id(sequence)] = (sequence, self._seeding(sequence.entropy, sequence))
        return real(sequence, *args, **kwargs)

    def _get_state(self, real: Function, bits: Any) -> Any:
        self.recorder.state_saved(_generator(bits))
        return real(bits)

    def _set_state(self, real: Function, bits: Any, state: Any) -> None:
        kind = "RandomState" if type(bits).__name__ == "MT19937" else "Generator"
        self.recorder.restore(_generator(bits, kind), lambda: real(bits, state))

    def _is_from_system(self, value: object) -> bool:
        return isinstance(value, int) and value in self._from_system

    def _has_systems_state(self, bits: Any) -> bool:
        """Whether `bits` are as the system seeded them, as those of a new `RandomState()` are. A
        copy is made in that way too, and then gets another state."""
        sequence = getattr(bits, "_seed_seq", None)
        if not self._is_from_system(getattr(sequence, "entropy", None)):
            return False
        is_numpys = type(bits).__name__ in _BIT_GENERATORS
        return is_numpys and _flat(bits.state) == _flat(type(bits)(sequence).state)

    def _read_entropy(self, real: Function, sequence: Any) -> Any:
        value, entropy = real(sequence), self.session.watchers[Entropy]
        redraw = entropy.draw("SeedSequence.entropy", 1) if self._is_from_system(value) else None
        if redraw is None:
            return value
        return redraw.pick(redraw.pool(lambda it: int(digest(it) + digest(-it), 16)))

    def _draw_state(self, real: Function, sequence: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Records `generate_state`. Each call gives the same words, so is a stream of one draw."""
        name, words = "generate_state", real(sequence, *args, **kwargs)
        chain, state = self.chains.here(name), digest_bytes(sequence.pool.tobytes())
        generator = Generator(object(), "numpy SeedSequence", lambda: state)
        if self._is_from_system(sequence.entropy):
            tracked = self.recorder.begin_stream(generator, UNSEEDED, chain, entropy=True)
        else:
            tracked = self.recorder.begin_stream(
                generator, self._seeding(sequence.entropy, sequence)
            )
        redraw = self.recorder.record_draw(tracked, chain, name, words.size, words.tobytes)
        if redraw:
            pool = redraw.pool(lambda seed: real(type(sequence)(seed), *args, **kwargs))
            words = _pick(redraw, pool, name)
        self._note_numbers(words)
        return self._exchange(tracked, chain, words)

    def _exchange(self, tracked: Tracked, chain: str, drawn: Any) -> Any:
        """Gives the values that are lent to a draw, in the place of its own, or else those."""
        is_numbers = isinstance(drawn, (numpy.ndarray, numpy.generic, int, float))
        array = numpy.asarray(drawn if is_numbers else None)
        kept = [array] if array.dtype.kind in "biuf" else []
        loan = self.recorder.exchange(tracked, chain, lambda: next(tensors_of(kept), None))
        if not loan:
            return drawn
        array[...] = numpy.frombuffer(loan.data, loan.dtype).reshape(array.shape)
        return drawn if isinstance(drawn, numpy.ndarray) else type(drawn)(array[()])

    def _note_key(self, bits: Any, chain: str) -> None:
        """Tells of the key and the counter that a Philox was made with, where no hook runs."""
        if not self.recorder.knows(id(bits)):
            self.recorder.was_seeded(chain, list(bits.state["state"].values()))

    def _draw(self, name: str, real: Function, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        bits = getattr(owner, "_bit_generator", owner)
        chain = self.chains.here(name, FRAMES_OF_A_HOOK)
        tracked = self.recorder.undisturbed(id(bits), chain)
        # Programs draw single numbers by the million, so those take the shortest way.
        is_single = len(args) <= _SINGLE.get(name, -1) and not kwargs
        if tracked and is_single and (not args or _NUMBERS.issuperset(map(type, args))):
            if tracked.generator.state() != tracked.state:
                tracked = self.recorder.catch_up(tracked.generator)
            number = real(owner, *args)
            self.recorder.record_draw(tracked, chain, name, 1, lambda: _values(number))
            if type(number) is not float:
                self._note_numbers(number)
            return number
        kind = "RandomState" if isinstance(owner, random.RandomState) else "Generator"
        self.recorder.reorder_threads(id(bits))
        _, seeding = self._sequences.get(id(getattr(bits, "_seed_seq", None)), (0, UNSEEN_SEEDING))
        self.recorder.before_draw(_generator(bits, kind, owner))
        if type(bits) is random.Philox and seeding is UNSEEN_SEEDING:
            self._note_key(bits, chain)
        is_entropy = not self.recorder.knows(id(bits)) and self._has_systems_state(bits)
        tracked = self.recorder.catch_up(_generator(bits, kind), chain, seeding, entropy=is_entropy)
        options = args[0] if args else kwargs.get("x", kwargs.get("a"))
        # What the draw writes to, if it works in place.
        target = options if name == "shuffle" else kwargs.get("out")
        is_run_again = target is not None and self.recorder.is_replaced(tracked, chain)
        before = _copy(target) if is_run_again else None
        result = real(owner, *args, **kwargs)
        drawn = result if target is None else target
        size = len(drawn) if name in ("shuffle", "bytes") else getattr(drawn, "size", 1)
        size = size if isinstance(size, int) else 1

        def noise() -> bytes | memoryview | None:
            given = [it for it in (*args, *kwargs.values()) if it is not kwargs.get("out")]
            has_arrays = any(isinstance(it, numpy.ndarray) and it.ndim for it in given)
            return None if name == "shuffle" or has_arrays else _values(drawn)

        def again(_: int) -> Any:
            if target is None:
                return real(other, *args, **kwargs)
            _assign(target, before)
            real(other, *args, **kwargs)
            return _copy(target)

        redraw = self.recorder.record_draw(tracked, chain, name, size, noise) if size else None
        if redraw:
            other = (type(bits) if owner is bits else random.PCG64)(redraw.seed)
            other = other if owner is bits else getattr(random, kind)(other)
            if redraw.search and _can_search(name, drawn, options):
                drawn = redraw.rarest(again, lambda it: numpy.asarray(it, numpy.float64))
            else:
                drawn = _pick(redraw, redraw.pool(again), name, options)
            if target is not None:
                _assign(target, drawn)
        if size:
            drawn = self._exchange(tracked, chain, drawn if target is None else target)
        self._note_numbers(drawn)
        if isinstance(drawn, numpy.ndarray) and drawn.dtype.kind == "f":
            self.recorder.drew_array((tracked.stream, chain), drawn)
        return drawn if target is None else result


class _GenerateState:
    """`SeedSequence.generate_state`, which tells a constructor's call from the program's.

    A constructor is native, so it looks the method up and calls it within one instruction of its
    caller. The program needs two.
    """

    def __init__(self, real: Function) -> None:
        self._seeds = NumpyRandom.stand_in(real, NumpyRandom._seed_by_sequence)
        self._draws = NumpyRandom.stand_in(real, NumpyRandom._draw_state)

    def __get__(self, sequence: Any, kind: object = None) -> Function:
        looked_up_at = sys._getframe(1).f_lasti

        @uncompiled
        def generate_state(*args: Any, **kwargs: Any) -> Any:
            is_constructor = sys._getframe(1).f_lasti == looked_up_at
            return (self._seeds if is_constructor else self._draws)(sequence, *args, **kwargs)

        return self._draws if sequence is None else generate_state


def _generator(bits: Any, kind: str = "RandomState", owner: Any = None) -> Generator:
    """The recorder's view of `bits`. A `RandomState` that owns them may hold a normal value."""
    is_shared = bits is random.mtrand._rand._bit_generator
    owner = random.mtrand._rand if is_shared else owner

    def save() -> Function:
        if isinstance(owner, random.RandomState):
            state = owner.get_state(legacy=False)
            return lambda: owner.set_state(state)
        return functools.partial(setattr, bits, "state", bits.state)

    return Generator(
        id(bits),
        "numpy global" if is_shared else f"numpy {kind}",
        _state_reader(bits),
        save=save,
        renew=lambda: setattr(bits, "state", type(bits)().state),
    )


def _state_reader(bits: Any) -> Callable[[], str]:
    """A function that gives the digest of the state of `bits`."""
    read = _STATE_OF_PCG.get(type(bits))
    if read is None:
        return lambda: digest(_flat(bits.state))
    latest, known = None, ""

    # It gives the same digest for the usual generator, in a third of the time.
    def state() -> str:
        nonlocal latest, known
        if (now := read(bits)) != latest:
            name, words, has_half, half = now.values()
            text = f"(['{name}', [{words['state']}, {words['inc']}], {has_half}, {half}],)"
            latest, known = now, digest_bytes(text.encode())
        return known

    return state


def _flat(state: Any) -> object:
    if isinstance(state, dict):
        return [_flat(part) for part in state.values()]
    return digest_bytes(state.tobytes()) if hasattr(state, "tobytes") else state


def _values(drawn: object) -> bytes | memoryview | None:
    if type(drawn) is float:
        return _DOUBLE.pack(drawn)
    if not isinstance(drawn, (numpy.ndarray, numpy.generic, int, float)):
        return None
    array = numpy.asarray(drawn)
    if array.dtype.kind not in "biuf":
        return None
    can_be_viewed = array.size > 1 and array.flags.c_contiguous
    return memoryview(array.reshape(-1).view("uint8")) if can_be_viewed else array.tobytes()


def _can_search(name: str, drawn: Any, options: Any) -> bool:
    """Whether the redraws of a large draw can be searched for a rare value."""
    if name.startswith(_UNSEARCHED) or not isinstance(drawn, numpy.ndarray):
        return False
    if name == "choice":
        # Each redraw may go through all of the options.
        count = len(options) if numpy.ndim(options) else int(options)
        if count > drawn.size:
            return False
    return drawn.dtype.kind in "biuf"


def _pick(redraw: Redraw, pool: list[Any], name: str, options: object = None) -> Any:
    if redraw.each_value and isinstance(pool[0], numpy.ndarray) and not name.startswith(_DEPENDENT):
        ordered = numpy.sort(pool, axis=0)
        firsts = ordered.reshape(len(pool), -1)[:, 0].tolist()
        redraw.survey(firsts, ordered.dtype.kind == "f", may_follow=False)
        picked = ordered[redraw.place(), ...].copy()
        if picked.dtype.kind in "iu":
            columns = ordered.reshape(len(pool), -1).T.tolist()
            picked.flat[:] = [redraw.divisible(column) for column in columns]
        return picked
    return redraw.pick(pool, options)


def _copy(target: Any) -> Any:
    if hasattr(target, "clone"):
        return target.clone()
    return target.copy() if isinstance(target, numpy.ndarray) else list(target)


def _assign(target: Any, values: Any) -> None:
    if isinstance(values, list):
        for place, value in enumerate(values):
            target[place] = value
    else:
        target[...] = values
