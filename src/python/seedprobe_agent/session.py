"""A session, which holds all the state of one trial, and the hooks that lead to that state.

A session's patches are removed when it ends. The program may have kept a stand-in by then, so each
looks for the active session's watcher of its own kind, and passes straight through without one.
"""

from __future__ import annotations

import atexit
import contextlib
import copy
import ctypes
import functools
import gc
import os
import sys
import time
import weakref
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any, ClassVar, TypeVar

from .chains import Chains
from .hooks import Function, this_thread, uncompiled, unrecorded
from .installed import is_library, is_standard, variables_of
from .loaded import Loaded
from .process import PLACE_VARIABLE, Process
from .protocol import PLAN_VARIABLE, UNTRACED_VARIABLE, EventLog, Plan, exit_now
from .recorder import Recorder

W = TypeVar("W", bound="Watcher")

# By installed module, the names under which it may hold a function that a session replaces. There
# are thousands of modules, and to search them all again would take most of a session's start.
_held_by_library: dict[str, list[str]] = {}


class Session:
    """One trial, as this process records it. A forked child goes on with its copy."""

    active: ClassVar[Session | None] = None

    def __init__(self, plan: Plan, loaded: Loaded | None = None) -> None:
        if Session.active:
            raise RuntimeError("a session of seedprobe's is active already; end it first")
        self.plan, self.loaded = plan, loaded
        # Whether this process was running before seedprobe was, and is the user's to keep.
        self.is_attached = plan.attached is not None and PLACE_VARIABLE not in os.environ
        # The worker of a user's pool may outlive the check, and must then be left alone.
        closes_with = plan.probe_pid if plan.attached is not None else None
        self.events = EventLog(plan.file("events.jsonl"), plan.attached is None, closes_with)
        self.process: Process = Process(plan, self.events, loaded.process if loaded else None)
        self.chains = Chains(self.events, plan.nodes)
        self.recorder: Recorder = Recorder(plan, self.events, self.process, self.chains)
        if loaded:
            self.recorder.go_on_from(loaded.recorder)
        self.watchers: dict[type, Any] = {}
        # The actions that wait for an audit event or an import, by its name.
        self.audit_actions: dict[str, list[Function]] = {}
        self.import_actions: dict[str, list[Function]] = {}
        # Actions that write the last events, and those that run in a forked child.
        self.at_finish: list[Function] = [self.recorder.catch_up_with_all]
        self.after_fork: list[Function] = [
            lambda: self.events.hold_back(False),
            self.process.become_child,
        ]
        self.events.hold_back(self.process.is_root and not plan.server)
        # Actions that put back what the session changed in the process.
        self.undo = contextlib.ExitStack()
        # Each stand-in, by the id of the function that it replaces, and by its owner's id and name.
        self._stand_ins: dict[object, object] = {}
        self._has_finished = False

        Session.active = self
        _install_lasting_hooks()
        self.set_variable(PLAN_VARIABLE, plan.path)
        self.set_variable(PLACE_VARIABLE, "")
        if self.is_attached:
            self.set_variable("PYTHONPATH", plan.attached or "")
            self.set_variable(UNTRACED_VARIABLE, "1")
        self.process.number_next_child()
        self.patch(os, "_exit", _exit)
        # A worker is numbered as it is started, since the order in which workers arrive varies.
        workers = ("multiprocessing.process", "BaseProcess", "start")
        Watcher(self).before_method(*workers, _number_next_child)

    @classmethod
    def current(cls) -> Session:
        if cls.active is None:
            raise RuntimeError("no session of seedprobe's has begun")
        return cls.active

    @unrecorded
    def finish(self) -> None:
        """Writes the last events, but goes on recording. That is how a session ends with its
        process, since a finaliser may still draw, and an `exec` may fail."""
        if not self._has_finished:
            self._has_finished = True
            self.events.emit("clock", ended=time.time(), **self.process.times)
            for action in self.at_finish:
                action()
            self.process.report_end()
            self.events.hold_back(False)

    @unrecorded
    def end(self) -> None:
        with contextlib.ExitStack() as ending:
            ending.callback(self._let_go)
            ending.enter_context(self.undo)
            try:
                self.finish()
            finally:
                Session.active, self.events.is_closed = None, True
                sys.meta_path[:] = [it for it in sys.meta_path if it is not _Finder]

    def _let_go(self) -> None:
        """Frees the watchers now. Python collects cycles seldom, and what waits for that would keep
        the heap from reusing the space of large tensors."""
        for held in (self.watchers, self.audit_actions, self.import_actions, self._stand_ins):
            held.clear()
        self.at_finish, self.after_fork = [], []
        self.recorder.forget_listeners()

    def set_variable(self, name: str, value: str) -> None:
        """Sets an environment variable until the session ends."""
        if name in os.environ:
            self.undo.callback(os.environ.update, {name: os.environ[name]})
        else:
            self.undo.callback(os.environ.pop, name, None)
        os.environ[name] = value

    def patch(self, owner: object, name: str, stand_in: object, everywhere: bool = True) -> None:
        """Replaces a function until the session ends, and unless told otherwise under its other
        names too. A patch that the program lays on it stays."""
        real = vars(owner).get(name)
        set_attribute(owner, name, stand_in)
        self._stand_ins[id(owner), name] = stand_in
        # To replace one name of a bound method says nothing about its others.
        if everywhere and real and type(real) is not MethodType:
            self._stand_ins[id(real)] = stand_in
        # The program may unload a module to free what that holds.
        find_owner = weakref.ref(owner) if type(owner) is ModuleType else lambda: owner
        self.undo.callback(_unpatch, find_owner, name, stand_in, real)

    def rebind(self, *modules: str) -> None:
        """Patches the names that modules took before a patch: by `from os import urandom`, or as a
        method of a generator, which is what the functions of `random` and `numpy.random` are."""
        for module in (it for it in modules if _held_by_library.get(it, True)):
            is_ours = module.startswith(str(__package__))
            variables = {} if is_ours else variables_of(sys.modules.get(module))
            for name in self._names_to_rebind(module, variables):
                if (stand_in := self.stand_in_for(variables.get(name))) is not None:
                    self.patch(sys.modules[module], name, stand_in)

    def stand_in_for(self, value: object) -> object:
        """What replaces a function that was taken before it was patched; None for any other."""
        if id(value) in self._stand_ins:
            return self._stand_ins[id(value)]
        if type(value) is MethodType or type(value) is BuiltinMethodType:
            own, method = value.__self__, getattr(value, "__name__", "")
            if (id(type(own)), method) in self._stand_ins and getattr(own, method) != value:
                return getattr(own, method)
        return None

    def _names_to_rebind(self, module: str, variables: dict[str, Any]) -> list[str]:
        if module in _held_by_library:
            return _held_by_library[module]
        file = str(variables.get("__file__") or "")
        if not self.plan.watch or not (is_library(file) or is_standard(file)):
            return list(variables)
        # The functions of generators are bound, and are patched only once their library is tapped.
        _held_by_library[module] = [
            name
            for name, it in list(variables.items())
            if id(it) in self._stand_ins
            or type(it) is MethodType
            or (type(it) is BuiltinMethodType and not it.__module__)
        ]
        return _held_by_library[module]

    def on_audit(self, events: str, action: Function) -> None:
        """Calls `action`, as the agent's own work, with the arguments of each of these events."""
        for event in events.split():
            self.audit_actions.setdefault(event, []).append(unrecorded(action))

    def after_import(self, name: str, action: Callable[[Any], object]) -> None:
        """Calls `action` with a module once it is loaded, before its importer can use it."""

        def attempt(module: object) -> None:
            try:
                action(module)
            except Exception as error:
                self.events.unseen(f"this release of {name} ({type(error).__name__}: {error})")

        if name in sys.modules:
            return attempt(sys.modules[name])
        self.import_actions.setdefault(name, []).append(attempt)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)


# Between the program and a watcher's work: the stand-in, `unrecorded`, and the method itself.
FRAMES_OF_A_HOOK = 3


class Watcher:
    """A part of a session that hooks report to. Making one adds it to its session and starts it."""

    # The attributes that hold what it learnt while the renderer loaded, which later trials need.
    LASTING: ClassVar[tuple[str, ...]] = ()

    def __init__(self, session: Session) -> None:
        self.session, self.plan, self.events = session, session.plan, session.events
        self.process, self.chains, self.recorder = session.process, session.chains, session.recorder
        session.watchers[type(self)] = self
        self.start()
        lasting = session.loaded.watchers.get(type(self), {}) if session.loaded else {}
        vars(self).update({name: copy.copy(value) for name, value in lasting.items()})

    def start(self) -> None:
        """Sets up its state and its hooks."""

    def lasting_state(self) -> dict[str, Any]:
        return {name: copy.copy(it) for name, it in vars(self).items() if name in self.LASTING}

    @classmethod
    @uncompiled
    def active(cls: type[W]) -> W | None:
        """The active session's watcher of this kind."""
        session = Session.active
        return session.watchers.get(cls) if session else None

    @classmethod
    @functools.cache
    def stand_in(cls, real: Function, method: Function, *fixed: object) -> Function:
        """A function to put in the place of `real`. It hands each of the program's own calls to
        `method(watcher, *fixed, real, *args, **kwargs)`.

        Every session gets the same one, or torch would compile the code that calls it again.
        """
        watch = unrecorded(method)

        # Dynamo knows numpy's functions by their `__module__`, which this copies.
        @functools.wraps(real)
        @uncompiled
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            watcher = None if this_thread.is_in_agent else cls.active()
            if watcher is None:
                return real(*args, **kwargs)
            return watch(watcher, *fixed, real, *args, **kwargs)

        return stand_in

    def intercept(self, owner: object, name: str, method: Function, *fixed: object) -> None:
        """Replaces a function or a method by its stand-in."""
        self.session.patch(
            owner, name, self.stand_in(_hashable(getattr(owner, name)), method, *fixed)
        )

    @classmethod
    @functools.cache
    def preceded(cls, real: Function, name: str, method: Function, *fixed: object) -> Function:
        """A stand-in that calls `method(watcher, *fixed, *args, **kwargs)`, and then `real` as the
        program's own work. A failure of `method` is reported, and does not reach the program."""
        listen = unrecorded(method)

        @functools.wraps(real)
        @uncompiled
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if not this_thread.is_in_agent and (watcher := cls.active()):
                try:
                    listen(watcher, *fixed, *args, **kwargs)
                except Exception as error:
                    watcher.events.unseen(f"a call of {name} ({type(error).__name__})")
            return real(*args, **kwargs)

        return stand_in

    def before_call(self, owner: object, name: str, method: Function, *fixed: object) -> None:
        """Has `method` precede each call of a function or a method, if the library has that."""
        if real := getattr(owner, name, None):
            self.session.patch(owner, name, self.preceded(_hashable(real), name, method, *fixed))

    def before_method(self, module: str, kind: str, name: str, method: Function) -> None:
        """Does `before_call` for a class's method, once its module is loaded."""
        self.session.after_import(module, lambda it: self.before_call(vars(it)[kind], name, method))


def _hashable(function: Any) -> Any:
    """A function itself, or the one inside a method that pybind11 has made."""
    return function.__func__ if type(function).__name__ == "instancemethod" else function


def set_attribute(owner: object, name: str, value: object) -> None:
    """Sets an attribute, even of a C type, whose subclass would break `isinstance` and pickling.
    `None` removes it."""
    try:
        delattr(owner, name) if value is None else setattr(owner, name, value)
    except TypeError:
        attributes = gc.get_referents(owner.__dict__)[0]
        attributes.pop(name) if value is None else attributes.update({name: value})
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _unpatch(find_owner: Function, name: str, stand_in: object, real: object) -> None:
    owner = find_owner()
    if owner is not None and vars(owner).get(name) is stand_in:
        set_attribute(owner, name, real)


@functools.cache
def _install_lasting_hooks() -> None:
    """Installs, once in a process, the hooks that Python has no way to remove."""

    def forked() -> None:
        for action in Session.active.after_fork if Session.active else ():
            action()

    sys.addaudithook(_audit)
    os.register_at_fork(before=_number_next_child, after_in_child=forked)
    atexit.register(lambda: Session.active and Session.active.finish())


@functools.wraps(exit_now)
def _exit(status: int) -> None:
    if Session.active:
        Session.active.finish()
    exit_now(status)


def _number_next_child(*_: object) -> None:
    if Session.active:
        Session.active.process.number_next_child()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    session = Session.active
    if session and event in session.audit_actions and not this_thread.is_in_agent:
        for action in session.audit_actions[event]:
            try:
                action(*arguments)
            except Exception as error:
                # An error here would become the program's own.
                session.events.unseen(f"a call of {event} ({type(error).__name__})")


class _Finder:
    """Finds a module that the active session waits for, and stands in for its loader."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not Session.active or name not in Session.active.import_actions:
            return None
        later = sys.meta_path[sys.meta_path.index(_Finder) + 1 :]
        specs = (it.find_spec(name, path, target) for it in later if hasattr(it, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _Finder(spec.loader, name)  # type: ignore[assignment]
        return spec

    def __init__(self, loader: Any, name: str) -> None:
        self._loader, self._name = loader, name

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in Session.active.import_actions.pop(self._name, []) if Session.active else ():
            action(module)
