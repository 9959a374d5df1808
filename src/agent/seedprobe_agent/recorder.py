"""Follows generators from state to state, writes the events, and says which draws to replace."""

from __future__ import annotations

import collections
import hashlib
import threading
from collections.abc import Callable
from typing import NamedTuple

from . import chains, process
from .hooks import other_threads, this_thread
from .picks import Redraw
from .protocol import PLAN, digest, emit, emit_once

# A draw of up to this many values may be a choice, so it can be sent to a point in its range.
_MOST_VALUES_IN_A_CHOICE = 256
# Each pick costs about a thousand redraws, and a loop that rejects the picked value must end.
_MOST_PICKS_IN_A_CHAIN = 256
# Of a weight, only this much is hashed: a model has gigabytes, which a checkpoint then replaces.
_BYTES_OF_A_WEIGHT = 1 << 14
# How long the first thread to reach a generator waits for another, and at how many generators.
_SECONDS_TO_GIVE_WAY = 0.3
_MOST_WAITS = 8


class Engine(NamedTuple):
    """A generator. `state` holds a reference to it, so that its `key` is never reused."""

    key: object
    name: str
    # A digest; equal states draw equal numbers.
    state: Callable[[], str]
    # Its seed, if it can tell that nothing was drawn since it got one.
    fresh_seed: Callable[[], int | None] = lambda: None


class Seeding(NamedTuple):
    by: str | None
    seed: int | None = None
    chain: str | None = None


# The key of the one source whose state is never the same twice.
ENTROPY = object()

NEVER = Seeding(None)
SOMEWHERE = Seeding("renderer")


class Tracked:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.number = engine, len(_tracked) + 1
        self.stream = self.state = self.process = ""
        self.seeding = NEVER
        self.threads: set[int] = set()
        # The thread that began its stream.
        self.owner = 0
        # The stream that each state belonged to when the program saved it.
        self.saved: dict[str, str] = {}


_tracked: dict[object, Tracked] = {}
_occurrences: collections.Counter[object] = collections.Counter()
_interventions = {(it["stream"], it["chain"]): it["values"] for it in PLAN["interventions"]}

intervenes = bool(_interventions)


def knows(key: object) -> bool:
    return key in _tracked


def here(seed: object = None) -> Seeding:
    """A seeding by the line that is running now."""
    is_plain = isinstance(seed, int) and 0 <= seed < 1 << 64
    chain = chains.current(chains.callers(), "seed") if process.seeder == "renderer" else None
    return Seeding(process.seeder, int(seed) if is_plain else None, chain)  # type: ignore[call-overload]


def begin(
    engine: Engine, seeding: Seeding, place: object = None, entropy: bool = False, state: str = ""
) -> Tracked:
    """`place` tells apart streams that no line seeds. With `entropy`, the system seeded it."""
    tracked = _tracked.setdefault(engine.key, Tracked(engine))
    place = (process.name, tracked.engine.name, seeding.by, seeding.chain, place)
    tracked.stream = digest(place, _next_occurrence(place))
    tracked.state, tracked.process, tracked.seeding = state or engine.state(), process.name, seeding
    tracked.owner = threading.get_ident()
    emit(
        "stream",
        id=tracked.stream,
        generator=tracked.number,
        name=tracked.engine.name,
        state=tracked.state,
        process=process.name,
        entropy=entropy,
        **seeding._asdict(),
    )
    return tracked


def seen(engine: Engine, place: object = None, first: Seeding = NEVER, state: str = "") -> Tracked:
    """Accounts for whatever happened to a generator since it was last seen."""
    tracked = _tracked.get(engine.key)
    if tracked is None:
        return begin(engine, first, place)
    if tracked.process != process.name:
        # A forked child goes on from its parent's state, along a stream of its own.
        tracked.threads, tracked.saved = set(), {}
        return begin(engine, tracked.seeding, tracked.stream)
    state = state or engine.state()
    if state != tracked.state:
        seed = engine.fresh_seed()
        if seed is not None:
            return begin(engine, SOMEWHERE._replace(seed=seed))
        tracked.state = state
        emit("gap", stream=tracked.stream)
    return tracked


def ever_changing(engine: Engine) -> Tracked:
    """For a source that has no state to follow."""
    tracked = _tracked.get(engine.key)
    if tracked and tracked.process == process.name:
        return tracked
    return begin(engine, NEVER, entropy=True)


def give_way(key: object) -> None:
    """In a repeat, makes the first thread that reaches another's generator let a second go first.

    Threads tend to start in the same order, so a race for one generator would seldom show.
    """
    tracked = _tracked.get(key)
    if not PLAN["reorder_threads"] or not tracked or tracked.owner == threading.get_ident():
        return
    is_worker = threading.current_thread() is not threading.main_thread()
    if (
        is_worker
        and not _next_occurrence(("wait", key))
        and _next_occurrence("waits") < _MOST_WAITS
    ):
        state = tracked.state
        other_threads.wait_for(lambda: tracked.state != state, _SECONDS_TO_GIVE_WAY)


def before_seeding(engine: Engine) -> None:
    if knows(engine.key):
        seen(engine)


def saved(engine: Engine) -> None:
    if knows(engine.key):
        tracked = seen(engine)
        tracked.saved[tracked.state] = tracked.stream


def restored(engine: Engine) -> None:
    """Going back to a saved state resumes its stream. Any other state begins one."""
    tracked, state = _tracked.get(engine.key), engine.state()
    if tracked and state in tracked.saved:
        tracked.stream, tracked.state = tracked.saved[state], state
    elif not tracked or state != tracked.state:
        begin(engine, here())


def drew(
    tracked: Tracked,
    chain: str,
    op: str,
    values: int,
    device: str = "cpu",
    noise: Callable[[], bytes | None] = lambda: None,
) -> Redraw | None:
    """Records a draw that began in the state last `seen`, and says whether to replace it.

    `noise` gives the values, unless they depend on an array that the program has computed.
    """
    before, tracked.state = tracked.state, tracked.engine.state()
    is_shareable = tracked.engine.key != ENTROPY and chains.roles[chain] != "setup"
    if is_shareable and threading.get_ident() not in tracked.threads:
        tracked.threads.add(threading.get_ident())
        other_threads.notify_all()
        if len(tracked.threads) == 2:
            emit_once("shared", chain=chain)
            message = f"the order in which several threads draw from {tracked.engine.name}"
            emit("untested", message=f"{message} (try more --repeats)")
    if not _next_occurrence((process.name, "draws from", chain)):
        process.report_rank()
        process.has_drawn |= chains.roles[chain] == "noise"
    (process.note_work if chains.roles[chain] == "noise" else process.note_loading)()
    redraw = _redraw(tracked.stream, chain, before, values) if intervenes else None
    this_thread.last_draw = str(redraw.seed) if redraw else before
    emit(
        "draw",
        stream=tracked.stream,
        chain=chain,
        op=op,
        values=values,
        device=device,
        state=before,
        altered=redraw is not None,
        **(_describe(chain, noise) if PLAN["describe"] else {}),
    )
    return redraw


def _describe(chain: str, noise: Callable[[], bytes | None]) -> dict[str, object]:
    data = noise()
    if data is not None and chains.roles[chain] != "noise":
        data = data[:_BYTES_OF_A_WEIGHT]
    is_main = process.is_root and threading.current_thread() is threading.main_thread()
    found: dict[str, object] = {
        "noise": None if data is None else _hash(data),
        "aside": not is_main,
    }
    if data is not None and len(data) > _BYTES_OF_A_WEIGHT:
        # It may yet become a weight.
        found["head"] = _hash(data[:_BYTES_OF_A_WEIGHT])
    return found


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _redraw(stream: str, chain: str, state: str, size: int) -> Redraw | None:
    values = _interventions.get((stream, chain)) or _interventions.get((stream, None))
    if not values:
        return None
    key = (stream, chain, _next_occurrence((stream, chain)))
    seed = int(digest(values["salt"], key if values["from"] == "key" else state), 16)
    if (
        values["pick"] == "any"
        or chains.roles[chain] != "noise"
        or not 0 < size <= _MOST_VALUES_IN_A_CHOICE
        or _next_occurrence(("picks", chain)) >= _MOST_PICKS_IN_A_CHAIN
    ):
        return Redraw(seed)
    [(kind, percentile)] = values["pick"].items()
    return Redraw(seed, percentile, kind == "each_value", stream, chain)


def _next_occurrence(key: object) -> int:
    _occurrences[key] += 1
    return _occurrences[key] - 1


def _look_at_all() -> None:
    """Catches a generator that moved unobserved after its last draw."""
    for tracked in list(_tracked.values()):
        if tracked.process == process.name and tracked.engine.key != ENTROPY:
            seen(tracked.engine)


process.at_end.append(_look_at_all)
