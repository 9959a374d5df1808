"""One trial: load the renderer that the plan names, call it for each seed, and save its output."""

from __future__ import annotations

import json
import os
import sys

from .. import head_start, process
from ..protocol import FOLDER, PLAN, RefusalError, emit
from . import exported, function, output, pipeline


def main() -> None:
    [(kind, target)] = PLAN["entry"].items()
    load = {"call": function.load, "diffusers": pipeline.load, "export": exported.load}[kind]
    # An argument may be a token, so none is in the plan, which is kept.
    render = load(target, json.loads(os.environ.pop("SEEDPROBE_ARGS")))
    head_start.wait()
    for seed in PLAN["seeds"]:
        emit("call")
        process.note_work(afresh=True)
        result = render(seed)
    output.save(result, os.path.join(FOLDER, "output.safetensors"))


try:
    main()
except RefusalError as refusal:
    emit("refused", message=str(refusal))
    sys.exit(1)
except ModuleNotFoundError as missing:
    if missing.name not in ("torch", "diffusers", "numpy"):
        raise
    advice = "name the renderer's own Python with `--python`, or activate its environment"
    emit("refused", message=f"{sys.executable} has no {missing.name}; {advice}")
    sys.exit(1)
