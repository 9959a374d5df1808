"""Keeps the inputs of the program's latest small hashes, since a seed may be cut from one."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any

from .hooks import Function, NativeStandIn, this_thread, uncompiled
from .session import Watcher

_CONSTRUCTORS = "new blake2b blake2s md5 sha1 sha224 sha256 sha384 sha512 sha3_256 sha3_512"
_CHECKSUMS = (("zlib", "crc32"), ("zlib", "adler32"), ("binascii", "crc32"))
_MOST_HASHES = 32
# A longer input is a file's, and makes no seed.
_LONGEST_INPUT = 1 << 14


class Hashes(Watcher):
    LASTING = ("_latest",)

    def start(self) -> None:
        # Each hash object or checksum, with the pieces of its input. A piece that is not known, or
        # is too long, is None.
        self._latest: collections.deque[tuple[Any, list[bytes | None]]]
        self._latest = collections.deque(maxlen=_MOST_HASHES)
        self.session.after_import("hashlib", self._watch_hashlib)
        for module, name in _CHECKSUMS:
            self.session.after_import(module, functools.partial(self._watch, name, _note_checksum))

    def _watch_hashlib(self, hashlib: Any) -> None:
        for kind in {type(hashlib.sha256()), type(hashlib.blake2b()), type(hashlib.blake2s())}:
            self.session.patch(kind, "update", _observed_update(vars(kind)["update"]))
        for name in _CONSTRUCTORS.split():
            self._watch(name, _note_hash, hashlib)

    def _watch(self, name: str, listener: Function, module: Any) -> None:
        # `hmac` must still find OpenSSL's own functions under their other names.
        self.session.patch(module, name, NativeStandIn.of(module, name, listener), everywhere=False)

    def inputs_and_digests(self) -> Iterator[tuple[bytes, bytes]]:
        """Those whose whole input is known, the latest first."""
        for result, pieces in reversed(list(self._latest)):
            known = [piece for piece in pieces if piece is not None]
            if len(known) == len(pieces):
                digest = result.to_bytes(4, "big") if isinstance(result, int) else result.digest()
                yield b"".join(known), digest


@uncompiled
def _note_hash(_: object, result: Any, args: Any, kwargs: Any) -> None:
    # The name that `hashlib.new` is given is no input.
    given = [value for value in (*args, *kwargs.values()) if not isinstance(value, (str, int))]
    if (hashes := Hashes.active()) and not result.name.startswith("shake"):
        hashes._latest.append((result, [*map(_piece, given)]))


@uncompiled
def _note_checksum(_: object, result: int, args: Any, kwargs: Any) -> None:
    if hashes := Hashes.active():
        # A second argument is the value to start from.
        start = [b" %d" % value for value in args[1:]]
        hashes._latest.append((result, [_piece(args[0]), *start]))


@functools.cache
def _observed_update(real: Function) -> Function:
    @functools.wraps(real)
    @uncompiled
    def update(own: object, data: object, /) -> None:
        real(own, data)
        hashes = None if this_thread.is_in_agent else Hashes.active()
        for result, pieces in list(hashes._latest) if hashes else ():
            if result is own and None not in pieces:
                has_room = sum(len(piece or b"") for piece in pieces) < _LONGEST_INPUT
                pieces.append(_piece(data) if has_room else None)

    return update


@uncompiled
def _piece(data: Any) -> bytes | None:
    with memoryview(data) as view:
        return view.tobytes() if view.nbytes <= _LONGEST_INPUT else None
