"""Tells which stream a seed was drawn from, as a DataLoader draws the seeds of its workers.

It goes by the values alone, so it only decides which findings are shown as one.
"""

from __future__ import annotations

import collections

# A seed is often cut to 32 bits, and has the number of its worker added.
_MODULUS = 1 << 32
_MOST_WORKERS = 256
# A smaller number is too likely to be near a seed by chance.
_LEAST_NUMBER = 1 << 20
_MOST_NUMBERS = 512


class Lineage:
    def __init__(self) -> None:
        self._drawn: collections.deque[tuple[int, str]] = collections.deque(maxlen=_MOST_NUMBERS)
        self._by_chain: dict[str, str] = {}

    def note_numbers(self, numbers: list[int], stream: str) -> None:
        self._drawn.extend((number, stream) for number in numbers if number >= _LEAST_NUMBER)

    def parent_of(self, seed: int | None, chain: str | None) -> str | None:
        """The stream that gave a seeding its value, or gave one to another at that chain."""
        if chain is None:
            return None
        for number, stream in reversed(self._drawn):
            if seed is not None and (seed - number) % _MODULUS < _MOST_WORKERS:
                self._by_chain[chain] = stream
                break
        return self._by_chain.get(chain)
