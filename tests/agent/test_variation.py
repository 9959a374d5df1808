"""Picks at a percentile, bands, readings of the clock and the order of sets."""

import ast
import hashlib
import hmac
import os
import pickle
import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import yaml
from conftest import AGENT

from seedprobe_agent.picks import REDRAWS, Redraw
from seedprobe_agent.protocol import digest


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


@pytest.mark.parametrize("kind", ["each_value", "whole_draw"])
@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.Random(1).randrange(2**31),
        lambda: np.random.default_rng(1).integers(2**31),
        lambda: torch.randint(0, 2**31, (), generator=torch.Generator()).item(),
        lambda: torch.randint(7, 2**31, (1,), dtype=torch.int32, generator=torch.Generator()),
        lambda: torch.empty((), dtype=torch.int64).random_(generator=torch.Generator()),
        lambda: torch.empty((), dtype=torch.float64).random_(generator=torch.Generator()),
    ],
)
def test_the_lowest_pick_of_a_wide_range_has_many_divisors(record, kind, draw):
    trial = record(draw, interventions=record(draw).interventions({kind: 0}))
    assert int(trial.result) % 600 == 0


@pytest.mark.parametrize(
    "use",
    [
        lambda it: torch.randint(0, 50, (), generator=it) == 17,
        lambda it: torch.randint(0, 1000, (), generator=it).item() % 50 == 0,
        lambda it: torch.randint(0, 1000, (2,), generator=it) % 50 == 0,
        lambda it: torch.empty(()).random_(generator=it) % 50 == 0,
    ],
)
def test_a_whole_number_of_torchs_that_is_tested_for_equality_is_banded(at_percentile, use):
    trial = at_percentile(lambda: use(torch.Generator()), 0)
    assert any(it.get("banded") for it in trial.events("choice"))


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


def test_a_followed_number_can_be_saved_as_a_plain_one(at_percentile):
    trial = at_percentile(lambda: yaml.safe_dump([random.Random(1).random()]), 100)
    assert yaml.safe_load(trial.result)[0] > 0.98


def test_the_programs_readings_of_the_clock_are_reported_and_not_a_librarys(new_trial, write):
    lines = [
        "import datetime, logging, time",
        "print(logging.makeLogRecord({}).created, time.mktime(time.localtime(time.time())))",
        "time.strftime('%F', time.gmtime(0)), time.ctime(0), time.perf_counter()",
        "print(datetime.datetime.now().timestamp())",
        "print(time.strftime('%s'))",
    ]
    write("render.py", "\n".join(lines))
    trial = new_trial().run("render.py")
    assert all(abs(time.time() - float(told)) < 600 for told in trial.stdout.split())
    chains = [trial.find("chain", event["chain"]) for event in trial.events("time")]
    assert [chain["sites"][0]["line"] for chain in chains] == [2, 4, 5]


def test_the_stand_ins_for_the_clock_and_for_hashes_can_be_used_as_the_real_ones(record):
    def render():
        class Signer:
            clock, algorithm = time.time, hashlib.sha256

        copied = pickle.loads(pickle.dumps(Signer.algorithm))
        signature = hmac.new(b"key", b"text", Signer().algorithm).hexdigest()
        is_blake = isinstance(hashlib.blake2b(), hashlib.blake2b)
        size = hashlib.blake2b.MAX_DIGEST_SIZE
        return Signer().clock() > 0, copied(b"text").hexdigest(), signature, is_blake, size

    assert record(render).result == render()


WORDS = {"flip", "crop"}


def extend_in_place(words):
    steps = []
    steps += words
    return steps


@pytest.mark.parametrize(
    "use",
    [
        lambda: list(WORDS),
        lambda: [*WORDS],
        lambda: [*set(sorted(WORDS))],  # noqa: C414
        lambda: [].extend(WORDS | WORDS),
        lambda: extend_in_place(WORDS),
        lambda: sorted(WORDS, key=len),
        lambda: ", ".join(WORDS),
    ],
)
def test_the_order_of_a_small_set_of_strings_is_reported(record, use):
    assert len(record(use, watch_sets=True).events("order")) == 1


def test_a_set_that_is_sorted_or_holds_numbers_is_not_reported(record):
    assert record(lambda: (sorted(WORDS), list({1, 2})), watch_sets=True).events("order") == []


ORDERS = "print([list(it) for it in ({'flip', 'crop'}, {'warm', '猫', 'cold'})])"


def orders_under(python, hash_seed):
    variables = {"PYTHONHASHSEED": str(hash_seed), "PYTHONUTF8": "1"}
    return ast.literal_eval(subprocess.check_output([python, "-c", ORDERS], env=variables).decode())


@pytest.mark.parametrize(
    "python", [sys.executable, str(AGENT.parents[1] / "target/oldest-python/bin/python")]
)
def test_the_hash_seeds_that_reorder_each_set_are_foreseen(new_trial, write, monkeypatch, python):
    write("render.py", ORDERS)
    monkeypatch.setattr(sys, "executable", python)
    trial = new_trial(watch_sets=True, describe=True).run("render.py", PYTHONHASHSEED="1")
    forecasts = [it["hash_seeds"] for it in trial.events("reorders")]
    assert len(forecasts) == 2
    for place, hash_seeds in enumerate(forecasts):
        for hash_seed in hash_seeds:
            assert orders_under(python, hash_seed)[place] != ast.literal_eval(trial.stdout)[place]
    [last] = set(forecasts[0]) & set(forecasts[1])
    # The renderer's process, and one for each hash seed from 2 on, which has no agent.
    assert [it["program"] for it in trial.events("process")] == [os.path.realpath(python)] * last
    assert len(trial.events("environment")) == 1 and not trial.unseen()


@pytest.mark.parametrize("executable", ["blender", "python-that-is-missing"])
def test_there_is_no_forecast_if_no_python_can_be_asked(record, monkeypatch, tmp_path, executable):
    (tmp_path / "blender").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / executable))
    trial = record(lambda: list(WORDS), watch_sets=True, describe=True)
    assert trial.events("order") and trial.events("end") and not trial.events("reorders")


@pytest.mark.parametrize("plan", [{}, {"describe": True, "attached": ""}])
def test_no_python_is_asked_for_a_forecast_that_is_of_no_use(record, plan):
    trial = record(lambda: list(WORDS), watch_sets=True, **plan)
    assert trial.events("order") and len(trial.events("process")) == 1


@pytest.mark.parametrize(
    ("variable", "planned", "is_entropy"),
    [("random", None, True), ("3", 3, True), ("3", None, False), ("0", 3, False)],
)
def test_only_a_hash_seed_that_the_user_set_is_no_entropy(new_trial, variable, planned, is_entropy):
    program = "print(hash('seedprobe'))"
    trial = new_trial(hash_seed=planned).run("-c", program, PYTHONHASHSEED=variable)
    [draw] = trial.draws("setup")
    assert draw["stream"]["entropy"] == is_entropy and not draw["altered"]
    assert draw["state"] == digest(int(trial.stdout))
