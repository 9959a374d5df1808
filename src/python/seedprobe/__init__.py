"""Proves whether a renderer in this process is deterministic or ignores its seed.

    result = seedprobe.check(lambda seed: pipe(generator=torch.manual_seed(seed)).images)

The renders are made here. The `seedprobe` program, which comes in the same wheel, chooses them and
judges them. Importing this package changes nothing in the process, and imports no torch.
"""

from ._check import check
from ._compare import compare
from ._diff import Diff, diff
from ._program import Error
from ._result import Comparison, Finding, Result, Site
from ._trace import Draws, Trace, trace

__all__ = [
    "Comparison",
    "Diff",
    "Draws",
    "Error",
    "Finding",
    "Result",
    "Site",
    "Trace",
    "check",
    "compare",
    "diff",
    "trace",
]
