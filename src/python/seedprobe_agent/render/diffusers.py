"""`--diffusers ID_OR_FOLDER`."""

from __future__ import annotations

import inspect
import re
from typing import Any

from ..hooks import Function
from ..protocol import RefusalError
from ..session import Session
from . import Render, bind, device, refuse_unknown, standing_for
from .media import load_media
from .pipeline import is_modular, load_pipeline

# The arguments by which pipelines make several items of one prompt, or of none.
_BATCH_SIZES = (
    *(f"num_{it}_per_prompt" for it in ("images", "videos", "waveforms")),
    "batch_size",
)
# The outputs of a modular pipeline that hold its frames. The others are the steps on the way.
_OUTPUTS = ("images", "videos", "audio", "audios")
# What diffusers and torch say if noise is drawn on the CPU from a generator that is not there.
_WANTS_CPU = re.compile(
    "Cannot generate a cpu tensor from|Expected a 'cpu' device type for generator"
)


def load(session: Session, source: str, texts: dict[str, str]) -> Render:
    chosen = device(session)
    pipeline = load_pipeline(source, texts, chosen)
    function = _as_function(pipeline) if is_modular(pipeline) else pipeline
    # Many pipelines take `**kwargs` only to ignore them, which would hide a misspelling.
    names = [
        it for it in inspect.signature(function).parameters if it not in ("generator", "kwargs")
    ]
    refuse_unknown(texts, names)
    media = load_media(texts, names, chosen)
    size = next((name for name in _BATCH_SIZES if name in names), None)
    if session.plan.batch and session.plan.batch["size"] and not size:
        kind = type(pipeline).__name__
        raise RefusalError(f"{kind} has no known argument for its batch size; pass `--batch NAME`")
    devices = dict.fromkeys([chosen, "cpu"])
    call = first_that_fits([bind(session, function, texts, media, it) for it in devices])

    def render(seed: int) -> Any:
        batch = Session.current().plan.batch
        if size and batch and batch["size"]:
            texts[size] = str(batch["size"])
        return call(seed)

    return standing_for(pipeline, render)


def _as_function(pipeline: Any) -> Function:
    """A modular pipeline as a function that names its inputs, and returns only its frames."""
    outputs = [name for name in _OUTPUTS if name in pipeline.blocks.output_names]
    if not outputs:
        kind = type(pipeline.blocks).__name__
        raise RefusalError(
            f"{kind} gives no images, videos or audio; choose its output with `--call`"
        )

    def call(**inputs: Any) -> Any:
        return pipeline(output=outputs, **inputs)

    defaults = pipeline.default_call_parameters.items()
    keyword = inspect.Parameter.KEYWORD_ONLY
    inputs = [inspect.Parameter(name, keyword, default=it) for name, it in defaults if name]
    vars(call)["__signature__"] = inspect.Signature(inputs)
    return call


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
