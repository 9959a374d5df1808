"""Follows MLX's explicit keys from the line that makes one to the draws that use it.

A key is a plain array and has no state that moves. So the draws that one chain makes with the
descendants of one key are a stream, which begins with the value of the first key that is used.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterator
from typing import Any, ClassVar

from ..global_generators import seed_of_mlx_key
from ..hooks import Function
from ..recorder import GONE, UNSEEN_SEEDING, Generator, Seeding, Tracked
from ..session import Watcher
from .mlx_arrays import ByArray, arrays_in, could_be_keys, mx

# Keys of no known descent may each have another origin, so this many at a chain get a stream each.
_MOST_STRANGERS = 256


class Lineage:
    """What all the keys that come from one share: its seeding, and the event of that chain."""

    def __init__(self, seeding: Seeding, fields: dict[str, Any] | None = None) -> None:
        self.seeding, self.fields = seeding, fields


class MlxKeys(Watcher):
    # A key may outlast its session, and must then begin the same streams in the next. Keys go by
    # identity, since under seed 0 the seeded one equals the usual constant one.
    _lineages: ClassVar[ByArray[Lineage]] = ByArray()
    _has_split: ClassVar[bool] = False

    def start(self) -> None:
        self._follows_rows = False
        self._streams: dict[object, Tracked] = {}
        # The lineage, the key and the op with which each stream began.
        self._beginnings: set[object] = set()
        self._strangers: collections.Counter[str] = collections.Counter()
        self.intercept(mx.random, "key", MlxKeys._make)
        self.intercept(mx.random, "split", MlxKeys._split)
        if self._has_split:
            self._follow_rows()

    def _make(self, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        key = real(*args, **kwargs)
        seeding = self.recorder.seeding_here(seed_of_mlx_key(key))
        self._lineages.set(key, Lineage(seeding, self.chains.reported.get(seeding.chain or "")))
        return key

    def _split(self, real: Function, /, *args: Any, **kwargs: Any) -> Any:
        keys = real(*args, **kwargs)
        parent = args[0] if args else kwargs["key"]
        self._lineages.set(keys, self.lineage_of(parent) or Lineage(UNSEEN_SEEDING))
        if not self._follows_rows:
            self._follow_rows()
        return keys

    def _follow_rows(self) -> None:
        """Passes a lineage on to the rows of a split. This slows all indexing a little."""
        self._follows_rows = MlxKeys._has_split = True
        real_index, real_iterate = mx.array.__getitem__, mx.array.__iter__
        lineages = self._lineages

        def index(array: Any, place: object) -> Any:
            row = real_index(array, place)
            if lineage := lineages.get(array):
                lineages.set(row, lineage)
            return row

        def rows(keys: Any, lineage: Lineage) -> Iterator[Any]:
            for row in real_iterate(keys):
                lineages.set(row, lineage)
                yield row

        def iterate(array: Any) -> Any:
            lineage = lineages.get(array)
            return rows(array, lineage) if lineage else real_iterate(array)

        self.session.patch(mx.array, "__getitem__", index, everywhere=False)
        self.session.patch(mx.array, "__iter__", iterate, everywhere=False)

    def lineage_of(self, key: object) -> Lineage | None:
        return self._lineages.get(key)

    def shared_lineage(self, tree: object) -> Lineage | None:
        """The lineage of the keys among a function's arguments, if they all have the same."""
        found = {self.lineage_of(array) for array in arrays_in(tree) if could_be_keys(array)}
        return found.pop() if len(found) == 1 else None

    def hand_down(self, lineage: Lineage, tree: object) -> None:
        """Gives the keys among a function's results the lineage of those that it was given."""
        for keys in filter(could_be_keys, arrays_in(tree)):
            self._lineages.set(keys, lineage)

    def stream_at(self, state: str, chain: str, op: str, lineage: Lineage | None) -> Tracked:
        """The stream for a draw with the key that has this `state`."""
        # A later trial goes on from the loading, and must begin the streams that the first did.
        scope = (self.process.name, self.process.is_loading(), threading.get_ident(), lineage)
        beginning = (scope, state, op)
        # A key's second use has a stream of its own, and no seeding is to blame for it.
        is_reuse = beginning in self._beginnings
        name = (scope, chain, is_reuse)
        if lineage is None and self._strangers[chain] < _MOST_STRANGERS:
            self._strangers[chain] += 1
            self._streams[name] = self.begin(state, chain)
        elif name not in self._streams:
            self._beginnings.add(beginning)
            self._streams[name] = self.begin(state, chain, None if is_reuse else lineage)
        tracked = self._streams[name]
        tracked.state = state
        return tracked

    def begin(self, state: str, chain: str, lineage: Lineage | None = None) -> Tracked:
        """Begins a stream for the draws of a chain."""
        if lineage and lineage.fields:
            self.chains.adopt(lineage.fields)
        generator = Generator(object(), "mlx key", lambda: GONE)
        seeding = lineage.seeding if lineage else UNSEEN_SEEDING
        return self.recorder.begin_stream(generator, seeding, chain, state=state)
