"""What goes into one call of an op and what comes out, as digests."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import sys
from collections.abc import Iterator
from typing import Any

from ..protocol import PLAN, digest

_PLAIN = (bool, int, float, complex, str, type(None))


class OpaqueError(Exception):
    """An operand has values that cannot be read, so two calls cannot be shown to be alike."""


def number(*parts: object) -> int:
    return int(digest(*parts), 16)


class Operands:
    def __init__(self, name: str, schema: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self._has_scratch = any(it in name for it in PLAN["locate"]["scratch_ops"])
        self._has_scratch &= "backward" not in name
        self._read: list[Any] = []
        self._written: list[Any] = []
        for place, argument in enumerate(schema.arguments):
            parts = list(_parts(args[place] if place < len(args) else kwargs.get(argument.name)))
            is_written = argument.alias_info and argument.alias_info.is_write
            if is_written:
                self._written += parts
            is_out = is_written and argument.kwarg_only
            if not is_out and argument.name not in PLAN["locate"]["scratch_arguments"]:
                self._read += parts

    def digest_inputs(self) -> int:
        return _digest(self._read)

    def digest_outputs(self, result: Any) -> int:
        return _digest(self._produced(result))

    def outputs(self, result: Any) -> list[Any]:
        return [tensor for it in self._produced(result) for tensor in _dense(it)]

    def _produced(self, result: Any) -> list[Any]:
        torch, parts = sys.modules["torch"], []
        if torch.cuda.is_initialized():
            # A copy to the host may still be on its way.
            torch.cuda.synchronize()
        with contextlib.suppress(OpaqueError):
            parts = list(_parts(result))[: 1 if self._has_scratch else None]
        return parts + [it for it in self._written if all(it is not other for other in parts)]


def _parts(value: Any) -> Iterator[Any]:
    """Tensors, and the text of whatever else decides the result."""
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor):
        if value.is_meta or value.is_nested:
            raise OpaqueError
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _parts(item)
    elif isinstance(value, (*_PLAIN, torch.dtype, torch.device, torch.layout, torch.memory_format)):
        yield repr(value)
    elif not isinstance(value, torch.Generator):
        raise OpaqueError


def _dense(part: Any) -> list[Any]:
    """Contiguous tensors on the CPU that hold all of its values."""
    torch = sys.modules["torch"]
    if isinstance(part, str):
        return []
    if part.is_quantized:
        part = part.int_repr()
    elif part.is_mkldnn:
        part = part.to_dense()
    elif part.layout != torch.strided:
        sparse = part if part.is_sparse else part.to_sparse_coo()
        return _dense(sparse._indices()) + _dense(sparse._values())
    elif part._is_zerotensor():
        part = torch.zeros(part.shape, dtype=part.dtype)
    part = part.detach().cpu().resolve_conj().resolve_neg().contiguous()
    return [torch.view_as_real(part) if part.is_complex() else part]


def _digest(parts: list[Any]) -> int:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update((part if isinstance(part, str) else f"{part.dtype}{part.shape}").encode())
        for tensor in _dense(part):
            length = tensor.numel() * tensor.element_size()
            if length:
                hasher.update((ctypes.c_char * length).from_address(tensor.data_ptr()))
    return int.from_bytes(hasher.digest()[:8], "little")
