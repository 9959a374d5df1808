"""Measures what watching JAX costs. Watched and unwatched calls take turns in one process."""

import contextlib
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from paired import alternate, ratio

jax: Any = importlib.import_module("jax")
jnp = jax.numpy

AGENT = Path(__file__).parents[2] / "src/python"
PAIRS = 20
STEPS = 20
SMALL_DRAWS = 200
PICTURE = (1, 32, 32, 32)
KERNEL = jnp.full((32, 32, 3, 3), 0.003)


def step(picture: Any, key: Any) -> tuple[Any, None]:
    for _ in range(4):
        picture = jnp.tanh(jax.lax.conv(picture, KERNEL, (1, 1), "SAME"))
    return picture + 0.1 * jax.random.normal(key, PICTURE), None


def render(key: Any) -> Any:
    return jax.lax.scan(step, jnp.zeros(PICTURE), jax.random.split(key, STEPS))[0]


def draw_in_a_loop(key: Any) -> Any:
    return jax.lax.map(lambda own: jax.random.normal(own, (4,)), jax.random.split(key, SMALL_DRAWS))


@contextlib.contextmanager
def watched(folder: str, draws: int) -> Iterator[None]:
    import seedprobe_agent

    plan = Path(tempfile.mkdtemp(dir=folder), "plan.json")
    plan.write_text(json.dumps({"probe_pid": os.getpid()}))
    seedprobe_agent.begin(seedprobe_agent.Plan.read(str(plan)))
    try:
        yield
    finally:
        seedprobe_agent.end()
    events = map(json.loads, plan.with_name("events.jsonl").read_text().splitlines())
    recorded = sum(event["event"] == "draw" and event["op"] == "normal" for event in events)
    if recorded != draws:
        raise RuntimeError(f"{recorded} of {draws} draws were recorded")


def show(name: str, folder: str, actions: dict[bool, Callable[[], Any]], draws: int) -> None:
    """`actions` has the watched and the unwatched work. Each is done once before it is timed."""

    def seconds(watch: bool) -> float:
        with watched(folder, 2 * draws) if watch else contextlib.nullcontext():
            jax.block_until_ready(actions[watch]())
            started = time.perf_counter()
            jax.block_until_ready(actions[watch]())
            return time.perf_counter() - started

    sides = alternate(lambda: seconds(True), lambda: seconds(False), PAIRS)
    times = "".join(f"{statistics.median(side) * 1e6 / draws:10.1f} µs" for side in sides)
    print(f"{name:24}{times}   {ratio(*sides)}", flush=True)


def compiled(function: Callable[[Any], Any], folder: str) -> dict[bool, Callable[[], Any]]:
    """A function as it is compiled under watch, and as it is without."""
    key = jax.random.key(1)
    jax.clear_caches()
    plain = jax.jit(function).lower(key).compile()
    with watched(folder, 0):
        marked = jax.jit(function).lower(key).compile()
    return {True: lambda: marked(key), False: lambda: plain(key)}


def main() -> None:
    sys.path.insert(0, str(AGENT))
    sys.dont_write_bytecode = True
    keys = list(jax.random.split(jax.random.key(1), SMALL_DRAWS))

    def draw_eagerly() -> Any:
        return [jax.random.normal(key, (4,)) for key in keys]

    print(f"{'for each draw':30}watched    unwatched   ratio  (95% interval)")
    with tempfile.TemporaryDirectory() as folder:
        show("a compiled render", folder, compiled(render, folder), STEPS)
        show("a small compiled draw", folder, compiled(draw_in_a_loop, folder), SMALL_DRAWS)
        show("a small eager draw", folder, {True: draw_eagerly, False: draw_eagerly}, SMALL_DRAWS)


if __name__ == "__main__":
    main()
