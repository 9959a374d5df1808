"""The recorder's view of torch's generators."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from .. import chains
from ..hooks import Function
from ..protocol import digest_bytes
from ..recorder import GONE, UNSEEDED, UNSEEN_SEEDING, Generator, Seeding, Tracked
from ..session import Watcher
from .tensors import tensor_bytes, torch

_PHILOX_LAYOUT = "<QQ"


class Philox(NamedTuple):
    """The whole state of a CUDA generator."""

    seed: int
    offset: int

    @staticmethod
    def of(state: Any) -> Philox:
        return Philox(*struct.unpack(_PHILOX_LAYOUT, tensor_bytes(state)))

    @staticmethod
    def fits(state: Any) -> bool:
        """Whether `state` is a tensor that `of` can read."""
        is_bytes = isinstance(state, torch.Tensor) and state.dtype == torch.uint8
        return is_bytes and state.numel() == struct.calcsize(_PHILOX_LAYOUT)

    def as_bytes(self) -> bytes:
        return struct.pack(_PHILOX_LAYOUT, self.seed, self.offset % (1 << 64))

    def digest(self) -> str:
        return digest_bytes(self.as_bytes())

    def as_tensor(self) -> Any:
        return torch.tensor(list(self.as_bytes()), dtype=torch.uint8, device="cpu")


def default_of(device: Any) -> Any:
    if device.type == "cuda" and torch.cuda.default_generators:
        return torch.cuda.default_generators[device.index or 0]
    return torch.default_generator if device.type == "cpu" else None


def is_default(own: Any) -> bool:
    return bool(getattr(default_of(own.device), "_cdata", None) == own._cdata)


def key_of(own: Any) -> object:
    """A generator's key is native, as an op may get a new wrapper."""
    return ("torch", own._cdata)


def view_of(own: Any) -> Generator:
    name = f"torch {'default' if is_default(own) else 'generator'} ({own.device})"

    def fresh_seed() -> int | None:
        twin = type(own)(own.device).manual_seed(own.initial_seed())
        return own.initial_seed() if _state(twin) == _state(own) else None

    def save() -> Function:
        state = own.get_state()
        return lambda: own.set_state(state)

    return Generator(key_of(own), name, lambda: _state(own), fresh_seed, save, lambda: own.seed())


def _state(own: Any) -> str:
    # To read a CUDA generator is a call to CUDA, which a forked child may not make.
    if own.device.type == "cuda" and torch.cuda._is_in_bad_fork():
        return GONE
    state = tensor_bytes(own.get_state())
    # The CPU's state begins with all 64 bits of the seed, of which only 32 have any effect.
    return digest_bytes(state[8:] if own.device.type == "cpu" else state)


def ready_to_draw(watcher: Watcher, own: Any) -> Tracked:
    """Brings the record of a generator up to date, for a draw that may follow."""
    recorder, generator = watcher.recorder, view_of(own)
    recorder.reorder_threads(generator.key)
    recorder.before_draw(generator)
    if is_default(own):
        recorder.meet_global(generator)
    elif not recorder.knows(generator.key):
        # One that was unpickled or cloned got its state where no hook runs.
        seeding = UNSEEN_SEEDING if generator.fresh_seed() is None else _as_made(watcher, own)
        recorder.begin_stream(generator, seeding, watcher.chains.here())
    return recorder.catch_up(generator)


def _as_made(watcher: Watcher, own: Any) -> Seeding:
    """The seeding of a generator that nobody has seeded, with the line that made it."""

    def is_own(value: object) -> bool:
        return type(value) is torch.Generator and key_of(value) == key_of(own)

    site = chains.site_that_made(is_own, "Generator") if watcher.plan.describe else None
    made = watcher.chains.at(site, chains.running_node()) if site else None
    return UNSEEDED._replace(made=made)
