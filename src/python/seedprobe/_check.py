"""`seedprobe.check`: the verdict on a function or a pipeline of this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from ._result import Result
from ._serving import bound, keywords_of, name_of, option_words, serve


def check(
    renderer: Callable[..., object],
    /,
    *,
    seeds: Sequence[int] | None = None,
    random_seed: int | None = None,
    repeats: int | None = None,
    thorough: bool = False,
    expect: str | None = None,
    allow: str | Sequence[str] = (),
    deny: str | Sequence[str] = (),
    trust: str | Sequence[str] = (),
    run_dir: str | os.PathLike[str] | None = None,
    **arguments: Any,
) -> Result:
    """Says whether the seed reaches what `renderer` returns, and which line is to blame if not.

    `renderer` is a function with a parameter `seed` or `generator`, or a diffusers pipeline. It
    returns tensors, arrays or pictures. The options are those of `seedprobe check`, and any other
    keyword is passed to `renderer`. An exception of the renderer's is raised as it is.
    """
    options = {"repeats": repeats, "thorough": thorough, "expect": expect, "run_dir": run_dir}
    options["random_seed"] = random_seed
    lists = {"seeds": seeds, "allow": allow, "deny": deny, "trust": trust}
    return examine(["check"], renderer, {**options, **lists, **arguments})


def examine(
    command: list[str], renderer: Callable[..., object], keywords: dict[str, Any]
) -> Result:
    """Runs a command that checks. `keywords` has the options of `check`, and the renderer's own."""
    options = {name: keywords.pop(name) for name in check.__kwdefaults__ or () if name in keywords}
    words = [*command, f"--attached={name_of(renderer)}", *option_words(options)]
    given = [keywords, keywords_of(renderer)]
    return Result(*serve(words, lambda: bound(renderer, keywords), given))
