"""Chooses other values for a draw of MLX's, or another key where its values are out of reach."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from ..hooks import Function
from ..picks import REDRAWS, Redraw
from .mlx_arrays import mx

# The samplers whose values each rise or fall with one uniform number from the same key.
_MONOTONIC = ("bernoulli", "gumbel", "laplace", "normal", "randint", "truncated_normal", "uniform")
# The samplers whose values depend on each other. Mixing redraws could give an impossible result.
_DEPENDENT = ("multivariate_normal", "permutation")
# The most numbers that the redraws for one pick may take.
_MOST_NUMBERS = 1 << 22
# The odds of the rarest option that the redraws nearly always reach.
_RARE_OPTION = 1 / 200


class Options(NamedTuple):
    """The shape and the axis of the logits that `categorical` gets, and its other arguments."""

    shape: tuple[int, ...]
    axis: int
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def key_for(self, percentile: int, keys: Any) -> Any:
        """One of `keys` with which the option at a percentile is chosen even if it is rare."""
        count = self.shape[self.axis]
        wanted = round((count - 1) * percentile / 100)
        odds = mx.where(mx.arange(count) == wanted, _RARE_OPTION * max(1, count - 1), 1.0)
        others = [size for axis, size in enumerate(self.shape) if axis != self.axis]
        logits = mx.moveaxis(mx.broadcast_to(mx.log(odds), (*others, count)), -1, self.axis)
        choose = functools.partial(mx.random.categorical, logits, *self.args, **self.kwargs)
        chosen = mx.vmap(lambda key: choose(key=key))(keys).reshape(len(keys), -1)
        return keys[mx.argmax((chosen == wanted).sum(axis=1)).item()]


class Draw(NamedTuple):
    """One call of a sampler. It holds no array, so a compiled function may keep it."""

    # The event of its chain.
    fields: dict[str, Any]
    op: str
    values: int
    options: Options | None = None

    @property
    def numbers(self) -> int:
        """How many random numbers it may take."""
        return self.values * (self.options.shape[self.options.axis] if self.options else 1)

    @property
    def chain(self) -> str:
        return str(self.fields["id"])


def other_values(redraw: Redraw, draw: Draw, sample: Function) -> Any:
    """The values that replace a draw. `sample` makes it again with the key that it is given."""
    if redraw.percentile is None:
        if redraw.search and draw.op in _MONOTONIC:
            return redraw.rarest(lambda seed: sample(mx.random.key(seed)), _as_floats)
        return sample(mx.random.key(redraw.seed))
    keys = _candidates(redraw, draw.numbers)
    pool, place = mx.vmap(sample)(keys), _place(redraw, len(keys))
    if not redraw.each_value or draw.op in _DEPENDENT:
        rows = pool.reshape(len(keys), -1).tolist()
        return pool[sorted(range(len(rows)), key=rows.__getitem__)[place]]
    ordered = mx.sort(pool.astype(mx.uint8) if pool.dtype == mx.bool_ else pool, axis=0)
    firsts = ordered.reshape(len(keys), -1)[:, 0].tolist()
    outcomes = [firsts[index * len(keys) // REDRAWS] for index in range(REDRAWS)]
    redraw.survey(outcomes, mx.issubdtype(pool.dtype, mx.floating), may_follow=False)
    if draw.op == "randint" and len(keys) == REDRAWS:
        columns = ordered.reshape(REDRAWS, -1).T.tolist()
        return mx.array([*map(redraw.divisible, columns)], pool.dtype).reshape(pool.shape[1:])
    return ordered[place].astype(pool.dtype)


def other_key(redraw: Redraw, draw: Draw) -> Any:
    """The key that replaces a draw's, chosen by the uniform numbers that the draw is made from."""

    def uniform(key: Any) -> Any:
        return mx.random.uniform(shape=(draw.numbers,), key=key)

    if redraw.search and draw.op in _MONOTONIC:
        return redraw.rarest(mx.random.key, uniform)
    if redraw.percentile is None or draw.op in _DEPENDENT:
        return mx.random.key(redraw.seed)
    keys = _candidates(redraw, draw.numbers)
    if draw.options:
        return draw.options.key_for(redraw.percentile, keys)
    pool = mx.vmap(uniform)(keys)
    extremes = {0: pool.min(axis=1), 100: pool.max(axis=1)}
    order = mx.argsort(extremes.get(redraw.percentile, pool[:, 0]))
    return keys[order[_place(redraw, len(keys))].item()]


def other_keys(redraw: Redraw, draw: Draw, shape: tuple[int, ...]) -> Any:
    """The same for keys of any `shape`, such as the batch that `mx.vmap` draws with."""
    if shape == (2,):
        return other_key(redraw, draw)
    return mx.random.split(mx.random.key(redraw.seed), math.prod(shape[:-1])).reshape(shape)


def _candidates(redraw: Redraw, numbers: int) -> Any:
    """The keys of the redraws to pick among. A choice among very many options gets fewer."""
    count = max(2, min(REDRAWS, _MOST_NUMBERS // numbers))
    return mx.random.split(mx.random.key(redraw.seed), count)


def _place(redraw: Redraw, count: int) -> int:
    return redraw.place() * (count - 1) // (REDRAWS - 1)


def _as_floats(values: Any) -> Any:
    return values.astype(mx.float32)
