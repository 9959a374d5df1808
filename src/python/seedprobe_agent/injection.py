"""Seeds the global generators for a renderer that takes no seed, as its user could.

For `--inject-seed`, that is a seeding at the top of the program: in the first process, or in those
that a launcher such as `torchrun` starts in its place. No worker is ever seeded.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from .hooks import Function
from .process import rank
from .session import Watcher

# Tells a process's children which of them are to be seeded: `any`, only `ranks`, or `none`.
_CHILDREN_VARIABLE = "SEEDPROBE_SEEDS_CHILDREN"

_SEEDERS: dict[str, Function] = {
    "random": lambda random, seed: random.seed(seed),
    "numpy.random": lambda random, seed: random.seed(seed % (1 << 32)),
    "torch": lambda torch, seed: torch.manual_seed(seed),
    "mlx.core": lambda mlx, seed: mlx.random.seed(seed),
}


class GlobalSeed(Watcher):
    """The seed, if there is one, that each library's global generator gets as it is imported."""

    def start(self) -> None:
        is_seeded = self.plan.inject_seed and self._is_the_program()
        self._seed = self.plan.seeds[-1] if is_seeded else None
        self.session.after_fork.append(lambda: self.set(None))
        for library in _SEEDERS:
            self.session.after_import(library, self._apply)

    def set(self, seed: int | None) -> None:
        """Seeds the libraries that are loaded, and any that is loaded later."""
        self._seed = seed
        for library in filter(None, map(sys.modules.get, _SEEDERS)):
            self._apply(library)

    def _apply(self, library: Any) -> None:
        if self._seed is not None:
            self.recorder.seed_as_harness(_SEEDERS[library.__name__], library, self._seed)

    def _is_the_program(self) -> bool:
        """Whether this process runs the program from its top. It also tells its children."""
        wanted, has_rank = os.environ.get(_CHILDREN_VARIABLE), rank() is not None
        is_worker = "--multiprocessing-fork" in sys.argv or sys.argv[:1] == ["-c"]
        is_launched = not is_worker and (wanted == "any" or (wanted == "ranks" and has_rank))
        is_program = self.process.is_root or is_launched
        children = "ranks" if is_program and not has_rank else "none"
        self.session.set_variable(_CHILDREN_VARIABLE, children)
        if is_program:
            # With one device, `accelerate launch` starts the program as a plain child.
            launcher, to_all = "accelerate.commands.launch", {_CHILDREN_VARIABLE: "any"}
            self.session.after_import(launcher, lambda _: os.environ.update(to_all))
        return is_program
