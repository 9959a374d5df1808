"""`seedprobe.check`: the verdict on a function or a pipeline of this process."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ._program import Error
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
    patch: bool | str | os.PathLike[str] = False,
    **arguments: Any,
) -> Result:
    """Says whether the seed reaches what `renderer` returns, and which line is to blame if not.

    `renderer` is a function with a parameter `seed` or `generator`, or a diffusers pipeline. It
    returns tensors, arrays or pictures. The options are those of `seedprobe check`, and any other
    keyword is passed to `renderer`. An exception of the renderer's is raised as it is.

    With `patch`, a fix is tried too, and is the result's `patch` if it passes. A path also gets it.
    """
    options = {"repeats": repeats, "thorough": thorough, "expect": expect, "run_dir": run_dir}
    options |= {"random_seed": random_seed, "patch": patch}
    lists = {"seeds": seeds, "allow": allow, "deny": deny, "trust": trust}
    return examine(["check"], renderer, {**options, **lists, **arguments})


def examine(
    command: list[str], renderer: Callable[..., object], keywords: dict[str, Any]
) -> Result:
    """Runs a command that checks. `keywords` has the options of `check`, and the renderer's own."""
    options = {name: keywords.pop(name) for name in check.__kwdefaults__ or () if name in keywords}
    patch = options.pop("patch", False)
    if not isinstance(patch, (bool, str, os.PathLike)):
        raise Error("`patch` is True or a path; give the renderer its own with `functools.partial`")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "fix.patch") if isinstance(patch, bool) else Path(patch)
        options["patch"] = file if patch else None
        words = [*command, f"--attached={name_of(renderer)}", *option_words(options)]
        given = [keywords, keywords_of(renderer)]
        words += ["--patch-is-temporary"] if patch is True else []
        result = Result(*serve(words, lambda: bound(renderer, keywords), given))
        if result.json.get("patch", {}).get("is_proved"):
            result.patch = file.read_bytes().decode()
        return result
