"""Records JAX's keys and draws, from the words that they have when the program runs.

A key has no state to advance, so each draw is a stream of its own, which begins in the state that
the key's words stand for. A key that is used twice is then two streams that begin alike.
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..hooks import unrecorded
from ..picks import Redraw
from ..protocol import digest_bytes
from ..recorder import GONE, Generator, Seeding, Tracked
from ..session import Watcher
from .jax_chains import Call
from .jax_keys import Lineage, Maker

jax: Any = sys.modules["jax"]

# No larger result of a compiled program is looked at for keys.
_MOST_WORDS_OF_KEYS = 1 << 10


class Draw(NamedTuple):
    """A sampler's call, apart from its key."""

    call: Call
    op: str
    values: int
    device: str


class Key(NamedTuple):
    """One key or several, with their words on the host."""

    words: Any
    # The raw array that the program holds. None in a compiled program.
    array: object = None
    # The maker of a key that was a constant of the traced function.
    maker: Maker | None = None


class Recorded(NamedTuple):
    tracked: Tracked
    redraw: Redraw | None


class JaxStreams(Watcher):
    LASTING = ("_lineage", "_draws_by_place")

    def start(self) -> None:
        self._lineage = Lineage()
        self._draws_by_place: collections.Counter[object] = collections.Counter()
        # The maker, the state and the op of each draw of noise.
        self._used: set[tuple[Maker, str, str]] = set()

    def maker_of_array(self, array: object) -> Maker | None:
        return self._lineage.maker_of_array(_raw(array))

    @unrecorded
    def took_part(self, maker: Maker, part: object) -> None:
        """Notes an array that was cut from one of keys."""
        self._lineage.add_array(maker, _raw(part))

    def run_program(self, run: Callable[[], Any], arguments: Sequence[Any]) -> Any:
        """Runs code with marks to its end, and follows the keys that go in and come out."""
        makers = ((self.maker_of_array(array), _raw(array)) for array in arguments)
        given = [(maker, jax.device_get(array)) for maker, array in makers if maker]
        self._lineage.begin_program([(maker, words) for maker, words in given if words.ndim])
        results = jax.block_until_ready(run())
        for array in filter(_may_be_keys, map(_raw, results)):
            first = jax.device_get(array).reshape(-1, array.shape[-1])[0]
            if maker := self._lineage.maker_in_program(first):
                self.took_part(maker, array)
        return results

    @unrecorded
    def seeded(self, chain: dict[str, Any], seed: int, key: Key, counts: bool = False) -> None:
        """Notes a key that was made from a seed."""
        self.recorder.was_seeded(self.chains.adopt(chain), seed)
        maker = Maker(chain, seed if 0 <= seed < 1 << 64 else None, counts)
        self._lineage.add(maker, key.words, key.array)

    @unrecorded
    def derived(
        self, chain: Callable[[], dict[str, Any]], parent: Key, children: Key, folded: int | None
    ) -> None:
        """Notes keys that were made from another. `folded` is a number that the program has put
        into them, and which may hold the date."""
        maker = self._maker_of(parent) or self._maker_of_raw(chain(), parent.words)
        self._lineage.add(maker, children.words, children.array)
        if folded is not None:
            self.recorder.was_seeded(self.chains.adopt(maker.chain), folded)

    def _maker_of(self, key: Key) -> Maker | None:
        lineage = self._lineage
        if key.array is None:
            maker = key.maker or lineage.maker_in_program(key.words)
        else:
            maker = lineage.maker_of_array(key.array)
        return maker or lineage.maker_of_words(key.words)

    def _maker_of_raw(self, chain: dict[str, Any], words: Any) -> Maker:
        """The maker of a key that was built as an array, for which the line that uses it stands."""
        numbers = words.reshape(-1).tolist()
        self.recorder.was_seeded(self.chains.adopt(chain), numbers)
        # Keras puts a seed beside a zero, as `PRNGKey` does.
        return Maker(chain, sum(numbers) if len(numbers) == 2 and 0 in numbers else None)

    @unrecorded
    def drew(self, draw: Draw, keys: Key, place: int = 0, noise: bytes | None = None) -> Recorded:
        """Records one draw. `place` tells apart the copies of a line in compiled code, which may
        run in any order."""
        chain, state = self.chains.adopt(draw.call.chain), digest_bytes(keys.words.tobytes())
        where = (chain, place)
        self._draws_by_place[where] += 1
        generator = Generator((JaxStreams, where, self._draws_by_place[where]), "JAX key", _gone)
        first = keys._replace(words=keys.words.reshape(-1, keys.words.shape[-1])[0])
        # With seed 0, the line that a key is traced to may be another than with any other seed.
        tracked = self.recorder.begin_stream(
            generator, self._seeding(draw, first, state), where, state=state, is_named_by_place=True
        )
        redraw = self.recorder.record_draw(
            tracked, chain, draw.op, draw.values, lambda: noise, draw.device
        )
        if draw.call.is_bare:
            self.events.emit("parameter", stream=tracked.stream, chain=chain, fate="bare")
        return Recorded(tracked, redraw)

    def _seeding(self, draw: Draw, key: Key, state: str) -> Seeding:
        maker = self._maker_of(key) or self._maker_of_raw(draw.call.chain, key.words)
        is_reused = (maker, state, draw.op) in self._used
        if draw.call.chain["role"] == "noise":
            self._used.add((maker, state, draw.op))
        # A line that was given the seed is not to blame for a key's second use. The draw is.
        if is_reused and maker.seed in self.plan.seeds and not maker.looks_constant:
            return Seeding("renderer", maker.seed)
        return Seeding("renderer", maker.seed, self.chains.adopt(maker.chain))


def _gone() -> str:
    return GONE


def _raw(array: object) -> Any:
    """The array of words inside a typed key, or any other array itself."""
    return getattr(array, "_base_array", array)


def _may_be_keys(array: Any) -> bool:
    is_of_words = getattr(array, "dtype", None) == "uint32" and array.ndim
    return bool(
        is_of_words and 0 < array.size <= _MOST_WORDS_OF_KEYS and array.is_fully_addressable
    )
