"""The CUDA tests. They need built binaries, a Python with torch, and a card or its stand-in.

    python tests/gpu FOLDER_OF_BINARIES [PART_OF_A_NAME...]

Only the standard library runs them, since a machine with a card may have nothing else.
"""

import multiprocessing
import os
import sys
import unittest
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent


def names_in(suite):
    for test in suite:
        yield from names_in(test) if isinstance(test, unittest.TestSuite) else [test.id()]


def main(binaries, *wanted):
    os.environ["SEEDPROBE_PROGRAM"] = str(Path(binaries).resolve() / "seedprobe")
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"no CUDA device found by torch {torch.__version__}, and these tests need one")
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name()}", flush=True)
    every = names_in(unittest.defaultTestLoader.discover(HERE))
    names = [name for name in every if not wanted or any(part in name for part in wanted)]
    from case import ON_A_CARD, run

    # On a card the tests take turns, since some time its kernels.
    workers = 1 if ON_A_CARD else len(os.sched_getaffinity(0))
    failures = 0
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for has_held, text in pool.map(run, names):
            print(text, flush=True)
            failures += not has_held
    print(f"{len(names)} tests, of which {failures} failed")
    sys.exit(failures > 0 or not names)


main(*sys.argv[1:])
