"""Observes which draws end in a module's parameters, and what becomes of those.

A draw that fills a parameter's memory is a weight as it is made. One that is made first is adopted
when its values are found in a parameter. Buffers and plain attributes hold noise.
"""

from __future__ import annotations

import collections
import functools
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from .. import chains, process
from ..hooks import before_call, guarded
from ..protocol import PLAN, emit, emit_once
from . import followed_tensors

# A draw's stream and chain.
Key = tuple[str, str]

# A draw is recognised in a parameter by this many of its first values, however scaled.
_SAMPLE = 16
_FEWEST_TO_COMPARE = 3
# Half precision keeps a value to within this share of the sample's range.
_ROUNDING = 0.02


class Slot(NamedTuple):
    """Where a module keeps a parameter."""

    module: Any
    name: str

    @property
    def parameter(self) -> Any:
        return _parameters(self.module).get(self.name)


class _Owner(NamedTuple):
    # torch cannot swap a parameter that has a weak reference, so only its module has one.
    module: weakref.ref[Any]
    draws: dict[str, set[Key]]


class _Recent(NamedTuple):
    key: Key
    size: int
    address: int
    sample: Any
    # The parameters that it may be copied into.
    slots: list[Slot]


_owners: dict[int, _Owner] = {}
# By the address of a parameter's memory: its module's id, and its name. It may be out of date.
_places: dict[int, tuple[int, str]] = {}
_recent: collections.deque[_Recent] = collections.deque(maxlen=8)
_taken_for_noise: set[str] = set()


def install(torch: Any) -> None:
    torch.nn.modules.module.register_module_parameter_registration_hook(
        guarded(_registers, "register_parameter")
    )
    # A module that is copied or unpickled registers nothing.
    before_call(torch.nn.Module, "__setstate__", lambda module, *_: _owner_of(module))
    before_call(torch.nn.Module, "_load_from_state_dict", _loads)
    before_call(torch.optim.Optimizer, "add_param_group", _optimises)
    process.at_end.append(_find_copies)


def _owner_of(module: Any) -> _Owner:
    key = id(module)
    if key not in _owners:
        _owners[key] = _Owner(weakref.ref(module, functools.partial(_owners.pop, key)), {})
    return _owners[key]


def _parameters(module: Any) -> dict[str, Any]:
    """Empty for a module that is gone, and for a scripted one, which keeps them in native code."""
    found = vars(module).get("_parameters") if module is not None else None
    return found if isinstance(found, dict) else {}


def _slots() -> Iterator[Slot]:
    for owner in list(_owners.values()):
        module = owner.module()
        yield from (Slot(module, name) for name in list(_parameters(module)))


def _address(tensor: Any) -> int:
    """Of the memory that it is a view of; 0 for a tensor that has none."""
    try:
        with sys.modules["torch"]._C.DisableTorchFunction():
            return int(tensor.untyped_storage().data_ptr())
    except (AttributeError, RuntimeError, NotImplementedError):
        return 0


def filled_by(tensor: Any, frames: list[FrameType]) -> Slot | None:
    """The parameter that a draw into `tensor` is for. `torch.nn.init` may draw beside it first."""
    for frame in frames:
        if chains.module_of(frame) != "torch.nn.init":
            break
        tensor = frame.f_locals.get("tensor", tensor)
    address = _address(tensor)
    slot = _known_slot(address) if address else None
    if slot is None and address and _may_be_held(tensor):
        _places.update((_address(it.parameter), (id(it.module), it.name)) for it in _slots())
        slot = _known_slot(address)
    return slot


def _known_slot(address: int) -> Slot | None:
    key, name = _places.get(address, (0, ""))
    module = _owners[key].module() if key in _owners else None
    is_current = _address(_parameters(module).get(name)) == address
    return Slot(module, name) if is_current else None


def _may_be_held(tensor: Any) -> bool:
    """False for a new tensor, which is most noise, and spares it a search among the parameters."""
    torch = sys.modules["torch"]
    if isinstance(tensor, torch.nn.Parameter):
        return True
    # The tensor is one user of its memory, and the object that is asked is another.
    storage = tensor.untyped_storage()
    return bool(torch._C._storage_Use_Count(storage._cdata) > 2)


def drew_into(slot: Slot, key: Key, parameter: Any) -> None:
    _owner_of(slot.module).draws.setdefault(slot.name, set()).add(key)
    if _is_bare(slot.module):
        _report(key, "bare")
        if PLAN["watch_parameters"]:
            followed_tensors.follow(
                parameter, followed_tensors.Use(functools.partial(_report, key, "applied"))
            )


def _is_bare(module: Any) -> bool:
    """Whether it is none of torch's own layers, whose parameters are known to be weights."""
    homes = (kind.__module__ for kind in type(module).__mro__)
    layers = (home for home in homes if home.startswith("torch.nn.modules."))
    return all(home.endswith((".module", ".container")) for home in layers)


def _report(key: Key, fate: str) -> None:
    emit_once("parameter", stream=key[0], chain=key[1], fate=fate)


def drew_tensor(stream: str, chain: str, tensor: Any) -> None:
    """Keeps what is needed to recognise a draw later. It does not wait for a GPU."""
    if tensor.is_floating_point() and tensor.is_contiguous():
        sample = tensor.detach().view(-1)[:_SAMPLE].clone()
        _remember((stream, chain), tensor.numel(), _address(tensor), sample)


def drew_array(stream: str, chain: str, array: Any) -> None:
    is_array = isinstance(array, sys.modules["numpy"].ndarray)
    if "torch" in sys.modules and is_array and array.dtype.kind == "f":
        _remember((stream, chain), array.size, array.ctypes.data, array.flat[:_SAMPLE])


def _remember(key: Key, size: int, address: int, sample: Any) -> None:
    """A line whose first draw was not copied into a parameter is not looked at for that again."""
    _find_copies()
    slots = []
    if key[1] not in _taken_for_noise:
        _taken_for_noise.add(key[1])
        with sys.modules["torch"]._C.DisableTorchFunction():
            slots = [
                it for it in _slots() if _address(it.parameter) and it.parameter.numel() == size
            ]
    _recent.append(_Recent(key, size, address, sample, slots))


def _find_copies() -> None:
    """Adopts the recent draws that were copied or assigned to a parameter which existed already."""
    draws, cuda = [it for it in _recent if it.slots], sys.modules["torch"].cuda
    # Reading a value would end the capture of a CUDA graph.
    if draws and cuda.is_initialized() and cuda.is_current_stream_capturing():
        return
    for draw in draws:
        slot = next((it for it in draw.slots if _holds(it.parameter, draw)), None)
        if slot:
            _adopt(draw, slot, slot.parameter)


def _registers(module: Any, name: str, parameter: Any) -> None:
    _owner_of(module).draws.pop(name, None)
    _places[_address(parameter)] = (id(module), name)
    draw = next((it for it in reversed(_recent) if _holds(parameter, it)), None)
    if draw:
        _adopt(draw, Slot(module, name), parameter)


def _adopt(draw: _Recent, slot: Slot, parameter: Any) -> None:
    del _recent[next(place for place, it in enumerate(_recent) if it is draw)]
    _taken_for_noise.discard(draw.key[1])
    emit("parameter", stream=draw.key[0], chain=draw.key[1], fate="adopted")
    drew_into(slot, draw.key, parameter)


def _holds(parameter: Any, draw: _Recent) -> bool:
    """Whether its values are a draw's, perhaps scaled and shifted."""
    address = _address(parameter)
    with sys.modules["torch"]._C.DisableTorchFunction():
        if not address or parameter.numel() != draw.size or not parameter.is_floating_point():
            return False
        drawn, held = draw.sample.tolist(), parameter.detach().reshape(-1)[:_SAMPLE].tolist()
    if drawn == held:
        return address == draw.address or any(held)
    spans = [max(values) - min(values) for values in (drawn, held)]
    if len(drawn) < _FEWEST_TO_COMPARE or not all(span > 0 for span in spans):
        return False
    shares = [
        [(it - min(values)) / span for it in values] for values, span in zip((drawn, held), spans)
    ]
    return all(abs(one - other) <= _ROUNDING for one, other in zip(*shares))


def _loads(module: Any, state: Any, prefix: str = "", *_: object, **__: object) -> None:
    _find_copies()
    for name, keys in _owner_of(module).draws.items():
        for key in keys if prefix + name in state else ():
            _report(key, "replaced")


def _optimises(optimiser: object, group: Any = None, **named: Any) -> None:
    emit_once("optimiser")
    _find_copies()
    group = group or named.get("param_group")
    given = group.get("params") if isinstance(group, dict) else None
    if isinstance(given, Iterator):
        given = group["params"] = list(given)
    given = given if isinstance(given, (list, tuple)) else [given]
    parameters = {id(it[1] if isinstance(it, tuple) else it) for it in given}
    for slot in _slots():
        if id(slot.parameter) in parameters:
            for key in _owner_of(slot.module).draws.get(slot.name, ()):
                _report(key, "optimised")
