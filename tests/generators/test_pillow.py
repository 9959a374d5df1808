"""Pillow's noise effects are draws from the C library's generator."""

import ctypes

import pytest
from PIL import Image

LIBRARY = ctypes.CDLL(None)
SEED, NEXT = LIBRARY.srand, LIBRARY.rand
EFFECTS = {
    "effect_noise": lambda: Image.effect_noise((20, 20), 40),
    "effect_spread": lambda: Image.linear_gradient("L").effect_spread(9),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect_is_reported_unchanged_and_its_replacement_leaves_the_generator(record, name):
    def render():
        SEED(7)
        return EFFECTS[name]().tobytes(), NEXT()

    plain = record(render)
    [draw] = plain.draws()
    assert (draw["op"], draw["stream"]["seed"], plain.result) == (name, 7, render())
    one, again, other = (
        record(render, interventions=plain.interventions(salt=salt)).result for salt in (1, 1, 2)
    )
    assert plain.result != one == again != other
    assert one[1] == plain.result[1]


def test_each_seeding_begins_a_stream_and_any_other_draw_is_a_gap(record):
    def render(between):
        SEED(4_000_000_000)
        EFFECTS["effect_noise"]()
        between()
        EFFECTS["effect_noise"]()

    seeded = record(lambda: render(lambda: SEED(9)))
    assert [draw["stream"]["seed"] for draw in seeded.draws()] == [4_000_000_000, 9]
    assert not seeded.events("gap") and record(lambda: render(NEXT)).events("gap")


def test_a_few_pixels_can_be_sent_to_either_end(record):
    def render():
        SEED(7)
        return Image.effect_noise((2, 2), 20).getextrema()

    plain = record(render)
    low, high = (
        record(render, interventions=plain.interventions({"each_value": end})) for end in (0, 100)
    )
    assert low.result[1] < 128 - 40 and high.result[0] > 128 + 40


def test_pillow_leaves_no_record_where_it_draws_nothing(record):
    trial = record(lambda: Image.new("L", (2, 2)).rotate(9))
    assert not [event for event in trial.events("stream", "unseen") if "C library" in str(event)]
    assert record(lambda: Image.new("L", (2, 2)).effect_spread(0)).draws() == []


def test_noise_that_pythons_seed_does_not_reach_is_found_whatever_is_trusted(check):
    checked = check("with_pillow.py", "seeds_python", "--trust=PIL")
    assert (checked["verdict"], checked.code) == ("seed-ignored", 1)
    assert "effect_noise" in checked.lines("wrong-generator")[0]


def test_a_later_call_starts_from_the_same_state(check):
    checked = check("with_pillow.py", "seeds_python", call=True)
    assert [finding["code"] for finding in checked["findings"]] == ["wrong-generator"]
    assert checked["loads"] == 2
