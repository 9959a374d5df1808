"""Loads the pictures, videos, sounds and tensors whose paths are a pipeline's arguments."""

from __future__ import annotations

import os
from typing import Any

from ..protocol import RefusalError
from .arguments import parse

_PICTURES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".avif", ".ppm", ".pgm")
_VIDEOS = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".gif")
_SOUNDS = (".wav", ".flac", ".mp3", ".ogg", ".opus")
_TENSORS = (".npy", ".pt", ".safetensors")


def load_media(texts: dict[str, str], names: list[str], device: str) -> dict[str, Any]:
    """Takes out of `texts` each argument that is a path or a list of paths, and loads it. `names`
    are the pipeline's parameters, one of which may want a sound's rate."""
    loaded: dict[str, Any] = {}
    for name, text in list(texts.items()):
        value = parse(text)
        paths = value if isinstance(value, list) and value else [text]
        if "prompt" in name.split("_")[-2:] and "embeds" not in name and "image" not in name:
            continue
        if not all(isinstance(it, str) and _is_media(name, it) for it in paths):
            continue
        del texts[name]
        values, rates = zip(*(_load(name, it, device) for it in paths))
        loaded[name] = list(values) if paths is value else values[0]
        rate = next((it for it in names if it.endswith(("sampling_rate", "sample_rate"))), None)
        if rate and rates[0] and rate not in texts:
            loaded[rate] = rates[0]
    return loaded


def _is_media(name: str, path: str) -> bool:
    is_picture = "image" in name and os.path.isfile(path)
    return is_picture or path.lower().endswith((*_PICTURES, *_VIDEOS, *_SOUNDS, *_TENSORS))


def _load(name: str, path: str, device: str) -> tuple[Any, int | None]:
    """What a file holds, and its rate if it is a sound."""
    import diffusers.utils
    import torch

    ending = os.path.splitext(path.lower())[1]
    if not os.path.isfile(path):
        raise RefusalError(f"`{name}` names {path}, which does not exist")
    try:
        if ending in _SOUNDS:
            import soundfile

            samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
            return torch.from_numpy(samples.T.copy())[None].to(device), rate
        if ending in _TENSORS:
            return _tensor(path, ending).to(device), None
        is_video = ending in _VIDEOS and not (ending == ".gif" and "image" in name)
        return (diffusers.utils.load_video if is_video else diffusers.utils.load_image)(path), None
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise RefusalError(f"cannot load {path} for `{name}`: {cause}") from None


def _tensor(path: str, ending: str) -> Any:
    import numpy
    import safetensors.torch
    import torch

    if ending == ".npy":
        return torch.from_numpy(numpy.load(path))
    if ending == ".pt":
        return torch.load(path, map_location="cpu", weights_only=True)
    [tensor] = safetensors.torch.load_file(path).values()
    return tensor
