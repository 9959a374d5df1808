"""Foresees the order that a set of strings has under another `PYTHONHASHSEED`.

A new process is then started with a hash seed that is likely to change the order. Nothing rests
on the forecast: that process reports the order that it really has.
"""

from __future__ import annotations

import struct
import sys

_WORD = (1 << 64) - 1
# SipHash's starting state, and its rounds for each block and at the end.
_START = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
_ROUNDS = (1, 3) if sys.hash_info.algorithm == "siphash13" else (2, 4)
# The hash seeds that seedprobe chooses among.
_SEEDS = range(2, 26, 2)


def seeds_that_reorder(members: list[str]) -> list[int]:
    """The hash seeds under which a set would not give its members in this order."""
    return [seed for seed in _SEEDS if members != _order_under(seed, members)]


class _Member:
    def __init__(self, text: str, seed: int) -> None:
        self.text, self._hash = text, hash_under(seed, text)

    def __hash__(self) -> int:
        return self._hash


def _order_under(seed: int, members: list[str]) -> list[str]:
    return [it.text for it in {_Member(text, seed) for text in members}]


def hash_under(seed: int, text: str) -> int:
    """What `hash(text)` is with this hash seed."""
    key = bytearray()
    for _ in range(16):
        seed = (seed * 214013 + 2531011) & 0xFFFFFFFF
        key.append(seed >> 16 & 0xFF)
    # CPython hashes a string as it stores it, with the fewest bytes that every character fits in.
    widest = max(map(ord, text), default=0)
    width = 1 if widest < 1 << 8 else 2 if widest < 1 << 16 else 4
    data = b"".join(ord(it).to_bytes(width, "little") for it in text)
    low, high = struct.unpack("<2Q", key)
    value = _siphash(low, high, data) if text else 0
    return value - (value >> 63 << 64)


def _siphash(low: int, high: int, data: bytes) -> int:
    state = [start ^ key for start, key in zip(_START, (low, high, low, high))]

    def mix(rounds: int) -> None:
        for _ in range(rounds):
            for target, source, bits, swaps in (
                (0, 1, 13, True),
                (2, 3, 16, False),
                (0, 3, 21, False),
                (2, 1, 17, True),
            ):
                state[target] = (state[target] + state[source]) & _WORD
                state[source] = _rotated(state[source], bits) ^ state[target]
                state[target] = _rotated(state[target], 32 if swaps else 0)

    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) & 0xFF])
    for (block,) in struct.iter_unpack("<Q", padded):
        state[3] ^= block
        mix(_ROUNDS[0])
        state[0] ^= block
    state[2] ^= 0xFF
    mix(_ROUNDS[1])
    return int(state[0] ^ state[1] ^ state[2] ^ state[3])


def _rotated(value: int, bits: int) -> int:
    return (value << bits | value >> (64 - bits)) & _WORD
