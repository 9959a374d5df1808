"""Measures what watching MLX costs. Watched and unwatched renders take turns in one process."""

import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from paired import alternate, ratio

# The types are checked where MLX is not installed.
mx: Any = importlib.import_module("mlx.core")
nn: Any = importlib.import_module("mlx.nn")

AGENT = Path(__file__).parents[2] / "src/python"
PAIRS = 20
SAMPLER_STEPS = 5
SMALL_STEPS = 1000
PICTURE = (1, 32, 32, 32)

Loop = Callable[[], None]


def sampler() -> Loop:
    """A denoising loop whose step is compiled with the random state."""
    layers = [nn.Conv2d(32, 32, 3, padding=1) for _ in range(4)]
    mx.eval([layer.parameters() for layer in layers])

    def denoise(picture: Any) -> Any:
        hidden = picture
        for layer in layers:
            hidden = nn.silu(layer(hidden))
        return picture - 0.1 * hidden + 0.1 * mx.random.normal(PICTURE)

    step = mx.compile(denoise, inputs=mx.random.state, outputs=mx.random.state)

    def loop() -> None:
        for _ in range(SAMPLER_STEPS):
            mx.eval(step(mx.zeros(PICTURE)))

    return loop


def small_draws() -> Loop:
    def loop() -> None:
        for _ in range(SMALL_STEPS):
            mx.random.uniform().item()

    return loop


def show(folder: str, name: str, make: Callable[[], Loop], steps: int) -> None:
    import seedprobe_agent

    def begin() -> Path:
        plan = Path(tempfile.mkdtemp(dir=folder), "plan.json")
        plan.write_text(json.dumps({"probe_pid": os.getpid()}))
        seedprobe_agent.begin(seedprobe_agent.Plan.read(str(plan)))
        return plan.with_name("events.jsonl")

    # Only what is compiled during a session can be watched.
    plain_loop = make()
    begin()
    watched_loop = make()
    seedprobe_agent.end()

    def seconds(loop: Loop) -> float:
        started = time.perf_counter()
        mx.random.seed(1)
        loop()
        return time.perf_counter() - started

    def watched() -> float:
        events = begin()
        taken = seconds(watched_loop)
        seedprobe_agent.end()
        lines = map(json.loads, events.read_text().splitlines())
        draws = sum(line["event"] == "draw" and line["op"] != "hash" for line in lines)
        if draws != steps:
            raise RuntimeError(f"{name} recorded {draws} draws, and made {steps}")
        return taken

    # The first renders compile.
    alternate(watched, lambda: seconds(plain_loop), 2)
    sides = alternate(watched, lambda: seconds(plain_loop), PAIRS)
    times = "".join(f"{statistics.median(side) * 1e6 / steps:11.1f} µs" for side in sides)
    print(f"  {name:22}{times}   {ratio(*sides)}", flush=True)


def main() -> None:
    sys.path.insert(0, str(AGENT))
    sys.dont_write_bytecode = True
    print(f"{'':31}watched     unwatched   ratio  (95% interval); goal for a render 1.03")
    with tempfile.TemporaryDirectory() as folder:
        show(folder, "a compiled MLX step", sampler, SAMPLER_STEPS)
        show(folder, "an MLX draw", small_draws, SMALL_STEPS)


if __name__ == "__main__":
    main()
