"""Memory that is taken with no values in it is filled, and nothing else changes."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import AGENT

from seedprobe_agent.render.calls import make_calls
from seedprobe_agent.session import Session

OLDEST_PYTHON = AGENT.parents[1] / "target/oldest-python/bin/python"


def memory(value=1, zeroed=(), only_while_loading=False):
    return {"value": value, "zeroed": zeroed, "only_while_loading": only_while_loading}


def lines(trial):
    chains = (trial.find("chain", it["chain"]) for it in trial.events("allocated"))
    return [it["sites"][0]["text"].strip() for it in chains]


MAKERS = [
    lambda: torch.empty(2, 3),
    lambda: torch.empty(300, 300, dtype=torch.bfloat16).float(),
    lambda: torch.empty(3, requires_grad=True).detach(),
    lambda: torch.empty_like(torch.zeros(2, 3).T),
    lambda: torch.empty_strided((200, 200), (1, 400)),
    lambda: torch.zeros(1).new_empty(5),
    lambda: torch.Tensor(3, 4),
    lambda: torch.FloatTensor(torch.Size([3, 4])),
    lambda: torch.nn.utils.skip_init(torch.nn.Linear, 2, 2).weight.detach(),
    lambda: np.empty((2, 3), order="F"),
    lambda: np.empty(()),
    lambda: np.empty_like(np.zeros((2, 3, 4), int).transpose(1, 0, 2)),
]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("value", [0, 1])
def test_empty_memory_is_filled_and_its_line_reported(record, make, value):
    trial = record(lambda: [make(), make()], memory=memory(value))
    assert all((it == value).all() for it in trial.result)
    [line] = lines(trial)
    assert line.startswith("lambda: ")
    assert trial.events("chain", "allocated")[-1]["event"] == "allocated"


def test_a_zeroed_chain_gets_zeros(record):
    def render():
        first = torch.empty(1)
        return first.item(), np.empty(1).item()

    chain = record(render, memory=memory(0)).events("allocated")[0]["chain"]
    assert record(render, memory=memory(1, [chain])).result == (0, 1)


def test_only_the_ends_of_a_huge_buffer_are_filled(record):
    size = 1 << 28
    trial = record(lambda: [torch.empty(size), np.empty(size, np.uint8)], memory=memory())
    for buffer in trial.result:
        assert [buffer[0], buffer[size // 2], buffer[-1]] == [1, 0, 1]


def test_a_call_is_not_filled_if_only_the_loading_is_to_be(record):
    made = []

    def make(_=None):
        # The system gives so large a buffer new pages, which hold zeros.
        made.append(np.empty(1 << 26, np.uint8)[0])
        return torch.zeros(1, 3, 2, 2)

    def load_and_call():
        make()
        make_calls(Session.current(), make)

    record(load_and_call, seeds=[1], memory=memory(only_while_loading=True))
    assert made == [1, 0]


def test_a_function_that_is_imported_by_name_is_reported_as_untested(record):
    def render():
        from numpy import empty

        return empty(1)

    assert "`empty`" in record(render, memory=memory()).one("untested")["message"]


def test_what_has_values_or_no_memory_is_left_alone(record):
    def render():
        torch.empty(3, device="meta"), torch.empty(0), torch.empty((2, 2), layout=torch.sparse_coo)
        np.empty_like(np.ma.zeros(3)), np.ones(3), np.stack([np.zeros(2)]), np.empty(2, "U3")
        with mock.patch("torch.empty", torch.zeros):
            replaced = torch.empty(1)
        kept = torch.empty(1, out=torch.full([1], 5.0))
        return replaced.item(), kept.item(), torch.Tensor([7]).item(), np.empty(1, object)[0]

    trial = record(render, memory=memory())
    assert (trial.result, lines(trial)) == ((0, 5, 7, None), [])
    assert type(torch) is type(np) is ModuleType
    assert "new_empty" not in vars(torch.Tensor)


@pytest.mark.parametrize("python", [sys.executable, OLDEST_PYTHON], ids=["newest", "oldest"])
def test_compilers_modes_and_pickle_see_the_real_functions(new_trial, python):
    if not Path(python).exists():
        pytest.skip("`make test` installs the oldest Python")

    def run(*memories):
        plans = [new_trial(memory=it).plan for it in memories]
        command = [python, "-B", Path(__file__).with_name("programs_with_empty.py"), *plans]
        variables = os.environ | {"PYTHONPATH": str(AGENT)}
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    plain = run(None, None, None)
    assert plain[0]["meta"] == [True, True]
    assert run(memory(1), None, memory(0)) == plain
