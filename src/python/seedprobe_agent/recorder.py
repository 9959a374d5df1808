"""Follows generators from state to state, writes their events, and says which draws to replace."""

from __future__ import annotations

import collections
import contextlib
import copy
import hashlib
import itertools
import json
import sys
import threading
from collections.abc import Callable, Iterable
from os import urandom
from typing import Any, NamedTuple

from . import scopes
from .chains import Chains
from .hooks import Function, other_threads
from .lineage import Lineage
from .noise_files import NoiseFiles
from .picks import Redraw
from .process import Process
from .protocol import MOST_VALUES_OF_A_CHOICE, EventLog, Plan, digest
from .replacements import Replacements, Source
from .tensor_files import Stored

# Of a weight, only this much is hashed: a model has gigabytes, which a checkpoint then replaces.
_BYTES_OF_A_WEIGHT = 1 << 14
# How long the first thread to reach a generator waits for another, and at how many generators.
_SECONDS_TO_WAIT = 0.3
_MOST_WAITS = 8


class Generator(NamedTuple):
    """Any library's generator. No other has its `key` while this is held."""

    key: object
    name: str
    # Gives a digest of its state. Equal states draw equal numbers.
    state: Callable[[], str]
    # Gives its seed, if it can tell that nothing was drawn since it got one.
    fresh_seed: Callable[[], int | None] = lambda: None
    # Gives a function that puts it back into its present state.
    save: Callable[[], Function] = lambda: bool
    # Gives it new entropy.
    renew: Function = bool


class Seeding(NamedTuple):
    """Who seeded a generator (`renderer`, `harness` or nobody), with what, and at which chain."""

    by: str | None
    seed: int | None = None
    chain: str | None = None
    # For a generator that nobody seeded: the chain that made it.
    made: str | None = None


class Foreseen(NamedTuple):
    """How a draw is replaced, where that must be known before the draw is made."""

    redraw: Redraw | None


# The state of a generator that the program has let go of, or that this process cannot read.
GONE = "0" * 16
UNSEEDED = Seeding(None)
# A seeding that the program made where no hook runs.
UNSEEN_SEEDING = Seeding("renderer")
# The place of a stream that a request finds under way.
_CARRIED = object()
# The one generator whose state is never the same twice.
ENTROPY = Generator(object(), "system entropy", lambda: urandom(8).hex())


class Tracked:
    """A generator that the trial has seen, with its current stream and its last known state."""

    def __init__(self, generator: Generator, number: int) -> None:
        self.generator, self.number = generator, number
        self.stream = self.state = self.process = ""
        self.seeding = UNSEEDED
        # Whether the system seeded its stream, and whether that began before the renderer's call.
        self.entropy = self.is_from_loading = False
        # Whether a server had it before this request, which has not touched it yet.
        self.is_carried = False
        # Whether it is a library's global generator, and whether a server had it before this trial.
        self.is_global = self.is_older_than_request = False
        # The threads that have drawn from it, and the one that began its stream.
        self.threads: set[int] = set()
        self.owner = 0
        # By each state that the program saved: its `stream`, `seeding` and `entropy` then.
        self.saved: dict[str, tuple[str, Seeding, bool]] = {}


class Lasting(NamedTuple):
    """What a recorder knew when the renderer had loaded."""

    generators: list[Tracked]
    counts: collections.Counter[object]
    # The events of the chains that seeded them.
    seedings: dict[str, dict[str, Any]]


def _ignore(*_: object) -> None:
    """Listens where nothing else does."""


def _copied(tracked: Tracked) -> Tracked:
    twin = copy.copy(tracked)
    twin.threads, twin.saved = set(tracked.threads), dict(tracked.saved)
    return twin


class Recorder:
    """The streams and draws of one trial. Every tap reports to it."""

    def __init__(self, plan: Plan, events: EventLog, process: Process, chains: Chains) -> None:
        self._plan, self._events, self._process, self._chains = plan, events, process, chains
        self._tracked: dict[object, Tracked] = {}
        self._counts: collections.Counter[object] = collections.Counter()
        self.replacements = Replacements(plan, events, process, chains, self._count)
        self._noise_files = NoiseFiles(plan)
        # Whether `exchange` has anything to do.
        self.exchanges = bool(plan.keeps_noise or plan.loans)
        # For a draw of noise that is like an earlier one and is left alone, how its event begins.
        self._routine: dict[object, str] = {}
        # Who is credited with a seeding: `harness`, while the agent makes one for the renderer.
        self._seeder = "renderer"
        # By thread: the state or the seed that decided the values of its latest draw.
        self.latest_draws: dict[int, str] = {}
        # Is told of each array of floats that numpy draws, which may become a weight.
        self.drew_array: Function = _ignore
        # Are told of the whole numbers that are drawn, and of the chain and value of each seeding.
        self.hears_numbers: Function = _ignore
        self.was_seeded: Function = _ignore
        # Is told of each file of data that is opened.
        self.read_file: Function = _ignore
        # By generator, the function that sets it back. None where nothing will be.
        self.rewinds: dict[object, Function] | None = None
        # Is called before each draw, while requests are made to overlap.
        self.take_turn: Function | None = None
        # By a library's class of generators, the function that gives the key of one of them.
        self.keys_by_class: dict[int, Function] = {}
        self._lineage = Lineage()
        self._latest_stream = ""
        if plan.describe:
            seed = plan.seeds[-1] if plan.seeds else None
            chains.scope_of = lambda frame: scopes.scope_of(frame, seed, self._stream_of)

    def _stream_of(self, value: object) -> str | None:
        key_of = self.keys_by_class.get(id(type(value)))
        tracked = self._tracked.get(key_of(value)) if key_of else None
        return tracked.stream if tracked and not tracked.is_global else None

    def drew_numbers(self, numbers: Iterable[int]) -> None:
        """Is told of the whole numbers that the latest draw gave, which may become seeds."""
        if self._plan.describe:
            rest = iter(numbers)
            first = list(itertools.islice(rest, MOST_VALUES_OF_A_CHOICE))
            self._lineage.note_numbers(first, self._latest_stream)
            numbers = itertools.chain(first, rest)
        self.hears_numbers(numbers)

    def forget_listeners(self) -> None:
        self.drew_array = self.hears_numbers = self.was_seeded = self.read_file = _ignore
        self.take_turn = self._chains.scope_of = None

    def lasting_state(self) -> Lasting:
        self.catch_up_with_all()
        for tracked in self._tracked.values():
            tracked.is_from_loading = True
        generators, reported = [*map(_copied, self._tracked.values())], self._chains.reported
        chains = {chain for it in generators for chain in (it.seeding.chain, it.seeding.made)}
        seedings = reported.keys() & chains
        return Lasting(generators, self._counts.copy(), {it: reported[it] for it in seedings})

    def go_on_from(self, lasting: Lasting) -> None:
        """Takes over the streams of the loading, whose unseeded generators have new entropy."""
        if self._plan.server:
            return self._carry(lasting)
        self._counts, self.rewinds = lasting.counts.copy(), {}
        for tracked in map(_copied, lasting.generators if self._plan.watch else ()):
            self._tracked[tracked.generator.key] = tracked
            if tracked.entropy:
                # One that is gone would have had another state in a new process, too.
                state = tracked.generator.state()
                tracked.state = ENTROPY.state() if state == GONE else state
                self._events.emit("renewed", stream=tracked.stream, state=tracked.state)

    def _carry(self, lasting: Lasting) -> None:
        """Takes over a server's generators as they are. Each begins a stream if it is used."""
        for fields in lasting.seedings.values():
            self._chains.report(fields)
        for tracked in map(_copied, lasting.generators if self._plan.watch else ()):
            if tracked.generator is not ENTROPY:
                tracked.number = len(self._tracked) + 1
                tracked.is_carried = tracked.is_older_than_request = True
                tracked.state, tracked.threads, tracked.saved = tracked.generator.state(), set(), {}
                self._tracked[tracked.generator.key] = tracked

    def meet_global(self, generator: Generator) -> None:
        """Begins the stream of a library's global generator, which the system has seeded."""
        if not self.knows(generator.key):
            self.begin_stream(generator, UNSEEDED, entropy=True).is_global = True

    def before_draw(self, generator: Generator) -> None:
        """Saves the state of a generator that is older than the call, if it is to be set back."""
        tracked = self._tracked.get(generator.key)
        is_older = tracked is None or tracked.is_from_loading
        if self.rewinds is not None and is_older and generator.key not in self.rewinds:
            self.rewinds[generator.key] = generator.save()

    def undisturbed(self, key: object, chain: str) -> Tracked | None:
        """A known generator, if a draw from it needs no waiting, saving or replacing."""
        tracked = self._tracked.get(key)
        if not tracked or self.take_turn or self.exchanges or self._plan.interventions:
            return None
        if tracked.entropy and self.is_replaced(tracked, chain):
            return None
        is_own = tracked.process == self._process.name and tracked.owner == threading.get_ident()
        return tracked if is_own and not (tracked.is_carried or tracked.is_from_loading) else None

    def is_replaced(self, tracked: Tracked, chain: str) -> bool:
        """Whether the plan has other values for a generator's present stream at a chain."""
        return bool(self.replacements.values_for(tracked.stream, chain, tracked.entropy))

    def knows(self, key: object) -> bool:
        return key in self._tracked

    def seed_as_harness(self, seed: Function, *arguments: object) -> object:
        """Calls `seed`, and credits its seedings to the agent."""
        earlier, self._seeder = self._seeder, "harness"
        try:
            return seed(*arguments)
        finally:
            self._seeder = earlier

    def seeding_here(self, seed: object = None, given: object = None) -> Seeding:
        """A seeding by the line that is running now. `given` is the value as it was passed."""
        number = int(seed) if isinstance(seed, int) and 0 <= seed < 1 << 64 else None
        chain = self._chains.here("seed") if self._seeder == "renderer" else None
        if chain:
            self.was_seeded(chain, seed if given is None else given)
        return Seeding(self._seeder, number, chain)

    def begin_stream(
        self,
        generator: Generator,
        seeding: Seeding,
        place: object = None,
        entropy: bool = False,
        state: str = "",
        number: int = 0,
        is_named_by_place: bool = False,
    ) -> Tracked:
        """Records a stream. `place` tells apart those that no line seeds, or all of them if
        `is_named_by_place`. `entropy` says that the system seeded it. A generator that takes
        another's seed has that one's `number`."""
        number = number or len(self._tracked) + 1
        tracked = self._tracked.setdefault(generator.key, Tracked(generator, number))
        # Whichever request seeded a carried generator last, it has the id of an unseeded one.
        seeder = (None, None, None) if place is _CARRIED else (seeding.by, seeding.chain, place)
        seeder = (None, None, place) if is_named_by_place else seeder
        tracked.stream = self._new_id(tracked.generator.name, *seeder)
        tracked.state, tracked.seeding = state or generator.state(), seeding
        tracked.entropy, tracked.is_from_loading, tracked.is_carried = entropy, False, False
        tracked.process, tracked.owner = self._process.name, threading.get_ident()
        is_older = tracked.is_global or tracked.is_older_than_request
        is_shared = self._plan.server and self._plan.requests and is_older and _is_concurrent()
        parent = self._lineage.parent_of(seeding.seed, seeding.chain)
        self._events.emit(
            "stream",
            id=tracked.stream,
            generator=tracked.number,
            name=tracked.generator.name,
            state=tracked.state,
            process=tracked.process,
            entropy=entropy,
            by=seeding.by,
            seed=seeding.seed,
            chain=seeding.chain,
            **({"made": seeding.made} if seeding.made else {}),
            **({"parent": parent} if parent else {}),
            **({"shared": True} if is_shared else {}),
        )
        return tracked

    def _new_id(self, *place: object) -> str:
        """The id of the next stream at a place. Any worker of a server may get a request, so there
        it does not depend on the process. The workers' loadings then share their ids."""
        phase = "request" if self._plan.requests else "start-up"
        place = (phase if self._plan.server else self._process.name, *place)
        while True:
            stream = digest(place, self._count(place))
            if not self._plan.requests or self._process.claim(stream):
                return stream

    def catch_up(
        self,
        generator: Generator,
        place: object = None,
        first: Seeding = UNSEEDED,
        state: str = "",
        entropy: bool = False,
    ) -> Tracked:
        """Records whatever happened to a generator since it was last seen. One that is new begins
        a stream with the seeding `first`, which was the system's if `entropy`."""
        tracked = self._tracked.get(generator.key)
        if tracked is None:
            return self.begin_stream(generator, first, place, entropy)
        if tracked.is_carried:
            self.begin_stream(generator, tracked.seeding, _CARRIED, tracked.entropy, tracked.state)
        elif tracked.process != self._process.name:
            # A forked child goes on from its parent's state, along a stream of its own.
            tracked.threads, tracked.saved = set(), {}
            return self.begin_stream(generator, tracked.seeding, tracked.stream, tracked.entropy)
        state = state or generator.state()
        if state not in (tracked.state, GONE):
            seed = generator.fresh_seed()
            if seed is not None:
                return self.begin_stream(generator, UNSEEN_SEEDING._replace(seed=seed))
            tracked.state = state
            self._events.emit("gap", stream=tracked.stream)
        return tracked

    def catch_up_with_all(self) -> None:
        """Finds any generator that moved unobserved after its last draw."""
        for tracked in list(self._tracked.values()):
            if tracked.process == self._process.name and tracked.generator is not ENTROPY:
                self._catch_up_if_used(tracked.generator)

    def track_entropy(self) -> Tracked:
        """This process's one stream of system entropy, which has no state to follow."""
        tracked = self._tracked.get(ENTROPY.key)
        if tracked and tracked.process == self._process.name:
            return tracked
        return self.begin_stream(ENTROPY, UNSEEDED, entropy=True)

    def reorder_threads(self, key: object) -> None:
        """In a repeat, holds back the first thread that reaches another's generator.

        Threads tend to start in the same order, so a race for one generator would seldom show.
        """
        if self.take_turn:
            self.take_turn()
            return
        tracked = self._tracked.get(key)
        if not self._plan.reorder_threads or not tracked or tracked.owner == threading.get_ident():
            return
        if tracked.is_carried:
            return
        is_worker = threading.current_thread() is not threading.main_thread()
        if is_worker and not self._count(("wait", key)) and self._count("waits") < _MOST_WAITS:
            state = tracked.state
            other_threads.wait_for(lambda: tracked.state != state, _SECONDS_TO_WAIT)

    def before_seeding(self, generator: Generator) -> None:
        self._catch_up_if_used(generator)

    def _catch_up_if_used(self, generator: Generator) -> None:
        tracked = self._tracked.get(generator.key)
        if tracked and not (tracked.is_carried and generator.state() in (tracked.state, GONE)):
            self.catch_up(generator)

    def state_saved(self, generator: Generator) -> None:
        if self.knows(generator.key):
            tracked = self.catch_up(generator)
            tracked.saved[tracked.state] = (tracked.stream, tracked.seeding, tracked.entropy)

    def has_saved(self, key: object, state: str) -> bool:
        """Whether the program has saved this state of a generator."""
        return self.knows(key) and state in self._tracked[key].saved

    def restore(self, generator: Generator, set_state: Callable[[], object]) -> object:
        """Sets a generator's state. A saved one resumes its stream; another begins one."""
        self.before_seeding(generator)
        result = set_state()
        tracked, state = self._tracked.get(generator.key), generator.state()
        if tracked and state in tracked.saved:
            tracked.stream, tracked.seeding, tracked.entropy = tracked.saved[state]
            tracked.state = state
        elif not tracked or tracked.is_carried or state != tracked.state:
            self.begin_stream(generator, self.seeding_here())
        return result

    def foresee(self, tracked: Tracked, chain: str, op: str, values: int) -> Foreseen:
        """Says how to replace a draw that is yet to be made. `record_draw` must be given this."""
        source = Source(tracked.stream, chain, tracked.entropy)
        return Foreseen(self.replacements.redraw(source, op, tracked.state, values))

    def record_draw(
        self,
        tracked: Tracked,
        chain: str,
        op: str,
        values: int,
        noise: Callable[[], bytes | memoryview | None] = lambda: None,
        device: str = "cpu",
        foreseen: Foreseen | None = None,
    ) -> Redraw | None:
        """Records a draw that began in the last known state, and says how to replace it, if at all.

        `noise` gives the values, unless they depend on an array that the program has computed.
        """
        before, tracked.state = tracked.state, tracked.generator.state()
        data = noise() if self._plan.describe else None
        thread, self._latest_stream = threading.get_ident(), tracked.stream
        likeness = (tracked.stream, chain, op, values, device, thread)
        if (start := self._routine.get(likeness)) and len(data or b"") <= _BYTES_OF_A_WEIGHT:
            self.latest_draws[thread] = before
            end = '"}' if data is None else f'", "noise": "{_hash(data)}"}}'
            self._events.emit_routine(start + before + end)
            return None

        role, process = self._chains.roles[chain], self._process
        if tracked.generator is not ENTROPY and role != "setup":
            self._note_thread(tracked, chain)
        if not self._count((process.name, "draws from", chain)):
            process.report_rank()
            process.has_drawn |= role == "noise"
        (process.note_work if role == "noise" else process.note_loading)()
        source = Source(tracked.stream, chain, tracked.entropy)
        redraw = (
            foreseen.redraw if foreseen else self.replacements.redraw(source, op, before, values)
        )
        self.latest_draws[thread] = str(redraw.seed) if redraw else before
        draw = {"stream": tracked.stream, "chain": chain, "op": op, "values": values}
        draw |= {"device": device, "altered": redraw is not None}
        if self._plan.describe:
            is_main = process.is_root and threading.current_thread() is threading.main_thread()
            draw["aside"] = not is_main
        self._events.emit("draw", **draw, state=before, **_hashes(role, data))
        if role == "noise" and not self.is_replaced(tracked, chain):
            self._routine[likeness] = json.dumps({"event": "draw", **draw})[:-1] + ', "state": "'
        return redraw

    def exchange(
        self, tracked: Tracked, chain: str, values: Callable[[], Stored | None]
    ) -> Stored | None:
        """Keeps the `values` of the draw just recorded, and gives those that are lent to it."""
        if not self.exchanges:
            return None
        name = f"{tracked.stream}-{chain}-{self._count(('file', tracked.stream, chain))}"
        self._noise_files.keep(name, self._chains.roles[chain], values)
        return self._noise_files.loan(name)

    def _note_thread(self, tracked: Tracked, chain: str) -> None:
        """Reports the draw at which a second thread uses a generator."""
        if threading.get_ident() not in tracked.threads:
            tracked.threads.add(threading.get_ident())
            other_threads.notify_all()
            if len(tracked.threads) == 2:
                self._events.emit_once("shared", chain=chain)
                message = f"the order in which several threads draw from {tracked.generator.name}"
                self._events.emit("untested", message=f"{message} (try more --repeats)")

    def _count(self, key: object) -> int:
        """Counts an occurrence of `key`, and returns how many came before it."""
        self._counts[key] += 1
        return self._counts[key] - 1


def _is_concurrent() -> bool:
    """Whether this code runs in a thread or an asyncio task, so that another request may too."""
    if threading.get_ident() != threading.main_thread().ident:
        return True
    current_task = getattr(sys.modules.get("asyncio"), "current_task", None)
    # It raises where no event loop runs.
    with contextlib.suppress(RuntimeError):
        return current_task is not None and current_task() is not None
    return False


def _hashes(role: str, data: bytes | memoryview | None) -> dict[str, str]:
    """The fields of a draw's event that stand for its values."""
    if data is None:
        return {}
    head = data[:_BYTES_OF_A_WEIGHT]
    if role != "noise" or len(head) == len(data):
        return {"noise": _hash(head)}
    # It may yet become a weight.
    return {"noise": _hash(data), "head": _hash(head)}


def _hash(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
