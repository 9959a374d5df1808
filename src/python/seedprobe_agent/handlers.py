"""Tells from its source whether a running frame would carry on if a file were missing."""

from __future__ import annotations

import ast
import functools
import linecache
from types import FrameType
from typing import NamedTuple

from .installed import variables_of


class _Guard(NamedTuple):
    """The lines of a `try` or a `suppress`, and one class of errors that it catches, or all."""

    lines: range
    caught: ast.expr | None
    # Where the functions within it lie, which may be called from elsewhere.
    functions: list[range]


def catches_missing_file(frame: FrameType) -> bool:
    line = frame.f_lineno
    for guard in _guards_in(frame.f_code.co_filename):
        is_inside = line in guard.lines and not any(line in it for it in guard.functions)
        if is_inside and _covers_missing_file(guard.caught, frame):
            return True
    return False


def _covers_missing_file(caught: ast.expr | None, frame: FrameType) -> bool:
    if caught is None:
        return True
    if isinstance(caught, ast.Tuple):
        return any(_covers_missing_file(it, frame) for it in caught.elts)
    value = _value_of(caught, frame)
    kinds = value if isinstance(value, tuple) else (value,)
    return any(it is kind for it in FileNotFoundError.__mro__ for kind in kinds)


def _value_of(expression: ast.expr, frame: FrameType) -> object:
    """What a global name, or a name within a module, stands for. It runs none of the program."""
    if isinstance(expression, ast.Name):
        return frame.f_globals.get(expression.id, frame.f_builtins.get(expression.id))
    if isinstance(expression, ast.Attribute):
        return variables_of(_value_of(expression.value, frame)).get(expression.attr)
    return None


@functools.cache
def _guards_in(file: str) -> list[_Guard]:
    source = "".join(linecache.getlines(file))
    if "except" not in source and "suppress" not in source:
        return []
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return []
    guards = []
    for node in _statements_in(tree):
        if caught := _caught_by(node):
            body: list[ast.stmt] = vars(node)["body"]
            kinds = (ast.FunctionDef, ast.AsyncFunctionDef)
            functions = [_lines(it.body) for it in _statements_in(node) if isinstance(it, kinds)]
            guards += [_Guard(_lines(body), it, functions) for it in caught]
    return guards


def _caught_by(node: ast.AST) -> list[ast.expr | None]:
    if isinstance(node, ast.With):
        calls = (it.context_expr for it in node.items if isinstance(it.context_expr, ast.Call))
        suppressions = (it for it in calls if ast.unparse(it.func).endswith("suppress"))
        return [kind for it in suppressions for kind in it.args]
    return [it.type for it in getattr(node, "handlers", ()) if not _always_raises(it)]


def _always_raises(handler: ast.ExceptHandler) -> bool:
    ways_out = (ast.Return, ast.Continue, ast.Break)
    has_way_out = any(isinstance(it, ways_out) for it in _statements_in(handler))
    return isinstance(handler.body[-1], ast.Raise) and not has_way_out


def _statements_in(node: ast.AST) -> list[ast.AST]:
    """A node and all within it but expressions, which are most of a file."""
    found = [node]
    for parent in found:
        found += (it for it in ast.iter_child_nodes(parent) if not isinstance(it, ast.expr))
    return found


def _lines(body: list[ast.stmt]) -> range:
    return range(body[0].lineno, (body[-1].end_lineno or body[-1].lineno) + 1)
