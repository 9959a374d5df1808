"""Measures `seedprobe check` on a short DDPM script, against running it three times by hand."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from paired import alternate, ratio

SCRIPT = [sys.executable, str(Path(__file__).with_name("ddpm.py"))]
SEEDS = ("5681", "0", "0")
PAIRS = 7


def seedprobe(*words: str) -> Any:
    return json.loads(subprocess.run([sys.argv[1], *words], capture_output=True, check=True).stdout)


def by_hand() -> tuple[float, list[list[str]]]:
    with tempfile.TemporaryDirectory() as folder:
        outs = [tempfile.mkdtemp(dir=folder) for _ in SEEDS]
        started = time.perf_counter()
        for seed, out in zip(SEEDS, outs, strict=True):
            subprocess.run([*SCRIPT, "--seed", seed, "--out", out], capture_output=True, check=True)
        seconds = time.perf_counter() - started
        return seconds, [seedprobe("hash", "--json", out)["frames"] for out in outs]


def check() -> tuple[float, list[list[str]]]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--json", "--expect=seed-sensitive", "--run-dir", folder]
        started = time.perf_counter()
        report = seedprobe("check", *options, "--", *SCRIPT, "--seed", "{seed}", "--out", "{out}")
        return time.perf_counter() - started, [trial["frames"] for trial in report["trials"]]


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    # This also fills the page cache.
    _, frames = by_hand()
    results = alternate(check, by_hand, PAIRS)
    if any(found != frames for side in results for _, found in side):
        raise RuntimeError("the frames of a check are not those of the plain runs")
    ours, theirs = ([seconds for seconds, _ in side] for side in results)
    print(f"a check of a 5-step DDPM script, {PAIRS} pairs; goal: a ratio of at most 0.7")
    print("  check  three plain runs  ratio  (95% interval)")
    times = f"{statistics.median(ours):5.1f} s  {statistics.median(theirs):14.1f} s"
    print(f"{times}  {ratio(ours, theirs)}")


if __name__ == "__main__":
    main()
