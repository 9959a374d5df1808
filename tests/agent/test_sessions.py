"""A process records any number of trials, and none of them shows in another."""

import gc
import os
import random
import sys
import time
import types

import numpy as np
import pytest
import torch
from PIL import Image

import seedprobe_agent
from seedprobe_agent.installed import loaded_modules


def render():
    random.seed(1)
    np.random.seed(2)
    torch.manual_seed(3)
    noise = torch.nn.Linear(2, 2)(torch.randn(2)).tolist()
    return noise, random.random(), np.random.rand(), np.random.default_rng(4).integers(99)


def without_times(trial):
    return [it | {"seconds": 0} for it in trial.events() if it["event"] != "clock"]


def test_two_sessions_give_the_same_events_and_frames(record):
    # Each session then finds the global generators in one state.
    plain = render()
    first, second = record(render, describe=True), record(render, describe=True)
    assert first.result == second.result == plain
    assert (len(first.draws()), len(first.draws("weights"))) == (4, 2)
    assert without_times(first) == without_times(second)


def test_a_later_session_gives_the_events_of_a_process_that_is_one_trial(new_trial, write):
    write("renderer.py", "import random\ndef render(): return random.Random(1).randbytes(9)")
    write(
        "run.py",
        "import sys, renderer, seedprobe_agent as agent\n"
        "for path in [None, *sys.argv[1:]]:\n"
        "    path and agent.begin(agent.Plan.read(path))\n"
        "    renderer.render()\n"
        "    agent.end()",
    )
    fresh, later = new_trial(describe=True), new_trial(describe=True)
    fresh.run("run.py", str(later.plan))
    assert len(fresh.draws()) == 1
    assert later.draws() == fresh.draws()
    assert [it["event"] for it in later.events()] == [it["event"] for it in fresh.events()]


def test_an_intervention_ends_with_its_session(record):
    plain = record(render)
    altered = record(render, interventions=plain.interventions())
    assert all(one != other for one, other in zip(altered.result, plain.result, strict=True))
    assert render() == record(render).result == plain.result


def test_a_record_runs_from_hello_to_end_and_nothing_is_added_later(record):
    trial = record(render)
    render()
    events = trial.events()
    assert (events[0]["event"], events[-1]["event"]) == ("hello", "end")
    assert events[-1]["lines"] == len(events) - 1


LOCATE = {"capture": None, "ignored": [], "scratch_ops": [], "scratch_arguments": []}
EVERYTHING = {"watch_sets": True, "inject_seed": True, "seeds": [1]}
EVERYTHING |= {"flags": ["cudnn-benchmark-off"], "noted_ops": ["convolution"], "locate": LOCATE}


def functions():
    """Each function and descriptor of each loaded module and of its classes."""
    found, seen = {}, set()
    for module, variables in loaded_modules().items():
        for name, value in list(variables.items()):
            if issubclass(type(value), type) and id(value) not in seen:
                seen.add(id(value))
                found |= {(module, name, key): it for key, it in vars(value).items()}
            found[module, name] = value
    return {key: it for key, it in found.items() if callable(it) or hasattr(type(it), "__get__")}


def test_a_session_puts_back_every_function_that_it_replaced(record):
    # The first session imports the agent's own modules.
    record(render, **EVERYTHING)
    before = functions()
    during, after = record(functions, **EVERYTHING).result, functions()
    assert sum(during[key] is not it for key, it in before.items()) > 200
    assert [key for key in before | after if before.get(key) is not after.get(key)] == []


def test_the_first_session_puts_back_what_it_replaced_in_a_library_that_it_saw_loaded(new_trial):
    code = (
        "import os, seedprobe_agent as agent, random, numpy.random\n"
        "agent.end()\n"
        "found = os.urandom, os._exit, random.random, random.seed, numpy.random.default_rng\n"
        "print([it for it in (*found, numpy.random.rand) if hasattr(it, '__wrapped__')])"
    )
    assert new_trial().run("-c", code).stdout == "[]\n"


def test_a_session_removes_its_other_hooks(record):
    def hooks():
        return (
            dict(os.environ),
            list(sys.meta_path),
            len(torch.nn.modules.module._global_parameter_registration_hooks),
            torch._C._dispatch_has_kernel_for_dispatch_key("aten::normal_", "BackendSelect"),
            torch._C._len_torch_dispatch_stack(),
            vars(type(torch.backends.cudnn))["benchmark"].setter,
            time.gmtime,
        )

    before, callbacks = hooks(), list(gc.callbacks)
    during = record(hooks, **EVERYTHING).result
    assert all(one != other for one, other in zip(before, during, strict=True))
    assert (hooks(), gc.callbacks) == (before, callbacks)


def test_a_render_that_fails_leaves_no_patch(record):
    real = os.urandom
    with pytest.raises(ZeroDivisionError):
        record(lambda: 1 / 0)
    assert os.urandom is real


def test_a_patch_that_the_program_makes_during_a_session_stays(record, monkeypatch):
    monkeypatch.setattr(Image, "effect_noise", Image.effect_noise)
    record(lambda: setattr(Image, "effect_noise", print))
    assert Image.effect_noise is print


def test_a_followed_parameter_is_ordinary_again(record):
    def build():
        module = torch.nn.Module()
        module.noise = torch.nn.Parameter(torch.randn(8))
        assert type(module.noise) is not torch.nn.Parameter
        return module

    assert type(record(build, watch_parameters=True).result.noise) is torch.nn.Parameter


def test_a_function_that_was_imported_before_a_session_is_watched(record, monkeypatch):
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    imports = "from os import urandom; from random import gauss; from numpy.random import rand"
    exec(f"{imports}\ndef render(): urandom(8), gauss(0, 1), rand()", vars(notebook))
    assert [it["op"] for it in record(notebook.render).draws()] == ["urandom", "gauss", "rand"]
    assert notebook.urandom is os.urandom


def test_a_stand_in_that_the_program_kept_reports_to_the_session_of_the_time(record):
    first = record(lambda: (os.urandom, random.random))
    urandom, draw = first.result
    assert len(urandom(8)) == 8
    assert [it["op"] for it in record(lambda: (urandom(8), draw())).draws()] == [
        "urandom",
        "random",
    ]
    assert first.draws() == []


def test_a_module_that_loads_lazily_is_not_woken(record, monkeypatch):
    class Lazy(types.ModuleType):
        def __getattribute__(self, name):
            raise AssertionError("woken")

    monkeypatch.setitem(sys.modules, "lazy", Lazy("lazy"))
    assert record(lambda: time.time(), describe=True).unseen() == []


def test_sessions_do_not_nest_and_only_one_that_began_can_end(record, new_trial):
    with pytest.raises(RuntimeError, match="active already"):
        record(lambda: seedprobe_agent.begin(seedprobe_agent.Plan(str(new_trial().plan))))
    with pytest.raises(RuntimeError, match="has begun"):
        seedprobe_agent.end()


def test_an_unwatched_session_records_no_draw_after_a_watched_one(record):
    assert record(render).draws()
    assert record(render, watch=False).events("draw", "stream") == []


def test_an_injected_seed_is_the_harnesss_and_reaches_each_library(record):
    def unseeded():
        return random.random(), np.random.rand(), torch.rand(1).item()

    first, again, other = (record(unseeded, inject_seed=True, seeds=[it]) for it in (5, 5, 6))
    assert first.result == again.result and not set(first.result) & set(other.result)
    assert [(it["stream"]["by"], it["stream"]["seed"]) for it in first.draws()] == [
        ("harness", 5)
    ] * 3


def test_children_have_the_same_names_in_every_trial_and_write_no_end(new_trial):
    code = (
        "import os, random, subprocess, sys\n"
        "subprocess.run([sys.executable, '-c', 'import random; random.random()'])\n"
        "child = os.fork()\n"
        "random.random()\n"
        "os.wait() if child else os._exit(0)"
    )
    trials = [new_trial().run("-c", code) for _ in range(2)]
    first, second = ({it["stream"]["process"] for it in trial.draws()} for trial in trials)
    assert first == second and len(first) == 3
    assert [it["child"] for it in trials[0].events("environment")] == [True, True, False]
    assert len(trials[0].events("hello", "end")) == 2
