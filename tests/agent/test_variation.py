"""Picks at a percentile, bands, the shifted clock and the order of sets."""

import ast
import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from conftest import AGENT

from seedprobe_agent.picks import REDRAWS, Redraw


@pytest.fixture
def at_percentile(record):
    def at_percentile(render, percentile):
        pick = {"each_value": percentile}
        return record(render, interventions=record(render).interventions(pick))

    return at_percentile


def test_a_pick_takes_its_percentile_of_the_pool_and_orders_options_by_their_place():
    pool = list(reversed(range(REDRAWS)))
    assert [Redraw(0, it).whole(pool) for it in (0, 50, 100)] == [0, 511, REDRAWS - 1]
    assert Redraw(0).whole(pool) == pool[0]
    options = ["z", "a"]
    assert Redraw(0, 0).whole(options * (REDRAWS // 2), options) == "z"


@pytest.mark.parametrize(
    "draw",
    [
        lambda: [random.Random(1).random()],
        lambda: np.random.default_rng(1).random(3).tolist(),
        lambda: torch.rand(3, generator=torch.Generator().manual_seed(1)).tolist(),
    ],
)
def test_each_value_can_be_sent_to_either_end_of_its_range(at_percentile, draw):
    assert max(at_percentile(draw, 0).result) < 0.02
    assert min(at_percentile(draw, 100).result) > 0.98


def test_a_large_draw_is_no_choice(at_percentile):
    trial = at_percentile(lambda: np.random.default_rng(1).random(1000), 100)
    assert trial.draws()[0]["altered"] and 0.4 < trial.result.mean() < 0.6


def test_the_middle_outcome_of_a_choice_is_reported(at_percentile):
    def choose():
        return random.Random(1).choice(["low", "middle", "high"])

    [point] = at_percentile(choose, 0).one("choice")["points"]
    assert at_percentile(choose, point).result == "middle"


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.Random(1).random(),
        lambda: torch.rand(1, generator=torch.Generator().manual_seed(1)),
    ],
)
@pytest.mark.parametrize(
    ("use", "is_banded"),
    [
        (lambda it: it < 0.5, False),
        (lambda it: int(1000 * it), False),
        (lambda it: 1000 * it % 100, False),
        (lambda it: 0.5 < it < 0.6, True),
        (lambda it: int(4 * it), True),
        (lambda it: 1000 * it % 3, True),
        (lambda it: it == 0.5, True),
    ],
)
def test_only_a_range_that_is_cut_more_than_once_is_banded(at_percentile, draw, use, is_banded):
    trial = at_percentile(lambda: use(draw()), 100)
    assert any(it.get("banded") for it in trial.events("choice")) == is_banded


def test_the_clock_is_set_back_for_the_program_and_not_for_libraries(new_trial, write):
    code = (
        "import datetime, logging, time\n"
        "print(time.time(), datetime.datetime.now().timestamp(), time.strftime('%s'))\n"
        "print(logging.makeLogRecord({}).created)"
    )
    write("render.py", code)
    trial = new_trial(clock_shift=10**8).run("render.py")
    ages = [round((time.time() - float(it)) / 10**8) for it in trial.stdout.split()]
    assert ages == [1, 1, 1, 0] and trial.events("time")
    write("render.py", f"{code}\nimport os; os.path.getmtime('.')")
    trial = new_trial(clock_shift=10**8).run("render.py")
    assert time.time() - float(trial.stdout.split()[0]) < 10**7
    assert "another date" in trial.one("untested")["message"]


def test_the_order_of_a_small_set_of_strings_is_reported_unless_it_is_sorted(record):
    words = {"flip", "crop"}
    assert len(record(lambda: list(words), watch_sets=True).events("order")) == 1
    assert record(lambda: (sorted(words), list({1, 2})), watch_sets=True).events("order") == []


@pytest.mark.parametrize(
    "python", [sys.executable, AGENT.parents[1] / "target/oldest-python/bin/python"]
)
def test_the_hashes_under_another_hash_seed_are_foreseen(python):
    texts = ["", "warm", "eight ch", "a longer prompt, in é", "猫", "🙂"]
    code = "from seedprobe_agent.string_hashes import hash_under\n"
    code += f"print([(hash(it), hash_under(6, it)) for it in {texts!a}])"
    variables = {"PYTHONHASHSEED": "6", "PYTHONPATH": str(AGENT)}
    pairs = ast.literal_eval(
        subprocess.check_output([python, "-Bc", code], env=variables, text=True)
    )
    assert [real for real, _ in pairs] == [foreseen for _, foreseen in pairs]
