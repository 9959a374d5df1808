"""Randomness that no seed can reach: `os.urandom`, and the salt of Python's string hashes."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
from types import FrameType

from .. import chains, installed, process, recorder
from ..hooks import Function, intercept
from ..picks import Redraw
from ..protocol import PLAN, digest, emit, emit_once

_urandom = os.urandom

ENGINE = recorder.Engine(recorder.ENTROPY, "system entropy", lambda: _urandom(8).hex())

# These only pass a request on.
_GO_BETWEENS = ("random", "secrets", "uuid")
# These want entropy for the names of files, requests and runs. So does the standard library.
_LIBRARIES = """
    accelerate anyio datasets diffusers filelock fsspec httpcore httpx huggingface_hub joblib
    matplotlib numba requests torch transformers triton urllib3
"""
# Fewer bytes than this may be a choice among a few options.
_BYTES_OF_A_KEY = 3

_draws_at_a_point = itertools.count()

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


def role_of(frames: list[FrameType]) -> str | None:
    """`setup` if a request for entropy is a known library's, for a name or a key of its own."""
    caller = next((it for it in frames if chains.module_of(it) not in _GO_BETWEENS), None)
    if caller is None:
        return "setup"
    file, package = caller.f_code.co_filename, chains.module_of(caller).partition(".")[0]
    is_known = package in _LIBRARIES.split() and installed.is_library(file)
    return (
        "setup" if is_known or installed.is_standard(file) or file.startswith("<frozen") else None
    )


def draw(op: str, values: int) -> Redraw | None:
    frames = chains.callers()
    chain = chains.current(frames, op, role_of(frames))
    return recorder.drew(recorder.ever_changing(ENGINE), chain, op, values) if values else None


def _watch_bytes(real: Function, *args: int, **kwargs: int) -> bytes:
    result: bytes = real(*args, **kwargs)
    size = len(result)
    redraw = draw(real.__name__, size)
    if redraw is None:
        return result
    if redraw.percentile is not None:
        emit_once("choice", stream=redraw.stream, chain=redraw.chain, banded=size < _BYTES_OF_A_KEY)
    ordinary = hashlib.shake_128(str(redraw.seed).encode()).digest(size)
    if redraw.percentile is None or not redraw.each_value:
        return ordinary
    # Names must stay unique, so after the first draw only the outer bytes go to the point.
    point = bytes([255 * redraw.percentile // 100])
    is_first = process.is_root and next(_draws_at_a_point) == 0
    return point * size if is_first or size < _BYTES_OF_A_KEY else point + ordinary[2:] + point


def _report_hash_seed() -> None:
    is_altered = any(it["stream"] == _HASH_SEED for it in PLAN["interventions"])
    state = ENGINE.state() if is_altered else digest(hash("seedprobe"))
    name = "python hash seed"
    emit("chain", id=_HASH_SEED, api="hash", role="setup", sites=[])
    emit("stream", id=_HASH_SEED, generator=0, name=name, state=state, entropy=True)
    ids = {"stream": _HASH_SEED, "chain": _HASH_SEED}
    # So many values that it is not taken for a choice with a range to search.
    emit("draw", **ids, op="hash", values=1 << 10, device="cpu", state=state, altered=is_altered)
