"""OpenCV's generator is watched in each thread, and whatever else moves it is noticed."""

import os
import runpy
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

import seedprobe

programs = runpy.run_path(str(Path(__file__).parent / "programs/with_opencv.py"))
noise, builds_an_index = programs["noise"], programs["builds_an_index"]
POINTS = np.random.default_rng(0).random((200, 2), "float32")


def centres():
    return cv2.kmeans(POINTS, 9, None, (cv2.TERM_CRITERIA_MAX_ITER, 2, 0), 1, 0)[2]


def in_place(draw, *arguments):
    values = np.arange(300, dtype="float32")
    draw(values, *arguments)
    return values


def in_a_thread(action):
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


DRAWS = {
    "randn": lambda: in_place(cv2.randn, 0, 1),
    "randu": lambda: in_place(cv2.randu, 0, 1),
    "randShuffle": lambda: in_place(cv2.randShuffle),
    "kmeans": centres,
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_is_reported_unchanged_and_its_replacement_leaves_the_next(record, name):
    def render():
        cv2.setRNGSeed(7)
        return DRAWS[name]().tolist(), noise().tolist()

    plain = record(render)
    draw = plain.draws()[0]
    assert (draw["op"], draw["stream"]["seed"], plain.result) == (name, 7, render())
    assert not plain.events("gap", "unseen")
    one, again, other = (
        record(render, interventions=plain.interventions(salt=salt)[:1]).result
        for salt in (1, 1, 2)
    )
    assert plain.result != one == again != other
    assert one[1] == plain.result[1]


def test_a_small_draw_can_be_sent_to_either_end(record):
    def render():
        cv2.setRNGSeed(7)
        return cv2.randu(np.zeros(3), 0, 1)

    plain = record(render)
    low, high = (
        record(render, interventions=plain.interventions({"each_value": end})) for end in (0, 100)
    )
    assert low.result.max() < 0.02 and high.result.min() > 0.98


def test_a_generator_that_drew_before_the_session_goes_on_unchanged(new_trial):
    code = """
import sys, cv2, numpy, seedprobe_agent as agent
draw = lambda: cv2.randu(numpy.zeros(3), 0, 1).tolist()
draw()
agent.begin(agent.Plan.read(sys.argv[1]))
watched = draw()
agent.end()
cv2.setRNGSeed(0)
assert [draw(), draw()][1] == watched
"""
    second = new_trial()
    first_ends = "import seedprobe_agent\nseedprobe_agent.end()"
    new_trial().run("-c", first_ends + code, str(second.plan))
    assert [draw["op"] for draw in second.draws()] == ["randu"]


def test_a_seeding_does_not_reach_another_thread(record):
    def render(seed):
        cv2.setRNGSeed(seed)
        in_a_thread(noise)

    [one], [other] = (record(lambda seed=seed: render(seed)).draws() for seed in (1, 2))
    assert one["stream"]["by"] is None and one["state"] == other["state"]


def test_an_unwatched_function_is_noticed_even_before_a_seeding_or_in_a_thread(record):
    assert not record(lambda: cv2.blur(POINTS, (3, 3))).events("gap", "unseen")
    assert record(lambda: (builds_an_index(0), cv2.setRNGSeed(0))).events("gap")
    assert record(lambda: in_a_thread(lambda: builds_an_index(0))).one("unseen")["name"] is None


def test_a_seeded_renderer_passes_in_three_renders(check):
    checked = check("with_opencv.py", "sound")
    assert (checked["verdict"], checked.code, len(checked["trials"])) == ("seed-sensitive", 0, 3)


def test_numpys_seed_does_not_reach_it_in_any_call(check):
    checked = check("with_opencv.py", "seeds_numpy", call=True)
    assert (checked["verdict"], checked["loads"]) == ("seed-ignored", 2)
    assert "cv2.randn" in checked.lines("wrong-generator")[0]


def test_a_use_that_cannot_be_varied_is_not_cleared_by_trust(check):
    assert check("with_opencv.py", "builds_an_index", "--trust=cv2")["verdict"] == "inconclusive"


def test_a_check_in_this_process_leaves_its_generator_as_it_was(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    program = Path(__file__).parents[2] / "target/debug/seedprobe"
    monkeypatch.setenv("SEEDPROBE_PROGRAM", os.environ.get("SEEDPROBE_PROGRAM", str(program)))
    cv2.setRNGSeed(99)
    expected = [noise(), noise()][1]
    cv2.setRNGSeed(99)
    noise()
    assert seedprobe.check(programs["sound"]).verdict == "seed-sensitive"
    assert (noise() == expected).all()
