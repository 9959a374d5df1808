"""Tells which line a JAX key comes from, through any number of `split`s and `fold_in`s.

The seed under test may equal a constant, and two lines then make the same words. So a key is known
by the array that holds it, and only failing that by its words. No stream's id rests on either.
"""

from __future__ import annotations

import itertools
import re
import weakref
from typing import Any

# How many keys are remembered, and how many of those that one `split` makes.
_MOST_KEYS = 1 << 16
_MOST_OF_A_SPLIT = 1 << 12
# A call whose first argument is a number, or the name of a constant.
_CONSTANT_ARGUMENT = re.compile(r"[\w.]+\(\s*(\w+\s*=\s*)?(\d\w*|[A-Z_]+)\s*[,)]")
_BYTES_OF_A_WORD = 4


class Maker:
    """One making of a key from a seed."""

    def __init__(self, chain: dict[str, Any], seed: int | None, counts: bool = False) -> None:
        """`chain` has the fields of its event. `counts` says that further keys are made by
        counting in the second word, as Keras does."""
        self.chain, self.seed, self.counts = chain, seed, counts
        self.looks_constant = any(map(_passes_a_constant, chain["sites"][:1]))


def _passes_a_constant(site: dict[str, Any]) -> bool:
    call = (site["text"] or "").encode()[(site["column"] or 1) - 1 :].decode(errors="replace")
    return bool((_CONSTANT_ARGUMENT.match if site["column"] else _CONSTANT_ARGUMENT.search)(call))


class Lineage:
    """The maker of each key that was seen. A typed key stands for the raw array inside it."""

    def __init__(self) -> None:
        self._by_words: dict[bytes, Maker] = {}
        # The same for the keys that the latest compiled program was given, or has made.
        self._in_program: dict[bytes, Maker] = {}
        # By the id of an array of keys that the program holds.
        self._by_array: dict[int, tuple[weakref.ref[Any], Maker]] = {}

    def __copy__(self) -> Lineage:
        twin = Lineage()
        twin._by_words, twin._by_array = dict(self._by_words), dict(self._by_array)
        return twin

    def maker_of_array(self, array: object) -> Maker | None:
        held = self._by_array.get(id(array))
        return held[1] if held and held[0]() is array else None

    def maker_in_program(self, words: Any) -> Maker | None:
        return self._in_program.get(words.tobytes())

    def maker_of_words(self, words: Any) -> Maker | None:
        data = words.tobytes()
        counted = self._by_words.get(data[:_BYTES_OF_A_WORD].ljust(len(data), b"\0"))
        return self._by_words.get(data) or (counted if counted and counted.counts else None)

    def add(self, maker: Maker, words: Any, array: object = None) -> None:
        """Notes the maker of each key whose words are along the last axis. Those with no `array`
        are in a compiled program."""
        _add_rows(self._by_words, maker, words)
        if array is None:
            _add_rows(self._in_program, maker, words)
        else:
            self.add_array(maker, array)

    def add_array(self, maker: Maker, array: object) -> None:
        self._by_array[id(array)] = weakref.ref(array), maker
        _forget_oldest(self._by_array)

    def begin_program(self, given: list[tuple[Maker, Any]]) -> None:
        """Notes the makers and the words of the keys that a compiled program is called with."""
        self._in_program = {}
        for maker, words in given:
            _add_rows(self._in_program, maker, words)


def _add_rows(table: dict[bytes, Maker], maker: Maker, words: Any) -> None:
    for row in words.reshape(-1, words.shape[-1])[:_MOST_OF_A_SPLIT]:
        # Of two lines that make one key, a finding is likelier to need that of the constant.
        rival = table.pop(row.tobytes(), maker)
        table[row.tobytes()] = rival if rival.looks_constant > maker.looks_constant else maker
    _forget_oldest(table)


def _forget_oldest(table: dict[Any, Any]) -> None:
    if len(table) > _MOST_KEYS:
        for oldest in list(itertools.islice(table, _MOST_KEYS // 2)):
            del table[oldest]
