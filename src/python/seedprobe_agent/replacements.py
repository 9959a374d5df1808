"""Says which draws the plan gives other values, and how much work each may cost."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from .chains import Chains, callers, is_importing
from .picks import REDRAWS, Redraw, Search
from .process import Process
from .protocol import MOST_VALUES_OF_A_CHOICE, EventLog, Plan, digest

# Each pick costs about a thousand redraws, and a loop that rejects the picked value must end.
_MOST_PICKS_IN_A_CHAIN = 256
# An import may reach one line by hundreds of chains, as sympy's does.
_MOST_PICKS_AT_A_LINE_OF_AN_IMPORT = 4
# The draws that put items in an order. Libraries do that at their import where any order will do.
_ORDERINGS = ("shuffle", "permutation", "permuted", "randperm")
# How many values the search of a large draw may redraw. That is halved for each earlier large draw
# of its chain, and for every few chains that came before it, which bounds the sum for a trial.
_VALUES_OF_A_SEARCH = 1 << 22
_CHAINS_TO_A_HALVING = 4


class Source(NamedTuple):
    """Where a draw comes from."""

    stream: str
    chain: str
    # Whether the system seeded the stream.
    entropy: bool


class Replacements:
    """The interventions of one trial, and the wildcard for its unseeded draws.

    What a draw may cost is counted over all draws, replaced or not. So a chain gets the same values
    whichever other chains are replaced, and a search for the guilty one finds what the whole did.
    """

    def __init__(
        self,
        plan: Plan,
        events: EventLog,
        process: Process,
        chains: Chains,
        count: Callable[[object], int],
    ) -> None:
        """`count` counts an occurrence of a key, and returns how many came before it."""
        self._events, self._process, self._chains, self._count = events, process, chains, count
        self._named = {(it["stream"], it["chain"]): it["values"] for it in plan.interventions}
        self._unseeded = plan.unseeded
        # By chain with a large draw: how often its searches are halved for the chains before it.
        self._halvings: dict[str, int] = {}

    def may_cover(self, entropy: bool) -> bool:
        """Whether the draw that is about to be made may be replaced, before its chain is known."""
        if self._named:
            return True
        if not entropy or not self._unseeded:
            return False
        return self._covers_noise() or is_importing(callers())

    def values_for(self, stream: str, chain: str, entropy: bool) -> Any:
        """The plan's `values` for a stream's draws at a chain, or None if they keep their own."""
        if self._named:
            values = self._named.get((stream, chain)) or self._named.get((stream, None))
            if values:
                return values
        if not entropy or not self._unseeded:
            return None
        is_noise = self._chains.roles[chain] == "noise"
        if chain in self._chains.import_lines or (is_noise and self._covers_noise()):
            return self._unseeded["values"]
        return None

    def _covers_noise(self) -> bool:
        return not self._unseeded.get("only_while_loading") or self._process.is_loading()

    def redraw(self, source: Source, op: str, state: str, size: int) -> Redraw | None:
        """How to replace a draw of `size` values that began in `state`, if at all."""
        stream, chain = source.stream, source.chain
        line = self._chains.import_lines.get(chain)
        is_choice = 0 < size <= MOST_VALUES_OF_A_CHOICE
        may_pick = line is not None or self._chains.roles[chain] == "noise"
        if line is not None:
            may_pick = self._count(("draws at", line)) < _MOST_PICKS_AT_A_LINE_OF_AN_IMPORT
        redraws = self._allow_search(source, size) if may_pick and not is_choice else 1

        values = self.values_for(*source)
        if not values or not self._events.is_open():
            return None
        key = (stream, chain, self._count((stream, chain)))
        if key[2] < values.get("skip", 0):
            return None
        is_by_key = values["from"] == "key"
        seed = int(digest(values["salt"], key if is_by_key else state), 16)
        if values["pick"] == "any" or not may_pick:
            return Redraw(seed)
        [(kind, percentile)] = values["pick"].items()
        if is_by_key and percentile in (0, 100) and redraws > 1:
            return Redraw(seed, search=Search(redraws, is_for_highest=percentile == 100))
        if not is_choice or self._count(("picks", chain)) >= _MOST_PICKS_IN_A_CHAIN:
            return Redraw(seed)
        report = functools.partial(self._events.emit_once, "choice", stream=stream, chain=chain)
        at_import = line is not None
        has_middle = not (at_import and op in _ORDERINGS)
        return Redraw(seed, percentile, kind == "each_value", report, at_import, has_middle)

    def _allow_search(self, source: Source, size: int) -> int:
        """Counts a large draw, and returns how many redraws of it may be searched."""
        redraws = min(REDRAWS, _VALUES_OF_A_SEARCH // size) if size else 0
        if redraws <= 1:
            return 1
        if source.chain not in self._halvings:
            # Neither seeded noise nor the loading may use up what the render's unseeded draws get.
            earlier = self._count(("large chains", source.entropy, self._process.is_loading()))
            self._halvings[source.chain] = earlier // _CHAINS_TO_A_HALVING
        halvings = self._halvings[source.chain] + self._count(("large draws", source.chain))
        return max(1, redraws >> halvings)
