"""Fills a renderer's parameters by name: `seed`, `generator`, `device`, and the rest from --arg."""

from __future__ import annotations

import ast
import contextlib
import inspect
import json
import sys
from collections.abc import Callable
from typing import Any

from .. import process, seed_libraries
from ..protocol import PLAN, RefusalError

Render = Callable[[int], Any]

_OURS = ("seed", "generator", "device")


def device() -> str:
    """The first GPU, unless there is none or `--device` names another device."""
    import torch

    wanted = PLAN["device"]
    count = 0 if wanted == "cpu" else torch.cuda.device_count()
    reason = "no CUDA device found" if torch.version.cuda else "this torch was built without CUDA"
    if wanted is None and not count:
        process.fallback = reason
    if wanted == "cpu" or (wanted is None and not count):
        return "cpu"
    index = int((wanted or "").partition(":")[2] or 0)
    if not count:
        raise RefusalError(
            f"cannot run on {wanted}: {reason}; pass `--device cpu`, or leave it out"
        )
    if index >= count:
        raise RefusalError(f"cannot run on {wanted}: choose from cuda:0 to cuda:{count - 1}")
    torch.cuda.set_device(index)
    return f"cuda:{index}"


def value(text: str, parameter: inspect.Parameter | None = None) -> Any:
    """JSON or a Python literal, unless the parameter takes only text."""
    if parameter and (
        parameter.annotation in (str, "str")
        or isinstance(parameter.default, str)
        or ("prompt" in parameter.name and text[:1] != "[")
    ):
        return text
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return parse(text)
    return text


def bind(function: Callable[..., Any], texts: dict[str, str], **given: Any) -> Render:
    parameters = inspect.signature(function).parameters
    named = {
        name: it
        for name, it in parameters.items()
        if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
    }
    is_open = any(it.kind == it.VAR_KEYWORD for it in parameters.values())
    refuse_unknown(
        texts, [name for name in [*named, *(texts if is_open else ())] if name not in _OURS]
    )
    given |= {name: value(text, named.get(name)) for name, text in texts.items()}
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in (*given, *_OURS):
            raise RefusalError(f"the renderer needs `{name}`; pass `--arg {name}=VALUE`")
    chosen = device() if {"generator", "device"} & set(named) else None

    def render(seed: int) -> Any:
        ours = {"seed": seed, "device": chosen}
        with process.as_harness():
            if "generator" in named:
                ours["generator"] = sys.modules["torch"].Generator(chosen).manual_seed(seed)
            elif "seed" not in named:
                seed_libraries(seed)
        arguments = given | {name: it for name, it in ours.items() if name in named}
        places = [name for name, it in named.items() if it.kind == it.POSITIONAL_ONLY]
        return function(*[arguments.pop(name, named[name].default) for name in places], **arguments)

    return render


def refuse_unknown(texts: dict[str, str], known: list[str]) -> None:
    for name in texts:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise RefusalError(
                f"the renderer has no argument `{name}` for `--arg` to set; it takes: {takes}"
            )
