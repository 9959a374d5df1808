"""Measures what the taps in a native program cost: its time under `seedprobe trace`, by its own
clock, against its time alone."""

import functools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from paired import alternate, ratio

PAIRS = 15
# Each loop of `native_loops.cpp`, its steps, and what one of those is.
LOOPS = {
    "render": (1, "a render"),
    "seeding": (50, "a seeding"),
    "draw": (50_000_000, "a draw"),
    "call": (20_000, "a system call"),
}


def seconds(program: Path, loop: str, steps: int, is_watched: bool) -> float:
    result = program.with_name("seconds.json")
    command = [str(program), loop, str(steps), str(result)]
    watcher = [str(Path(sys.argv[1]).resolve()), "trace", "--stdout", "--"]
    words = [*watcher, *command, "{seed}"] if is_watched else command
    subprocess.run(words, cwd=program.parent, capture_output=True, check=True)
    return float(json.loads(result.read_text()))


def main() -> None:
    print(f"{'':20}watched     unwatched   ratio  (95% interval)")
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "loops"), Path(__file__).with_name("native_loops.cpp")
        subprocess.run(["c++", "-O2", "-g", source, "-o", program], check=True)
        for loop, (steps, name) in LOOPS.items():
            run = functools.partial(seconds, program, loop, steps)
            sides = alternate(functools.partial(run, True), functools.partial(run, False), PAIRS)
            times = "".join(f"{statistics.median(side) / steps * 1e6:12.4g} µs" for side in sides)
            print(f"{name:14}{times}   {ratio(*sides)}", flush=True)


if __name__ == "__main__":
    main()
