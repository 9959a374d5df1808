"""Chooses a draw's other values: ordinary ones, or those at a percentile of many redraws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# This many redraws miss an outcome of probability 1% once in 29,000 draws.
REDRAWS = 1024


class Redraw(NamedTuple):
    seed: int
    percentile: int | None = None
    # Whether to pick each value by itself, where they are independent.
    each_value: bool = False
    stream: str = ""
    chain: str = ""

    def pool(self, draw: Callable[[], T]) -> list[T]:
        return [draw() for _ in range(1 if self.percentile is None else REDRAWS)]

    def place(self) -> int:
        """Of the pick, in a sorted pool."""
        return (REDRAWS - 1) * (self.percentile or 0) // 100

    def whole(self, pool: list[T], options: object = None) -> T:
        """One redraw as it is. `options` are those that the draw chose among, if it did."""
        if self.percentile is None:
            return pool[0]
        return sorted(pool, key=ordering(options))[self.place()]


def ordering(options: object = None) -> Callable[[Any], list[tuple[float, str]]]:
    """A key to sort results by. `options` are those that the draw chose among, if it did."""
    is_listed = isinstance(options, (list, tuple))
    places = {id(it): at for at, it in enumerate(options)} if is_listed else {}  # type: ignore[arg-type, var-annotated]
    return lambda result: _order(result, places)


def _order(result: Any, places: dict[int, int]) -> list[tuple[float, str]]:
    """Puts results of any type in some order."""
    if id(result) in places:
        return [(places[id(result)], "")]
    result = result.tolist() if hasattr(result, "tolist") else result
    if isinstance(result, (int, float)):
        return [(result if result == result else 0, "")]
    if isinstance(result, Sequence) and not isinstance(result, str):
        return [key for item in result for key in _order(item, places)]
    return [(0, repr(result))]


def shuffled(shuffle: Callable[[list[int]], object], length: int) -> list[int]:
    order = list(range(length))
    shuffle(order)
    return order
