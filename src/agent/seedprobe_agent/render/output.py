"""Saves whatever a renderer returned as a safetensors file, with neither that library nor numpy."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..protocol import RefusalError

_TYPES = {"bool": "BOOL", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
_TYPES |= {
    f"{kind}{bits}": f"{kind[0].upper()}{bits}"
    for kind in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
}


class _Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    data: bytes


def save(result: object, path: str) -> None:
    tensors, header, end = list(_tensors(result)), {}, 0
    if not tensors:
        raise RefusalError(
            f"the renderer returned {type(result).__name__}, with no frames in it; return tensors, "
            "arrays or Pillow images, or probe it as a command with `--output`"
        )
    for index, (dtype, shape, data) in enumerate(tensors):
        if dtype not in _TYPES:
            raise RefusalError(
                f"the renderer returned values of type {dtype}; convert them to float"
            )
        header[index] = {
            "dtype": _TYPES[dtype],
            "shape": shape,
            "data_offsets": [end, end + len(data)],
        }
        end += len(data)
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(it.data for it in tensors)])


def _is(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _tensors(value: Any) -> Iterator[_Tensor]:
    if _is(value, "torch", "Tensor"):
        from ..taps.torch_generators import tensor_bytes

        dense = value.detach().cpu().resolve_neg().contiguous()
        yield _Tensor(
            str(value.dtype).removeprefix("torch."), list(value.shape), tensor_bytes(dense)
        )
    elif _is(value, "numpy", "ndarray") and value.dtype != object:
        yield _Tensor(
            value.dtype.name,
            list(value.shape),
            value.astype(value.dtype.newbyteorder("<")).tobytes(),
        )
    elif _is(value, "array", "array") and value.typecode == "B":
        yield _Tensor("uint8", [len(value)], value.tobytes())
    elif _is(value, "PIL.Image", "Image"):
        yield _picture(value)
    elif isinstance(value, Mapping):
        yield from _tensors(list(value.values()))
    elif dataclasses.is_dataclass(value):
        yield from _tensors([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        for item in value:
            yield from _tensors(item)


def _picture(image: Any) -> _Tensor:
    wide = {"F": "float32", "I": "int32", "I;16": "uint16"}
    if image.mode in wide:
        return _Tensor(wide[image.mode], [image.height, image.width], image.tobytes())
    return _Tensor("uint8", [image.height, image.width, 4], image.convert("RGBA").tobytes())
