"""Reads MLX's arrays, and remembers things about them without keeping them alive."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from ..protocol import digest

mx: Any = sys.modules["mlx.core"]

T = TypeVar("T")

# How many entries a table may have before those of dead arrays are first dropped.
_LEAST_TO_PRUNE = 1024


def state_of(key: Any) -> str | None:
    """The digest of a key, or of a batch of keys. None for a placeholder, which `mx.compile` and
    `mx.vmap` give to the function that they trace."""
    try:
        return digest(key.tolist())
    except (ValueError, RuntimeError):
        return None


def could_be_keys(array: Any) -> bool:
    return bool(array.dtype == mx.uint32 and array.shape[-1:] == (2,))


def arrays_in(tree: object) -> Iterator[Any]:
    """The arrays in nested lists, tuples and dictionaries."""
    if isinstance(tree, mx.array):
        yield tree
    elif isinstance(tree, (list, tuple, dict)):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from arrays_in(branch)


class ByArray(Generic[T]):
    """A value for each of some arrays, which are told apart by identity."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], T]] = {}
        self._limit = _LEAST_TO_PRUNE

    def get(self, array: object) -> T | None:
        entry = self._entries.get(id(array))
        return entry[1] if entry and entry[0]() is array else None

    def set(self, array: object, value: T) -> None:
        self._entries[id(array)] = (weakref.ref(array), value)
        if len(self._entries) > self._limit:
            entries = list(self._entries.items())
            self._entries = {key: entry for key, entry in entries if entry[0]() is not None}
            self._limit = max(_LEAST_TO_PRUNE, 2 * len(self._entries))
