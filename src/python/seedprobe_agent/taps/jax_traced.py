"""What the marks in traced JAX code do when they run.

Compiled code outlives the session that traced it, so a mark holds no session. It reports to the one
that is active, and leaves its key alone if there is none.
"""

from __future__ import annotations

import sys
import weakref
from typing import Any, ClassVar

from ..hooks import unrecorded
from ..picks import Redraw
from ..protocol import MOST_VALUES_OF_A_CHOICE, Plan, digest
from .jax_keys import Maker
from .jax_redraws import RankedKeys, Sampler, other_words
from .jax_streams import Draw, JaxStreams, Key

_core: Any = sys.modules["jax._src.core"]

# Under `vmap`, up to this many keys are a draw each. More are one draw, as of a key for each pixel.
_MOST_SEPARATE_KEYS = 64
# How many of the keys under a `vmap` are traced to their line.
_MOST_FOLLOWED_KEYS = 1 << 12


class TracedSeeding:
    """The making of a key from `seed`, or from a traced number that is the mark's operand."""

    def __init__(self, chain: dict[str, Any], seed: int | None) -> None:
        self._chain, self._seed = chain, seed

    def __call__(self, _: int, *operands: Any) -> Any:
        if streams := JaxStreams.active():
            for seed, words in _with_numbers(self._seed, operands[:-1], operands[-1]):
                streams.seeded(self._chain, seed or 0, Key(words))
        return operands[-1]


class TracedDerivation:
    """A `split` or a `fold_in`. Its operands are perhaps a traced number, the key, and the new."""

    def __init__(self, chain: dict[str, Any], folded: int | None, maker: Maker | None) -> None:
        """`maker` is that of a key which is not traced itself."""
        self._chain, self._folded, self._maker = chain, folded, maker

    def __call__(self, _: int, *operands: Any) -> Any:
        *numbers, parents, children = operands
        if (streams := JaxStreams.active()) and children.size:
            families = children.reshape(parents[..., 0].size, -1, children.shape[-1])
            numbered = _with_numbers(self._folded, numbers, parents)
            for (folded, words), family in zip(numbered, families):
                parent = Key(words, maker=self._maker)
                streams.derived(lambda: self._chain, parent, Key(family), folded)
        return children


def _with_numbers(constant: int | None, traced: Any, keys: Any) -> list[tuple[int | None, Any]]:
    """The words of each key, with its number from the one operand in `traced`, or the constant."""
    rows = keys.reshape(-1, keys.shape[-1])[:_MOST_FOLLOWED_KEYS]
    numbers = traced[0].reshape(-1).tolist() if traced else [constant] * len(rows)
    return list(zip(numbers, rows))


class TracedDraw:
    """A sampler's call, whose mark may give it another key."""

    # Those that compiled code still holds.
    alive: ClassVar[weakref.WeakSet[TracedDraw]] = weakref.WeakSet()

    def __init__(self, draw: Draw, sampler: Sampler | None, maker: Maker | None) -> None:
        """`sampler` ranks keys as this call does, and holds no tracer. `maker` is that of a key
        which is not traced itself."""
        self._draw, self._sampler, self._maker = draw, sampler, maker
        self._ranked: RankedKeys | None = None
        TracedDraw.alive.add(self)

    def prepare(self, plan: Plan) -> None:
        """Ranks keys if the plan needs that. JAX could deadlock if a mark did so as it ran."""
        chains = (self._draw.call.chain["id"], None)
        picks = (
            entry["values"]["pick"] for entry in plan.interventions if entry["chain"] in chains
        )
        is_choice = 0 < self._draw.values <= MOST_VALUES_OF_A_CHOICE
        is_needed = is_choice and self._draw.call.chain["role"] != "weights" and not self._ranked
        if is_needed and self._sampler and any(pick != "any" for pick in picks):
            with _core.eval_context():
                self._ranked = RankedKeys(self._sampler)

    @unrecorded
    def __call__(self, place: int, words: Any) -> Any:
        streams = JaxStreams.active()
        if streams is None or not words.size:
            return words
        keys = words.reshape(-1, words.shape[-1]).copy()
        batches = [keys] if len(keys) > _MOST_SEPARATE_KEYS else keys[:, None]
        for batch in batches:
            draw = self._draw._replace(values=self._draw.values * len(batch))
            if redraw := streams.drew(draw, Key(batch, maker=self._maker), place).redraw:
                batch[:] = self._other_keys(streams, redraw, draw, batch)
        return keys.reshape(words.shape)

    def _other_keys(self, streams: JaxStreams, redraw: Redraw, draw: Draw, keys: Any) -> Any:
        is_picked = redraw.percentile is not None
        has_many = draw.values > 1 and redraw.each_value
        is_whole = self._sampler and not self._sampler.has_independent_values
        if redraw.search or (is_picked and (not self._ranked or (has_many and not is_whole))):
            sites = draw.call.chain["sites"]
            line = f" at {sites[0]['file']}:{sites[0]['line']}" if sites else ""
            streams.events.unseen(f"rare values of the noise{line} in traced JAX code", "jax")
        if not is_picked or not self._ranked:
            return other_words(redraw.seed, keys.shape)
        seeds = (int(digest(redraw.seed, index), 16) for index in range(len(keys)))
        return [self._ranked.pick(redraw._replace(seed=seed)) for seed in seeds]
