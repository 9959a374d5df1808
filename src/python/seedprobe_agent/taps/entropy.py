"""Randomness that no seed can reach: `os.urandom`, and the salt of Python's string hashes."""

from __future__ import annotations

import hashlib
import os
from types import FrameType

from .. import chains, installed
from ..hooks import Function
from ..picks import Redraw
from ..protocol import digest
from ..session import Watcher

# The modules that only pass on a request for entropy.
_FORWARDERS = ("random", "secrets", "uuid")
# The packages that, like the standard library, use entropy to name files, requests and runs.
_LIBRARIES = """
    accelerate aiohttp anyio datasets diffusers filelock fsspec gradio gradio_client gunicorn
    httpcore httpx huggingface_hub joblib matplotlib numba requests starlette torch transformers
    triton urllib3 uvicorn websockets werkzeug
"""
# A draw of fewer bytes than this may be a choice among a few options.
_BYTES_OF_A_KEY = 3
_BYTES_OF_AN_ID = 8
_BYTES_OF_A_UUID = 16
# The id of the hash seed's stream and chain. seedprobe knows it, and sets PYTHONHASHSEED itself.
_HASH_SEED = "f" * 16
# The size given for the hash seed's draw: too many values for a choice with a range to search.
_VALUES_IN_THE_HASH_SEED = 1 << 10


class Entropy(Watcher):
    def start(self) -> None:
        # The `at_import` of the draws that were picked. An import must not take the noise's turn.
        self._picked_kinds: set[bool] = set()
        # The latest bytes that a known library took. A generator seeded with them is unseeded.
        self.taken_by_a_library = b""
        for name in {"urandom", "getrandom"} & vars(os).keys():
            self.intercept(os, name, Entropy._draw_bytes)
        is_new = not self.session.loaded and not self.session.is_attached
        if is_new and self.process.is_root and self.process.claim("first"):
            self._report_hash_seed()

    def draw(self, op: str, values: int) -> Redraw | None:
        """Records a draw of entropy, and says how to replace it, if at all."""
        frames, recorder = chains.callers(), self.recorder
        chain = self.chains.of(frames, op, "setup" if is_for_a_library(frames) else None)
        if not values:
            return None
        redraw = recorder.record_draw(recorder.track_entropy(), chain, op, values)
        if redraw and values >= _BYTES_OF_AN_ID:
            # It may become a key or the name of a file, which no other run may know or reuse.
            return redraw._replace(seed=int(digest(redraw.seed, self.plan.entropy_salt), 16))
        return redraw

    def _draw_bytes(self, real: Function, /, *args: int, **kwargs: int) -> bytes:
        result: bytes = real(*args, **kwargs)
        if redraw := self.draw(real.__name__, len(result)):
            result = self._other_bytes(redraw, len(result))
        if is_for_a_library(chains.callers()):
            self.taken_by_a_library = result
        return result

    def _other_bytes(self, redraw: Redraw, size: int) -> bytes:
        redraw.report_choice(banded=size < _BYTES_OF_A_KEY)
        ordinary = hashlib.shake_128(str(redraw.seed).encode()).digest(size)
        if redraw.percentile is None or not redraw.each_value:
            return ordinary
        # Names must stay unique and keys secret, so only a first, short draw is all at the point.
        point = bytes([255 * redraw.percentile // 100])
        is_first = self.process.is_root and redraw.at_import not in self._picked_kinds
        is_first &= size < _BYTES_OF_A_UUID
        # A server may still hold a job under the id that an earlier trial drew.
        is_first &= not (self.plan.server and size >= _BYTES_OF_AN_ID)
        self._picked_kinds.add(redraw.at_import)
        return point * size if is_first or size < _BYTES_OF_A_KEY else point + ordinary[2:] + point

    def _report_hash_seed(self) -> None:
        state, given = digest(hash("seedprobe")), os.environ.get("PYTHONHASHSEED", "")
        emit, name = self.events.emit, "python hash seed"
        emit("chain", id=_HASH_SEED, api="hash", role="setup", sites=[])
        # The one that seedprobe sets stands for the system's.
        is_chosen = given.isdecimal() and int(given) != self.plan.hash_seed
        emit("stream", id=_HASH_SEED, generator=0, name=name, state=state, entropy=not is_chosen)
        ids, size = {"stream": _HASH_SEED, "chain": _HASH_SEED}, _VALUES_IN_THE_HASH_SEED
        emit("draw", **ids, op="hash", values=size, device="cpu", state=state, altered=False)


def is_for_a_library(frames: list[FrameType]) -> bool:
    """Whether a request for entropy is a known library's, for a name or a key of its own."""
    caller = next((it for it in frames if chains.module_of(it) not in _FORWARDERS), None)
    if caller is None:
        return True
    file, package = caller.f_code.co_filename, chains.module_of(caller).partition(".")[0]
    is_known = package in _LIBRARIES.split() and installed.is_library(file)
    return is_known or installed.is_pythons(file) or installed.is_comfyuis(file)
