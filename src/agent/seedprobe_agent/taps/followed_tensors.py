"""Follows a tensor, and what is computed from it, by changing its class.

A subclass turns off some of torch's fast paths, so this is done only in trials that give the tensor
other values anyway, and never once the program compiles anything.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from ..steering import bands

_COMPARISONS = ("lt", "le", "gt", "ge")
# These take from a second tensor only its shape, its type or its device.
_LIKE_ANOTHER = (
    "to",
    "type_as",
    "expand_as",
    "view_as",
    "reshape_as",
    "set",
    "has_compatible_shallow_copy_type",
)
# The first argument of these is the data, and the others are weights.
_LAYERS = ("linear", "conv", "batch_norm", "group_norm", "instance_norm", "layer_norm")
_PRODUCTS = ("addmm", "baddbmm", "bmm", "einsum", "embedding", "matmul", "mm")
_AXES_OF_A_BATCH = 4


class Call(NamedTuple):
    # Without its underscores.
    name: str
    args: tuple[Any, ...]
    # Whether the followed tensor is the first argument.
    is_first: bool
    # The largest argument that is followed, and the tensors that are neither that nor parameters.
    own: Any
    data: list[Any]
    result: Any


class Observer(Protocol):
    def see(self, call: Call) -> tuple[Any, bool]:
        """Returns the result to give the program, and whether to follow that too."""


class Use:
    """Notices when a parameter is applied to other data, before it is itself a layer's input."""

    def __init__(self, report_applied: Callable[[], None]) -> None:
        self._report_applied, self._is_known = report_applied, False

    def see(self, call: Call) -> tuple[Any, bool]:
        if not self._is_known and call.name.startswith(_LAYERS) and call.is_first:
            self._is_known = True
        elif not self._is_known and _is_applied(call):
            self._is_known = True
            self._report_applied()
        return call.result, not self._is_known


def _is_applied(call: Call) -> bool:
    """Scaling a tensor, or adding it to a batch of pictures of its own size, is what noise gets."""
    if not call.data or call.name in _LIKE_ANOTHER:
        return False
    if not call.is_first and call.name.startswith(_LAYERS + _PRODUCTS):
        return True
    excess = max(it.numel() for it in call.data) - call.own.numel()
    return bool(excess > 0 or (excess == 0 and call.own.dim() < _AXES_OF_A_BATCH))


class Bands:
    """Tells a `bands.Watcher` what is done with a small tensor."""

    def __init__(self, watcher: bands.Watcher) -> None:
        self._watcher = watcher

    def see(self, call: Call) -> tuple[Any, bool]:
        result, torch = call.result, sys.modules["torch"]
        is_small = isinstance(result, torch.Tensor) and 0 < result.numel() <= bands.MOST_VALUES
        if call.name in _COMPARISONS:
            self._watcher.compared()
            return result, False
        if call.name in ("eq", "abs", "bucketize", "searchsorted"):
            self._watcher.banded()
        elif call.name in ("mod", "remainder", "fmod"):
            self._watcher.divided(call.args[-1])
        elif call.name == "int" and isinstance(result, int):
            self._watcher.rounded(result)
        elif (
            is_small
            and call.name != "get"
            and (call.name in ("floor", "ceil", "round", "trunc") or not result.is_floating_point())
        ):
            self._watcher.rounded(float(result.double().abs().max()))
        return (bands.follow(result, self._watcher) if call.name == "item" else result), is_small


def follow(tensor: Any, *observers: Observer) -> None:
    kinds = _subclasses()
    if type(tensor) in kinds and bands.can_follow():
        tensor.__class__ = kinds[type(tensor)]
        tensor._seedprobe_observers = {*_observers(tensor), *observers}


def _observers(tensor: Any) -> set[Observer]:
    return set(vars(tensor).get("_seedprobe_observers", ()))


def _tensors(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _tensors(value)
        elif isinstance(value, sys.modules["torch"].Tensor):
            yield value


def _call(function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
    torch, name = sys.modules["torch"], str(getattr(function, "__name__", "")).strip("_")
    tensors = list(_tensors([*args, *(kwargs or {}).values()]))
    with torch._C.DisableTorchFunctionSubclass():
        result = function(*args, **(kwargs or {}))
        data = [
            it for it in tensors if not _observers(it) and not isinstance(it, torch.nn.Parameter)
        ]
        kept = []
        for observer in set().union(*map(_observers, tensors)):
            own = max(
                (it for it in tensors if observer in _observers(it)), key=lambda it: it.numel()
            )
            is_first = observer in _observers(tensors[0])
            result, is_kept = observer.see(Call(name, args, is_first, own, data, result))
            kept += [observer] if is_kept else []
    for tensor in _tensors([result]) if kept else ():
        follow(tensor, *kept)
    return result


def _released(tensor: Any) -> Any:
    """What is saved or copied must be an ordinary tensor."""
    vars(tensor).pop("_seedprobe_observers", None)
    tensor.__class__ = type(tensor).__base__
    return tensor


@functools.cache
def _subclasses() -> dict[type, type]:
    """For each class that can be followed, the class that it is then given."""
    torch = sys.modules["torch"]
    methods = {
        "__torch_function__": staticmethod(_call),
        "__reduce_ex__": lambda self, protocol: _released(self).__reduce_ex__(protocol),
        "__deepcopy__": lambda self, memo: _released(self).__deepcopy__(memo),
    }
    kinds = {
        it: type(it.__name__, (it,), dict(methods)) for it in (torch.Tensor, torch.nn.Parameter)
    }
    return kinds | {it: it for it in kinds.values()}
