"""Measures what watching costs, with the harness and with the agent.

Two processes that run the same code differ in speed by more than a recorder costs, and stay so for
as long as they live. So the watched and the unwatched renders take turns in one process.
"""

import contextlib
import functools
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import loops
import torch
from paired import alternate, ratio

AGENT = Path(__file__).parents[2] / "src/python"
PAIRS = 40
START_UP_PAIRS = 8
DDPM_STEPS = 5
# Each loop, its steps, and the draws of a step.
LOOPS = {
    "an op": (loops.Ops, 50_000, 0),
    "a torch draw": (loops.Draws, 2_000, 1),
    "a draw and ten ops": (loops.SmallSteps, 2_000, 1),
}

# Renders, watched or not, and returns the seconds that it took.
Render = Callable[[bool], float]


class Trials:
    """Makes the plans of renders that should each draw so many times."""

    def __init__(self, folder: str, draws: int, **plan: object) -> None:
        self.folder, self.draws, self.plan = folder, draws, plan

    def new(self, watch: bool) -> Path:
        plan = Path(tempfile.mkdtemp(dir=self.folder), "plan.json")
        plan.write_text(json.dumps({"probe_pid": os.getpid(), "watch": watch, **self.plan}))
        return plan

    def events(self, plan: Path, watch: bool) -> list[Any]:
        events = [*map(json.loads, plan.with_name("events.jsonl").read_text().splitlines())]
        # The agent also records the hash seed as a draw.
        draws = sum(it["event"] == "draw" and it["op"] != "hash" for it in events)
        if draws != self.draws * watch:
            raise RuntimeError(f"a render with watch={watch} recorded {draws} draws")
        return events


@contextlib.contextmanager
def harness(folder: str, model: Path, steps: int, draws: int) -> Iterator[Render]:
    settings: dict[str, Any] = {
        "protocol": 1,
        "device": None,
        "self_test": False,
        "interventions": [],
    }
    arguments = {"model": str(model), "args": {"steps": str(steps)}, "seeds": [1234]}
    trials = Trials(folder, draws, stays=True, **settings, **arguments)
    ours, theirs = socket.socketpair()
    env = {**os.environ, "SEEDPROBE_PLAN": str(trials.new(watch=False))}

    def wait() -> None:
        if ours.recv(1) != b"\0":
            raise RuntimeError(f"the harness could not render {model}")

    def render(watch: bool) -> float:
        plan = trials.new(watch)
        ours.sendall(bytes(plan) + b"\0")
        wait()
        return float(trials.events(plan, watch)[-1]["seconds"])

    with subprocess.Popen([sys.argv[1]], env=env, stdin=theirs.fileno()), ours:
        theirs.close()
        wait()
        yield render


def agent(folder: str, action: Callable[[], object], draws: int) -> Render:
    import seedprobe_agent

    trials = Trials(folder, draws)

    def render(watch: bool) -> float:
        with contextlib.ExitStack() as session:
            if watch:
                seedprobe_agent.begin(seedprobe_agent.Plan.read(str(plan := trials.new(watch))))
                session.callback(trials.events, plan, watch)
                session.callback(seedprobe_agent.end)
            started = time.perf_counter()
            action()
            return time.perf_counter() - started

    return render


def start_up(folder: str, watch: bool) -> float:
    env, plan = dict(os.environ), Trials(folder, 0).new(watch)
    env |= {"SEEDPROBE_PLAN": str(plan), "PYTHONPATH": str(AGENT)} if watch else {}
    started = time.perf_counter()
    command = [sys.executable, "-B", "-c", "import pipeline"]
    subprocess.run(command, env=env, cwd=Path(__file__).parent, capture_output=True, check=True)
    return time.perf_counter() - started


def show(name: str, render: Render, steps: int = 1, pairs: int = PAIRS) -> None:
    # The first renders fill caches, and TorchScript optimises a model in them.
    alternate(lambda: render(True), lambda: render(False), 1 + (pairs == PAIRS))
    sides = alternate(lambda: render(True), lambda: render(False), pairs)
    scale, unit = (1e6 / steps, "µs") if steps > 1 else (1, "s")
    times = "".join(f"{statistics.median(it) * scale:9.2f} {unit:2}" for it in sides)
    print(f"  {name:20}{times}   {ratio(*sides)}", flush=True)


def show_ddpm(render: Render) -> None:
    show("a DDPM's render", render)
    show("control: no watching", lambda _: render(False))


def main() -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.path.insert(0, str(AGENT))
    sys.dont_write_bytecode = True
    print(f"{'':26}watched   unwatched   ratio  (95% interval); goal for a render 1.03")
    with tempfile.TemporaryDirectory() as folder:
        print("the harness")
        with harness(folder, Path(sys.argv[2]).resolve(), DDPM_STEPS, DDPM_STEPS) as render:
            show_ddpm(render)
        for name, (loop, steps, draws) in LOOPS.items():
            torch.jit.script(loop()).save(model := Path(folder, "loop.pt"))
            with harness(folder, model, steps, steps * draws) as render:
                show(name, render, steps)

        print("the agent")
        show("imports and loading", functools.partial(start_up, folder), pairs=START_UP_PAIRS)
        from pipeline import sound

        show_ddpm(agent(folder, functools.partial(sound, 1234, DDPM_STEPS), DDPM_STEPS))
        for name, (loop, steps, draws) in LOOPS.items():
            show(name, agent(folder, functools.partial(loop(), 1, steps), steps * draws), steps)
        for name, it in ("a numpy draw", loops.numpy_draws), ("a random draw", loops.python_draws):
            show(name, agent(folder, functools.partial(it, 1, 2_000), 2_000), 2_000)


if __name__ == "__main__":
    main()
