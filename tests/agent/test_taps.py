"""Each tap reports its library's seedings and draws, and can give a draw other values."""

import os
import random
import secrets
import tempfile
import threading
import uuid

import numpy as np
import pytest
import torch

import seedprobe_agent


def shuffled(shuffle, items):
    shuffle(items)
    return list(items)


def on_global(seed, draw):
    return lambda: (seed(7), draw())[1]


SEEDED = {
    "python random": on_global(lambda it: random.seed(it), lambda: random.gauss(0, 1)),
    "python Random": lambda: shuffled(random.Random(7).shuffle, list(range(20))),
    "numpy global": on_global(lambda it: np.random.seed(it), lambda: np.random.rand(3).tolist()),
    "numpy RandomState": lambda: shuffled(np.random.RandomState(7).shuffle, np.arange(20)),
    "numpy Generator": lambda: np.random.Generator(np.random.SFC64(7)).normal(size=3).tolist(),
    "numpy SeedSequence": lambda: np.random.SeedSequence(7).generate_state(2).tolist(),
    "torch default (cpu)": on_global(torch.manual_seed, lambda: torch.randn(3).tolist()),
    "torch generator (cpu)": lambda: torch.randperm(
        20, generator=torch.Generator().manual_seed(7)
    ).tolist(),
}


@pytest.mark.parametrize("name", SEEDED)
def test_a_seeded_draw_is_reported_unchanged_and_can_be_replaced(record, name):
    plain = record(SEEDED[name])
    [draw] = plain.draws()
    assert [draw["stream"][it] for it in ("name", "seed", "by")] == [name, 7, "renderer"]
    assert plain.result == SEEDED[name]() and not draw["altered"] and not plain.events("gap")
    one, again, other = (
        record(SEEDED[name], interventions=plain.interventions(salt=it)) for it in (1, 1, 2)
    )
    assert one.draws()[0]["altered"]
    assert plain.result != one.result == again.result != other.result


@pytest.mark.parametrize(
    "draw",
    [
        lambda: os.urandom(8),
        lambda: secrets.token_hex(8),
        lambda: secrets.randbits(64),
        lambda: uuid.uuid4(),
        lambda: random.SystemRandom().random(),
        lambda: random.Random().random(),
        lambda: np.random.default_rng().random(),
        lambda: np.random.SeedSequence().entropy,
    ],
)
def test_entropy_is_reported_as_such_and_can_be_pinned(record, draw):
    plain = record(draw)
    assert [it["stream"]["entropy"] for it in plain.draws()] == [True]
    first, second = (record(draw, interventions=plain.interventions()) for _ in range(2))
    assert first.result == second.result != plain.result


@pytest.mark.parametrize("library", [random, np.random, torch])
def test_a_replaced_draw_leaves_the_next_as_it_was(record, library):
    def render():
        getattr(library, "manual_seed", library.seed)(7)
        draw = random.random if library is random else lambda: library.rand(1).item()
        first = draw()
        return first, draw()

    plain = record(render)
    altered = record(render, interventions=plain.interventions()[:1])
    assert altered.result[0] != plain.result[0] and altered.result[1] == plain.result[1]


def test_raw_bits_are_a_draw_and_can_be_replaced(record):
    def render():
        return np.random.Philox(7).random_raw(2).tolist()

    plain = record(render)
    assert [(it["op"], it["values"]) for it in plain.draws()] == [("random_raw", 2)]
    assert render() == plain.result != record(render, interventions=plain.interventions()).result


def test_a_saved_state_resumes_its_stream(record):
    def render():
        torch.manual_seed(1)
        state = torch.get_rng_state()
        torch.manual_seed(2)
        torch.set_rng_state(state)
        torch.rand(1)

    assert [it["stream"]["seed"] for it in record(render).draws()] == [1]


def test_a_generator_that_moves_unobserved_leaves_a_gap(record):
    def render():
        bits = np.random.default_rng(1).bit_generator
        bits.ctypes.next_double(bits.ctypes.state)

    trial = record(render)
    assert trial.find("stream", trial.one("gap")["stream"])["seed"] == 1


def test_a_subclass_with_its_own_algorithm_is_unseen_and_cannot_be_trusted(record):
    class Loaded(random.Random):
        def random(self):
            return 0.5

    unseen = record(lambda: Loaded(1).uniform(0, 1)).one("unseen")
    assert "Loaded" in unseen["what"] and unseen["name"] is None


def test_the_standard_librarys_names_are_no_noise(record):
    trial = record(lambda: next(tempfile._RandomNameSequence()))
    assert trial.draws() == [] and "choices" in [it["op"] for it in trial.draws("setup")]


def test_a_second_thread_at_a_generator_is_reported(record):
    def render():
        generator = random.Random(1)
        generator.random()
        thread = threading.Thread(target=lambda: generator.random())
        thread.start()
        thread.join()

    trial = record(render, describe=True)
    assert trial.one("shared")["chain"] == trial.draws()[1]["chain"]["id"]
    assert [it["aside"] for it in trial.draws()] == [False, True]


def test_an_op_that_could_draw_and_does_not_is_no_draw(record):
    values = torch.ones(1, 2, 4)
    attend = torch.nn.functional.scaled_dot_product_attention
    assert record(lambda: attend(values, values, values)).draws() == []
    assert len(record(lambda: attend(values, values, values, dropout_p=0.5)).draws()) == 1


def fates(trial):
    return {it["fate"] for it in trial.events("parameter")}


def test_a_draw_is_a_weight_only_if_it_ends_in_a_parameter(record):
    def with_attribute(wrap):
        torch.nn.Module().noise = wrap(0.5 * torch.randn(8) + 1)

    layer = record(lambda: torch.nn.Linear(2, 2))
    assert (len(layer.draws("weights")), layer.draws()) == (2, [])
    assert fates(record(lambda: with_attribute(torch.nn.Parameter))) == {"adopted", "bare"}
    attribute = record(lambda: with_attribute(torch.clone))
    assert (len(attribute.draws()), fates(attribute)) == (1, set())


def test_an_array_of_numpys_can_become_a_weight(record):
    def render():
        torch.nn.Module().weight = torch.nn.Parameter(torch.tensor(np.random.randn(8)))

    assert "adopted" in fates(record(render))


def test_a_bare_parameter_is_reported_once_it_is_applied_to_data(record):
    def render(use):
        module = torch.nn.Module()
        module.own = torch.nn.Parameter(torch.randn(4, 4))
        use(module.own)

    assert "applied" in fates(record(lambda: render(torch.ones(4).matmul), watch_parameters=True))
    assert "applied" not in fates(record(lambda: render(torch.tanh), watch_parameters=True))


def test_weights_that_a_checkpoint_replaces_are_reported(record):
    state = {"weight": torch.ones(2, 2)}
    trial = record(lambda: torch.nn.Linear(2, 2).load_state_dict(state, strict=False))
    assert fates(trial) == {"replaced"}
    assert trial.one("parameter")["chain"] == trial.draws("weights")[0]["chain"]["id"]


def test_the_ops_of_a_trial_are_recorded_only_for_locate(record):
    def ops(value):
        locate = {"capture": None, "ignored": [], "scratch_ops": [], "scratch_arguments": []}
        values = torch.full((2,), value)
        [file] = (record(lambda: (values + 1).sum(), locate=locate).folder / "ops").iterdir()
        return file.read_bytes()

    assert ops(1.0) == ops(1.0) != ops(2.0) and len(ops(1.0)) == 2 * 24
    assert torch._C._len_torch_dispatch_stack() == 0


def test_a_flag_is_held_only_during_its_session(record):
    def render():
        torch.backends.cudnn.benchmark = True
        return torch.backends.cudnn.benchmark

    trial = record(
        render, flags=["cudnn-benchmark-off"], flag_lines=["torch.backends.cudnn.benchmark = False"]
    )
    assert trial.result is False
    assert (
        "benchmark = True" in trial.find("chain", trial.one("reset")["chain"])["sites"][0]["text"]
    )
    assert record(render).result is True
    torch.backends.cudnn.benchmark = False


def test_like_draws_are_each_recorded_as_the_first_is(record, monkeypatch):
    def render():
        numpy, python = np.random.default_rng(7), random.Random(7)
        generator = torch.Generator().manual_seed(7)
        for _ in range(3):
            numpy.random(), python.random(), torch.rand(2, generator=generator)

    short_way = record(render, describe=True).events("draw")

    class Forgetful(dict):
        def get(self, key):
            return None

    recorder = seedprobe_agent.recorder.Recorder
    monkeypatch.setattr(recorder, "undisturbed", lambda *_: None)
    forgetful = property(lambda _: Forgetful(), lambda *_: None)
    monkeypatch.setattr(recorder, "_routine", forgetful, raising=False)
    assert record(render, describe=True).events("draw") == short_way
    assert len({it["state"] for it in short_way if it["op"] != "hash"}) == 9


def test_a_long_record_with_a_fork_has_each_draw_once(new_trial):
    program = """
import os, random
generator = random.Random(7)
for _ in range(10_100):
    generator.random()
if not os.fork():
    os._exit(0)
os.wait()
"""
    draws = [it for it in new_trial().run("-c", program).events("draw") if it["op"] == "random"]
    assert len({it["state"] for it in draws}) == len(draws) == 10_100
