"""Renderers that have no command line of their own, and that the agent calls itself.

For a plan whose entry is `{KEY: target}`, the file `KEY.py` has `load(session, target, texts)`.
That returns a function from a seed to frames. `texts` has the text of each `--arg`. It may be
called in later sessions too, so it must not keep this one, and must read `texts_now` for each call.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from ..hooks import Function
from ..injection import GlobalSeed
from ..protocol import RefusalError
from ..session import Session
from ..tensor_files import is_a
from .arguments import parse

Render = Callable[[int], Any]

# The parameters that seedprobe fills. All others come from `--arg`.
_OURS = ("seed", "generator", "device")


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


def bind(
    session: Session,
    function: Function,
    texts: dict[str, str],
    given: dict[str, Any] | None = None,
    chosen: str | None = None,
) -> Render:
    """A function from a seed to the result of `function`, which also gets `texts` and `given`. Its
    generator is on the `chosen` device, or else on the trial's."""
    given = given or {}
    named, is_open = parameters_of(function)
    refuse_unknown(texts, [it for it in [*named, *(texts if is_open else ())] if it not in _OURS])
    if name := first_missing(named, [*given, *texts]):
        raise RefusalError(f"the renderer needs `{name}`; pass `--arg {name}=VALUE`")
    if not chosen and {"generator", "device"} & set(named):
        chosen = device(session)
    for name in session.plan.args:
        if name not in named:
            message = f"whether the renderer uses `{name}`, which it has no parameter for"
            session.events.emit("untested", message=message)
        elif not _may_read(function, name):
            raise RefusalError(f"the renderer takes `{name}` but never reads it, so it cannot vary")

    def arguments() -> dict[str, Any]:
        """They are read for each call, since the function may change a list that it is given."""
        return given | {it: parse(text, named.get(it)) for it, text in texts_now(texts).items()}

    return seeded(function, chosen, arguments)


def texts_now(texts: dict[str, str]) -> dict[str, str]:
    """The text of each argument, with the value that this trial has for the one that is varied."""
    return {**texts, **Session.current().plan.args}


def _may_read(function: Function, parameter: str) -> bool:
    code = getattr(function, "__code__", None)
    if not code or parameter not in code.co_varnames or {"locals", "vars"} & set(code.co_names):
        return True
    uses = (it.argval for it in dis.get_instructions(code) if it.opcode in dis.haslocal)
    return parameter in code.co_cellvars or any(
        parameter in (it if isinstance(it, tuple) else [it]) for it in uses
    )


def parameters_of(function: Function) -> tuple[dict[str, inspect.Parameter], bool]:
    """A function's named parameters, and whether it takes any other keyword too."""
    is_module = is_a(function, "torch.nn", "Module")
    every = inspect.signature(function.forward if is_module else function).parameters.values()  # type: ignore[attr-defined]
    named = {it.name: it for it in every if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)}
    return named, any(it.kind == it.VAR_KEYWORD for it in every)


def first_missing(named: dict[str, inspect.Parameter], given: list[str]) -> str | None:
    needed = (name for name, it in named.items() if it.default is it.empty)
    return next((name for name in needed if name not in (*given, *_OURS)), None)


def seeded(function: Function, chosen: object, others: Callable[[], dict[str, Any]]) -> Render:
    """Calls `function` with whichever of a seed, a generator and the `chosen` device it takes."""
    named, _ = parameters_of(function)

    def generator(seed: int) -> object:
        new = sys.modules["torch"].Generator(chosen)
        return Session.current().recorder.seed_as_harness(new.manual_seed, seed)

    def render(seed: int) -> Any:
        session, ours = Session.current(), {"seed": as_argument(seed), "device": chosen}
        if "generator" in named:
            seeds = session.plan.batch and session.plan.batch["seeds"]
            ours["generator"] = [*map(generator, seeds)] if seeds else generator(seed)
        elif "seed" not in named:
            session.watchers[GlobalSeed].set(seed)
        arguments = others() | {name: it for name, it in ours.items() if name in named}
        places = [name for name, it in named.items() if it.kind == it.POSITIONAL_ONLY]
        return function(*[arguments.pop(name, named[name].default) for name in places], **arguments)

    return standing_for(function, render)


def as_argument(seed: int) -> int:
    """A plan's seed as the renderer's `seed` parameter gets it, which may be negative."""
    is_negative = Session.current().plan.signed_seeds and seed >= 1 << 63
    return seed - (1 << 64) if is_negative else seed


def standing_for(subject: Any, render: Render) -> Render:
    """Names the function or the model whose state `render` depends on."""
    return functools.update_wrapper(render, subject, assigned=(), updated=())


def refuse_unknown(texts: dict[str, str], known: list[str]) -> None:
    for name in texts:
        if name not in known:
            takes = f"it takes: {', '.join(known) or 'none'}"
            raise RefusalError(f"the renderer has no argument `{name}` for `--arg` to set; {takes}")
