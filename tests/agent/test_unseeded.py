"""The wildcard for unseeded draws, a library's draws at its import, and rare values."""

import copy
import json
import os
import random
import tempfile
import tracemalloc

import numpy as np
import pytest
import torch

import seedprobe_agent
from seedprobe_agent.picks import Redraw


def values(percentile=None, basis="key", salt=1, kind="each_value"):
    pick = "any" if percentile is None else {kind: percentile}
    return {"from": basis, "salt": salt, "pick": pick, "skip": 0}


def wildcard(*arguments, only_while_loading=False, **options):
    return {"values": values(*arguments, **options), "only_while_loading": only_while_loading}


def shuffled():
    items = np.arange(20)
    np.random.shuffle(items)
    return items.tolist()


UNSEEDED = {
    "random": lambda: random.random(),
    "urandom": lambda: os.urandom(32),
    "numpy number": lambda: np.random.default_rng().random(),
    "numpy RandomState": lambda: np.random.RandomState().rand(),
    "numpy bits": lambda: np.random.Generator(np.random.Philox()).random(),
    "numpy sequence": lambda: np.random.default_rng(np.random.SeedSequence().spawn(1)[0]).random(),
    "numpy shuffle": shuffled,
    "numpy large": lambda: np.random.rand(40, 40).tolist(),
    "torch": lambda: torch.rand(3).tolist(),
    "torch large": lambda: torch.randn(40, 40).tolist(),
    "torch in place": lambda: torch.rrelu_(-torch.ones(300), training=True).tolist(),
}


@pytest.mark.parametrize("percentile", [None, 0, 100])
@pytest.mark.parametrize("name", UNSEEDED)
def test_the_wildcard_gives_what_an_intervention_would(record, name, percentile):
    def render():
        return [UNSEEDED[name]() for _ in range(2)]

    plain = record(render)
    named = [it | {"values": values(percentile)} for it in plain.interventions()]
    covered = record(render, unseeded=wildcard(percentile))
    assert all(it["altered"] for it in covered.draws())
    assert covered.result == record(render, interventions=named).result != plain.result


def test_the_wildcard_leaves_seeded_draws_weights_and_names(record):
    def render():
        torch.nn.Linear(2, 2)
        tempfile.TemporaryDirectory().cleanup()
        return random.Random(1).random(), np.random.default_rng(1).random()

    trial = record(render, unseeded=wildcard(0))
    assert trial.draws("weights") and trial.draws("setup") and trial.result == render()
    assert not any(it["altered"] for it in trial.events("draw"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.RandomState(1),
        lambda: copy.deepcopy(np.random.RandomState(1)),
        lambda: copy.deepcopy(np.random.default_rng(1)),
        lambda: np.random.Generator(np.random.MT19937(1).jumped()),
        lambda: np.random.default_rng(np.random.PCG64(1).jumped()),
        lambda: np.random.Generator(np.random.Philox(key=1)),
    ],
)
def test_entropy_that_numpy_takes_and_discards_seeds_nothing(record, make):
    assert record(lambda: make().random(), unseeded=wildcard(0)).result == make().random()


def test_seeded_draws_keep_their_short_way_under_the_wildcard(record, monkeypatch):
    long_ways = []
    monkeypatch.setattr(
        seedprobe_agent.recorder.Recorder, "before_draw", lambda *_: long_ways.append(1)
    )
    monkeypatch.setattr(
        seedprobe_agent.replacements.Replacements, "redraw", lambda *_: long_ways.append(1)
    )

    def render():
        generator = np.random.default_rng(1)
        return [generator.random() for _ in range(100)]

    assert len(record(render, unseeded=wildcard(0)).draws()) == 100
    assert len(long_ways) == 1


def test_a_chains_entry_wins_over_a_streams_and_that_over_the_wildcard(record):
    def render():
        return random.random(), random.random(), np.random.rand()

    [of_chain, *_] = record(render).interventions({"each_value": 50})
    of_stream = of_chain | {"chain": None, "values": values(100)}
    trial = record(render, interventions=[of_chain, of_stream], unseeded=wildcard(0))
    assert trial.result == pytest.approx((0.5, 1, 0), abs=0.06)


def test_a_restored_state_is_as_unseeded_as_it_was(record):
    def render():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(1)
            torch.rand(1)
        torch.rand(1)

    assert [it["altered"] for it in record(render, unseeded=wildcard()).draws()] == [False, True]


def test_a_forked_child_goes_on_from_an_unseeded_state(new_trial):
    program = "import os, numpy.random\nos.wait() if os.fork() else print(numpy.random.rand())"
    assert float(new_trial(unseeded=wildcard(100)).run("-c", program).stdout) > 0.98


LOADS_AND_RENDERS = """
import array, random, subprocess, sys
CHILD = [sys.executable, "-c", "import random; random.uniform(0, 1)"]
random.random()
subprocess.run(CHILD, check=True)
def render(seed):
    random.random()
    import installed
    subprocess.run(CHILD, check=True)
    return array.array("B", [0])
"""


def test_after_the_loading_its_wildcard_covers_only_imports(new_trial, write):
    write("renderer.py", LOADS_AND_RENDERS)
    write("site-packages/installed.py", "import random\nrandom.gauss(0, 1)")
    unseeded = wildcard(0, only_while_loading=True)
    trial = new_trial(entry={"call": "renderer.py:render"}, seeds=[1], unseeded=unseeded)
    trial.run("-m", "seedprobe_agent.render", path=["site-packages"], SEEDPROBE_ARGS="{}")
    assert [(it["op"], it["altered"]) for it in trial.events("draw")[1:]] == [
        ("random", True),
        ("uniform", True),
        ("random", False),
        ("gauss", True),
        ("uniform", False),
    ]


LIBRARY = """
import random, tempfile
STYLE = random.choice(["low", "middle", "high"])
random.shuffle([1, 2, 3])
random.randrange(10**6) == 5
tempfile.TemporaryDirectory().cleanup()
def draw():
    return random.random()
NUMBERS = [draw(), draw(), draw(), draw(), draw(), draw(), draw(), draw()]
"""


@pytest.fixture
def imported(new_trial, write):
    def imported(**plan):
        write("site-packages/installed.py", LIBRARY)
        program = "import installed, json; print(json.dumps([installed.STYLE, installed.NUMBERS]))"
        trial = new_trial(**plan).run("-c", program, path=["site-packages"])
        trial.style, trial.numbers = json.loads(trial.stdout)
        return trial

    return imported


def test_a_librarys_import_is_covered_but_for_its_names(imported):
    trial = imported(unseeded=wildcard(100))
    draws = {(it["op"], "at_import" in it["chain"], it["altered"]) for it in trial.draws("setup")}
    assert {it for it in draws if it[1] or it[2]} == {
        (op, True, True) for op in ("choice", "shuffle", "randrange", "random")
    }
    assert ("choices", False, False) in draws and trial.style == "high"


def test_only_a_choice_at_an_import_reports_a_middle(imported):
    trial = imported(unseeded=wildcard(0))
    [choice] = [it for it in trial.events("choice") if it.get("points") or it.get("banded")]
    assert trial.find("chain", choice["chain"])["api"] == "choice"
    assert imported(unseeded=wildcard(*choice["points"])).style == "middle"


def test_a_line_of_an_import_is_picked_a_few_times_whichever_chains_are_replaced(imported):
    trial = imported(unseeded=wildcard(100))
    assert min(trial.numbers[:4]) > 0.98 > min(trial.numbers[4:])
    last = trial.events("draw")[-1]
    alone = {"stream": last["stream"], "chain": last["chain"], "values": values(100)}
    assert imported(interventions=[alone]).numbers[-1] == trial.numbers[-1]


@pytest.mark.parametrize("percentile", [0, 100])
def test_the_import_of_sympy_asks_for_no_further_render(new_trial, percentile):
    trial = new_trial(unseeded=wildcard(percentile)).run("-c", "import sympy")
    assert any(it["altered"] for it in trial.events("draw"))
    assert not any(it.get("points") or it.get("banded") for it in trial.events("choice"))


@pytest.mark.parametrize("kind", ["each_value", "whole_draw"])
@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(32, 32),
        lambda: np.random.default_rng().random(out=np.empty((32, 32))),
        lambda: torch.rand(32, 32),
    ],
)
def test_a_large_draw_is_an_ordinary_one_with_a_rare_value(record, draw, kind):
    low, high = (record(draw, unseeded=wildcard(it, kind=kind)).result for it in (0, 100))
    assert low.min() < 2e-5 and high.max() > 1 - 2e-5
    assert 0.45 < low.mean() < 0.55 and 0.45 < high.mean() < 0.55


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.binomial(1, 0.001, 1000),
        lambda: np.random.choice(2, 1000, p=[0.999, 0.001]),
        lambda: torch.bernoulli(torch.full((1000,), 0.001)),
    ],
)
def test_of_discrete_redraws_the_one_with_the_furthest_sum_is_taken(record, draw):
    assert record(draw, unseeded=wildcard(0)).result.sum() == 0
    assert record(draw, unseeded=wildcard(100)).result.sum() >= 4


@pytest.mark.parametrize(
    ("draw", "basis", "percentile"),
    [
        (lambda: np.random.default_rng(1).random(1000), "state", 0),
        (lambda: np.random.rand(1000), "key", 50),
        (lambda: np.random.permutation(1000), "key", 0),
        (lambda: np.random.choice(10**5, 300, replace=False), "key", 0),
        (lambda: torch.randperm(1000), "key", 100),
    ],
)
def test_other_large_draws_get_one_ordinary_redraw(record, draw, basis, percentile):
    plain = record(draw)
    picks = ({"each_value": percentile}, "any")
    picked, ordinary = (record(draw, interventions=plain.interventions(it, basis)) for it in picks)
    assert picked.result.tolist() == ordinary.result.tolist()


def many_lines(count):
    """A renderer with a large draw at each of many lines, which it goes through again and again."""
    code = compile("frames.append(np.random.rand(4096))\n" * count, "<lines>", "exec")

    def render():
        frames = []
        for _ in range(20):
            exec(code, {"np": np, "frames": frames})
        return [it.min() for it in frames]

    return render


def test_the_searches_of_a_trial_are_bounded(record, monkeypatch):
    searched = []

    def rarest(redraw, draw, _):
        searched.append(redraw.search.redraws * 4096)
        return draw(redraw.seed)

    monkeypatch.setattr(Redraw, "rarest", rarest)
    record(many_lines(60), unseeded=wildcard(0))
    assert searched[0] == 2**22 and sum(searched) <= 16 * 2**22


def test_a_large_draw_gets_the_same_values_whichever_others_are_replaced(record):
    render = many_lines(6)
    covered = record(render, unseeded=wildcard(0))
    alone = record(render, interventions=covered.interventions({"each_value": 0})[5:6])
    assert alone.result[5::6] == covered.result[5::6]


def test_a_search_holds_few_redraws_at_once(record):
    def render():
        tracemalloc.start()
        try:
            return np.random.rand(2**17).nbytes, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    size, peak = record(render, unseeded=wildcard(0)).result
    assert peak < 6 * size
