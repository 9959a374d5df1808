"""Explains the value that a generator is seeded with, by what the program was seen to have.

That is the probe's seed, the numbers in its code, arguments and settings, the whole numbers that
it drew, and its hashes of any of those.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import chains
from .hashes import Hashes
from .literals import MOST_DAYS_OF_A_YEAR, Literals, literals_for
from .process import rank
from .protocol import MOST_VALUES_OF_A_CHOICE
from .session import Watcher

# How a number is cut down to fit a generator, besides by a number in the code.
_MODULI = tuple((1 << bits) - less for bits in (16, 31, 32, 63, 64) for less in (0, 1))
_LEAST_MODULUS = 1000
# How many hexadecimal digits of a digest may be taken.
_DIGITS_OF_A_SEED = (*range(4, 17), 32)
# How many of the latest drawn numbers are kept.
_MOST_NUMBERS = 1 << 14
# The most bytes of a file of settings or prompts, and the most lines of all of them.
_LONGEST_FILE = 1 << 16
_MOST_GIVEN = 2000


class Part(NamedTuple):
    """One of the numbers that a seed is made of, in its low 64 bits."""

    number: int
    is_explained: bool


UNEXPLAINED = Part(0, False)


class SeedValues(Watcher):
    LASTING = ("_numbers", "_given")

    def start(self) -> None:
        # The numbers that need no further explanation, the oldest first.
        self._numbers: dict[int, None] = {}
        self._hashes = Hashes(self.session)
        # The arguments, and the lines of the small files that were read. A child's arguments are
        # its parent's work, and may hold the date.
        words = [*getattr(sys, "argv", ()), os.environ.get("SEEDPROBE_ARGS", "")]
        self._given = tuple(words if self.process.is_root else ())
        self._unread: list[str] = []
        self._began = time.time()
        self.recorder.read_file = self._unread.append
        self.recorder.hears_numbers = self._remember

    def accept(self, seed: object) -> None:
        """Takes note of a seed that no reading of the clock came before."""
        if isinstance(seed, int):
            self._remember([seed])

    def parts_of(self, seed: object, sites: list[dict[str, Any]]) -> list[Part]:
        """The numbers in a seed that is given at these lines."""
        # A DataLoader makes its workers' seeds from a draw that is watched.
        if chains.module_of(chains.callers()[0]).startswith("torch.utils.data."):
            return []
        if isinstance(seed, int) and seed in self.plan.seeds:
            return [Part(int(seed), True)]
        lines = tuple((site["file"], site["line"], site["text"] or "") for site in sites)
        self._add_files()
        parts = list(self._parts(seed, literals_for(lines, self._given)))
        if all(part.is_explained for part in parts):
            self.accept(seed)
        return parts

    def lasting_state(self) -> dict[str, Any]:
        self._add_files()
        return super().lasting_state()

    def _add_files(self) -> None:
        """Adds the settings and prompts that were read, unless this run has written them."""
        while self._unread:
            path = self._unread.pop()
            with contextlib.suppress(OSError, ValueError):
                found = os.stat(path)
                is_small = found.st_size <= _LONGEST_FILE and len(self._given) < _MOST_GIVEN
                if is_small and found.st_mtime < self._began:
                    with open(path, encoding="utf-8") as file:
                        self._given += tuple(file.read().splitlines())

    def _parts(self, seed: Any, literals: Literals) -> Iterator[Part]:
        if hasattr(seed, "spawn_key"):
            # The keys that `spawn` gives are counts.
            keys = [key for key in seed.spawn_key if key > MOST_DAYS_OF_A_YEAR]
            yield from self._parts([seed.entropy, *keys], literals)
        elif hasattr(seed, "tolist"):
            yield from self._parts(seed.tolist(), literals)
        elif isinstance(seed, (list, tuple, range)):
            for item in seed:
                yield from self._parts(item, literals)
        elif isinstance(seed, str):
            yield from self._parts_of_text(seed, literals)
        elif isinstance(seed, (bytes, bytearray)):
            yield from self._parts_of_bytes(bytes(seed), literals)
        elif isinstance(seed, int):
            yield from self._parts_of_number(int(seed), literals)
        elif isinstance(seed, float):
            yield from self._parts(int(seed), literals) if seed.is_integer() else [UNEXPLAINED]

    def _parts_of_number(self, number: int, literals: Literals) -> list[Part]:
        # The number before it in a count that is added to a seed, or is joined to one by `^`.
        before = [number - 1, *(((number ^ seed) - 1) ^ seed for seed in self.plan.seeds)]
        is_known = any(known in self._numbers for known in (number, *before))
        if is_known or self._is_derived(number, literals):
            return [Part(number % (1 << 64), True)]
        # A hash stands for its input, in which a count may yet be recognised.
        without_seed = [rest for seed in self.plan.seeds for rest in (number - seed, number ^ seed)]
        wanted = {number, *without_seed, *(rest % (1 << 32) for rest in without_seed)}
        for data, digest in self._hashes.inputs_and_digests():
            if number > MOST_DAYS_OF_A_YEAR and not wanted.isdisjoint(_cuts_of(digest, literals)):
                return self._parts_of_bytes(data, literals)
        return [Part(number % (1 << 64), False)]

    def _parts_of_bytes(self, data: bytes, literals: Literals) -> list[Part]:
        for hashed, digest in self._hashes.inputs_and_digests():
            if data and digest.startswith(data) and hashed != data:
                return self._parts_of_bytes(hashed, literals)
        text = data.decode(errors="replace")
        if "\0" not in text and "\ufffd" not in text:
            return self._parts_of_text(text, literals)
        return max(self._readings_of_packed(data, literals), key=_share_explained)

    def _readings_of_packed(self, data: bytes, literals: Literals) -> Iterator[list[Part]]:
        """The ways to read bytes as a row of numbers."""
        for size, order in itertools.product((8, 4), ("little", "big")):
            words = [data[start : start + size] for start in range(0, len(data), size)]
            numbers = [int.from_bytes(word, order) for word in words]  # type: ignore[arg-type]
            yield [Part(number, self._is_derived(number, literals)) for number in numbers]

    def _parts_of_text(self, text: str, literals: Literals) -> list[Part]:
        for known in literals.texts:
            text = text.replace(known, " ")
        numbers = [int(digits) for digits in re.findall(r"[0-9]{1,40}", text)]
        parts = [part for number in numbers for part in self._parts_of_number(number, literals)]
        # Only the names of the day and of the month can come from the clock with no digit.
        names = time.strftime("%a %b").split() + time.strftime("%a %b", time.gmtime()).split()
        return [*parts, UNEXPLAINED] if any(name in text for name in names) else parts

    def _is_derived(self, number: int, literals: Literals) -> bool:
        """Whether it is a constant, or a seed with a factor and an offset that are constants."""
        offsets = literals.offsets | {0, 1, rank() or 0}
        if number in offsets:
            return True
        moduli = _moduli(literals)
        for seed, factor in itertools.product(self.plan.seeds, {1, *literals.factors}):
            multiple = seed * factor
            found = [number - multiple, number ^ multiple]
            found += [(number - multiple) % modulus for modulus in moduli if number < modulus]
            if any(abs(offset) in offsets for offset in found):
                return True
        return False

    def _remember(self, numbers: Iterable[int]) -> None:
        for number in itertools.islice(numbers, MOST_VALUES_OF_A_CHOICE):
            # A smaller number could equal a part of the date by chance.
            if number > MOST_DAYS_OF_A_YEAR:
                self._numbers |= dict.fromkeys((number, number % (1 << 32)))
        if len(self._numbers) > 4 * _MOST_NUMBERS:
            self._numbers = dict.fromkeys(list(self._numbers)[-2 * _MOST_NUMBERS :])


def _moduli(literals: Literals) -> set[int]:
    return {*_MODULI, *(modulus for modulus in literals.moduli if modulus >= _LEAST_MODULUS)}


def _cuts_of(digest: bytes, literals: Literals) -> set[int]:
    """The numbers that the start or the end of a digest gives, perhaps reduced."""
    digits = digest.hex()
    lengths = [length for length in _DIGITS_OF_A_SEED if length < len(digits)] + [len(digits)]
    pieces = {piece for length in lengths for piece in (digits[:length], digits[-length:])}
    wholes = {int(piece, 16) for piece in pieces}
    wholes |= {int.from_bytes(bytes.fromhex(it), "little") for it in pieces if len(it) % 2 == 0}
    reduced = {whole % modulus for whole in wholes for modulus in _moduli(literals)}
    return wholes | reduced | {whole >> 1 for whole in wholes}


def _share_explained(parts: list[Part]) -> float:
    return sum(part.is_explained for part in parts) / len(parts)
