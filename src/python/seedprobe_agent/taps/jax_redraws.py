"""Other values for a JAX draw, which the same sampler makes from other keys."""

from __future__ import annotations

import hashlib
import math
import sys
from collections.abc import Callable
from typing import Any

from ..picks import REDRAWS, Redraw
from . import jax_marks

jax: Any = sys.modules["jax"]
numpy: Any = sys.modules["numpy"]

# The samplers whose values depend on each other. Mixing redraws could give an impossible result.
_DEPENDENT = "ball categorical choice dirichlet multinomial multivariate_normal orthogonal"
_ORDERINGS = ("permutation", "shuffle")
# How many keys a compiled draw is ranked for. Each pick is among a few of them, so that two draws
# seldom get the same key.
_RANKED_KEYS = 8 * REDRAWS
# How many values are computed at once.
_VALUES_OF_A_BATCH = 1 << 22


class Sampler:
    """A sampler with all of its arguments but the key."""

    def __init__(self, name: str, draw: Callable[[Any], Any], key: Any, cost: int) -> None:
        """`key` shows the kind of key. `cost` is the size of the largest argument or result."""
        self.name, self._draw, self._cost = name, draw, cost
        self._implementation = key.dtype._impl if jax_marks.is_typed(key) else None
        self._shape = jax_marks.words_of(key).shape
        self.has_independent_values = name not in (*_DEPENDENT.split(), *_ORDERINGS)

    def draw(self, words: Any) -> Any:
        if self._implementation is None:
            return self._draw(words)
        return self._draw(jax.random.wrap_key_data(words, impl=self._implementation))

    def keys(self, seed: int, count: int) -> Any:
        return other_words(seed, (count, *self._shape))

    def draw_each(self, keys: Any) -> Any:
        """The values for each of many keys, along a new first axis."""
        # Under `vmap`, the `rbg` generators give other values than they do for each key by itself.
        if self._shape != (2,):
            return jax_marks.on_host(jax.lax.map(self.draw, jax.device_put(keys)))
        step = max(1, _VALUES_OF_A_BATCH // max(1, self._cost))
        batches = (jax.device_put(keys[at : at + step]) for at in range(0, len(keys), step))
        return numpy.concatenate([jax_marks.on_host(jax.vmap(self.draw)(it)) for it in batches])


def other_words(seed: int, shape: tuple[int, ...]) -> Any:
    data = hashlib.shake_128(str(seed).encode()).digest(4 * math.prod(shape))
    return numpy.frombuffer(data, numpy.uint32).reshape(shape).copy()


def other_values(redraw: Redraw, sampler: Sampler, drawn: Any) -> Any:
    """What an eager draw gives in the place of `drawn`."""
    if redraw.search and sampler.name not in _ORDERINGS:
        pool = sampler.draw_each(sampler.keys(redraw.seed, redraw.search.redraws))
        picked = redraw.rarest(lambda seed: pool[seed - redraw.seed], _as_doubles)
    elif redraw.percentile is None:
        return sampler.draw(jax.device_put(sampler.keys(redraw.seed, 1)[0]))
    else:
        picked = _pick(redraw, sampler, sampler.draw_each(sampler.keys(redraw.seed, REDRAWS)))
    return jax_marks.placed_like(numpy.asarray(picked), drawn)


def _as_doubles(values: Any) -> Any:
    return numpy.real(values).astype(numpy.float64)


def _pick(redraw: Redraw, sampler: Sampler, pool: Any) -> Any:
    rows = pool.reshape(len(pool), -1)
    if redraw.each_value and (sampler.has_independent_values or rows.shape[1] == 1):
        ordered = numpy.take_along_axis(rows, _as_doubles(rows).argsort(axis=0), axis=0)
        picked = ordered[redraw.place()].copy()
        if picked.dtype.kind in "iu":
            picked[:] = [redraw.divisible(column) for column in ordered.T.tolist()]
    else:
        ordered = rows[numpy.lexsort(_as_doubles(rows).T[::-1])]
        picked = ordered[redraw.place()]
    redraw.survey(_as_doubles(ordered[:, 0]).tolist(), pool.dtype.kind not in "biu", False)
    return picked.reshape(pool.shape[1:])


class RankedKeys:
    """Keys, and what a small draw gives for each. Compiled code can be given another key, but no
    other values, so it reaches a point of its range by one of these."""

    def __init__(self, sampler: Sampler) -> None:
        self._keys = sampler.keys(0, _RANKED_KEYS)
        values = sampler.draw_each(self._keys)
        self._is_continuous = values.dtype.kind not in "biu"
        rows = _as_doubles(values).reshape(len(values), -1)
        self._firsts, self._sums = rows[:, 0].copy(), rows.sum(axis=1)
        self._reaches = {0: rows.min(axis=1), 100: rows.max(axis=1)}

    def pick(self, redraw: Redraw) -> Any:
        """The words of the key whose values reach furthest to an end, or whose first value is at
        a percentile between the ends."""
        pool = other_words(redraw.seed, (REDRAWS,)) % _RANKED_KEYS
        redraw.survey(sorted(self._firsts[pool].tolist()), self._is_continuous, False)
        scores = self._reaches.get(redraw.percentile or 0, self._firsts)
        order = numpy.lexsort((self._sums[pool], scores[pool]))
        return self._keys[pool[order[redraw.place()]]]
