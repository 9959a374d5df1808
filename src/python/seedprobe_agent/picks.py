"""Chooses a draw's other values: ordinary ones, or those at a percentile of many redraws.

It also tells whether the middle of a small draw's range could do what its ends do not. A value that
has been sent to an end is handed to the program in a subclass, which notices what is done with it.
One comparison has only two sides, and the ends reach both. A second comparison, a test for
equality, a remainder, or rounding to one of a few numbers cuts the range into bands.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence, Sized
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from .hooks import Function, dynamo

T = TypeVar("T")

# This many redraws miss an outcome of probability 1% once in 29,000 draws.
REDRAWS = 1024
# A draw with no more outcomes than this is tried at each of them.
_MOST_OUTCOMES = 8
# Rounding to more numbers than this makes a name or a seed, and not a choice.
_MOST_BANDS = 16
# Numbers with many divisors, to a multiple of which the lowest pick is moved.
_MANY_DIVISORS = (126_000, 3600, 600, 100)
# The fewest multiples in the range, so that two draws which name files do not get one number.
_ROOM_FOR_NAMES = 10**6
# The operations that cut a range more than once by themselves.
_BANDING_OPS = ("eq", "abs", "bucketize", "searchsorted")
COMPARISONS = ("lt", "le", "gt", "ge")
ROUNDINGS = ("trunc", "floor", "ceil", "round")


class Search(NamedTuple):
    """A search among the redraws of a large draw, for the one that reaches furthest to an end."""

    redraws: int
    is_for_highest: bool


class Redraw(NamedTuple):
    """How to replace one draw: from `seed`, and at `percentile` of many redraws if it has one."""

    seed: int
    percentile: int | None = None
    # Whether to pick each value by itself, where they are independent.
    each_value: bool = False
    # Writes a `choice` event with the fields that it is given, if there is a percentile.
    report_choice: Callable[..., None] = lambda **_: None
    # Whether a library draws it as it is imported, and whether its middle outcomes are reported.
    at_import: bool = False
    has_middle: bool = True
    # For a draw that is too large for a percentile: how to look for a rare value in it.
    search: Search | None = None

    def pool(self, draw: Callable[[int], T]) -> list[T]:
        """The redraws to pick among. `draw` is given a new seed for each, if it needs one."""
        return [draw(self.seed + it) for it in range(1 if self.percentile is None else REDRAWS)]

    def rarest(self, draw: Callable[[int], T], numbers: Callable[[T], Any]) -> T:
        """The redraw with the lowest least value, or the highest greatest. Only the best so far is
        held. `numbers` gives a redraw's values as an array or a tensor of doubles."""
        if self.search is None:
            return draw(self.seed)
        is_for_highest = self.search.is_for_highest

        def reach(redraw: T) -> tuple[float, float]:
            # Discrete draws often share their extreme, so the sum decides among those.
            values = numbers(redraw)
            if is_for_highest:
                return float(values.max()), float(values.sum())
            return -float(values.min()), -float(values.sum())

        return max((draw(self.seed + it) for it in range(self.search.redraws)), key=reach)

    def place(self) -> int:
        """The index of the pick in a sorted pool."""
        return (REDRAWS - 1) * (self.percentile or 0) // 100

    def whole(self, pool: list[T], options: object = None) -> T:
        """Picks one redraw as it is. `options` are those that the draw chose among, if it did."""
        if self.percentile is None:
            return pool[0]
        return sorted(pool, key=_ordering(options))[self.place()]

    def pick(self, pool: list[Any], options: object = None) -> Any:
        """The result at the percentile, which is followed if it is a plain number."""
        picked = self.whole(pool, options)
        if self.percentile is None:
            return picked
        if isinstance(picked, Integral) and not isinstance(options, Sized):
            picked = type(picked)(self.divisible(sorted(map(int, pool))))  # type: ignore[call-arg]
        outcomes = sorted(map(_ordering(options), pool))
        kind = getattr(getattr(picked, "dtype", None), "kind", "")
        is_continuous = isinstance(picked, float) or kind == "f"
        return follow(picked, self.survey(outcomes, is_continuous, type(picked) in _FOLLOWED))

    def divisible(self, ordered: list[int]) -> int:
        """The pick among whole numbers. At the bottom of a wide range it is moved up to one with
        many divisors, since `value % 50 == 0` is a usual way to make a rare event."""
        picked, span = ordered[self.place()], ordered[-1] - ordered[0]
        step = next((it for it in _MANY_DIVISORS if it * _ROOM_FOR_NAMES <= span), 1)
        if self.percentile != 0 or step == 1:
            return picked
        has_every_number = math.gcd(*(it - picked for it in ordered)) == 1
        return picked + -picked % step if has_every_number else picked

    def survey(self, outcomes: list[Any], is_continuous: bool, may_follow: bool) -> Detector | None:
        """Reports what a sorted pool of redraws shows, and returns the value's detector, if any."""
        starts = [at for at, it in enumerate(outcomes) if at == 0 or it != outcomes[at - 1]]
        is_few = len(starts) <= _MOST_OUTCOMES
        # A whole number that a library draws at its import is an id, which it tests for equality.
        may_follow &= is_continuous or not self.at_import
        # A compiler would treat a subclass differently, and so change the frames.
        is_followed = may_follow and not is_few and self.each_value and not dynamo.has_compiled
        if is_few or is_followed or not is_continuous:
            middles = zip(starts[1:-1], starts[2:]) if is_few and self.has_middle else ()
            points = tuple(round((start + end - 1) * 50 / (REDRAWS - 1)) for start, end in middles)
            self.report_choice(points=points)
        return Detector(self) if is_followed else None


def _ordering(options: object) -> Callable[[Any], list[tuple[float, str]]]:
    """A key to sort results of any type by. One that is among `options` goes by its place there."""
    listed = options if isinstance(options, (list, tuple)) else ()
    places = {id(it): at for at, it in enumerate(listed)}

    def key(result: Any) -> list[tuple[float, str]]:
        if id(result) in places:
            return [(places[id(result)], "")]
        result = result.tolist() if hasattr(result, "tolist") else result
        if isinstance(result, (int, float)):
            return [(result if result == result else 0, "")]
        if isinstance(result, Sequence) and not isinstance(result, str):
            return [part for item in result for part in key(item)]
        return [(0, repr(result))]

    return key


class Detector:
    """Is told what is done with one draw's values, and reports if that cuts them into bands."""

    def __init__(self, redraw: Redraw) -> None:
        self._redraw, self._comparisons = redraw, 0

    def note(self, op: str, divisor: object = None, rounded: object = None) -> None:
        """Notes an operation, with the divisor of a remainder or the result of a rounding."""
        self._comparisons += op in COMPARISONS
        # Only the top of the range shows how many numbers it is rounded to.
        counts = (divisor, rounded if self._redraw.percentile == 100 else None)
        has_few = any(isinstance(it, (int, float)) and abs(it) <= _MOST_BANDS for it in counts)
        if self._comparisons > 1 or op in _BANDING_OPS or has_few:
            self._redraw.report_choice(banded=True)


def follow(value: Any, detector: Detector | None) -> Any:
    """A plain number in a subclass that reports to `detector`. Anything else stays as it is."""
    kind = _FOLLOWED.get(type(value))
    if kind is None or detector is None:
        return value
    followed = kind(value)
    followed.detector = detector
    return followed


def _plain(value: Any) -> Any:
    if isinstance(value, _Followed):
        return float.__float__(value) if isinstance(value, float) else int.__int__(value)  # type: ignore[arg-type]
    return value


class _Followed:
    """The base of the subclasses of `int` and `float` that report to a detector."""

    detector: Detector

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(_plain(self)), (_plain(self),)

    # numpy would take a subclass for a float64, and widen the array that it meets.
    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*map(_plain, args), **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        kwargs = {key: _plain(it) for key, it in kwargs.items()}
        return function._implementation(*map(_plain, args), **kwargs)


def _method(name: str, operation: Function, is_reflected: bool = False) -> Function:
    def method(self: _Followed, *others: Any) -> Any:
        operands = [_plain(it) for it in ((*others, self) if is_reflected else (self, *others))]
        result = operation(*operands)
        divisor = operands[1] if name in ("mod", "and") and not is_reflected else None
        is_rounding = name in ("int", "floordiv", *ROUNDINGS) and type(result) in _FOLLOWED
        self.detector.note(name, divisor, result if is_rounding else None)
        return result if name == "int" else follow(result, self.detector)

    return method


class _PassingForPlain(type):
    """The type of those subclasses, which makes each equal to its plain kind. Writers of YAML and
    the like look a value's type up, and would give up on a file that they have already emptied."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.__bases__[1]

    def __hash__(cls) -> int:
        return hash(cls.__bases__[1])


def _subclass(kind: type) -> type:
    methods: dict[str, Any] = {"__hash__": kind.__hash__}
    for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and"]:
        methods[f"__{name}__"] = _method(name, getattr(operator, f"__{name}__"))
        methods[f"__r{name}__"] = _method(name, getattr(operator, f"__{name}__"), True)
    for name in [*COMPARISONS, "eq", "abs", "neg"]:
        methods[f"__{name}__"] = _method(name, getattr(operator, name))
    for name in ["int", *ROUNDINGS] if kind is float else ():
        methods[f"__{name}__"] = _method(name, getattr(kind, f"__{name}__"))
    return _PassingForPlain(kind.__name__, (_Followed, kind), methods)


_FOLLOWED: dict[type, Any] = {kind: _subclass(kind) for kind in (int, float)}
