"""Decides whether `--inject-seed` seeds this process. It does only what the user could do.

That is to add a seeding at the top of the program: in the first process, or in those that a
launcher such as `torchrun` starts in its place. No worker is ever seeded.
"""

from __future__ import annotations

import os
import sys

from . import process
from .hooks import after_import

# Tells a process's children which of them may be the program: `any`, only `ranks`, or `none`.
_HEIRS = "SEEDPROBE_SEEDS_CHILDREN"


def is_due() -> bool:
    """It is asked once, as the process starts."""
    heirs, has_rank = os.environ.get(_HEIRS), process.rank() is not None
    is_helper = process.is_worker() or sys.argv[:1] == ["-c"]
    is_heir = not is_helper and (heirs == "any" or (heirs == "ranks" and has_rank))
    is_due = process.is_root or is_heir
    os.environ[_HEIRS] = "ranks" if is_due and not has_rank else "none"
    if is_due:
        # With one device, `accelerate launch` starts the program as a plain child.
        after_import("accelerate.commands.launch", lambda _: os.environ.update({_HEIRS: "any"}))
    return is_due
