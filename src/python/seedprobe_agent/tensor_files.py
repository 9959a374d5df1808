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
# The type of each of Pillow's modes that has more than 8 bits, and the size of a value.
_WIDE_MODES = {"F": ("float32", 4), "I": ("int32", 4), "I;16": ("uint16", 2)}
_MOST_BYTES_AT_ONCE = 1 << 22


class Stored(NamedTuple):
    """A tensor as a file holds it. `dtype` is the name that torch and numpy have for its type."""

    dtype: str
    shape: list[int]
    data: bytes


class _Unread(NamedTuple):
    """A tensor whose bytes are yet to be copied, a part at a time."""

    dtype: str
    shape: list[int]
    size: int
    parts: Iterable[bytes]


def save(result: object, path: str, it_is: str = "the renderer returned") -> None:
    """Saves the frames in whatever a renderer returned. A video may fill the memory, so it is never
    copied whole."""
    tensors = list(_unread_tensors_of(result))
    if not tensors:
        kinds = "tensors, arrays or Pillow images"
        raise RefusalError(
            f"{it_is} {type(result).__name__}, with no frames in it; those are {kinds}"
        )
    if dtype := next((it.dtype for it in tensors if it.dtype not in TYPES), None):
        raise RefusalError(f"{it_is} values of type {dtype}; convert them to float")
    with open(path, "wb") as file:
        file.write(_header(tensors))
        for tensor in tensors:
            file.writelines(tensor.parts)


def encode(tensors: Sequence[Stored]) -> list[bytes]:
    """The parts of a file of these tensors."""
    return [_header([*map(_as_unread, tensors)]), *(it.data for it in tensors)]


def _as_unread(tensor: Stored) -> _Unread:
    return _Unread(tensor.dtype, tensor.shape, len(tensor.data), [tensor.data])


def _header(tensors: Sequence[_Unread]) -> bytes:
    """The beginning of a file in which the tensors are named by their places."""
    header, end = {}, 0
    for index, (dtype, shape, size, _) in enumerate(tensors):
        start, end = end, end + size
        header[index] = {"dtype": TYPES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text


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
    for dtype, shape, _, parts in _unread_tensors_of(value):
        yield Stored(dtype, shape, b"".join(parts))


def _unread_tensors_of(value: Any) -> Iterator[_Unread]:
    if is_a(value, "torch", "Tensor"):
        dtype, size = str(value.dtype).removeprefix("torch."), value.numel() * value.element_size()
        yield _Unread(dtype, list(value.shape), size, _parts_of_tensor(value, size))
    elif is_a(value, "numpy", "ndarray") and value.dtype != object:
        yield _Unread(value.dtype.name, list(value.shape), value.nbytes, _parts_of_array(value))
    elif is_a(value, "mlx.core", "array"):
        dtype = str(value.dtype).removeprefix("mlx.core.")
        yield _as_unread(Stored(dtype, list(value.shape), memoryview(value).tobytes()))
    elif is_a(value, "array", "array") and value.typecode == "B":
        yield _as_unread(Stored("uint8", [len(value)], value.tobytes()))
    elif is_a(value, "PIL.Image", "Image"):
        yield _unread_picture(value)
    elif isinstance(value, Mapping):
        yield from _unread_tensors_of(list(value.values()))
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from _unread_tensors_of([getattr(value, field.name) for field in fields])
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _unread_tensors_of(item)
    elif isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        # A generator may fill one buffer again and again, so each item is read as it comes.
        for item in value:
            yield from map(_as_unread, tensors_of(item))


def _unread_picture(picture: Any) -> _Unread:
    shape, pixels = [picture.height, picture.width], picture.height * picture.width
    if picture.mode in _WIDE_MODES:
        dtype, size = _WIDE_MODES[picture.mode]
        return _Unread(dtype, shape, pixels * size, (it.tobytes() for it in [picture]))
    parts = (it.convert("RGBA").tobytes() for it in [picture])
    return _Unread("uint8", [*shape, 4], pixels * 4, parts)


def _parts_of_tensor(tensor: Any, size: int) -> Iterator[bytes]:
    from .taps.tensors import tensor_bytes

    for part in _slices(tensor.detach(), size):
        yield tensor_bytes(part.resolve_neg())


def _parts_of_array(array: Any) -> Iterator[bytes]:
    # A subclass such as a matrix may keep its axes when it is indexed.
    for part in _slices(sys.modules["numpy"].asarray(array), array.nbytes):
        yield part.astype(part.dtype.newbyteorder("<"), copy=False).tobytes()


def _slices(array: Any, size: int) -> Iterator[Any]:
    """Small views of an array or a tensor of `size` bytes, which have its values in order."""
    if size <= _MOST_BYTES_AT_ONCE:
        yield array
    elif (row_size := size // len(array)) > _MOST_BYTES_AT_ONCE:
        for index in range(len(array)):
            yield from _slices(array[index], row_size)
    else:
        rows = _MOST_BYTES_AT_ONCE // row_size
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
