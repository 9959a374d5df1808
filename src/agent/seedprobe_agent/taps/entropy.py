"""Randomness that no seed can reach: `os.urandom`, and the salt of Python's string hashes."""

from __future__ import annotations

import functools
import hashlib
import os

from .. import chains, process, recorder
from ..hooks import Function, intercept
from ..picks import Redraw
from ..protocol import PLAN, digest, emit

_urandom = os.urandom

ENGINE = recorder.Engine(recorder.ENTROPY, "system entropy", lambda: _urandom(8).hex())

# seedprobe knows this stream and chain by their id, since only it can set PYTHONHASHSEED in time.
_HASH_SEED = "f" * 16


def install() -> None:
    for real in (_urandom, os.getrandom) if hasattr(os, "getrandom") else (_urandom,):
        stand_in = intercept(real, functools.partial(_watch_bytes, real))
        # pickle looks for a function where it says that it is.
        stand_in.__module__ = "os"
        setattr(os, real.__name__, stand_in)
    if process.is_root and process.is_first():
        _report_hash_seed()


def draw(op: str, values: int) -> Redraw | None:
    """Libraries want entropy for names and keys, so only the program's own requests are draws."""
    frames = chains.callers()
    caller = next((it for it in frames if chains.module_of(it) not in ("random", "secrets")), None)
    if not caller or not chains.is_users(caller):
        return None
    return recorder.drew(recorder.ever_changing(ENGINE), chains.current(frames, op), op, values)


def _watch_bytes(real: Function, *args: int, **kwargs: int) -> bytes:
    result: bytes = real(*args, **kwargs)
    size = len(result)
    redraw = draw(real.__name__, size)
    if redraw is None:
        return result
    if redraw.percentile is None:
        return hashlib.shake_128(str(redraw.seed).encode()).digest(size)
    return bytes([255 * redraw.percentile // 100] * size)


def _report_hash_seed() -> None:
    is_altered = any(it["stream"] == _HASH_SEED for it in PLAN["interventions"])
    state = ENGINE.state() if is_altered else digest(hash("seedprobe"))
    name = "python hash seed"
    emit("chain", id=_HASH_SEED, api="hash", role="setup", sites=[])
    emit("stream", id=_HASH_SEED, generator=0, name=name, state=state, entropy=True)
    ids = {"stream": _HASH_SEED, "chain": _HASH_SEED}
    # So many values that it is not taken for a choice with a range to search.
    emit("draw", **ids, op="hash", values=1 << 10, device="cpu", state=state, altered=is_altered)
