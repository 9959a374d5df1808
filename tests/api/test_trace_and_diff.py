"""`seedprobe.trace` and `seedprobe.diff`."""

import numpy as np
import pytest
import torch
from PIL import Image

import seedprobe


def draw():
    own = torch.Generator().manual_seed(7)
    noise = [torch.randn(4, generator=own) for _ in range(3)]
    return [*noise, torch.rand(5), torch.tensor(np.random.rand(2))]


def test_a_trace_lists_draws_by_generator_and_line_and_changes_none():
    def seeded_draws():
        torch.manual_seed(1)
        np.random.seed(1)

    seeded_draws()
    with seedprobe.trace() as trace:
        traced = draw()
    after = torch.rand(1)
    seeded_draws()
    assert all(map(torch.equal, [*traced, after], [*draw(), torch.rand(1)]))

    first = draw.__code__.co_firstlineno
    rows = {(it.generator, it.call, it.site.line - first, it.count, it.seed) for it in trace.draws}
    assert rows == {
        ("torch generator (cpu)", "randn", 2, 3, 7),
        ("torch default (cpu)", "rand", 3, 1, None),
        ("numpy global", "rand", 3, 1, None),
    }
    assert trace.complete and str(trace).startswith("5 draws from 3 streams\n")


def test_a_block_that_raises_still_has_its_trace():
    with pytest.raises(ZeroDivisionError), seedprobe.trace() as trace:
        torch.rand(3) + 1 / 0
    assert [it.values for it in trace.draws] == [3]


def test_a_trace_cannot_be_read_early_or_nested():
    with seedprobe.trace() as trace:
        with pytest.raises(seedprobe.Error, match="after its `with` block"):
            assert trace.draws
        with pytest.raises(seedprobe.Error, match="nested"), seedprobe.trace():
            pass


def test_a_diff_takes_tensors_arrays_pictures_and_files_alike():
    pixels = np.random.default_rng(0).integers(0, 200, (16, 16, 3), dtype="uint8")
    Image.fromarray(pixels).save("-frame.png")
    for other in (Image.fromarray(pixels), torch.tensor(pixels), [pixels], "-frame.png"):
        assert seedprobe.diff(pixels, other).same
    changed = seedprobe.diff([pixels, pixels], [pixels, pixels + 2])
    assert (changed.same, changed.json["first"]) == (False, 1)
    assert str(changed).startswith("FAIL different") and "/tmp" not in str(changed)
    assert seedprobe.diff(pixels, pixels + 2, tolerance=2).same


def test_a_diff_of_nothing_is_an_error_and_no_diff_is_true_or_false():
    with pytest.raises(seedprobe.Error, match="`b` is list, with no frames"):
        seedprobe.diff(torch.ones(2, 2), [])
    with pytest.raises(seedprobe.Error, match=r"missing\.png"):
        seedprobe.diff(torch.ones(2, 2), "missing.png")
    with pytest.raises(TypeError, match=r"\.same"):
        assert seedprobe.diff(torch.ones(2, 2), torch.zeros(2, 2))
