"""Measures what a sweep itself costs for each trial, against a shell loop over the same command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

from paired import alternate, ratio

TRIAL = """echo "{\\"loss\\": $0, \\"accuracy\\": 0.$0}" > "$1/metrics.json" """
LOOP = 'for seed in $(seq "$1"); do mkdir "$2/$seed"; sh -c "$0" "$seed" "$2/$seed"; done'
PAIRS = 5


class Cost(NamedTuple):
    milliseconds_each: float
    peak_megabytes: float


def run(command: list[str], trials: int) -> Cost:
    started, peak = time.perf_counter(), 0.0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # `wait4` would count the memory of the Python that the process was forked from.
    while process.poll() is None:
        peak = max(peak, high_water(process.pid))
        time.sleep(0.002)
    if process.returncode:
        raise RuntimeError(f"{command[0]} exited with {process.returncode}")
    return Cost((time.perf_counter() - started) * 1000 / trials, peak)


def high_water(pid: int) -> float:
    status = os.open(f"/proc/{pid}/status", os.O_RDONLY)
    text = os.read(status, 1 << 12).decode()
    os.close(status)
    return float(text.partition("VmHWM:")[2].partition("kB")[0] or 0) / 1000


def measure(trials: int) -> tuple[list[Cost], list[Cost]]:
    def sweep() -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--seeds=1..{trials}", "--repeats=1", "--metrics={out}/metrics.json"]
            trial = ["sh", "-c", TRIAL, "{seed}", "{out}"]
            return run([sys.argv[1], "sweep", *options, "--run-dir", folder, "--", *trial], trials)

    def loop() -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            return run(["sh", "-c", LOOP, TRIAL, str(trials), folder], trials)

    return alternate(sweep, loop, PAIRS)


def main() -> None:
    print(f"a sweep of trials that do nothing, {PAIRS} pairs; goal: under 20 ms each, and flat")
    print("trials  ms each  shell loop  peak MB  ratio to the loop (95% interval)")
    for trials in (100, 1000):
        sweeps, loops = measure(trials)
        ours, theirs = ([it.milliseconds_each for it in side] for side in (sweeps, loops))
        peak = statistics.median(it.peak_megabytes for it in sweeps)
        times = f"{statistics.median(ours):7.2f}  {statistics.median(theirs):10.2f}"
        print(f"{trials:6}  {times}  {peak:7.1f}  {ratio(ours, theirs)}", flush=True)


if __name__ == "__main__":
    main()
