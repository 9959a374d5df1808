"""Which line gets the credit when torch applies its queue of CUDA seedings."""

from seedprobe_agent.recorder import Seeding
from seedprobe_agent.taps.deferred_seedings import DeferredSeedings


def lines(queue, applied, is_current=True):
    """Each entry of `queue` is a line, a seed, and whether it is for all GPUs."""
    deferred = DeferredSeedings()
    for line, seed, is_for_all in queue:
        deferred.add(Seeding("renderer", seed, line), is_for_all)
    return [[it.chain for it in deferred.due("gpu", seed, is_current)] for seed in applied]


def test_each_of_the_two_kinds_keeps_its_own_line():
    assert lines([("a", 1234, True), ("b", 42, False)], [1234, 42]) == [["a"], ["b"]]
    assert lines([("a", 42, False), ("b", 1234, True)], [42, 1234]) == [["a"], ["b"]]


def test_a_seeding_that_torch_dropped_comes_before_the_one_that_replaced_it():
    assert lines([("a", 1234, True), ("b", 42, True)], [42]) == [["a", "b"]]


def test_one_seed_in_both_kinds_is_recorded_once_for_each():
    assert lines([("a", 7, True), ("b", 7, False)], [7, 7]) == [["a", "b"], []]


def test_another_gpu_gets_only_the_seedings_of_all():
    assert lines([("a", 42, False), ("b", 1234, True)], [1234], is_current=False) == [["b"]]


def test_a_seed_that_was_never_queued_is_not_due():
    assert DeferredSeedings().due("gpu", 1, True) is None
