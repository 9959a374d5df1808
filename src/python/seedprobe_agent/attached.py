"""Makes trials in a process that is the user's own, and leaves it as it was."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType, MethodType

from . import begin, chains, global_generators
from .channel import Channel
from .hooks import Function, NativeStandIn
from .installed import is_stand_in, variables_of
from .kept.snapshot import Slot
from .leftovers import Leftovers
from .protocol import Plan, RefusalError
from .render import Render
from .render.calls import make_calls, snapshot_of
from .session import Session


class AttachedProcess:
    """This process, for the length of one check or trace."""

    def __init__(self) -> None:
        # By generator, what sets back each that the program had made before.
        self._rewinds: dict[object, Function] = {}

    def serve(self, socket: int, render: Render) -> tuple[str, Exception | None]:
        """Makes the trials that are asked for. Gives the run directory, and the last's error."""
        run_dir, error = "", None
        with (
            contextlib.closing(Channel(socket)) as channel,
            self._keeping_generators(),
            _leaving_no_process() as leftovers,
        ):
            at_first = snapshot_of(render)
            held = at_first.held_functions()
            while plan := channel.next_plan():
                # The trials of a patch come later, in folders within the check's own.
                run_dir, error = run_dir or _run_dir_of(plan), None
                # The state that an earlier call left must not pass for a seeding.
                global_generators.renew()
                with self._session(plan, sys._getframe(), held) as session:
                    leftovers.watch(session)
                    try:
                        make_calls(session, render, at_first)
                        leftovers.report(session)
                    except Exception as raised:
                        error = raised
                if isinstance(error, RefusalError):
                    raise error
                if error:
                    with open(plan.file("log.txt"), "w", errors="replace") as log:
                        traceback.print_exception(type(error), error, error.__traceback__, file=log)
                channel.reply(error is not None)
        return run_dir, error

    @contextlib.contextmanager
    def watching(self, socket: int, boundary: FrameType | None) -> Iterator[str]:
        """Records the block as the one trial that is asked for, and gives the run directory."""
        with contextlib.closing(Channel(socket)) as channel:
            if not (plan := channel.next_plan()):
                raise RefusalError("the seedprobe program asked for no trial")
            with self._session(plan, boundary):
                yield _run_dir_of(plan)
            channel.reply(has_failed=False)

    @contextlib.contextmanager
    def _keeping_generators(self) -> Iterator[None]:
        restorers = global_generators.save()
        try:
            yield
        finally:
            with _ctrl_c_deferred():
                # A library that the renderer imported had no state before, and gets new entropy.
                for action in [*self._rewinds.values(), global_generators.renew, *restorers]:
                    action()

    @contextlib.contextmanager
    def _session(
        self, plan: Plan, boundary: FrameType | None, held: Sequence[Slot] = ()
    ) -> Iterator[Session]:
        """`held` are the places where the program may keep a function from before the patches."""
        session, earlier_modules = None, set(sys.modules)
        try:
            with _ctrl_c_deferred():
                chains.boundary, session = boundary, begin(plan)
                session.recorder.rewinds = self._rewinds
                for slot in held:
                    _rebind(session, slot)
            yield session
        finally:
            with _ctrl_c_deferred():
                chains.boundary = None
                if session:
                    session.end()
                for name in sys.modules.keys() - earlier_modules:
                    _give_back_originals(name)
        if session.events.failure:
            raise RefusalError(session.events.failure)


@contextlib.contextmanager
def _leaving_no_process() -> Iterator[Leftovers]:
    leftovers = Leftovers()
    try:
        yield leftovers
    finally:
        with _ctrl_c_deferred():
            leftovers.stop()


def _rebind(session: Session, slot: Slot) -> None:
    """Has a function such as `self.draw = generator.random` watched until the session ends."""
    real = slot.read()
    if (stand_in := session.stand_in_for(real)) is not None:
        slot.replace(real, stand_in)
        session.undo.callback(slot.replace, stand_in, real)


def _give_back_originals(module: str) -> None:
    """Replaces the stand-ins that a module imported by name, as in `from os import urandom`."""
    variables = {} if module.startswith(str(__package__)) else variables_of(sys.modules.get(module))
    for name, value in list(variables.items()):
        if type(value) is NativeStandIn:
            variables[name] = value.real
        elif is_stand_in(value):
            is_bound = type(value) is MethodType
            variables[name] = (
                getattr(value.__self__, value.__name__) if is_bound else value.__wrapped__
            )


def _run_dir_of(plan: Plan) -> str:
    return os.path.normpath(plan.file(os.pardir, os.pardir))


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Holds back Ctrl-C until the block ends, so that it leaves no function half patched."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    pressed: list[tuple[int, FrameType | None]] = []
    signal.signal(signal.SIGINT, lambda number, frame: pressed.append((number, frame)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            usual(*pressed[0])
