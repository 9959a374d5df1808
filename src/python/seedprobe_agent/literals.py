"""Finds the numbers and the texts that the program was written with, or was given."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import operator
import re
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from . import installed
from .hooks import Function

# Every part of a date but its year is no more than this.
MOST_DAYS_OF_A_YEAR = 366
_MOST_MINUTES = 60
# A shorter text may be a part of a date.
_SHORTEST_TEXT = 3
_LARGEST_EXPONENT = 128
_OPERATIONS: dict[type, Function] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}


class Literals(NamedTuple):
    """The constants that may have gone into one seed."""

    # Those that may stand alone or be added, and those that may multiply.
    offsets: frozenset[int]
    factors: frozenset[int]
    moduli: frozenset[int]
    # The texts with a digit or a capital in them, the longest first.
    texts: tuple[str, ...]


class _OfFile:
    """The constants of one file, by what is done with them."""

    def __init__(self, file: str) -> None:
        self.by_line: dict[int, set[int]] = {}
        self.by_name: dict[str, set[int]] = {}
        self.by_operation: dict[type, set[int]] = {}
        self.texts: set[str] = set()
        with contextlib.suppress(SyntaxError, ValueError, RecursionError):
            for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
                self._add(node)

    def _add(self, node: ast.AST) -> None:
        if isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes)):
            text = node.value
            self.texts.add(text if isinstance(text, str) else text.decode(errors="replace"))
        elif isinstance(node, ast.expr) and (number := _value_of(node)) is not None:
            self.by_line.setdefault(node.lineno, set()).add(number)
        elif isinstance(node, ast.BinOp):
            self._add_to(self.by_operation, type(node.op), [node.left, node.right])
        elif isinstance(node, ast.AugAssign):
            self._add_to(self.by_operation, type(node.op), [node.value])
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                name = getattr(target, "id", None) or getattr(target, "attr", "")
                self._add_to(self.by_name, name, [node.value])

    @staticmethod
    def _add_to(table: dict[Any, set[int]], key: object, nodes: Iterable[ast.AST | None]) -> None:
        numbers = (number for number in map(_value_of, nodes) if number is not None)
        table.setdefault(key, set()).update(numbers)

    def operands_of(self, *operations: type) -> set[int]:
        return set().union(*(self.by_operation.get(operation, ()) for operation in operations))


_of_file = functools.cache(_OfFile)


@functools.lru_cache(maxsize=256)
def literals_for(lines: tuple[tuple[str, int, str], ...], given: tuple[str, ...]) -> Literals:
    """The constants for a seeding at `lines`, each of which is a file, a number and a text.

    Most programs hold a number that equals the hour or the day. So such a number counts only if it
    is on those lines, is the value of a name on them, or is an operand.
    """
    files = [_of_file(file) for file in {file for file, _, _ in lines} | installed.users_files()]
    names = {name for _, _, text in lines for name in re.findall(r"\w+", text)}
    near = set().union(
        *(_of_file(file).by_line.get(line, ()) for file, line, _ in lines),
        *(file.by_name.get(name, ()) for file in files for name in names),
    )
    anywhere = {number for file in files for line in file.by_line.values() for number in line}
    anywhere.update(int(digits) for digits in re.findall(r"[0-9]{1,40}", " ".join(given)))
    today = time.localtime()
    dates = {*range(_MOST_MINUTES), *range(today.tm_yday - 1, today.tm_yday + 2), today.tm_year}
    sure = near | (anywhere - dates)

    def operands_of(*operations: type) -> set[int]:
        return set().union(*(file.operands_of(*operations) for file in files))

    shifts = {1 << bits for bits in operands_of(ast.LShift) if 0 <= bits <= _LARGEST_EXPONENT}
    masks = {mask + 1 for mask in operands_of(ast.BitAnd)}
    texts = {*given, *(text for file in files for text in file.texts)}
    telling = [text for text in texts if len(text) >= _SHORTEST_TEXT and _is_telling(text)]
    return Literals(
        offsets=frozenset(sure | operands_of(ast.Add, ast.Sub, ast.BitXor)),
        factors=frozenset(near | shifts | operands_of(ast.Mult) | _named(files, sure)),
        moduli=frozenset(near | masks | operands_of(ast.Mod) | _named(files, sure)),
        texts=tuple(sorted(telling, key=len, reverse=True)),
    )


def _named(files: list[_OfFile], numbers: set[int]) -> set[int]:
    """Those of `numbers` that are given a name."""
    return numbers & {number for file in files for own in file.by_name.values() for number in own}


def _is_telling(text: str) -> bool:
    """Whether a text could be taken for a part of a date, and is not just a number."""
    return bool(re.search("[0-9A-Z]", text) and re.search("[a-z].*[a-z].*[a-z]", text))


def _value_of(node: ast.AST | None) -> int | None:
    """The whole number that an expression such as `2**31 - 1` or `1e9` stands for."""
    if isinstance(node, ast.Constant):
        value = node.value
        is_whole = type(value) is int or (type(value) is float and value.is_integer())
        return int(value) if is_whole else None  # type: ignore[arg-type]
    if not isinstance(node, ast.BinOp) or type(node.op) not in _OPERATIONS:
        return None
    left, right = _value_of(node.left), _value_of(node.right)
    if left is None or right is None:
        return None
    if isinstance(node.op, (ast.Pow, ast.LShift)) and not 0 <= right <= _LARGEST_EXPONENT:
        return None
    return int(_OPERATIONS[type(node.op)](left, right))
