"""`--diffusers ID_OR_FOLDER`."""

import inspect
import os
from typing import Any

from ..protocol import RefusalError
from ..session import Session
from . import Render, bind, device, refuse_unknown, standing_for

# The arguments that go to `from_pretrained`. All others go to the pipeline's call.
_LOADING = ("torch_dtype", "variant", "revision")
# The arguments by which pipelines make several items of one prompt, or of none.
_BATCH_SIZES = (*(f"num_{it}_per_prompt" for it in ("images", "videos", "waveforms")), "batch_size")


def load(session: Session, source: str, texts: dict[str, str]) -> Render:
    import diffusers
    import torch

    chosen = device(session)
    options: dict[str, Any] = {name: texts.pop(name) for name in _LOADING if name in texts}
    if "torch_dtype" in options:
        options["torch_dtype"] = getattr(torch, options["torch_dtype"].removeprefix("torch."), None)
        if not isinstance(options["torch_dtype"], torch.dtype):
            raise RefusalError("`torch_dtype` is one of torch's types, such as float16")
    try:
        pipeline = diffusers.DiffusionPipeline.from_pretrained(source, **options).to(chosen)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise RefusalError(f"cannot load {source} as a diffusers pipeline: {cause}") from None
    pipeline.set_progress_bar_config(disable=True)

    # Many pipelines take `**kwargs` only to ignore them, which would hide a misspelling.
    names = inspect.signature(pipeline).parameters
    refuse_unknown(texts, [name for name in names if name not in ("generator", "kwargs")])
    pictures = [name for name, text in texts.items() if "image" in name and os.path.isfile(text)]
    loaded = {name: diffusers.utils.load_image(texts.pop(name)) for name in pictures}
    render = bind(session, pipeline, texts, **loaded)
    if not session.plan.batch or not session.plan.batch["size"]:
        return render
    size = next((name for name in _BATCH_SIZES if name in names), None)
    if not size:
        kind = type(pipeline).__name__
        raise RefusalError(f"{kind} has no known argument for its batch size; pass `--batch NAME`")

    def render_batch(seed: int) -> Any:
        texts[size] = str(Session.current().plan.batch["size"])
        return render(seed)

    return standing_for(pipeline, render_batch)
