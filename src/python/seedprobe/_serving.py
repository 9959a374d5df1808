"""Runs a command whose renders are made in this process."""

from __future__ import annotations

import functools
import inspect
import json
import os
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from ._attached import attachment
from ._program import Error, Program

# How much of the renderers' keywords is searched for secrets. A variable has room for 128 KiB.
_MOST_LEVELS = 4
_LONGEST_TEXT = 4096
_MOST_BYTES = 100_000


def serve(
    words: list[str], bind: Callable[[], Callable[[int], Any]], keywords: list[dict[str, Any]]
) -> tuple[Any, str, str]:
    """Gives the command's JSON, its text and its page. `bind` gives the function to render with,
    and the program hides any secret among that function's `keywords`."""
    with attachment() as process, tempfile.TemporaryDirectory() as folder:
        variables = {"SEEDPROBE_ARGS": _texts_in(keywords)}
        render, page = bind(), os.path.join(folder, "page.html")
        with Program([*words, f"--html={page}"], variables) as program:
            run_dir, error = process.serve(program.socket.detach(), render)
            text = program.answer(error)
        with open(os.path.join(run_dir, "report.json"), "rb") as report, open(page, "rb") as html:
            return json.load(report), text, html.read().decode()


def keywords_of(renderer: object) -> dict[str, Any]:
    return renderer.keywords if isinstance(renderer, functools.partial) else {}


def _texts_in(keywords: list[dict[str, Any]]) -> str:
    """As JSON, each text with the keys that lead to it, those nearest the top first."""
    found: list[dict[str, str]] = []
    level: list[tuple[str, Any]] = [("", keywords)]
    room = _MOST_BYTES
    for _ in range(_MOST_LEVELS + 2):
        below: list[tuple[str, Any]] = []
        for name, value in level:
            if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
                room -= len(json.dumps({name: value})) + len(", ")
                found += [{name: value}] if room > 0 else []
            elif isinstance(value, dict):
                below += ((f"{name} {key}", item) for key, item in value.items())
            elif isinstance(value, (list, tuple)):
                below += ((name, item) for item in value)
        level = below
    return json.dumps(found)


def option_words(options: dict[str, Any]) -> list[str]:
    words = ["--thorough"] if options.pop("thorough", False) else []
    if (seeds := options.pop("seeds", None)) is not None:
        words.append(f"--seeds={','.join(map(str, seeds)) if _is_list(seeds) else seeds}")
    for name, given in options.items():
        values = given if _is_list(given) else [] if given is None else [given]
        words += (f"--{name.replace('_', '-')}={it}" for it in values)
    return words


def _is_list(value: object) -> bool:
    return isinstance(value, (Sequence, set)) and not isinstance(value, str)


def name_of(renderer: object) -> str:
    renderer = renderer.func if isinstance(renderer, functools.partial) else renderer
    return str(getattr(renderer, "__name__", None) or type(renderer).__name__)


def bound(renderer: Callable[..., object], arguments: dict[str, Any]) -> Callable[[int], Any]:
    """A function from a seed to frames, unless `renderer` cannot be called with `arguments`."""
    from seedprobe_agent import render

    name = name_of(renderer)
    try:
        named, is_open = render.parameters_of(renderer)
    except (TypeError, ValueError):
        raise Error(f"cannot check a {type(renderer).__name__}; give a function") from None
    if not {"seed", "generator"} & named.keys():
        has = f"it has: {', '.join(named) or 'none'}"
        raise Error(
            f"{name} has no parameter `seed` or `generator` ({has}); use `lambda seed: ...`"
        )
    device = arguments.pop("device", None)
    # Many pipelines take `**kwargs` only to ignore them, which would hide a misspelling.
    is_pipeline = any(it.__name__ == "DiffusionPipeline" for it in type(renderer).__mro__)
    for given in arguments:
        if given in ("seed", "generator"):
            raise Error(f"seedprobe fills `{given}`; choose the seeds with `seeds=(A, B)`")
        if given not in named and (is_pipeline or not is_open):
            raise Error(f"{name} has no argument `{given}`; it takes: {', '.join(named)}")
    if missing := render.first_missing(named, list(arguments)):
        raise Error(f"{name} needs `{missing}`; pass it as a keyword")
    if device is None and {"generator", "device"} & named.keys():
        device = _device_for(renderer, named.get("device"))
    # What it is given may hold state too.
    subject = functools.partial(renderer, **arguments)
    return render.standing_for(subject, render.seeded(renderer, device, arguments.copy))


def _device_for(renderer: object, parameter: inspect.Parameter | None) -> object:
    """The device that a function defaults to or that a model is on, or else a GPU if any."""
    import torch

    owner = getattr(renderer, "__self__", renderer)
    weight = next(owner.parameters(), None) if isinstance(owner, torch.nn.Module) else None
    own = getattr(owner, "_execution_device", None) or getattr(weight, "device", None)
    default = parameter.default if parameter and parameter.default is not parameter.empty else None
    return default or own or ("cuda" if torch.cuda.is_available() else "cpu")
