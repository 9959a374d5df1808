"""The tap for the standard library's `random`."""

from __future__ import annotations

import _random
import functools
import struct
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from .. import chains, installed
from ..hooks import Function
from ..protocol import digest
from ..recorder import GONE, UNSEEDED, UNSEEN_SEEDING, Generator, Seeding
from ..session import Watcher
from ..tensor_files import Stored
from .entropy import Entropy, is_for_a_library

random: Any = sys.modules["random"]

# The methods that a subclass overrides to bring an algorithm of its own.
_PRIMITIVES = ("random", "getrandbits")
# The parameters that hold what a method shuffles or chooses from.
_ITEMS = ("x", "seq", "population")
# The modules that draw from the global generator for names, queues and delays.
_NAME_MAKERS = ("email.", "gradio.", "gunicorn.", "multiprocessing.", "uuid", "uvicorn.")

# By its id, the key of each generator that is alive.
_keys: dict[int, object] = {}


class PythonRandom(Watcher):
    LASTING = ("_libraries_own", "_has_forked")

    def start(self) -> None:
        # The keys of the generators that known libraries make for names, such as `tempfile`'s.
        self._libraries_own: set[object] = set()
        builtin, tap = random.random, PythonRandom
        others: Any = {"seed": tap._seed, "getstate": tap._getstate, "setstate": tap._setstate}
        for name in (it for it in random.__all__ if hasattr(random._inst, it)):
            self.intercept(random.Random, name, others.get(name, tap._draw))
            if name in vars(random.SystemRandom) and name not in others:
                self.intercept(random.SystemRandom, name, tap._draw)
        self.recorder.keys_by_class[id(random.Random)] = _key_of
        self.session.rebind("random")
        self.session.after_import("torch._dynamo", lambda it: _keep_graph_break(it, builtin))
        self.recorder.meet_global(_generator(random._inst))
        self._has_forked = False
        self.session.after_fork.append(lambda: setattr(self, "_has_forked", True))

    def _notice_fork(self, instance: Any) -> None:
        """Python gives the global generator new entropy in a forked child, where no hook runs."""
        if self._has_forked and instance is random._inst:
            self._has_forked = False
            self.recorder.begin_stream(_generator(instance), UNSEEDED, entropy=True)

    def _seed(self, real: Function, instance: Any, /, *args: Any, **kwargs: Any) -> None:
        self._notice_fork(instance)
        generator, is_new = _generator(instance), not self.recorder.knows(_key_of(instance))
        self.recorder.before_seeding(generator)
        real(instance, *args, **kwargs)
        value = args[0] if args else kwargs.get("a")
        seeding = self.recorder.seeding_here(value)
        if value is None and is_new:
            if is_for_a_library(chains.callers()):
                self._libraries_own.add(_key_of(instance))
            made = Seeding(None, made=seeding.chain)
            self.recorder.begin_stream(generator, made, seeding.chain, entropy=True)
        else:
            # gunicorn does this in each worker.
            is_entropy = value is self.session.watchers[Entropy].taken_by_a_library and bool(value)
            self.recorder.begin_stream(generator, seeding, entropy=value is None or is_entropy)

    def _getstate(self, real: Function, instance: Any) -> Any:
        self._notice_fork(instance)
        self.recorder.state_saved(_generator(instance))
        return real(instance)

    def _setstate(self, real: Function, instance: Any, state: Any) -> None:
        self._notice_fork(instance)
        self.recorder.restore(_generator(instance), lambda: real(instance, state))

    def _draw(self, real: Function, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._notice_fork(instance)
        name, frames, kind = real.__name__, chains.callers(), type(instance)
        is_system = isinstance(instance, random.SystemRandom)
        overrides = (getattr(kind, it) is not getattr(random.Random, it) for it in _PRIMITIVES)
        if not is_system and any(overrides):
            self.events.unseen(f"{kind.__name__}, which has an algorithm of its own")
            return real(instance, *args, **kwargs)
        if name == "choices":
            # Its weights may be an iterator, which a redraw would find empty.
            args = tuple(map(_reusable, args))
            kwargs = {key: _reusable(value) for key, value in kwargs.items()}
        if not is_system:
            caller = next((it for it in map(chains.module_of, frames) if it != "random"), "")
            makes_names = caller.startswith(_NAME_MAKERS) or _is_comfyuis(caller)
            is_for_a_name = instance is random._inst and makes_names
            if not self.recorder.knows(_key_of(instance)) and caller == "tempfile":
                # It was made before the session.
                self._libraries_own.add(_key_of(instance))
            is_setup = is_for_a_name or _key_of(instance) in self._libraries_own
            chain = self.chains.of(frames, name, "setup" if is_setup else None)
            if not is_setup:
                self.recorder.reorder_threads(_key_of(instance))
                self.recorder.before_draw(_generator(instance))
            tracked = self.recorder.catch_up(_generator(instance), chain, UNSEEN_SEEDING)
        items: Any = next(iter([*args, *(kwargs[it] for it in _ITEMS if it in kwargs)]), None)
        before = list(items) if name == "shuffle" else []
        result = real(instance, *args, **kwargs)
        size = len(before) or (len(result) if name in ("choices", "sample", "randbytes") else 1)
        if is_system:
            # Entropy is counted in bytes.
            size = (args[0] + 7) // 8 if name == "getrandbits" and args else size
            redraw = self.session.watchers[Entropy].draw(name, size)
        else:
            noise = functools.partial(_noise, name, result)
            redraw = self.recorder.record_draw(tracked, chain, name, size, noise)
            loan = self.recorder.exchange(tracked, chain, functools.partial(_stored, name, result))
            if loan:
                return struct.unpack("<d" if loan.dtype == "float64" else "<q", loan.data)[0]
        if redraw is None:
            drawn = result if isinstance(result, list) else [result]
            self.recorder.drew_numbers(number for number in drawn if type(number) is int)
            return result
        method = getattr(random.Random(redraw.seed), name)
        if name != "shuffle":
            return redraw.pick(redraw.pool(lambda _: method(*args, **kwargs)), items)
        orders = redraw.pool(lambda _: list(range(len(before))))
        for order in orders:
            method(order)
        for place, source in enumerate(redraw.pick(orders)):
            items[place] = before[source]
        return result


def _is_comfyuis(module: str) -> bool:
    """ComfyUI's own nodes draw from the global generator only to name their previews."""
    return installed.is_comfyuis(str(getattr(sys.modules.get(module), "__file__", "<none>")))


def _key_of(own: Any) -> object:
    """A key that no other generator has, also once this one is gone."""
    if id(own) not in _keys:
        _keys[id(own)] = object()
        weakref.finalize(own, _keys.pop, id(own)).atexit = False
    return _keys[id(own)]


def _generator(own: Any) -> Generator:
    """The recorder's view of a generator. An object of a subclass may be a whole model, so that is
    held weakly."""
    find = (lambda: own) if type(own) is random.Random else weakref.ref(own)

    def state() -> str:
        alive = find()
        return digest(hash(_random.Random.getstate(alive))) if alive is not None else GONE

    def call(method: str, *args: object) -> Any:
        alive = find()
        return getattr(random.Random, method)(alive, *args) if alive is not None else None

    return Generator(
        _key_of(own),
        "python random" if own is random._inst else "python Random",
        state,
        save=lambda: functools.partial(call, "setstate", call("getstate")),
        renew=functools.partial(call, "seed"),
    )


def _keep_graph_break(dynamo: Any, builtin: object) -> None:
    """Makes Dynamo break its graph at `random.random`, in the releases that do so at the builtin.

    Fewer graphs would get other seeds from inductor, and so give other frames.
    """
    builder = dynamo.variables.builder
    wrap, rules = builder.VariableBuilder._wrap.__code__, vars(builder).get("trace_rules")
    if "_supported_random_functions" in wrap.co_names or not rules or not hasattr(rules, "lookup"):
        return
    if getattr(rules.lookup(builtin), "__name__", "").startswith("Skip"):
        builder.UserDefinedObjectVariable._supported_random_functions().discard(random.random)


def _noise(name: str, result: object) -> bytes | None:
    """The bytes of a draw's result. An item that was chosen is the program's data, so has none."""
    if name == "choice" or not isinstance(result, (int, float, bytes)):
        return None
    return (hex(result) if isinstance(result, int) else result.hex()).encode()


def _stored(name: str, result: object) -> Stored | None:
    if name != "choice" and type(result) is float:
        return Stored("float64", [], struct.pack("<d", result))
    if name != "choice" and type(result) is int and result.bit_length() < 64:
        return Stored("int64", [], struct.pack("<q", result))
    return None


def _reusable(argument: object) -> object:
    return list(argument) if isinstance(argument, Iterator) else argument
