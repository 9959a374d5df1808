"""Draws that show only as a move of a CUDA generator's offset: a graph's replay, and the numbers
that a kernel reserves for itself."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .. import chains
from ..protocol import MOST_VALUES_OF_A_CHOICE
from ..recorder import Foreseen, Tracked
from ..session import Watcher
from .torch_generators import Philox, ready_to_draw, view_of

RESERVATION = "Philox offset"
# A reservation counts the values of one thread, and a kernel has at least a block of those.
THREADS_OF_A_KERNEL = 2 * MOST_VALUES_OF_A_CHOICE
# The functions that move an offset. Only code that names one can reserve numbers by it.
_SETTERS = {"set_offset", "set_state", "set_rng_state", "_set_rng_state_offset"}
# How many helpers may lie between that code and the line that reads the state.
_HELPERS = 1
# A seed and an offset should fit the 32 bits that some kernels give them. An offset must stay a
# multiple of four.
_SHOWN_SEEDS = 1 << 31
_OFFSET_STEP, _MOST_STEPS = 4, 1 << 16


class Move(NamedTuple):
    """A draw that may be about to happen."""

    own: Any
    chain: str
    op: str
    values: int


class _Prepared(NamedTuple):
    move: Move
    tracked: Tracked
    before: Philox
    foreseen: Foreseen


def record_moves(
    watcher: Watcher, moves: list[Move], action: Callable[[], Any]
) -> tuple[Any, list[Tracked | None]]:
    """Runs `action` once, and records a draw from each generator that it moved. One that is to give
    other values has another seed meanwhile.

    Returns the result, and for each move its generator if that gave other values.
    """
    prepared = [_prepare(watcher, move) for move in moves]
    try:
        result = action()
    finally:
        for move, _, before, foreseen in prepared:
            if foreseen.redraw:
                offset = before.offset + move.own.get_offset()
                move.own.set_state(before._replace(offset=offset).as_tensor())
    replaced: list[Tracked | None] = []
    for (own, chain, op, values), tracked, before, foreseen in prepared:
        has_moved, device = Philox.of(own.get_state()) != before, str(own.device)
        if has_moved:
            watcher.recorder.record_draw(
                tracked, chain, op, values, device=device, foreseen=foreseen
            )
        replaced.append(tracked if has_moved and foreseen.redraw else None)
    return result, replaced


def _prepare(watcher: Watcher, move: Move) -> _Prepared:
    tracked, before = ready_to_draw(watcher, move.own), Philox.of(move.own.get_state())
    foreseen = watcher.recorder.foresee(tracked, move.chain, move.op, move.values)
    if foreseen.redraw:
        move.own.manual_seed(foreseen.redraw.seed % (1 << 63))
    return _Prepared(move, tracked, before, foreseen)


class _Reading(NamedTuple):
    """A generator's state as code that may go on to reserve numbers has read it."""

    real: Philox
    shown: Philox
    tracked: Tracked
    chain: str
    foreseen: Foreseen


class _Setting(NamedTuple):
    """The state that a replaced reservation left, and the instruction that set it."""

    real: Philox
    shown: Philox
    code: CodeType
    instruction: int


class Reservations(Watcher):
    """Watches code that reads a seed and an offset for its kernel, and then moves the offset on.

    It has its values before the move shows that it drew. So to get others, it is shown another
    state, and what it sets is translated back.
    """

    def start(self) -> None:
        # By generator, its latest reading, and by the seed that was shown, each replaced one.
        self._latest: dict[int, _Reading] = {}
        self._by_shown_seed: dict[int, _Reading] = {}
        # By generator, its latest reservation that was replaced.
        self._settings: dict[int, _Setting] = {}

    def shown_state(self, own: Any) -> Philox:
        """The state that the program is told a CUDA generator has."""
        real = Philox.of(own.get_state())
        frames = chains.callers()
        callers = _programs_frames(frames)[: _HELPERS + 1]
        may_reserve = any(_SETTERS.intersection(frame.f_code.co_names) for frame in callers)
        if not may_reserve or chains.is_setup(frames):
            self._latest.pop(own._cdata, None)
            return real
        tracked, reading = ready_to_draw(self, own), self._latest.get(own._cdata)
        if reading is None or reading.real != real:
            chain = self.chains.here()
            foreseen = self.recorder.foresee(tracked, chain, RESERVATION, THREADS_OF_A_KERNEL)
            reading = _Reading(real, real, tracked, chain, foreseen)
            if shown := self._as_it_was_set(own, real, callers[0]):
                reading = reading._replace(shown=shown)
            elif foreseen.redraw:
                seed = foreseen.redraw.seed % _SHOWN_SEEDS
                offset = real.offset + _OFFSET_STEP * (1 + seed % _MOST_STEPS)
                reading = self._by_shown_seed[seed] = reading._replace(shown=Philox(seed, offset))
            self._latest[own._cdata] = reading
        return reading.shown

    def _as_it_was_set(self, own: Any, real: Philox, reader: FrameType) -> Philox | None:
        """The state to show a function that goes on to look at what it has just set."""
        setting = self._settings.get(own._cdata)
        if setting is None or (setting.real, setting.code) != (real, reader.f_code):
            return None
        return setting.shown if reader.f_lasti > setting.instruction else None

    def real_state(self, given: Philox) -> Philox:
        """The state that the program means by one that it sets."""
        if (reading := self._by_shown_seed.get(given.seed)) is None:
            return given
        return Philox(reading.real.seed, given.offset - reading.shown.offset + reading.real.offset)

    def state_at(self, own: Any, offset: int) -> Philox:
        """The same for an offset that it sets."""
        now, reading = Philox.of(own.get_state()), self._latest.get(own._cdata)
        is_of_reading = reading and reading.real.seed == now.seed and offset >= reading.shown.offset
        shift = reading.shown.offset - reading.real.offset if reading and is_of_reading else 0
        return Philox(now.seed, offset - shift)

    def reserve(self, own: Any, wanted: Philox) -> bool:
        """Sets a state and records a draw, if that moves the offset on."""
        now, reading = Philox.of(own.get_state()), self._latest.get(own._cdata)
        if wanted.seed != now.seed or wanted.offset <= now.offset:
            return False
        if self.recorder.has_saved(view_of(own).key, wanted.digest()):
            return False
        # The kernel may have got its state in a way that is not seen, and then cannot be varied.
        self.events.unseen("a kernel that a Philox offset was reserved for", "philox")
        if reading is None or reading.real != now:
            reading = self._unseen_reading(own, now)
        own.set_state(wanted.as_tensor())
        values = (wanted.offset - now.offset) * THREADS_OF_A_KERNEL
        self._latest.pop(own._cdata, None)
        _, shown, tracked, chain, foreseen = reading
        if shown != now and (callers := _programs_frames(chains.callers())):
            shown = shown._replace(offset=shown.offset + wanted.offset - now.offset)
            self._settings[own._cdata] = _Setting(
                wanted, shown, callers[0].f_code, callers[0].f_lasti
            )
        device = str(own.device)
        self.recorder.record_draw(
            tracked, chain, RESERVATION, values, device=device, foreseen=foreseen
        )
        return True

    def _unseen_reading(self, own: Any, real: Philox) -> _Reading:
        """Stands for a reading that was not seen, whose kernel can be given no other values."""
        tracked, chain = ready_to_draw(self, own), self.chains.here()
        foreseen = self.recorder.foresee(tracked, chain, RESERVATION, THREADS_OF_A_KERNEL)
        if foreseen.redraw:
            what = "other values for a kernel whose reading of the Philox state was not seen"
            self.events.emit_once("untried", what=what, name="philox")
        return _Reading(real, real, tracked, chain, foreseen)


def _programs_frames(frames: list[FrameType]) -> list[FrameType]:
    return [frame for frame in frames if not chains.is_machinery(frame)]
