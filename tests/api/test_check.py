"""`seedprobe.check` on renderers that this process has loaded."""

import copy
import functools
import json
import multiprocessing
import os
import random
import signal
import socket
import tempfile
import threading
import time
import types
from os import urandom
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT

import seedprobe

SHAPE = (1, 3, 16, 16)
GENERATOR = torch.Generator()
LAYER = torch.nn.Conv2d(3, 3, 1)


def sound(seed):
    return LAYER(torch.randn(SHAPE, generator=GENERATOR.manual_seed(seed)))


def leaky(seed):
    return sound(seed) + torch.rand(SHAPE)


def codes(result):
    return [it.code for it in result.findings]


def test_a_sound_renderer_passes_in_three_renders_and_no_load():
    result = seedprobe.check(sound)
    assert (result.verdict, result.passed, bool(result)) == ("seed-sensitive", True, True)
    assert (result.findings, result.json["loads"], len(result.json["trials"])) == ([], 0, 3)
    assert str(result).startswith("PASS seed-sensitive: seed 0 repeats")
    assert any("the repeat across processes" in it for it in result.json["not_tested"])


def test_a_leak_fails_at_its_line_and_the_chain_ends_at_the_renderer():
    result = seedprobe.check(leaky)
    [finding] = result.findings
    assert (result.verdict, result.passed, bool(result)) == ("seed-leaky", False, False)
    assert (finding.code, finding.level) == ("unseeded-draw", "error")
    assert finding.site.line == leaky.__code__.co_firstlineno + 1
    assert result.json["findings"][0]["called_from"] == []


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (lambda: torch.Generator().manual_seed(0), lambda it: torch.randn(SHAPE, generator=it)),
        (lambda: np.random.default_rng(0), lambda it: it.normal(size=SHAPE)),
        (lambda: np.random.RandomState(0), lambda it: it.normal(size=(3, 15, 15))),
        (lambda: random.Random(0), lambda it: np.frombuffer(it.randbytes(768), "u1")),
    ],
)
def test_a_generator_from_before_is_found_to_ignore_the_seed_and_is_put_back(make, draw):
    generator = make()
    result = seedprobe.check(lambda seed: draw(generator))
    assert (result.verdict, codes(result)[0]) == ("seed-ignored", "never-applied")
    assert (draw(generator) == draw(make())).all()


@pytest.mark.parametrize(
    ("name", "verdict", "code", "line"),
    [
        ("rides_on_load", "seed-ignored", "never-applied", "random.randbytes"),
        ("reseeds_last", "seed-leaky", "unseeded-draw", "early ="),
        ("clock_in_call", "seed-leaky", "unseeded-draw", "steps ="),
        ("kept_generator", "seed-ignored", "call-order", "KEPT[0].randbytes"),
        ("kept_noise", "seed-ignored", "call-order", "KEPT.append"),
        ("cached_by_seed", "inconclusive", "cached-output", "grain ="),
        ("step_cache", "inconclusive", "call-order", 'STATE["count"] += 1'),
        ("with_torch_fused", "inconclusive", "call-order", "weight.data +="),
        ("with_numpy_drift", "inconclusive", "call-order", "WEIGHTS[:] +="),
        ("step_cache_and_leak", "inconclusive", "call-order", "CALLS.append"),
        ("named_and_first_differs", "inconclusive", "call-order", "was_warm, is_warm ="),
        ("named_and_kept_grain", "inconclusive", "call-order", "KEPT.append"),
        ("alternates", "inconclusive", "call-order", "calls += 1"),
        ("warms_up", "inconclusive", "call-order", "random.randbytes"),
        ("holds_a_method", "seed-leaky", "unseeded-draw", "EFFECTS.draw()"),
        ("changes_late", "inconclusive", "call-order", "calls += 1"),
    ],
)
def test_a_fault_or_kept_state_never_passes(loaded, name, verdict, code, line):
    result = seedprobe.check(loaded(name))
    assert (result.verdict, result.passed) == (verdict, False)
    assert line in next(it for it in result.findings if it.code == code).site.text


@pytest.mark.parametrize("lucky_call", range(5))
@pytest.mark.parametrize("make", [random.Random, np.random.default_rng])
def test_a_rare_choice_has_one_verdict_whichever_call_it_falls_in(make, lucky_call):
    def rare_calls(generator):
        ahead = copy.deepcopy(generator)
        return [call for call in range(8) if ahead.random() < 0.05]

    unseeded = next(it for it in iter(make, None) if rare_calls(it) == [lucky_call])
    effects = types.SimpleNamespace(draw=unseeded.random)
    result = seedprobe.check(lambda seed: sound(seed) + (effects.draw() < 0.05))
    assert (result.verdict, codes(result)) == ("seed-leaky", ["unseeded-draw"])


def test_a_second_check_is_not_misled_by_what_the_first_left(loaded):
    def second_check(name):
        render = loaded(name)
        seedprobe.check(render)
        return seedprobe.check(render)

    assert second_check("warms_up").passed
    assert codes(second_check("cached_by_seed")) == ["cached-output"]
    assert "as `STATE['count']` changes with each" in str(second_check("step_cache"))


def test_an_argument_that_the_renderer_changes_is_named():
    def render(seed, prompts):
        prompts.append("detailed")
        return sound(seed) * len(prompts)

    assert "keywords['prompts']" in seedprobe.check(render, prompts=[]).findings[0].proof


def test_a_module_that_the_renderer_imports_keeps_no_stand_in(monkeypatch):
    Path("lazy.py").write_text(
        "from os import urandom\nfrom random import gauss\nfrom numpy.random import default_rng"
    )
    monkeypatch.syspath_prepend(".")
    assert seedprobe.check(lambda seed: __import__("lazy").default_rng(seed).random(SHAPE)).passed
    lazy = __import__("lazy")
    assert (lazy.urandom, lazy.gauss, lazy.default_rng) == (
        os.urandom,
        random.gauss,
        np.random.default_rng,
    )


def test_a_result_that_is_kept_is_not_taken_for_determinism(loaded):
    result = seedprobe.check(loaded("kept_result_of_fixed_noise"))
    assert result.verdict == "inconclusive" and "`RESULTS` may hold a result" in str(result)


def test_a_renderer_with_no_noise_is_deterministic_even_if_it_names_a_file():
    tempfile.mktemp()

    def render(seed):
        with tempfile.NamedTemporaryFile():
            return LAYER(torch.linspace(0, 1, 768).view(SHAPE))

    result = seedprobe.check(render)
    assert (result.verdict, result.findings) == ("deterministic", [])


def fixed_noise(_):
    return np.random.default_rng(0).normal(size=SHAPE)


def test_a_worker_or_a_connection_from_before_rules_out_deterministic():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = seedprobe.check(lambda seed: pool.apply(fixed_noise, [seed]))
    assert (result.verdict, result.json["untrusted"]) == ("inconclusive", ["children"])

    with socket.create_server(("127.0.0.1", 0)) as server:
        connection = socket.create_connection(server.getsockname())
        result = seedprobe.check(lambda seed: [connection.send(b"?"), torch.arange(9.0)])
        connection.close()
    assert (result.verdict, result.json["untrusted"]) == ("inconclusive", ["network"])


def test_a_worker_that_the_renderer_starts_is_watched():
    def render(seed):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(fixed_noise, [seed])

    assert seedprobe.check(render).findings[0].site.function == "fixed_noise"


def test_options_are_those_of_the_command_and_other_keywords_are_the_renderers():
    def render(generator, steps, device="cpu"):
        return torch.randn((steps, 3, 8, 8), generator=generator, device=device)

    result = seedprobe.check(render, steps=2, seeds=(1, 2), repeats=3, run_dir="evidence")
    assert (result.json["seeds"], result.json["repeats"]["renders"]) == ([1, 2], 3)
    assert len(result.json["frame_verdicts"]) == 2 and Path("evidence/report.json").is_file()
    assert seedprobe.check(functools.partial(render, steps=1), thorough=True).passed
    assert seedprobe.check(leaky, expect="seed-leaky").passed
    assert seedprobe.check(leaky, allow="unseeded-draw").findings == []
    assert codes(seedprobe.check(lambda seed: sound(seed or 42), thorough=True)) == ["zero-seed"]


def test_a_diffusers_pipeline_is_taken_as_it_is():
    from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
    unet = UNet2DModel(8, block_out_channels=[8], norm_num_groups=4, **blocks).eval()
    pipe = DDPMPipeline(unet, DDPMScheduler())
    result = seedprobe.check(pipe, num_inference_steps=2)
    assert (result.verdict, result.findings) == ("seed-sensitive", [])
    assert result.json["target"] == "DDPMPipeline"

    def forgets_the_generator(seed):
        return pipe(num_inference_steps=2).images

    assert codes(seedprobe.check(forgets_the_generator)) == ["never-applied"]
    with pytest.raises(seedprobe.Error, match="no argument `steps`"):
        seedprobe.check(pipe, steps=2)


def process_state():
    """The global generators' states, the environment, and some of each kind of patched function."""
    functions = (os.urandom, urandom, os._exit, time.time, random.random, random.Random.seed)
    functions += (np.random.rand, np.random.default_rng, np.random.RandomState.normal)
    functions += (torch.Generator.manual_seed, torch.cuda.manual_seed, socket.socket.send)
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key("aten::normal_", "BackendSelect")
    states = (random.getstate(), repr(np.random.get_state()[1:]), torch.get_rng_state().tolist())
    deferred = list(torch.cuda._lazy_seed_tracker.call_order)
    handler = signal.getsignal(signal.SIGINT)
    return functions, has_kernel, states, deferred, dict(os.environ), handler


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("mishap", "raised"),
    [(None, None), (lambda: 1 / 0, ZeroDivisionError), (press_ctrl_c, KeyboardInterrupt)],
)
def test_the_process_is_left_as_it_was(mishap, raised):
    def render(seed):
        for seeder in (random.seed, np.random.seed, torch.manual_seed):
            seeder(seed)
        if mishap and seed == 5681:
            mishap()
        return torch.rand(SHAPE) + random.random() + np.random.normal()

    np.random.normal()
    before = process_state()
    if raised:
        with pytest.raises(raised):
            seedprobe.check(render)
    else:
        assert seedprobe.check(render).passed
    assert process_state() == before
    assert seedprobe.check(sound).passed


def test_ctrl_c_while_functions_are_being_patched_waits_for_that_to_end(monkeypatch):
    from seedprobe_agent.session import Session

    before, patch = process_state(), Session.patch
    monkeypatch.setattr(Session, "patch", lambda *given: (patch(*given), press_ctrl_c()))
    with pytest.raises(KeyboardInterrupt):
        seedprobe.check(sound)
    assert process_state() == before


def test_it_works_in_a_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(seedprobe.check(leaky).verdict))
    thread.start()
    thread.join()
    assert results == ["seed-leaky"]


def kill_the_program(seed):
    plan = json.loads(Path(os.environ["SEEDPROBE_PLAN"]).read_text())
    os.kill(plan["probe_pid"], signal.SIGKILL)
    return sound(seed)


@pytest.mark.parametrize(
    ("renderer", "keywords", "cause"),
    [
        (lambda prompt: sound(0), {}, "no parameter `seed` or `generator` .it has: prompt"),
        (lambda: sound(0), {}, "no parameter `seed`"),
        ("model.pt", {}, "cannot check a str"),
        (lambda seed: None, {}, "returned NoneType, with no frames"),
        (lambda seed: "out.png", {}, "returned str, with no frames"),
        (lambda seed, steps: sound(seed), {}, "needs `steps`"),
        (sound, {"step": 1}, "no argument `step`"),
        (sound, {"seed": 1}, "fills `seed`"),
        (sound, {"seeds": (1, 1)}, "seeds"),
        (sound, {"allow": "no-such"}, "no-such"),
        (lambda seed: seedprobe.check(sound), {}, "cannot be nested"),
        (kill_the_program, {}, "was lost"),
    ],
)
def test_bad_input_is_an_error_that_names_its_cause(renderer, keywords, cause):
    before = process_state()
    with pytest.raises(seedprobe.Error, match=cause):
        seedprobe.check(renderer, **keywords)
    assert process_state() == before


def test_the_oldest_python_and_torch_check_a_model_from_before_the_import(run_python):
    code = (
        "import torch; generator = torch.Generator().manual_seed(0); import seedprobe\n"
        "print(seedprobe.check(lambda seed: torch.randn(3, 16, 16, generator=generator)).verdict)\n"
        "with seedprobe.trace() as t: torch.rand(3)\n"
        "print(t.draws[0].values, seedprobe.diff(torch.ones(2, 2), torch.ones(2, 2)).same)"
    )
    printed = run_python("-c", code, python=ROOT / "target/oldest-python/bin/python")
    assert printed == "seed-ignored\n3 True\n"
