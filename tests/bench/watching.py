"""Measures what watching costs: the harness renders one model with and without its tap."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from paired import alternate, ratio

GOAL = 1.03


class Timing(NamedTuple):
    device: str
    render: float
    process: float


def render(worker: Path, model: Path, steps: int, watch: bool) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.json")
        settings = {
            "protocol": 1,
            "model": str(model),
            "args": {"steps": str(steps)},
            "device": None,
            "seeds": [1234],
            "watch": watch,
            "self_test": False,
            "interventions": [],
        }
        plan.write_text(json.dumps(settings))
        started = time.perf_counter()
        subprocess.run([worker], env={**os.environ, "SEEDPROBE_PLAN": str(plan)}, check=True)
        process = time.perf_counter() - started
        lines = Path(folder, "events.jsonl").read_text().splitlines()
    events = [json.loads(line) for line in lines]
    draws = sum(event["event"] == "draw" for event in events)
    if draws != (steps if watch else 0):
        raise RuntimeError(f"a render of {steps} steps with watch={watch} recorded {draws} draws")
    return Timing(events[1]["device"], events[-1]["seconds"], process)


def summarise(name: str, watched: list[float], unwatched: list[float]) -> None:
    print(
        f"{name:14} {statistics.median(watched):6.3f} s {statistics.median(unwatched):8.3f} s"
        f"   {ratio(watched, unwatched)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--pairs", type=int, default=40)
    parser.add_argument("--steps", type=int, default=20)
    options = parser.parse_args()

    device = render(options.worker, options.model, options.steps, watch=False).device
    watched, unwatched = alternate(
        lambda: render(options.worker, options.model, options.steps, watch=True),
        lambda: render(options.worker, options.model, options.steps, watch=False),
        options.pairs,
    )

    print(f"{options.model.name}, {options.steps} steps on {device}, {options.pairs} pairs")
    print(f"{'median':14} {'watched':>8} {'unwatched':>10}   ratio  (95% interval); goal {GOAL}")
    summarise("render", [it.render for it in watched], [it.render for it in unwatched])
    summarise("whole process", [it.process for it in watched], [it.process for it in unwatched])


if __name__ == "__main__":
    main()
