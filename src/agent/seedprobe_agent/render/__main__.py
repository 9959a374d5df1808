"""One trial: load the renderer that the plan names, call it for each seed, and save its output."""

import importlib
import json
import os
import sys

from .. import begin
from ..protocol import PLAN_VARIABLE, Plan, RefusalError
from ..session import Session
from . import save


def render_trial(session: Session) -> None:
    [(key, target)] = session.plan.entry.items()
    load = importlib.import_module(f"{__package__}.{key}").load
    # An argument may be a token, so none is in the plan, which is kept.
    render = load(session, target, json.loads(os.environ.pop("SEEDPROBE_ARGS")))
    for seed in session.plan.seeds:
        session.events.emit("call")
        session.process.note_work(afresh=True)
        result = render(seed)
    save(result, session.plan.file("output.safetensors"))


session = Session.active or begin(Plan.read(os.environ[PLAN_VARIABLE]))
try:
    render_trial(session)
except RefusalError as refusal:
    session.events.emit("refused", message=str(refusal))
    sys.exit(1)
except ModuleNotFoundError as missing:
    if missing.name not in ("torch", "diffusers", "numpy"):
        raise
    advice = "name the renderer's own Python with `--python`, or activate its environment"
    session.events.emit("refused", message=f"{sys.executable} has no {missing.name}; {advice}")
    sys.exit(1)
