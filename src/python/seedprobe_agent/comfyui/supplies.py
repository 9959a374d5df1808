"""The nodes that stand around one that is checked by itself: test values, and a node that saves any
value exactly. It also loads a pack that is not installed."""

from __future__ import annotations

import itertools
import json
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

from .. import installed
from ..hooks import Function, unrecorded
from ..session import Session

_SIDE = 128
_SAMPLE_RATE = 16_000
# How many containers or objects deep a saved value is looked into.
_MOST_DEPTH = 5
_file_numbers = itertools.count()


def add_to(session: Session, nodes: Any, pack: str) -> None:
    """Adds them to ComfyUI's module `nodes`, which is yet to load the custom ones."""
    for kind in (_Image, _Mask, _Latent, _Audio):
        nodes.NODE_CLASS_MAPPINGS[f"Seedprobe{kind.RETURN_TYPES[0]}"] = kind
    nodes.NODE_CLASS_MAPPINGS["SeedprobeSave"] = _Save
    load_installed: Function = nodes.init_external_custom_nodes

    async def load_all() -> None:
        built_in = set(nodes.NODE_CLASS_MAPPINGS)
        await load_installed()
        if pack and not _is_loaded(pack):
            await nodes.load_custom_node(pack, built_in, module_parent="custom_nodes")

    session.patch(nodes, "init_external_custom_nodes", load_all, everywhere=False)


def _is_loaded(pack: str) -> bool:
    entries = {os.path.realpath(pack), os.path.realpath(os.path.join(pack, "__init__.py"))}
    return any(os.path.realpath(file) in entries for file in installed.module_files().values())


def _waves(shape: tuple[int, ...], variant: int) -> Any:
    """Smooth values from 0 to 1 that differ along every axis, and with the `variant`."""
    torch = sys.modules["torch"]
    axes = torch.meshgrid(*(torch.arange(float(size)) for size in shape), indexing="ij")
    # A short axis counts items or channels, and each of those gets another phase.
    rates = [
        1.3 if size <= 4 else (7 + 3 * place + variant) / size for place, size in enumerate(shape)
    ]
    return 0.5 + 0.45 * torch.sin(sum(axis * rate for axis, rate in zip(axes, rates)) + variant)


def _patches(variant: int, items: int) -> Any:
    """For each item of a batch, a square of ones among zeros."""
    patches = sys.modules["torch"].zeros(items, _SIDE, _SIDE)
    for item, patch in enumerate(patches):
        start = _SIDE // 4 + 4 * ((item + variant) % 8)
        patch[start : start + _SIDE // 2, start : start + _SIDE // 3] = 1
    return patches


class _Supply:
    RETURN_TYPES: tuple[str]
    FUNCTION = "supply"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"variant": ("INT", {"max": 999}), "items": ("INT", {"max": 999})}}


class _Image(_Supply):
    RETURN_TYPES = ("IMAGE",)

    @unrecorded
    def supply(self, variant: int, items: int) -> tuple[Any]:
        waves = _waves((items, _SIDE, _SIDE, 3), variant)
        return (0.75 * waves + 0.25 * _patches(variant, items)[..., None],)


class _Mask(_Supply):
    RETURN_TYPES = ("MASK",)

    @unrecorded
    def supply(self, variant: int, items: int) -> tuple[Any]:
        return (_patches(variant, items),)


class _Latent(_Supply):
    RETURN_TYPES = ("LATENT",)

    @unrecorded
    def supply(self, variant: int, items: int) -> tuple[Any]:
        return ({"samples": 4 * _waves((items, 4, _SIDE // 8, _SIDE // 8), variant) - 2},)


class _Audio(_Supply):
    RETURN_TYPES = ("AUDIO",)

    @unrecorded
    def supply(self, variant: int, items: int) -> tuple[Any]:
        torch = sys.modules["torch"]
        turns = torch.arange(float(_SAMPLE_RATE)) * (2 * math.pi / _SAMPLE_RATE)
        tones = [torch.sin(turns * (pitch + 55 * variant)) / 2 for pitch in (220, 330)]
        # A sound is one clip, whatever the size of the other batches.
        return ({"waveform": torch.stack(tones)[None], "sample_rate": _SAMPLE_RATE},)


class _Save:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "save", True

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"value": ("*",)}}

    @classmethod
    def VALIDATE_INPUTS(cls, input_types: object) -> bool:
        """To ask for the types is how a node takes any."""
        return True

    def save(self, value: object) -> dict[str, Any]:
        """Saves each array in `value` as a file, and the text of all its other parts as one."""
        numpy = sys.modules["numpy"]
        arrays: list[Any] = []
        others: list[object] = []
        for part in _parts(value, _MOST_DEPTH):
            (arrays if isinstance(part, numpy.ndarray) and part.size else others).append(part)
        if others or not arrays:
            arrays.append(numpy.frombuffer(json.dumps(others, default=repr).encode(), "uint8"))
        folder, files = sys.modules["folder_paths"].get_output_directory(), []
        for array in arrays:
            name = f"seedprobe-{next(_file_numbers)}.npy"
            numpy.save(os.path.join(folder, name), numpy.atleast_2d(array))
            files.append({"filename": name, "subfolder": "", "type": "output"})
        return {"ui": {"files": files}}


def _parts(value: Any, depth: int) -> Iterator[object]:
    """The arrays, numbers and texts in a value."""
    torch, numpy = sys.modules["torch"], sys.modules["numpy"]
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        yield (tensor.float() if is_narrow else tensor).numpy()
    elif isinstance(value, numpy.ndarray):
        yield value if value.dtype.kind in "biuf" else value.tolist()
    elif value is None or isinstance(value, (bool, int, float, str, bytes, numpy.generic)):
        yield value
    elif depth:
        inner = value if isinstance(value, (dict, list, tuple)) else getattr(value, "__dict__", ())
        for part in inner.values() if isinstance(inner, dict) else inner:
            yield from _parts(part, depth - 1)
