"""Reads tensors, and follows what is computed from one by changing its class.

A subclass turns off some of torch's fast paths, so a tensor is followed only in trials that give it
other values anyway, and never once the program compiles anything.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import picks
from ..hooks import dynamo

torch: Any = sys.modules["torch"]

# Only a choice of up to this many values is followed.
MOST_FOLLOWED_VALUES = 16
# The functions that take from a second tensor only its shape, its type or its device.
_LIKE_ANOTHER = "to type_as expand_as view_as reshape_as set has_compatible_shallow_copy_type"
# The functions whose first argument is the data, and whose others are weights.
_LAYERS = ("linear", "conv", "batch_norm", "group_norm", "instance_norm", "layer_norm")
_PRODUCTS = ("addmm", "baddbmm", "bmm", "einsum", "embedding", "matmul", "mm")
_AXES_OF_A_BATCH = 4
_LEAST_BYTES_IN_PLACE = 1 << 20


class Call(NamedTuple):
    """One call of a torch function on a followed tensor."""

    # The function's name, without its underscores.
    name: str
    args: tuple[Any, ...]
    # Whether the followed tensor is the first argument.
    is_first: bool
    # The largest argument that is followed, and the tensors that are neither that nor parameters.
    own: Any
    data: list[Any]
    result: Any


# Is told of a call. Returns the result to give the program, and whether to follow that too.
Observer = Callable[[Call], tuple[Any, bool]]


def parameter_observer(report_applied: Callable[[], None]) -> Observer:
    """Notices when a parameter is applied to other data, before it is itself a layer's input."""
    is_known = False

    def observe(call: Call) -> tuple[Any, bool]:
        nonlocal is_known
        is_known |= call.name.startswith(_LAYERS) and call.is_first
        if not is_known and _is_applied(call):
            is_known = True
            report_applied()
        return call.result, not is_known

    return observe


def _is_applied(call: Call) -> bool:
    """Whether a call uses a parameter as a weight. Noise is only scaled, or added to a batch of
    pictures of its own size."""
    if not call.data or call.name in _LIKE_ANOTHER.split():
        return False
    if not call.is_first and call.name.startswith(_LAYERS + _PRODUCTS):
        return True
    excess = max(it.numel() for it in call.data) - call.own.numel()
    return bool(excess > 0 or (excess == 0 and call.own.dim() < _AXES_OF_A_BATCH))


def observe_choice(detector: picks.Detector, call: Call) -> tuple[Any, bool]:
    """Tells a detector what is done with a small tensor."""
    name, result = call.name, call.result
    is_small = isinstance(result, torch.Tensor) and 0 < result.numel() <= MOST_FOLLOWED_VALUES
    # What a comparison gives says nothing more about the range.
    is_small &= name not in picks.COMPARISONS
    divisor = call.args[-1] if name in ("mod", "remainder", "fmod") else None
    rounded: object = result if name == "int" and isinstance(result, int) else None
    is_whole = is_small and (name in picks.ROUNDINGS or not result.is_floating_point())
    if is_whole and divisor is None and name != "get":
        rounded = float(result.double().abs().max())
    detector.note(name, divisor, rounded)
    return (picks.follow(result, detector) if name == "item" else result), is_small


def follow(tensor: Any, *observers: Observer) -> None:
    if type(tensor) in _subclasses() and not dynamo.has_compiled:
        tensor.__class__ = _subclasses()[type(tensor)]
        tensor._seedprobe_observers = {*_observers(tensor), *observers}


def _observers(tensor: Any) -> set[Observer]:
    return set(vars(tensor).get("_seedprobe_observers", ()))


def tensors_in(value: Any) -> list[Any]:
    """The tensors in a value, which may be one, or lists and tuples that hold some."""
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def tensor_bytes(tensor: Any) -> bytes:
    """The bytes of a tensor's values. torch itself would need numpy for this."""
    with torch._C.DisableTorchFunction():
        tensor = tensor if tensor.is_cpu and tensor.is_contiguous() else tensor.cpu().contiguous()
        length = tensor.numel() * tensor.element_size()
        return bytes((ctypes.c_char * length).from_address(tensor.data_ptr())) if length else b""


def bytes_in_place(tensor: Any) -> "bytes | memoryview":
    """The same without a copy, where none is needed. They last only as long as the tensor."""
    with torch._C.DisableTorchFunction():
        length = tensor.numel() * tensor.element_size()
        if length < _LEAST_BYTES_IN_PLACE or not (tensor.is_cpu and tensor.is_contiguous()):
            return tensor_bytes(tensor)
        return memoryview((ctypes.c_char * length).from_address(tensor.data_ptr())).cast("B")


def is_capturing() -> bool:
    """Whether a CUDA graph is being captured. To read a value would end that."""
    return bool(torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def _call(function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
    name = str(getattr(function, "__name__", "")).strip("_")
    tensors = tensors_in([*args, *(kwargs or {}).values()])
    with torch._C.DisableTorchFunctionSubclass():
        result = function(*args, **(kwargs or {}))
        data = [it for it in tensors if not (_observers(it) or isinstance(it, torch.nn.Parameter))]
        kept = []
        for observer in set().union(*map(_observers, tensors)):
            own = max((it for it in tensors if observer in _observers(it)), key=torch.Tensor.numel)
            is_first = observer in _observers(tensors[0])
            result, is_kept = observer(Call(name, args, is_first, own, data, result))
            kept += [observer] if is_kept else []
    for tensor in tensors_in(result) if kept else ():
        follow(tensor, *kept)
    return result


def released(tensor: Any) -> Any:
    """Makes a tensor ordinary again, as one that is saved or copied must be."""
    if type(tensor) in _subclasses().values():
        vars(tensor).pop("_seedprobe_observers", None)
        tensor.__class__ = type(tensor).__base__
    return tensor


@functools.cache
def _subclasses() -> dict[type, type]:
    """For each class that can be followed, the class that it is then given."""
    methods = {
        "__torch_function__": staticmethod(_call),
        "__reduce_ex__": lambda self, protocol: released(self).__reduce_ex__(protocol),
        "__deepcopy__": lambda self, memo: released(self).__deepcopy__(memo),
    }
    kinds = {it: type(it.__name__, (it,), methods) for it in (torch.Tensor, torch.nn.Parameter)}
    return kinds | {it: it for it in kinds.values()}
