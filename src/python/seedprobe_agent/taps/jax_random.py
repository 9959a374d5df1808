"""The tap for JAX, and so for Flax and for Keras on JAX: the makers of keys, and the samplers.

An eager call is recorded as it is made. One that is traced gets a mark on its key, and is recorded
each time that the code runs.
"""

from __future__ import annotations

import functools
import inspect
import math
import re
import sys
import threading
from typing import Any

from ..hooks import Function, this_thread, unrecorded
from ..protocol import MOST_VALUES_OF_A_CHOICE
from ..session import Watcher
from ..tensor_files import tensors_of
from . import jax_chains, jax_marks
from .jax_caches import JaxCaches
from .jax_keys import Maker
from .jax_marks import is_traced, on_host, words_of
from .jax_redraws import Sampler, other_values, other_words
from .jax_streams import Draw, JaxStreams, Key, Recorded
from .jax_traced import TracedDerivation, TracedDraw, TracedSeeding
from .jax_unwatched import JaxUnwatched, is_within_a_generator, report

jax: Any = sys.modules["jax"]
numpy: Any = sys.modules["numpy"]
_samplers: Any = sys.modules[jax.random.normal.__module__]
_prng: Any = _samplers.prng

# The functions that take a key and draw nothing from it.
_NOT_DRAWS = ("clone", "fold_in", "key_data", "key_impl", "split")
# The modules that export those of `_samplers` and `_prng` under their own names.
_EXPORTERS = re.compile(r"jax\.(_src\.)?(random|lax|extend)\b.*")
# The samplers whose values rise or fall with those of `uniform` for the same key.
_LIKE_UNIFORM = ("bernoulli", "truncated_normal", "uniform")
# A larger number among a sampler's arguments is taken for a bound, which costs nothing.
_MOST_OPTIONS = 1 << 12


class _Thread(threading.local):
    # Whether it is within a call that is being watched, whose own calls are no further draws.
    is_in_call = False


_thread = _Thread()


class JaxRandom(Watcher):
    """Its methods run outside the agent's lock, since they wait for arrays, and those for marks."""

    def start(self) -> None:
        self._streams = JaxStreams(self.session)
        JaxCaches(self.session)
        JaxUnwatched(self.session)
        for name in _names_of_samplers():
            self._watch(_samplers, name, JaxRandom._draw, name.lstrip("_"))
        self._watch(_samplers, "_key", JaxRandom._make_from_name)
        self._watch(_prng, "random_seed", JaxRandom._make)
        self._watch(_samplers, "split", JaxRandom._split)
        self._watch(_samplers, "fold_in", JaxRandom._fold_in)
        self._watch(_samplers, "_check_prng_key", JaxRandom._check_key)
        for kind in (_prng.PRNGKeyArray, sys.modules["jax._src.array"].ArrayImpl):
            self.session.patch(kind, "__getitem__", _indexing(kind.__getitem__), everywhere=False)
            self.session.patch(kind, "__iter__", _unpacking(kind.__iter__), everywhere=False)
        self.session.rebind(*filter(_EXPORTERS.fullmatch, list(sys.modules)))
        self.session.after_import("keras.src.random.seed_generator", self._watch_keras)
        for traced in list(TracedDraw.alive):
            traced.prepare(self.plan)

    def _watch(self, owner: object, name: str, method: Function, *fixed: object) -> None:
        self.session.patch(owner, name, _stand_in(getattr(owner, name), method, *fixed))

    @unrecorded
    def _call_here(self, api: str, is_draw: bool = True) -> jax_chains.Call:
        return jax_chains.call_here(self.chains, api, jax_marks.is_eager(), is_draw)

    def _seeding_here(self) -> dict[str, Any]:
        return self._call_here("seed", is_draw=False).chain

    def _mark(self, listener: jax_marks.Listener, key: Any, *beside: Any) -> Any:
        if jax_chains.is_in_kernel():
            report("JAX's keys in a Pallas kernel")
            return key
        return jax_marks.mark(listener, key, *beside)

    def _make_from_name(self, real: Function, name: str, seed: Any, /, *args: Any) -> Any:
        """Watches what `key` and `PRNGKey` both call."""
        return self._note_made(real(name, seed, *args), seed)

    def _make(self, real: Function, /, seeds: Any, *args: Any, **kwargs: Any) -> Any:
        key = real(seeds, *args, **kwargs)
        return key if key.ndim else self._note_made(key, seeds)

    def _note_made(self, key: Any, seed: Any) -> Any:
        chain = self._seeding_here()
        if is_traced(seed):
            return self._mark(TracedSeeding(chain, None), key, seed)
        if is_traced(key):
            return self._mark(TracedSeeding(chain, int(seed)), key)
        self._streams.seeded(chain, int(seed), _held(key))
        return key

    def _split(self, real: Function, /, key: Any, *args: Any, **kwargs: Any) -> Any:
        return self._note_derived(key, real(key, *args, **kwargs))

    def _fold_in(self, real: Function, /, key: Any, data: Any) -> Any:
        result = real(key, data)
        # Flax folds in hashes of names, which nothing of the program's would explain.
        return self._note_derived(key, result, None if jax_chains.is_flaxs_call() else data)

    def _note_derived(self, key: Any, result: Any, data: Any = None) -> Any:
        numbers = [data] if is_traced(data) else []
        folded = None if data is None or numbers else int(data)
        if is_traced(result):
            listener = TracedDerivation(self._seeding_here(), folded, self._maker_of_constant(key))
            # Any other operand than a whole number could change how the floats are compiled.
            numbers = [number for number in numbers if number.dtype.kind in "iu"]
            return self._mark(listener, result, *numbers, words_of(key))
        self._streams.derived(self._seeding_here, _held(key), _held(result), folded)
        return result

    def _maker_of_constant(self, key: Any) -> Maker | None:
        return None if is_traced(key) else self._streams.maker_of_array(key)

    def _draw(self, name: str, real: Function, /, key: Any, *args: Any, **kwargs: Any) -> Any:
        def call(other: Any) -> Any:
            return real(other, *args, **kwargs)

        arguments = jax.tree_util.tree_leaves((args, kwargs))
        if jax_marks.is_eager() and not is_traced((key, arguments)):
            return self._draw_eagerly(name, call, key, arguments)
        shape = jax.eval_shape(lambda: call(key)).shape
        # An exported function may have a symbol for a length.
        size = math.prod(shape) if all(isinstance(length, int) for length in shape) else None
        if size == 0:
            return call(key)
        sampler = None
        if size and size <= MOST_VALUES_OF_A_CHOICE:
            sampler = _sampler_to_rank(name, call, key, arguments, shape)
        return call(self._mark_draw(name, key, size or 0, sampler))

    def _mark_draw(self, name: str, key: Any, size: int, sampler: Sampler | None) -> Any:
        draw = Draw(self._call_here(name), name, size, _default_device())
        traced = TracedDraw(draw, sampler, self._maker_of_constant(key))
        traced.prepare(self.plan)
        return self._mark(traced, key)

    def _draw_eagerly(self, name: str, call: Function, key: Any, arguments: list[Any]) -> Any:
        drawn = call(key)
        if not drawn.size:
            return drawn
        has_arrays = any(numpy.ndim(argument) for argument in arguments)
        noise = on_host(drawn).tobytes() if self.plan.describe and not has_arrays else None
        draw = Draw(self._call_here(name), name, drawn.size, _default_device())
        recorded = self._streams.drew(draw, _held(key), noise=noise)
        if recorded.redraw:
            sampler = Sampler(name, call, key, _cost(arguments, drawn.size))
            drawn = other_values(recorded.redraw, sampler, drawn)
        if self.recorder.exchanges:
            drawn = self._exchange(recorded, draw, drawn)
        if drawn.dtype.kind in "iu" and drawn.size <= MOST_VALUES_OF_A_CHOICE:
            unrecorded(self.recorder.drew_numbers)(on_host(drawn).reshape(-1).tolist())
        return drawn

    def _exchange(self, recorded: Recorded, draw: Draw, drawn: Any) -> Any:
        """Gives the values that are lent to a draw, in the place of its own, or else those."""
        values, chain = on_host(drawn), draw.call.chain["id"]
        kept = [values] if values.dtype.kind in "biuf" else []
        exchange = unrecorded(self.recorder.exchange)
        loan = exchange(recorded.tracked, chain, lambda: next(tensors_of(kept), None))
        if not loan:
            return drawn
        lent = numpy.frombuffer(loan.data, loan.dtype).reshape(values.shape)
        return jax_marks.placed_like(lent.astype(values.dtype), drawn)

    def _check_key(self, real: Function, name: str, key: Any, /, **kwargs: Any) -> Any:
        """Watches a sampler that was taken before it was patched, by the check that it begins
        with. How many values it will draw is not known."""
        typed, was_raw = real(name, key, **kwargs)
        if name in _NOT_DRAWS:
            return typed, was_raw
        if not jax_marks.is_eager():
            return self._mark_draw(name, typed, 0, None), was_raw
        draw, words = Draw(self._call_here(name), name, 0, _default_device()), words_of(typed)
        if redraw := self._streams.drew(draw, _held(typed)).redraw:
            other = jax_marks.placed_like(other_words(redraw.seed, words.shape), words)
            typed = jax_marks.with_words(typed, other)
        return typed, was_raw

    def _watch_keras(self, module: Any) -> None:
        self._watch(module.SeedGenerator, "__init__", JaxRandom._make_keras_generator)
        self._watch(module.SeedGenerator, "next", JaxRandom._advance_keras_generator)

    def _make_keras_generator(self, real: Function, own: Any, /, *args: Any, **kwargs: Any) -> None:
        real(own, *args, **kwargs)
        if first := _state_of_keras(own):
            self._streams.seeded(self._seeding_here(), int(first.words[0]), first, counts=True)

    def _advance_keras_generator(self, real: Function, own: Any, /, ordered: bool = True) -> Any:
        """Follows the global generator, whose keys are no count."""
        before = None if ordered else _state_of_keras(own)
        key = real(own, ordered)
        if before and (after := _state_of_keras(own)):
            self._streams.derived(self._seeding_here, before, after, None)
        return key


@functools.cache
def _stand_in(real: Function, method: Function, *fixed: object) -> Function:
    """A function to put in the place of `real`, which hands the program's own calls to `method`."""
    # The check of a key is watched where the sampler that makes it is not.
    own_frames = 2 if method in (JaxRandom._check_key, JaxRandom._make_from_name) else 1

    @functools.wraps(real)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        tap = None if _thread.is_in_call or this_thread.is_in_agent else JaxRandom.active()
        if tap is None or is_within_a_generator(_caller(own_frames)):
            return real(*args, **kwargs)
        _thread.is_in_call = True
        try:
            return method(tap, *fixed, real, *args, **kwargs)
        finally:
            _thread.is_in_call = False

    return stand_in


@functools.cache
def _indexing(real: Function) -> Function:
    """An array's `__getitem__`, which follows the keys that are taken from a `split`."""

    @functools.wraps(real)
    def index(array: Any, where: object) -> Any:
        return _as_part_of(array, real(array, where))

    return index


@functools.cache
def _unpacking(real: Function) -> Function:
    """The same for its `__iter__`."""

    @functools.wraps(real)
    def unpack(array: Any) -> Any:
        return map(functools.partial(_as_part_of, array), real(array))

    return unpack


def _as_part_of(whole: Any, part: Any) -> Any:
    streams = JaxStreams.active()
    if streams and (maker := streams.maker_of_array(whole)) and not is_traced(part):
        streams.took_part(maker, part)
    return part


def _held(key: Any) -> Key:
    """A key that is no tracer."""
    words = words_of(key)
    return Key(on_host(words), words)


def _caller(depth: int) -> Any:
    return sys._getframe(depth).f_back


@functools.cache
def _names_of_samplers() -> list[str]:
    """The public functions that draw from a key, and the compiled ones behind them."""
    names = []
    for name, value in vars(_samplers).items():
        is_own = getattr(value, "__module__", None) == _samplers.__name__
        is_entry = (inspect.isfunction(value) and name[0] != "_") or hasattr(value, "lower")
        may_draw = is_own and is_entry and name not in _NOT_DRAWS
        if may_draw and list(inspect.signature(value).parameters)[:1] == ["key"]:
            names.append(name)
    return names


def _sampler_to_rank(
    name: str, call: Function, key: Any, arguments: list[Any], shape: tuple[int, ...]
) -> Sampler | None:
    """A sampler with no tracer in it that puts keys in the order that `call` does, if any."""
    if not is_traced(arguments):
        return Sampler(name, call, key, _cost(arguments, math.prod(shape)))
    if name in _LIKE_UNIFORM:
        uniform = functools.partial(inspect.unwrap(jax.random.uniform), shape=shape)
        return Sampler(name, uniform, key, math.prod(shape))
    return None


def _cost(arguments: list[Any], size: int) -> int:
    """A bound on the size of the arrays in a sampler. A number may be that of its options."""
    numbers = (min(number, _MOST_OPTIONS) for number in arguments if isinstance(number, int))
    return size * max([1, *numbers, *(getattr(array, "size", 1) for array in arguments)])


def _default_device() -> str:
    return {"gpu": "cuda:0"}.get(jax.default_backend()) or str(jax.default_backend())


def _state_of_keras(generator: Any) -> Key | None:
    """The next key of a `SeedGenerator`, if it is JAX's and is not being traced."""
    state = generator.state._value
    return _held(state) if isinstance(state, jax.Array) and not is_traced(state) else None
