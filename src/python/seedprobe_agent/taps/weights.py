"""Observes which draws end in a module's parameters, and what becomes of those.

A draw that fills a parameter's memory is a weight as it is made. One that is made first is adopted
when its values are found in a parameter. Buffers and plain attributes hold noise.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from .. import chains
from ..hooks import uncompiled
from ..local_variables import local_variable
from ..session import Watcher
from . import tensors
from .tensors import torch

# A draw's stream and chain.
Key = tuple[str, str]

# A draw is recognised in a parameter by this many of its first values, however scaled.
_SAMPLE = 16
_FEWEST_TO_COMPARE = 3
# How many of the latest draws may still be found in a parameter.
_RECENT_DRAWS = 8
# Half precision keeps a value to within this share of the sample's range.
_ROUNDING = 0.02
# A registration hook that leaves the parameter as it is.
_no_change = uncompiled(lambda *_: None)


class Slot(NamedTuple):
    """Where a module keeps a parameter. It does not keep the module alive."""

    find_module: Callable[[], Any]
    name: str

    @classmethod
    def of(cls, module: Any, name: str) -> Slot:
        return cls(weakref.ref(module), name)

    @property
    def module(self) -> Any:
        return self.find_module()

    @property
    def parameter(self) -> Any:
        return _parameters(self.module).get(self.name)


class _Recent(NamedTuple):
    """What is kept of a draw, to recognise it in a parameter."""

    key: Key
    size: int
    address: int
    # Its first values, in the host's memory, and the GPU that may still be sending them.
    sample: Any
    gpu: Any
    # The parameters that it may be copied into.
    slots: list[Slot]


class Weights(Watcher):
    LASTING = ("_modules",)

    def start(self) -> None:
        # By id, each module, and the draws that went into each of its parameters. torch cannot swap
        # a parameter that has a weak reference, so only its module has one.
        self._modules: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._draws: dict[int, dict[str, set[Key]]] = {}
        # By the address of a parameter's memory: its module's id, and its name. It may be stale.
        self._places: dict[int, tuple[int, str]] = {}
        self._recent: collections.deque[_Recent] = collections.deque(maxlen=_RECENT_DRAWS)
        # The chains whose first draw went into no existing parameter. Later ones skip that search.
        self._noise_chains: set[str] = set()
        registers = self.preceded(_no_change, "register_parameter", Weights._registers)
        hook = torch.nn.modules.module.register_module_parameter_registration_hook(registers)
        self.session.undo.callback(hook.remove)
        self.session.undo.callback(lambda: [tensors.released(it.parameter) for it in self._slots()])
        # A module that is copied or unpickled registers nothing.
        self.before_call(torch.nn.Module, "__setstate__", Weights._draws_of)
        self.before_call(torch.nn.Module, "_load_from_state_dict", Weights._loads)
        self.before_call(torch.optim.Optimizer, "add_param_group", Weights._optimises)
        self._watch_deletions()
        self.session.at_finish.append(self._finish)
        self.recorder.drew_array = self._drew_array

    def _watch_deletions(self) -> None:
        """Has a module searched for copies of draws as it is deleted, which is the last chance."""
        search = self.preceded(_no_change, "__del__", Weights._find_copies_in)

        @uncompiled
        def is_deleted(module: Any) -> None:
            # With no recent draw it uses no global, which Python may have cleared as it exits.
            if self._recent:
                search(module)

        self.session.patch(torch.nn.Module, "__del__", is_deleted)

    def _finish(self) -> None:
        self._find_copies()
        self._recent.clear()

    def lasting_state(self) -> dict[str, Any]:
        # A weight must be known as one within the events of the loading, which later trials copy.
        self._find_copies()
        return super().lasting_state()

    def filled_by(self, tensor: Any, frames: list[FrameType]) -> Slot | None:
        """The parameter that a draw into `tensor` is for. `nn.init` may draw beside it first."""
        for frame in frames:
            if chains.module_of(frame) != "torch.nn.init":
                break
            tensor = local_variable(frame, "tensor", tensor)
        address = _address(tensor)
        if address and not self._known_slot(address) and _may_be_held(tensor):
            for slot in self._slots():
                self._places[_address(slot.parameter)] = (id(slot.module), slot.name)
        return self._known_slot(address)

    def drew_into(self, slot: Slot, key: Key, parameter: Any) -> None:
        if (module := slot.module) is None:
            return
        self._draws_of(module).setdefault(slot.name, set()).add(key)
        if _is_bare(module):
            self._report(key, "bare")
            if self.plan.watch_parameters:
                use = tensors.parameter_observer(lambda: self._report(key, "applied"))
                tensors.follow(parameter, use)

    def drew_tensor(self, key: Key, tensor: Any) -> None:
        """Keeps what is needed to recognise a draw later. It does not wait for a GPU, and keeps
        nothing there: a tensor that outlives the warm-up of a CUDA graph is an error in torch."""
        if tensor.is_floating_point() and tensor.is_contiguous():
            sample = tensor.detach().view(-1)[:_SAMPLE].to("cpu", non_blocking=True, copy=True)
            gpu = tensor.device if tensor.is_cuda else None
            self._remember(_Recent(key, tensor.numel(), _address(tensor), sample, gpu, []))

    def _drew_array(self, key: Key, array: Any) -> None:
        self._remember(_Recent(key, array.size, array.ctypes.data, array.flat[:_SAMPLE], None, []))

    def _draws_of(self, module: Any, *_: object) -> dict[str, set[Key]]:
        if id(module) not in self._modules:
            self._modules[id(module)], self._draws[id(module)] = module, {}
        return self._draws.setdefault(id(module), {})

    def _slots(self) -> list[Slot]:
        modules = list(self._modules.values())
        return [Slot.of(module, name) for module in modules for name in list(_parameters(module))]

    def _known_slot(self, address: int) -> Slot | None:
        key, name = self._places.get(address, (0, ""))
        module = self._modules.get(key)
        is_there = address and _address(_parameters(module).get(name)) == address
        return Slot.of(module, name) if is_there else None

    def _report(self, key: Key, fate: str) -> None:
        self.events.emit_once("parameter", stream=key[0], chain=key[1], fate=fate)

    def _remember(self, draw: _Recent) -> None:
        self._find_copies()
        if draw.key[1] not in self._noise_chains:
            self._noise_chains.add(draw.key[1])
            with torch._C.DisableTorchFunction():
                for slot in self._slots():
                    parameter = slot.parameter
                    if _address(parameter) and parameter.numel() == draw.size:
                        draw.slots.append(slot)
        self._recent.append(draw)

    def _find_copies(self, among: list[Slot] | None = None) -> None:
        """Adopts the recent draws that were copied or assigned to an existing parameter."""
        for draw in [it for it in self._recent if it.slots and not tensors.is_capturing()]:
            slots = draw.slots if among is None else among
            if slot := next((it for it in slots if _holds(it.parameter, draw)), None):
                self._adopt(draw, slot, slot.parameter)

    def _find_copies_in(self, module: Any) -> None:
        # The weak references to a module in a cycle are cleared before it is deleted.
        self._find_copies([Slot(lambda: module, name) for name in _parameters(module)])

    def _adopt(self, draw: _Recent, slot: Slot, parameter: Any) -> None:
        del self._recent[next(place for place, it in enumerate(self._recent) if it is draw)]
        self._noise_chains.discard(draw.key[1])
        self.events.emit("parameter", stream=draw.key[0], chain=draw.key[1], fate="adopted")
        self.drew_into(slot, draw.key, parameter)

    def _registers(self, module: Any, name: str, parameter: Any) -> None:
        self._draws_of(module).pop(name, None)
        self._places[_address(parameter)] = (id(module), name)
        if draw := next((it for it in reversed(self._recent) if _holds(parameter, it)), None):
            self._adopt(draw, Slot.of(module, name), parameter)

    def _loads(self, module: Any, state: Any, prefix: str = "", *_: object, **__: object) -> None:
        self._find_copies()
        for name, keys in self._draws_of(module).items():
            for key in keys if prefix + name in state else ():
                self._report(key, "replaced")

    def _optimises(self, _: object, param_group: Any) -> None:
        self.events.emit_once("optimiser")
        self._find_copies()
        given = param_group.get("params") if isinstance(param_group, dict) else None
        if isinstance(given, Iterator):
            given = param_group["params"] = list(given)
        given = given if isinstance(given, (list, tuple)) else [given]
        parameters = {id(it[1] if isinstance(it, tuple) else it) for it in given}
        for slot in (it for it in self._slots() if id(it.parameter) in parameters):
            for key in self._draws_of(slot.module).get(slot.name, ()):
                self._report(key, "optimised")


def _parameters(module: Any) -> dict[str, Any]:
    """A module's own parameters. It has none if it is gone, or scripted and so native."""
    found = vars(module).get("_parameters") if module is not None else None
    return found if isinstance(found, dict) else {}


def _address(tensor: Any) -> int:
    """The address of the memory that a tensor is a view of, or 0 if it has none."""
    try:
        with torch._C.DisableTorchFunction():
            return int(tensor.untyped_storage().data_ptr())
    except (AttributeError, RuntimeError, NotImplementedError):
        return 0


def _may_be_held(tensor: Any) -> bool:
    """Whether a tensor may be a parameter's memory. Most noise is new, and is spared a search."""
    # The tensor is one user of its memory, and the object that is asked is another.
    storage = tensor.untyped_storage()
    return isinstance(tensor, torch.nn.Parameter) or torch._C._storage_Use_Count(storage._cdata) > 2


def _is_bare(module: Any) -> bool:
    """Whether a module is none of torch's own layers, whose parameters are known to be weights."""
    homes = (kind.__module__ for kind in type(module).__mro__)
    layers = (home for home in homes if home.startswith("torch.nn.modules."))
    return all(home.endswith((".module", ".container")) for home in layers)


def _holds(parameter: Any, draw: _Recent) -> bool:
    """Whether a parameter's values are a draw's, perhaps scaled and shifted."""
    address = _address(parameter)
    with torch._C.DisableTorchFunction():
        if not address or parameter.numel() != draw.size or not parameter.is_floating_point():
            return False
        if draw.gpu:
            torch.cuda.synchronize(draw.gpu)
        drawn, held = draw.sample.tolist(), parameter.detach().reshape(-1)[:_SAMPLE].tolist()
    if drawn == held:
        return address == draw.address or any(held)
    if len(drawn) < _FEWEST_TO_COMPARE or not (max(drawn) > min(drawn) and max(held) > min(held)):
        return False
    return all(abs(one - other) <= _ROUNDING for one, other in zip(_shares(drawn), _shares(held)))


def _shares(values: list[float]) -> list[float]:
    return [(it - min(values)) / (max(values) - min(values)) for it in values]
