"""`--diffusers ID_OR_FOLDER`."""

from __future__ import annotations

import inspect
import re
from typing import Any

from ..protocol import RefusalError
from ..session import Session
from . import Render, bind, device, refuse_unknown, standing_for
from .media import load_media
from .pipeline import load_pipeline

# The arguments by which pipelines make several items of one prompt, or of none.
_BATCH_SIZES = (
    *(f"num_{it}_per_prompt" for it in ("images", "videos", "waveforms")),
    "batch_size",
)
# What diffusers and torch say if noise is drawn on the CPU from a generator that is not there.
_WANTS_CPU = re.compile(
    "Cannot generate a cpu tensor from|Expected a 'cpu' device type for generator"
)


def load(session: Session, source: str, texts: dict[str, str]) -> Render:
    chosen = device(session)
    pipeline = load_pipeline(source, texts, chosen)
    # Many pipelines take `**kwargs` only to ignore them, which would hide a misspelling.
    names = [
        it for it in inspect.signature(pipeline).parameters if it not in ("generator", "kwargs")
    ]
    refuse_unknown(texts, names)
    media = load_media(texts, names, chosen)
    size = next((name for name in _BATCH_SIZES if name in names), None)
    if session.plan.batch and session.plan.batch["size"] and not size:
        kind = type(pipeline).__name__
        raise RefusalError(f"{kind} has no known argument for its batch size; pass `--batch NAME`")
    devices = dict.fromkeys([chosen, "cpu"])
    call = first_that_fits([bind(session, pipeline, texts, media, it) for it in devices])

    def render(seed: int) -> Any:
        batch = Session.current().plan.batch
        if size and batch and batch["size"]:
            texts[size] = str(batch["size"])
        return call(seed)

    return standing_for(pipeline, render)


def first_that_fits(renders: list[Render]) -> Render:
    """Uses the first of `renders` until the pipeline refuses its generator's device, and then the
    next, whose generator is on the CPU."""

    def render(seed: int) -> Any:
        try:
            return renders[0](seed)
        except (ValueError, RuntimeError) as error:
            if len(renders) == 1 or not _WANTS_CPU.search(str(error)):
                raise
        del renders[0]
        return renders[0](seed)

    return render
