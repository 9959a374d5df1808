"""Reads and writes the protobuf messages that an ONNX model is made of, with no library."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, Union

Data = Union[bytes, memoryview]

_NUMBER, _EIGHT_BYTES, _SIZED, _FOUR_BYTES = 0, 1, 2, 5


class Message:
    """A message's fields. Each is a whole number, or a view of bytes that are not yet decoded."""

    def __init__(self, data: Data = b"") -> None:
        self._data = memoryview(data)
        # The number and the value of each field, and where it begins and ends.
        self._fields: list[tuple[int, Any, int, int]] = list(_fields(self._data))

    def all(self, number: int) -> list[Any]:
        return [field[1] for field in self._fields if field[0] == number]

    def last(self, number: int) -> Any:
        values = self.all(number)
        return values[-1] if values else None

    def text(self, number: int) -> str:
        return text_of(self.last(number) or b"")

    def child(self, number: int) -> Message:
        return Message(self.last(number) or b"")

    def children(self, number: int) -> list[Message]:
        return [Message(value) for value in self.all(number)]

    def numbers(self, number: int) -> list[int]:
        """A repeated whole number, which may be written one at a time or packed together."""
        numbers = []
        for value in self.all(number):
            if isinstance(value, int):
                numbers.append(value)
                continue
            at = 0
            while at < len(value):
                packed, at = _read_number(value, at)
                numbers.append(packed)
        return numbers

    def replacing(self, new: dict[int, list[Data]]) -> bytes:
        """This message, with other values for some fields that hold bytes."""
        parts: list[Data] = [
            self._data[start:end] for number, _, start, end in self._fields if number not in new
        ]
        for number, values in new.items():
            for value in values:
                parts += (_number(number << 3 | _SIZED), _number(len(value)), value)
        return b"".join(parts)


def text_of(data: Data) -> str:
    return str(data, "utf-8", "replace")


def number_field(number: int, value: int) -> bytes:
    return _number(number << 3 | _NUMBER) + _number(value)


def float_field(number: int, value: float) -> bytes:
    return _number(number << 3 | _FOUR_BYTES) + struct.pack("<f", value)


def _fields(data: memoryview) -> Iterator[tuple[int, Any, int, int]]:
    at, end = 0, len(data)
    while at < end:
        start = at
        tag, at = _read_number(data, at)
        if tag & 7 == _NUMBER:
            value, at = _read_number(data, at)
            yield tag >> 3, value, start, at
            continue
        if tag & 7 == _SIZED:
            size, at = _read_number(data, at)
        elif tag & 7 in (_EIGHT_BYTES, _FOUR_BYTES):
            size = 8 if tag & 7 == _EIGHT_BYTES else 4
        else:
            raise ValueError("not a protobuf message")
        at += size
        if at > end:
            raise ValueError("a protobuf message is cut short")
        yield tag >> 3, data[at - size : at], start, at


def _read_number(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _number(value: int) -> bytes:
    data = bytearray()
    while value >= 0x80:
        data.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*data, value])
