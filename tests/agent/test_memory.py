"""Nothing of the renderer's lives longer for being watched."""

import gc
import random
import sys
import types
import weakref

import numpy as np
import pytest
import torch
from conftest import AGENT

from seedprobe_agent.kept.snapshot import Snapshot
from seedprobe_agent.taps.weights import Weights

LOCALS = """
import gc, random, sys, weakref
from seedprobe_agent.local_variables import local_variable

class Encoder: pass

def draw(generator=None):
    return (generator or random).random()

def render(prompt, generator=None):
    settings = locals()
    encoder = Encoder()
    alive, shared = weakref.ref(encoder), "cell"
    draw(generator=generator), random.Random(1).random(), (lambda: (shared, prompt))()
    del encoder
    names = "prompt", "shared", "encoder", "generator", "absent"
    frame = sys._getframe()
    print(alive(), sorted(settings), [local_variable(frame, name, "none") for name in names])

render("a fox")
"""


@pytest.mark.parametrize(
    "python", [sys.executable, AGENT.parents[1] / "target/oldest-python/bin/python"]
)
def test_a_deleted_local_is_freed_and_locals_are_left_alone(new_trial, write, monkeypatch, python):
    write("render.py", LOCALS)
    monkeypatch.setattr(sys, "executable", str(python))
    trial = new_trial(describe=True).run("render.py")
    assert len(trial.draws()) == 2
    assert trial.stdout == "None ['generator', 'prompt'] ['a fox', 'cell', 'none', None, 'none']\n"


def is_freed(make, use):
    """Whether what `make` gives is gone as soon as it is deleted, after `use` has had it."""
    value = make()
    alive = weakref.ref(value)
    use(value)
    del value
    return alive() is None


@pytest.fixture
def no_collection():
    gc.disable()
    yield
    gc.enable()


class Sampler(random.Random):
    pass


@pytest.mark.parametrize(
    ("make", "use"),
    [
        # A draw of a parameter's size may yet be copied into it.
        (lambda: torch.nn.Linear(8, 8), lambda layer: torch.randn(8, 8)),
        (lambda: torch.nn.Linear(8, 8), lambda layer: np.random.rand(64)),
        (lambda: torch.nn.Linear(8, 8).weight, torch.nn.init.normal_),
        (lambda: torch.randn(99), lambda noise: torch.rand(99)),
        (lambda: np.random.default_rng(1).random(99), lambda noise: None),
        (lambda: Sampler(1), Sampler.random),
    ],
)
def test_a_module_a_draw_and_a_generator_of_the_users_are_freed(record, no_collection, make, use):
    plain = record(lambda: is_freed(make, use), describe=True)
    assert plain.result and plain.events("gap") == []
    assert record(lambda: is_freed(make, use), interventions=plain.interventions()).result


def test_a_python_module_that_is_unloaded_is_freed(record, monkeypatch):
    module = sys.modules["encoder"] = types.ModuleType("encoder")
    module.__file__, module.gauss = "/encoder.py", random.gauss
    alive = weakref.ref(module)
    del module
    assert record(lambda: (sys.modules.pop("encoder") and None, alive())).result == (None, None)


def test_a_snapshot_holds_only_the_way_to_each_value():
    parts = {"encoder": torch.nn.Linear(2, 2), "steps": [1]}
    alive = weakref.ref(parts["encoder"].weight)
    snapshot = Snapshot(lambda seed: parts)
    parts["steps"][0] = 2
    [changed] = snapshot.changes()
    del parts["encoder"]
    assert alive() is None and (changed.name, changed.read()) == ("parts['steps'][0]", 2)


def test_what_is_kept_of_a_draw_is_a_few_values_on_the_host(record):
    def render():
        noise = torch.randn(4096)
        [kept] = Weights.active()._recent
        return noise, kept.sample

    noise, sample = record(render).result
    assert sample.is_cpu and sample.untyped_storage().nbytes() == 16 * 4
    assert sample.tolist() == noise[:16].tolist()
