"""`seedprobe.compare`: whether two functions or pipelines of this process give the same frames."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from ._program import Error
from ._result import Comparison
from ._serving import bound, keywords_of, name_of, option_words, serve


def compare(
    first: Callable[..., object],
    second: Callable[..., object],
    /,
    *,
    seed: int | None = None,
    tolerance: float | None = None,
    trust: str | Sequence[str] = (),
    run_dir: str | os.PathLike[str] | None = None,
    **arguments: Any,
) -> Comparison:
    """Says whether two renderers give the same frames, or else whether noise or arithmetic differs.

    Each is a renderer as for `check`. The options are those of `seedprobe compare`, and any other
    keyword is passed to both.
    """
    if first is second:
        raise Error("both sides are one renderer; to see whether it repeats, use `check`")
    names = [name_of(first), name_of(second)]
    if names[0] == names[1] or not all(name.isidentifier() for name in names):
        names = ["the first", "the second"]

    def bind() -> Callable[[int], Any]:
        from seedprobe_agent.render import standing_for
        from seedprobe_agent.session import Session

        sides = {name: bound(it, dict(arguments)) for name, it in zip(names, (first, second))}
        subjects = [vars(it)["__wrapped__"] for it in sides.values()]

        def render(seed: int) -> Any:
            return sides[Session.current().plan.args["side"]](seed)

        return standing_for(subjects, render)

    options = {"seed": seed, "tolerance": tolerance, "trust": trust, "run_dir": run_dir}
    words = ["compare", f"--attached={' and '.join(names)}", f"--vary=side={','.join(names)}"]
    given = [arguments, keywords_of(first), keywords_of(second)]
    return Comparison(*serve([*words, *option_words(options)], bind, given))
