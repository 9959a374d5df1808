"""Writes and reads safetensors files, with neither that library nor numpy."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .protocol import RefusalError

# The name that safetensors has for each type of torch's and numpy's.
TYPES = {"bool": "BOOL", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
TYPES |= {"float8_e8m0fnu": "F8_E8M0"}
_NUMBERS = {"int": "I", "uint": "U", "float": "F"}
TYPES |= {f"{it}{bits}": f"{_NUMBERS[it]}{bits}" for it in _NUMBERS for bits in (8, 16, 32, 64)}


class Stored(NamedTuple):
    """A tensor as a file holds it. `dtype` is the name that torch and numpy have for its type."""

    dtype: str
    shape: list[int]
    data: bytes


def save(result: object, path: str, it_is: str = "the renderer returned") -> None:
    """Saves the frames in whatever a renderer returned."""
    tensors = list(tensors_of(result))
    if not tensors:
        kinds = "tensors, arrays or Pillow images"
        raise RefusalError(
            f"{it_is} {type(result).__name__}, with no frames in it; those are {kinds}"
        )
    if dtype := next((it.dtype for it in tensors if it.dtype not in TYPES), None):
        raise RefusalError(f"{it_is} values of type {dtype}; convert them to float")
    with open(path, "wb") as file:
        file.writelines(encode(tensors))


def encode(tensors: Sequence[Stored]) -> list[bytes]:
    """The parts of a file in which the tensors are named by their places."""
    header, end = {}, 0
    for index, (dtype, shape, data) in enumerate(tensors):
        start, end = end, end + len(data)
        header[index] = {"dtype": TYPES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    return [len(text).to_bytes(8, "little"), text, *(it.data for it in tensors)]


def decode(file: bytes) -> Stored:
    """The tensor in a file that has only one."""
    start = 8 + int.from_bytes(file[:8], "little")
    [header] = json.loads(file[8:start]).values()
    dtype = next(ours for ours, theirs in TYPES.items() if theirs == header["dtype"])
    return Stored(dtype, header["shape"], file[start:])


def is_a(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def tensors_of(value: Any) -> Iterator[Stored]:
    """Each tensor, array or picture in a value."""
    if is_a(value, "torch", "Tensor"):
        from .taps.tensors import tensor_bytes

        data = tensor_bytes(value.detach().resolve_neg())
        yield Stored(str(value.dtype).removeprefix("torch."), list(value.shape), data)
    elif is_a(value, "numpy", "ndarray") and value.dtype != object:
        data = value.astype(value.dtype.newbyteorder("<")).tobytes()
        yield Stored(value.dtype.name, list(value.shape), data)
    elif is_a(value, "array", "array") and value.typecode == "B":
        yield Stored("uint8", [len(value)], value.tobytes())
    elif is_a(value, "PIL.Image", "Image"):
        wide = {"F": "float32", "I": "int32", "I;16": "uint16"}
        if value.mode in wide:
            yield Stored(wide[value.mode], [value.height, value.width], value.tobytes())
        else:
            yield Stored("uint8", [value.height, value.width, 4], value.convert("RGBA").tobytes())
    elif isinstance(value, Mapping):
        yield from tensors_of(list(value.values()))
    elif dataclasses.is_dataclass(value):
        yield from tensors_of([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        for item in value:
            yield from tensors_of(item)
