"""Renderers that have no command line of their own, and that the agent calls itself.

For a plan whose entry is `{KEY: target}`, the file `KEY.py` has `load(session, target, texts)`.
That returns a function from a seed to frames. `texts` has the text of each `--arg`. It may be
called in later sessions too, so it must not keep this one.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..hooks import Function
from ..injection import GlobalSeed
from ..protocol import RefusalError
from ..session import Session

Render = Callable[[int], Any]

# The parameters that seedprobe fills. All others come from `--arg`.
_OURS = ("seed", "generator", "device")
# The name that safetensors has for each type of torch's and numpy's.
_TYPES = {"bool": "BOOL", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}
_NUMBERS = {"int": "I", "uint": "U", "float": "F"}
_TYPES |= {f"{it}{bits}": f"{_NUMBERS[it]}{bits}" for it in _NUMBERS for bits in (8, 16, 32, 64)}


def device(session: Session) -> str:
    """The first GPU, unless there is none or `--device` names another device."""
    import torch

    wanted = session.plan.device
    if wanted == "cpu":
        return wanted
    count, index = torch.cuda.device_count(), int((wanted or "").partition(":")[2] or 0)
    reason = "no CUDA device found" if torch.version.cuda else "this torch was built without CUDA"
    if wanted is None and not count:
        session.process.fallback = reason
        return "cpu"
    if index >= count:
        advice = f"choose from cuda:0 to cuda:{count - 1}"
        advice = advice if count else f"{reason}; pass `--device cpu`, or leave it out"
        raise RefusalError(f"cannot run on {wanted}: {advice}")
    torch.cuda.set_device(index)
    return f"cuda:{index}"


def parse(text: str, parameter: inspect.Parameter | None = None) -> Any:
    """An argument read as JSON or a Python literal, unless its parameter takes only text."""
    if parameter and (
        parameter.annotation in (str, "str")
        or isinstance(parameter.default, str)
        or ("prompt" in parameter.name and text[:1] != "[")
    ):
        return text
    for read in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    return text


def bind(session: Session, function: Function, texts: dict[str, str], **given: Any) -> Render:
    """A function from a seed to the result of `function`, which also gets `texts` and `given`."""
    named, is_open = parameters_of(function)
    refuse_unknown(texts, [it for it in [*named, *(texts if is_open else ())] if it not in _OURS])
    if name := first_missing(named, [*given, *texts]):
        raise RefusalError(f"the renderer needs `{name}`; pass `--arg {name}=VALUE`")
    chosen = device(session) if {"generator", "device"} & set(named) else None
    # They are read for each call, since the function may change a list that it is given.
    return seeded(
        function, chosen, lambda: given | {it: parse(texts[it], named.get(it)) for it in texts}
    )


def parameters_of(function: Function) -> tuple[dict[str, inspect.Parameter], bool]:
    """A function's named parameters, and whether it takes any other keyword too."""
    is_module = _is(function, "torch.nn", "Module")
    every = inspect.signature(function.forward if is_module else function).parameters.values()  # type: ignore[attr-defined]
    named = {it.name: it for it in every if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)}
    return named, any(it.kind == it.VAR_KEYWORD for it in every)


def first_missing(named: dict[str, inspect.Parameter], given: list[str]) -> str | None:
    needed = (name for name, it in named.items() if it.default is it.empty)
    return next((name for name in needed if name not in (*given, *_OURS)), None)


def seeded(function: Function, chosen: object, others: Callable[[], dict[str, Any]]) -> Render:
    """Calls `function` with whichever of a seed, a generator and the `chosen` device it takes."""
    named, _ = parameters_of(function)

    def render(seed: int) -> Any:
        session, ours = Session.current(), {"seed": seed, "device": chosen}
        if "generator" in named:
            generator = sys.modules["torch"].Generator(chosen)
            ours["generator"] = session.recorder.seed_as_harness(generator.manual_seed, seed)
        elif "seed" not in named:
            session.watchers[GlobalSeed].set(seed)
        arguments = others() | {name: it for name, it in ours.items() if name in named}
        places = [name for name, it in named.items() if it.kind == it.POSITIONAL_ONLY]
        return function(*[arguments.pop(name, named[name].default) for name in places], **arguments)

    return standing_for(function, render)


def standing_for(subject: Any, render: Render) -> Render:
    """Names the function or the model whose state `render` depends on."""
    return functools.update_wrapper(render, subject, assigned=(), updated=())


def refuse_unknown(texts: dict[str, str], known: list[str]) -> None:
    for name in texts:
        if name not in known:
            takes = f"it takes: {', '.join(known) or 'none'}"
            raise RefusalError(f"the renderer has no argument `{name}` for `--arg` to set; {takes}")


def save(result: object, path: str, it_is: str = "the renderer returned") -> None:
    """Saves whatever a renderer returned as safetensors, with neither that library nor numpy."""
    tensors, header, end = list(_tensors(result)), {}, 0
    if not tensors:
        kinds = "tensors, arrays or Pillow images"
        raise RefusalError(
            f"{it_is} {type(result).__name__}, with no frames in it; those are {kinds}"
        )
    for index, (dtype, shape, data) in enumerate(tensors):
        if dtype not in _TYPES:
            raise RefusalError(f"{it_is} values of type {dtype}; convert them to float")
        start, end = end, end + len(data)
        header[index] = {"dtype": _TYPES[dtype], "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(it[2] for it in tensors)])


def _is(value: object, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _tensors(value: Any) -> Iterator[tuple[str, list[int], bytes]]:
    """The type, the shape and the data of each tensor, array or picture in a value."""
    if _is(value, "torch", "Tensor"):
        from ..taps.tensors import tensor_bytes

        data = tensor_bytes(value.detach().resolve_neg())
        yield str(value.dtype).removeprefix("torch."), list(value.shape), data
    elif _is(value, "numpy", "ndarray") and value.dtype != object:
        data = value.astype(value.dtype.newbyteorder("<")).tobytes()
        yield value.dtype.name, list(value.shape), data
    elif _is(value, "array", "array") and value.typecode == "B":
        yield "uint8", [len(value)], value.tobytes()
    elif _is(value, "PIL.Image", "Image"):
        wide = {"F": "float32", "I": "int32", "I;16": "uint16"}
        if value.mode in wide:
            yield wide[value.mode], [value.height, value.width], value.tobytes()
        else:
            yield "uint8", [value.height, value.width, 4], value.convert("RGBA").tobytes()
    elif isinstance(value, Mapping):
        yield from _tensors(list(value.values()))
    elif dataclasses.is_dataclass(value):
        yield from _tensors([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
        for item in value:
            yield from _tensors(item)
