"""Measures how a check grows: each large input against one that is a tenth of its size."""

import functools
import statistics
import sys
import tempfile
from pathlib import Path

from cost import Cost, run
from paired import alternate

RENDERER = Path(__file__).parents[1] / "fixtures/python/large.py"
CASES = [
    ("draws", 1_000_000, "seed-sensitive", 1),
    ("generators", 10_000, "seed-sensitive", 3),
    ("frames", 10_000, "seed-ignored", 3),
    ("megabytes_of_log", 1000, "seed-sensitive", 3),
]


def check(name: str, count: int, verdict: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        renderer = [sys.executable, str(RENDERER), name, str(count), "{seed}", "{out}"]
        options = ["--expect", verdict, "--run-dir", folder]
        return run([sys.argv[1], "check", *options, "--", *renderer])


def main() -> None:
    print("a check of a large input, and the ratio to a tenth of it; goal: ratios of at most 10")
    print(f"{'':26} {'seconds':>7}  ratio  {'own peak MB':>11}  ratio  pairs")
    for name, count, verdict, pairs in CASES:
        large, small = (functools.partial(check, name, it, verdict) for it in (count, count // 10))
        (seconds, peak), (fewer_seconds, lower_peak) = (
            map(statistics.median, zip(*side, strict=True))
            for side in alternate(large, small, pairs)
        )
        time = f"{seconds:7.1f}  {seconds / fewer_seconds:5.1f}"
        memory = f"{peak:11.1f}  {peak / lower_peak:5.1f}"
        print(f"{count:9} {name:16} {time}  {memory}  {pairs:5}", flush=True)


if __name__ == "__main__":
    main()
