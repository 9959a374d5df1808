"""Where an op is in the program: its lines and its module, or those of its forward pass."""

from __future__ import annotations

import collections
import itertools
import sys
import threading
from types import FrameType
from typing import Any

from .. import chains

# A backward pass goes back over no more nodes than this, in any model that fits a machine.
_MOST_NODES = 200_000
_ENGINE = ("torch.autograd", "torch.autograd.graph")

Place = tuple[str, "str | None"]

# The name and the place of the op that made each autograd node, by its number and its thread.
_forward: collections.OrderedDict[int, dict[int, tuple[str, Place]]] = collections.OrderedDict()
_paths: dict[tuple[object, ...], str | None] = {}


def note_forward(name: str) -> None:
    """Autograd has made an op's node by the time that a dispatch mode sees the op."""
    next_number = getattr(sys.modules["torch"]._C._autograd, "_get_sequence_nr", None)
    makers = _forward.setdefault(next_number() - 1, {}) if next_number else {}
    if threading.get_ident() not in makers:
        makers[threading.get_ident()] = (name.replace("_", ""), _place(chains.callers()))
    if len(_forward) > _MOST_NODES:
        _forward.popitem(last=False)


def _maker(node: str, number: int) -> tuple[str | None, str | None]:
    """Each thread numbers its own nodes, and a node does not say which thread made it."""
    makers = list(_forward.get(number, {}).values())
    places = {place for op, place in makers if len(makers) == 1 or node.lower().startswith(op)}
    return places.pop() if len(places) == 1 else (None, None)


def current() -> dict[str, str | None]:
    frames = chains.callers()
    (chain, module), node = _place(frames), sys.modules["torch"]._C._current_autograd_node()
    if node is None:
        return {"chain": chain, "module": module}
    name = node.name().rpartition("::")[2]
    # An op on a view is wrapped in this node, which is made just after the op's own.
    number = getattr(node, "_sequence_nr", lambda: -1)() - (name == "CopySlices")
    forward_chain, forward_module = _maker(name, number)
    in_node = itertools.takewhile(lambda it: chains.module_of(it) not in _ENGINE, frames)
    # A custom function's backward pass has lines of its own.
    is_written_out = not all(map(chains.is_machinery, in_node))
    return {
        "chain": chain,
        "module": forward_module or module,
        "node": name,
        "forward": None if is_written_out else forward_chain,
    }


def _place(frames: list[FrameType]) -> Place:
    calls = (it.f_locals.get("self") for it in frames if it.f_code.co_name == "_call_impl")
    modules = [it for it in calls if isinstance(it, sys.modules["torch"].nn.Module)]
    key = tuple((id(it), type(it)) for it in modules)
    if key not in _paths:
        _paths[key] = _path(modules) if modules else None
    return chains.current(frames, "op"), _paths[key]


def _path(modules: list[Any]) -> str:
    """Of the first, from the outermost that holds it: `Net.blocks.0 (Block)`."""
    inner = modules[0]
    for root in reversed(modules[1:]):
        for name, module in root.named_modules():
            if module is inner:
                return f"{type(root).__name__}.{name} ({type(inner).__name__})"
    return type(inner).__name__
