"""Loads a diffusers pipeline in the ways that people do."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from ..protocol import RefusalError
from .arguments import parse

# The arguments that say how to load. `src/target/varied.rs` has the same list.
_OPTIONS = "torch_dtype dtype variant revision device_map config pipeline scheduler lora offload"
_OFFLOADS = {"model": "enable_model_cpu_offload", "sequential": "enable_sequential_cpu_offload"}


def load_pipeline(source: str, texts: dict[str, str], device: str) -> Any:
    """Takes the arguments that it uses out of `texts`."""
    options = {name: texts.pop(name) for name in _OPTIONS.split() if name in texts}
    scheduler, lora, offload = (options.pop(it, None) for it in ("scheduler", "lora", "offload"))
    if offload and offload not in _OFFLOADS:
        raise RefusalError(f"`offload` is model or sequential, not `{offload}`")
    try:
        pipeline = _read(source, options)
        if scheduler:
            kind = _class_named(scheduler, "scheduler", "from_config")
            pipeline.scheduler = kind.from_config(pipeline.scheduler.config)
        if lora:
            _add_lora(pipeline, lora)
        # Without a GPU, everything is on the CPU already.
        if offload and is_modular(pipeline):
            raise RefusalError(
                "a ModularPipeline takes no `offload`; load it yourself, with `--call`"
            )
        if offload and device != "cpu":
            getattr(pipeline, _OFFLOADS[offload])(device=device)
        elif "device_map" not in options:
            pipeline.to(device)
    except RefusalError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise RefusalError(f"cannot load {source} as a diffusers pipeline: {cause}") from None
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def _read(source: str, options: dict[str, Any]) -> Any:
    import torch

    if dtype := options.pop("dtype", None) or options.get("torch_dtype"):
        options["torch_dtype"] = getattr(torch, dtype.removeprefix("torch."), None)
        if not isinstance(options["torch_dtype"], torch.dtype):
            raise RefusalError("`torch_dtype` is one of torch's types, such as float16")
    if "device_map" in options:
        options["device_map"] = parse(options["device_map"])
    is_one_file = os.path.isfile(source)
    if is_one_file and "pipeline" not in options:
        advice = "name it, as in `--arg pipeline=StableDiffusionXLPipeline`"
        raise RefusalError(f"a single file does not say which pipeline it is for; {advice}")
    method = "from_single_file" if is_one_file else "from_pretrained"
    name = options.pop("pipeline", None) or _usual_class(source, options.get("revision"))
    kind = _class_named(name, "pipeline", method)
    if not is_modular(kind):
        return getattr(kind, method)(source, **options)
    pipeline = kind.from_pretrained(source, revision=options.pop("revision", None))
    pipeline.load_components(**options)
    return pipeline


def is_modular(pipeline: Any) -> bool:
    return hasattr(pipeline, "load_components")


def _usual_class(source: str, revision: str | None) -> str:
    """The name of the class that loads a model, by the kind of index that it was saved with."""
    import diffusers

    for name in ("DiffusionPipeline", "ModularPipeline"):
        with contextlib.suppress(OSError, AttributeError):
            index = getattr(diffusers, name).load_config(source, revision=revision)
            return "ModularPipeline" if "_blocks_class_name" in index else name
    return "DiffusionPipeline"


def _class_named(name: str, what: str, method: str) -> Any:
    import diffusers

    kind = getattr(diffusers, name, None)
    if what not in name.lower() or not hasattr(kind, method):
        raise RefusalError(f"diffusers has no {what} `{name}` with `{method}`")
    return kind


def _add_lora(pipeline: Any, lora: str) -> None:
    if not hasattr(pipeline, "load_lora_weights"):
        raise RefusalError(f"{type(pipeline).__name__} takes no LoRA")
    if os.path.isfile(lora):
        folder, name = os.path.split(os.path.abspath(lora))
        pipeline.load_lora_weights(folder, weight_name=name)
    else:
        pipeline.load_lora_weights(lora)
    # diffusers only warns of a file whose names fit no layer.
    if not any(pipeline.get_list_adapters().values()):
        raise RefusalError(f"{lora} has no weights for this pipeline")
