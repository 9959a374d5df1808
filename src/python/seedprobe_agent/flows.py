"""Follows a reading of the clock through the source, to see whether a seeding may depend on it.

A seed with the hour in it may equal one that is explained, as `seed + hour` does at one o'clock.
What is found here can only withhold a pass: a value can take ways that the source does not show.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import linecache
from collections.abc import Iterable, Iterator
from typing import Any

# A line, as a file and a number.
Line = tuple[str, int]
# What can hold a value: a variable, an attribute, a parameter, a function's result, or the results
# or the arguments of the calls on a line.
Holder = tuple[Any, ...]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@functools.lru_cache(maxsize=256)
def lines_reached(reading: Line, files: frozenset[str]) -> frozenset[Line]:
    """The lines with a call whose arguments may come from a call on the line `reading`."""
    flows = [_flows_in(file) for file in files]
    waiting: list[Holder] = [("results", *reading)]
    reached = set(waiting)
    while waiting:
        holder = waiting.pop()
        new = {target for own in flows for target in own.get(holder, ())} - reached
        reached |= new
        waiting += new
    return frozenset(holder[1:] for holder in reached if holder[0] == "arguments")


@functools.cache
def _flows_in(file: str) -> dict[Holder, set[Holder]]:
    """By each holder, those that a statement of the file fills from it."""
    flows: dict[Holder, set[Holder]] = collections.defaultdict(set)
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        tree = ast.parse("".join(linecache.getlines(file)))
        for source, target in _Scope(file, tree, None).flows():
            flows[source].add(target)
    return dict(flows)


class _Scope:
    """A module or a function."""

    def __init__(self, file: str, node: ast.AST, outer: _Scope | None) -> None:
        self._file, self._node, self._outer = file, node, outer
        self._nodes = list(_within(node))
        assigned = {it.id for it in self._nodes if isinstance(it, ast.Name) and _is_stored(it)}
        parameters = {it.arg for it in self._nodes if isinstance(it, ast.arg)}
        shared = (it for it in self._nodes if isinstance(it, (ast.Global, ast.Nonlocal)))
        self._own = (assigned | parameters) - {name for it in shared for name in it.names}

    def flows(self) -> Iterator[tuple[Holder, Holder]]:
        if isinstance(self._node, _FUNCTIONS):
            yield from self._into_parameters(self._node)
        for node in self._nodes:
            if isinstance(node, _FUNCTIONS):
                yield from _Scope(self._file, node, self).flows()
            for value, targets in self._filled_by(node):
                yield from ((source, it) for source in self._read_by(value) for it in targets)

    def _into_parameters(
        self, function: ast.FunctionDef | ast.AsyncFunctionDef
    ) -> Iterator[tuple[Holder, Holder]]:
        names = [it.arg for it in (*function.args.posonlyargs, *function.args.args)]
        by_place = enumerate(name for name in names if name not in ("self", "cls"))
        by_name = ((name, name) for name in names + [it.arg for it in function.args.kwonlyargs])
        for key, name in (*by_place, *by_name):
            yield ("parameter", function.name, key), self._variable(name)

    def _filled_by(self, node: ast.AST) -> Iterator[tuple[ast.AST, list[Holder]]]:
        """Each value that a node hands on, with the holders that get it."""
        if isinstance(node, ast.Assign):
            yield node.value, self._stored_by(node.targets)
        elif isinstance(node, (ast.AugAssign, ast.AnnAssign, ast.NamedExpr)) and node.value:
            yield node.value, self._stored_by([node.target])
        elif isinstance(node, (ast.For, ast.comprehension)):
            yield node.iter, self._stored_by([node.target])
        elif isinstance(node, ast.Return) and node.value:
            yield node.value, [("result", getattr(self._node, "name", ""))]
        elif isinstance(node, ast.Call):
            given = [*enumerate(node.args), *((it.arg, it.value) for it in node.keywords)]
            line = ("arguments", self._file, node.lineno)
            for key, value in given:
                yield value, [line, ("parameter", _name_of(node.func), key)]

    def _stored_by(self, targets: Iterable[ast.AST]) -> list[Holder]:
        nodes = (node for target in targets for node in ast.walk(target) if _is_stored(node))
        return [holder for node in nodes if (holder := self._holder(node))]

    def _read_by(self, value: ast.AST) -> Iterator[Holder]:
        for node in ast.walk(value):
            if isinstance(node, ast.Call):
                yield from [("results", self._file, node.lineno), ("result", _name_of(node.func))]
            elif holder := self._holder(node):
                yield holder

    def _holder(self, node: ast.AST) -> Holder | None:
        if isinstance(node, ast.Name):
            return self._variable(node.id)
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            return ("item", node.slice.value) if isinstance(node.slice.value, str) else None
        return ("attribute", node.attr) if isinstance(node, ast.Attribute) else None

    def _variable(self, name: str) -> Holder:
        if self._outer is None:
            return ("global", name)
        return (self._node, name) if name in self._own else self._outer._variable(name)


def _within(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope, without those inside its functions."""
    for node in ast.iter_child_nodes(scope):
        yield node
        if not isinstance(node, _FUNCTIONS):
            yield from _within(node)


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _name_of(function: ast.AST) -> str:
    return str(getattr(function, "id", None) or getattr(function, "attr", ""))
