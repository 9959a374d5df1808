"""Compares two programs by running them in pairs."""

import random
import statistics
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def alternate(one: Callable[[], T], other: Callable[[], T], pairs: int) -> tuple[list[T], list[T]]:
    """The order alternates, so that a machine that is warming up favours neither side."""
    results: tuple[list[T], list[T]] = ([], [])
    for pair in range(pairs):
        for side in (pair % 2, 1 - pair % 2):
            results[side].append((one, other)[side]())
    return results


def ratio(ones: list[float], others: list[float]) -> str:
    """The median of the pairs' ratios, with a bootstrapped 95% interval."""
    ratios = [one / other for one, other in zip(ones, others, strict=True)]
    resample = random.Random(0).choices
    medians = [statistics.median(resample(ratios, k=len(ratios))) for _ in range(2000)]
    low, *_, high = statistics.quantiles(medians, n=40)
    return f"{statistics.median(ratios):.3f}  ({low:.3f} to {high:.3f})"
