"""Measures what a sweep itself costs for each trial, against a shell loop over the same command."""

import statistics
import sys
import tempfile

from cost import Cost, run
from paired import alternate, ratio

TRIAL = """echo "{\\"loss\\": $0, \\"accuracy\\": 0.$0}" > "$1/metrics.json" """
LOOP = 'for seed in $(seq "$1"); do mkdir "$2/$seed"; sh -c "$0" "$seed" "$2/$seed"; done'
PAIRS = 5


def measure(trials: int) -> tuple[list[Cost], list[Cost]]:
    def sweep() -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            options = [f"--seeds=1..{trials}", "--repeats=1", "--metrics={out}/metrics.json"]
            trial = ["sh", "-c", TRIAL, "{seed}", "{out}"]
            return run([sys.argv[1], "sweep", *options, "--run-dir", folder, "--", *trial])

    def loop() -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            return run(["sh", "-c", LOOP, TRIAL, str(trials), folder])

    return alternate(sweep, loop, PAIRS)


def main() -> None:
    print(f"a sweep of trials that do nothing, {PAIRS} pairs; goal: under 20 ms each, and flat")
    print("trials  ms each  shell loop  peak MB  ratio to the loop (95% interval)")
    for trials in (100, 1000):
        sweeps, loops = measure(trials)
        ours, theirs = ([it.seconds * 1000 / trials for it in side] for side in (sweeps, loops))
        peak = statistics.median(it.peak_megabytes for it in sweeps)
        times = f"{statistics.median(ours):7.2f}  {statistics.median(theirs):10.2f}"
        print(f"{trials:6}  {times}  {peak:7.1f}  {ratio(ours, theirs)}", flush=True)


if __name__ == "__main__":
    main()
