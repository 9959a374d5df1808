"""Measures a warm check against three plain runs, and a check from Python against its renders."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from paired import alternate, ratio

PIPELINE = Path(__file__).with_name("pipeline.py")
SEEDS = (5681, 0, 0)
PAIRS = 5
PAIRS_OF_LONG_RENDERS = 2
PAIRS_IN_PROCESS = 15
LEAST_LOAD_PER_RENDER = 4


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def run_plainly(function: str, seed: int) -> float:
    """Runs the script, and returns the seconds that its render took."""
    command = [sys.executable, str(PIPELINE), function, str(seed)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def by_hand(function: str) -> float:
    return timed(lambda: [run_plainly(function, seed) for seed in SEEDS])


def check(function: str, verdict: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.argv[1], "check", f"--call={PIPELINE}:{function}", f"--expect={verdict}"]
        command += ["--python", sys.executable, "--run-dir", folder]
        return timed(lambda: subprocess.run(command, capture_output=True, check=True))


def in_this_process() -> tuple[list[float], list[float]]:
    sys.path.insert(0, str(Path(__file__).parents[2] / "src/python"))
    os.environ["SEEDPROBE_PROGRAM"] = sys.argv[1]
    from pipeline import sound

    import seedprobe

    def check_here() -> None:
        with tempfile.TemporaryDirectory() as folder:
            result = seedprobe.check(sound, run_dir=folder)
        if not result.passed or len(result.json["trials"]) != len(SEEDS):
            raise RuntimeError(f"that is not the check of a plainly sound renderer:\n{result}")

    def render_alone() -> float:
        return timed(lambda: [sound(seed) for seed in SEEDS])

    render_alone()
    return alternate(lambda: timed(check_here), render_alone, PAIRS_IN_PROCESS)


def show(name: str, goal: str, ours: list[float], theirs: list[float]) -> None:
    times = f"{statistics.median(ours):6.1f} s {statistics.median(theirs):6.1f} s"
    print(f"{name:12} {times}  {goal:4}  {ratio(ours, theirs)}", flush=True)


def against_plain_runs(function: str, verdict: str, goal: str, pairs: int = PAIRS) -> None:
    sides = functools.partial(check, function, verdict), functools.partial(by_hand, function)
    show(function, goal, *alternate(*sides, pairs))


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    # The first run fills the page cache.
    renders = [run_plainly("sound", 0)]
    whole = timed(lambda: renders.append(run_plainly("sound", 0)))
    load, render = whole - renders[-1], renders[-1]
    print(f"a DDPM that takes {load:.1f} s to load and exit, and {render:.1f} s to render")
    if load < LEAST_LOAD_PER_RENDER * render:
        raise RuntimeError("its load is too short here for the goals to apply")
    print("               check     peer  goal  ratio  (95% interval)")
    against_plain_runs("sound", "seed-sensitive", "0.75")
    against_plain_runs("leaky", "seed-leaky", "1.0")
    against_plain_runs("long", "seed-sensitive", "1.0", PAIRS_OF_LONG_RENDERS)
    show("from Python", "1.1", *in_this_process())


if __name__ == "__main__":
    main()
