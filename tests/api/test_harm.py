"""A check leaves no process behind, keeps nothing alive, and writes no keyword that is a secret."""

import functools
import multiprocessing
import os
import random
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch

import seedprobe

WAIT = [sys.executable, "-c", "import time; time.sleep(600)"]


def noise(seed):
    return np.random.default_rng(seed).random((16, 16, 3))


def is_running(pid):
    command = Path(f"/proc/{pid}/cmdline")
    return command.exists() and bool(command.read_bytes())


def start_child():
    return subprocess.Popen(WAIT, start_new_session=True, env={}).pid


def start_with_multiprocessing():
    process = multiprocessing.get_context("fork").Process(
        target=time.sleep, args=[600], daemon=True
    )
    process.start()
    return process.pid


def fork_a_daemon():
    if not (child := os.fork()):
        if daemon := os.fork():
            Path("daemon").write_text(str(daemon))
        else:
            os.setsid()
            time.sleep(600)
        os._exit(0)
    os.waitpid(child, 0)
    return int(Path("daemon").read_text())


def start_behind_a_shell():
    line = 'setsid "$@" >/dev/null & echo $!'
    return int(subprocess.check_output(["sh", "-c", line, "-", *WAIT]))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("seedprobe_agent.leftovers._LEAST_SECONDS_TO_WAIT", 0.5)


@pytest.mark.parametrize(
    "start", [start_child, start_with_multiprocessing, fork_a_daemon, start_behind_a_shell]
)
def test_a_daemon_gets_no_pass_and_is_ended(impatient, start):
    pids = []
    result = seedprobe.check(lambda seed: pids.append(start()) or noise(seed))
    assert result.verdict == "inconclusive" and "was still running" in str(result)
    assert pids and not any(map(is_running, pids))


def test_an_exception_leaves_no_process_and_a_trusted_one_passes(impatient):
    pids = []
    with pytest.raises(ZeroDivisionError):
        seedprobe.check(lambda seed: pids.append(start_child()) or 1 / 0)
    name = Path(sys.executable).name
    assert seedprobe.check(lambda seed: pids.append(start_child()) or noise(seed), trust=name)
    assert not any(map(is_running, pids))


def test_the_users_own_processes_and_a_pool_that_the_renderer_keeps_go_on():
    pool = functools.cache(lambda: multiprocessing.get_context("fork").Pool(1))
    with subprocess.Popen(WAIT) as own:
        result = seedprobe.check(lambda seed: noise(pool().apply(abs, [seed])))
        assert result.passed and own.poll() is None
        own.kill()
    events = Path(result.json["run_dir"], "trials/01/events.jsonl")
    recorded = events.read_bytes()
    assert (pool().apply(noise, [1]) == noise(1)).all() and events.read_bytes() == recorded
    pool().terminate()


def test_a_failure_of_every_later_call_is_raised_even_where_values_were_replaced():
    calls = []

    def render(seed):
        calls.append(random.random())
        if len(calls) > 3:
            raise MemoryError
        return noise(seed)

    with pytest.raises(MemoryError):
        seedprobe.check(render)


def test_a_part_that_the_renderer_drops_is_freed_during_the_check():
    pipeline = torch.nn.ModuleDict({"encoder": torch.nn.Linear(2, 2)})
    alive, seen = weakref.ref(pipeline["encoder"].weight), []

    def render(seed):
        pipeline.clear()
        seen.append(alive())
        return noise(seed)

    seedprobe.check(render)
    assert seen and not any(weight is not None for weight in seen)


@pytest.mark.parametrize(
    "keywords",
    [
        {"api_key": "open-sesame"},
        {"hub": {"auth": ["open-sesame"]}},
        {"url": "https://store.example/m?sig=open-sesame"},
    ],
)
def test_a_keyword_that_is_a_secret_is_in_no_file(keywords):
    def render(seed, **given):
        if seed != 0:
            raise PermissionError("refused: open-" + "sesame")
        return noise(seed)

    with pytest.raises(PermissionError):
        seedprobe.check(render, run_dir="run", **keywords)
    texts = [file.read_bytes() for file in Path("run").rglob("*") if file.is_file()]
    assert any(b"refused: ***" in text for text in texts)
    assert not any(b"open-sesame" in text for text in texts)


def test_a_daemon_with_neither_a_parent_nor_the_environment_is_found_too(run_python):
    code = """
import os, subprocess, sys, seedprobe, sound
from seedprobe_agent import leftovers
leftovers._LEAST_SECONDS_TO_WAIT = 0.5
line = ["sh", "-c", "setsid tail -f /dev/null >/dev/null & echo $!"]
pids = []
start = lambda: pids.append(int(subprocess.check_output(line, env={"PATH": os.environ["PATH"]})))
print(seedprobe.check(lambda seed: start() or sound.render(seed)).verdict)
print(any(os.path.exists(f"/proc/{pid}") for pid in pids))
"""
    assert run_python("-c", code).split() == ["inconclusive", "False"]
