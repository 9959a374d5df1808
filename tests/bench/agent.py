"""Measures what the Python agent costs: diffusers renders a DDPM with the agent and without it."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from paired import alternate, ratio

AGENT = Path(__file__).parents[2] / "src/python"
STEPS = 10

RENDERER = f"""
import sys, torch
from diffusers import DDPMPipeline

pipeline = DDPMPipeline.from_pretrained("google/ddpm-cifar10-32")
pipeline.to("cuda" if torch.cuda.is_available() else "cpu").set_progress_bar_config(disable=True)
print("loaded", flush=True)
for _ in sys.stdin:
    pipeline(generator=torch.Generator().manual_seed(1234), num_inference_steps={STEPS})
    print("rendered", flush=True)
"""


class Renderer:
    """A process that has loaded the model, and renders whenever it is asked."""

    def __init__(self, folder: str | None) -> None:
        """With a folder for its events, it is watched."""
        env = {**os.environ, "HF_HUB_OFFLINE": "1"}
        if folder:
            plan = Path(tempfile.mkdtemp(dir=folder), "plan.json")
            plan.write_text(json.dumps({"probe_pid": os.getpid()}))
            env |= {"SEEDPROBE_PLAN": str(plan), "PYTHONPATH": str(AGENT)}
            self.events = plan.with_name("events.jsonl")
        started, pipe = time.perf_counter(), subprocess.PIPE
        command = [sys.executable, "-B", "-c", RENDERER]
        self.process = subprocess.Popen(
            command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0
        )
        self.start_up = self._answered(started)

    def render(self) -> float:
        started = time.perf_counter()
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        return self._answered(started)

    def close(self) -> float:
        self.process.communicate()
        return self.start_up

    def _answered(self, started: float) -> float:
        if not self.process.stdout or not self.process.stdout.readline():
            raise RuntimeError("the renderer ended; has `make models` fetched the DDPM?")
        return time.perf_counter() - started


def show(name: str, watched: list[float], unwatched: list[float]) -> None:
    times = f"{statistics.median(watched):6.3f} s {statistics.median(unwatched):8.3f} s"
    print(f"{name:14} {times}   {ratio(watched, unwatched)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=30)
    pairs = parser.parse_args().pairs
    print(f"the Python agent, {STEPS} steps, {pairs} pairs")
    print(f"{'median':14} {'watched':>8} {'unwatched':>10}   ratio  (95% interval); goal 1.03")
    with tempfile.TemporaryDirectory() as folder:
        watched, unwatched = Renderer(folder), Renderer(None)
        show("render", *alternate(watched.render, unwatched.render, pairs))
        watched.close()
        unwatched.close()
        draws = watched.events.read_text().count('"op": "normal_"')
        if draws != STEPS * pairs:
            raise RuntimeError(f"{pairs} renders of {STEPS} steps recorded {draws} draws")
        starts = alternate(lambda: Renderer(folder).close(), lambda: Renderer(None).close(), 4)
        show("start-up", *starts)


if __name__ == "__main__":
    main()
