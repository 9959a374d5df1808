"""`seedprobe.compare`."""

import functools

import numpy
import pytest
import torch

import seedprobe


def whole(seed):
    return torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(seed))


def by_item(seed):
    generators = [torch.Generator().manual_seed(seed + item) for item in range(2)]
    return torch.stack([torch.randn(3, 16, 16, generator=it) for it in generators])


def test_equal_renderers_are_the_same_in_four_renders():
    result = seedprobe.compare(
        whole, lambda generator: torch.randn(2, 3, 16, 16, generator=generator), device="cpu"
    )
    assert result and (result.outcome, result.drift) == ("same", None)
    assert len(result.json["trials"]) == 4


def test_other_noise_has_its_line_and_the_process_is_left_as_it_was():
    before = torch.get_rng_state()
    result = seedprobe.compare(whole, by_item, seed=5)
    assert not result and result.drift == "noise" and result.json["seed"] == 5
    assert "torch.stack" in result.findings[0].site.text
    assert "the noise is all of it" in repr(result) and "<img" in result._repr_html_()
    assert torch.equal(before, torch.get_rng_state())


def test_a_tolerance_accepts_rounding():
    def in_half(seed):
        return whole(seed).half().float()

    assert seedprobe.compare(whole, in_half).drift == "arithmetic"
    assert seedprobe.compare(whole, in_half, tolerance=0.01).outcome == "tolerated"


def test_sides_that_share_a_cache_never_pass():
    cached = functools.cache(lambda seed: numpy.random.default_rng(seed).random((20, 20)))
    result = seedprobe.compare(lambda seed: cached(seed), lambda seed: cached(seed))
    assert result.outcome == "inconclusive" and not result


def test_bad_input_raises():
    with pytest.raises(seedprobe.Error, match="one renderer"):
        seedprobe.compare(whole, whole)
    with pytest.raises(seedprobe.Error, match="different numbers of frames"):
        seedprobe.compare(whole, lambda seed: whole(seed)[0])
