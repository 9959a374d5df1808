"""Tells whether the middle of a small draw's range could do what its ends do not.

A value that has been sent to an end is handed to the program in a subclass, which notices what is
done with it. One comparison has only two sides, and the ends reach both. A second comparison, a
test for equality, a remainder, or rounding to one of a few numbers cuts the range into bands.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sized
from numbers import Integral
from typing import Any

from ..hooks import Function, before_compiling
from ..picks import REDRAWS, Redraw, ordering
from ..protocol import emit_once

MOST_VALUES = 16
# A draw with no more outcomes than this is tried at each of them.
_MOST_OUTCOMES = 8
# Rounding to more numbers than this makes a name or a seed, and not a choice.
_MOST_BANDS = 16
_MANY_DIVISORS = (126_000, 3600, 600, 100)
# So that two draws which name files are not moved to one number.
_ROOM_FOR_NAMES = 10**6

# A compiler would treat a subclass differently, and so change the frames.
_is_compiling: list[bool] = []
before_compiling.append(lambda: _is_compiling.append(True))


class Watcher:
    """Of one draw's values, and of all that is computed from them."""

    def __init__(self, redraw: Redraw) -> None:
        self._redraw, self._comparisons = redraw, 0

    def compared(self) -> None:
        self._comparisons += 1
        if self._comparisons > 1:
            self.banded()

    def rounded(self, result: float) -> None:
        """Only the top of the range shows how many numbers there are."""
        if self._redraw.percentile == 100 and abs(result) <= _MOST_BANDS:
            self.banded()

    def divided(self, divisor: object) -> None:
        if isinstance(divisor, (int, float)) and abs(divisor) <= _MOST_BANDS:
            self.banded()

    def banded(self) -> None:
        emit_once("choice", stream=self._redraw.stream, chain=self._redraw.chain, banded=True)


def can_follow() -> bool:
    return not _is_compiling


def survey(
    redraw: Redraw, outcomes: list[Any], is_continuous: bool, is_followed: bool
) -> Watcher | None:
    """Reports what a sorted pool of redraws shows, and returns the value's watcher, if any."""
    starts = [at for at, it in enumerate(outcomes) if at == 0 or it != outcomes[at - 1]]
    is_few = len(starts) <= _MOST_OUTCOMES
    is_followed = is_followed and not is_few and redraw.each_value and can_follow()
    if is_few or is_followed or not is_continuous:
        middles = zip(starts[1:-1], starts[2:]) if is_few else ()
        points = tuple(round((start + end - 1) * 50 / (REDRAWS - 1)) for start, end in middles)
        emit_once("choice", stream=redraw.stream, chain=redraw.chain, points=points)
    return Watcher(redraw) if is_followed else None


def divisible(redraw: Redraw, ordered: list[int]) -> int:
    """The pick among whole numbers. At the bottom of a wide range it is moved up to one with many
    divisors, since `value % 50 == 0` is a usual way to make a rare event."""
    picked, span = ordered[redraw.place()], ordered[-1] - ordered[0]
    step = next((it for it in _MANY_DIVISORS if it * _ROOM_FOR_NAMES <= span), 1)
    has_every_number = math.gcd(*(it - picked for it in ordered)) == 1
    return picked + -picked % step if redraw.percentile == 0 and has_every_number else picked


def pick(redraw: Redraw, pool: list[Any], options: object = None) -> Any:
    """The result at the redraw's percentile, which is followed if it is a plain number."""
    picked = redraw.whole(pool, options)
    if redraw.percentile is None:
        return picked
    if isinstance(picked, Integral) and not isinstance(options, Sized):
        picked = type(picked)(divisible(redraw, sorted(map(int, pool))))  # type: ignore[call-arg]
    outcomes = sorted(map(ordering(options), pool))
    is_continuous = (
        isinstance(picked, float) or getattr(getattr(picked, "dtype", None), "kind", "") == "f"
    )
    return follow(picked, survey(redraw, outcomes, is_continuous, type(picked) in _FOLLOWED))


def follow(value: Any, watcher: Watcher | None) -> Any:
    """Anything but a plain number is returned as it is."""
    kind = _FOLLOWED.get(type(value))
    if kind is None or watcher is None:
        return value
    followed = kind(value)
    followed.watcher = watcher
    return followed


def _plain(value: Any) -> Any:
    if isinstance(value, _Followed):
        return float.__float__(value) if isinstance(value, float) else int.__int__(value)  # type: ignore[arg-type]
    return value


class _Followed:
    watcher: Watcher

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(_plain(self)), (_plain(self),)

    # numpy would take a subclass for a float64, and widen the array that it meets.
    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*map(_plain, args), **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return function._implementation(
            *map(_plain, args), **{key: _plain(it) for key, it in kwargs.items()}
        )


def _method(name: str, operation: Function, is_reflected: bool = False) -> Function:
    def method(self: _Followed, *others: Any) -> Any:
        operands = [_plain(it) for it in ((*others, self) if is_reflected else (self, *others))]
        result = operation(*operands)
        if name in ("lt", "le", "gt", "ge"):
            self.watcher.compared()
        elif name in ("eq", "abs"):
            self.watcher.banded()
        elif name in ("mod", "and") and not is_reflected:
            self.watcher.divided(operands[1])
        elif (
            name in ("int", "trunc", "floor", "ceil", "round", "floordiv")
            and type(result) in _FOLLOWED
        ):
            self.watcher.rounded(result)
        return result if name == "int" else follow(result, self.watcher)

    return method


def _subclass(kind: type) -> type:
    methods: dict[str, Any] = {"__hash__": kind.__hash__}
    for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and"]:
        methods[f"__{name}__"] = _method(name, getattr(operator, f"__{name}__"))
        methods[f"__r{name}__"] = _method(name, getattr(operator, f"__{name}__"), True)
    for name in ["lt", "le", "gt", "ge", "eq", "abs", "neg"]:
        methods[f"__{name}__"] = _method(name, getattr(operator, name))
    for name in ["int", "trunc", "floor", "ceil", "round"] if kind is float else ():
        methods[f"__{name}__"] = _method(name, getattr(kind, f"__{name}__"))
    return type(kind.__name__, (_Followed, kind), methods)


_FOLLOWED: dict[type, Any] = {kind: _subclass(kind) for kind in (int, float)}
