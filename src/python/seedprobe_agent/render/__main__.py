"""Loads the renderer that the plan names and makes that trial, and then any that are asked for."""

import contextlib
import gc
import importlib
import json
import os
import sys
import traceback

from .. import begin, finalisers
from ..channel import Channel
from ..loaded import GeneratorsAsLoaded, Loaded
from ..protocol import PLAN_VARIABLE, Plan, RefusalError
from ..session import Session
from . import Render
from .calls import make_calls


def load(session: Session) -> Render:
    [(key, target)] = session.plan.entry.items()
    loader = importlib.import_module(f"{__package__}.{key}")
    # An argument may be a token, so none is in the plan, which is kept.
    render: Render = loader.load(session, target, json.loads(os.environ.pop("SEEDPROBE_ARGS")))
    return render


def serve(channel: Channel, session: Session) -> None:
    """Loads the renderer, and makes the session's trial and then each that is asked for."""
    open_at_start = finalisers.open_files()
    render = load(session)
    loaded = Loaded(session)
    generators = GeneratorsAsLoaded(session, loaded)
    while True:
        has_failed = True
        try:
            make_calls(session, render)
            has_failed = False
        except Exception as error:
            if not is_refused(session, error):
                traceback.print_exc()
        session.end()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        channel.reply(has_failed)

        if not (plan := channel.next_plan()):
            break
        generators.restore(session)
        session = begin(plan, loaded)
    # The next load waits for this process to end, and collecting torch's objects takes a second.
    if not finalisers.are_owed(open_at_start, finalisers.is_users):
        gc.freeze()


def is_refused(session: Session, error: Exception) -> bool:
    """Reports an error as a refusal of the input, if that is what it is."""
    if isinstance(error, RefusalError):
        message = str(error)
    elif isinstance(error, ModuleNotFoundError) and error.name in ("torch", "diffusers", "numpy"):
        advice = "name the renderer's own Python with `--python`, or activate its environment"
        message = f"{sys.executable} has no {error.name}; {advice}"
    else:
        return False
    session.events.emit("refused", message=message)
    return True


def main() -> None:
    session = Session.active or begin(Plan.read(os.environ[PLAN_VARIABLE]))
    try:
        if session.plan.stays:
            serve(Channel.from_input(), session)
        else:
            make_calls(session, load(session))
    except Exception as error:
        if not is_refused(session, error):
            raise
        sys.exit(1)


main()
