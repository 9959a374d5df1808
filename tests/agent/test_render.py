"""The agent calls a renderer by the key of the plan's entry, and saves what it returns."""

import json
import shutil

import pytest
from conftest import AGENT

RENDERER = """
import array, random
def render(steps, prompt=""):
    return {"frame": array.array("B", [steps, len(prompt), random.getrandbits(8)])}
def silent(seed): pass
"""


@pytest.fixture
def render(new_trial, write):
    def render(entry, arguments, code=0):
        write("renderer.py", RENDERER)
        trial = new_trial(entry=entry, seeds=[2, 1])
        texts = json.dumps(arguments)
        return trial.run("-m", "seedprobe_agent.render", code=code, SEEDPROBE_ARGS=texts)

    return render


def saved(trial):
    data = (trial.folder / "output.safetensors").read_bytes()
    return list(data[8 + int.from_bytes(data[:8], "little") :])


def test_a_function_is_called_for_each_seed_and_the_last_result_is_saved(render):
    trial = render({"call": "renderer.py:render"}, {"steps": "5", "prompt": "123"})
    # 34 is the first byte of `random` for the seed 1.
    assert saved(trial) == [5, 3, 34]
    assert [it["stream"]["seed"] for it in trial.draws()] == [2, 1]


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("renderer:render", {}, "needs `steps`"),
        ("renderer:render", {"step": "1"}, "it takes: steps, prompt"),
        ("renderer.py:draw", {}, "it has: render, silent"),
        ("missing.py:render", {}, "does not exist"),
        ("renderer:silent", {}, "no frames"),
    ],
)
def test_a_target_that_cannot_be_run_is_refused(render, target, arguments, message):
    assert message in render({"call": target}, arguments, code=1).one("refused")["message"]


@pytest.mark.parametrize(("is_signed", "seed"), [(True, -1), (False, 2**64 - 1)])
def test_only_the_seed_parameter_gets_a_signed_seed(new_trial, write, is_signed, seed):
    lines = [
        "import array",
        "def render(seed, generator):",
        "    print(seed, generator.initial_seed())",
        "    return array.array('B', [0])",
    ]
    write("renderer.py", "\n".join(lines))
    entry = {"call": "renderer.py:render"}
    trial = new_trial(entry=entry, seeds=[5, 2**64 - 1], signed_seeds=is_signed, device="cpu")
    trial.run("-m", "seedprobe_agent.render", SEEDPROBE_ARGS="{}")
    assert [int(it) for it in trial.stdout.split()] == [5, 5, seed, 2**64 - 1]


def test_a_new_target_is_one_new_file(render, write, tmp_path, monkeypatch):
    monkeypatch.setattr("conftest.AGENT", shutil.copytree(AGENT, tmp_path / "agent"))
    write(
        "agent/seedprobe_agent/render/constant.py",
        "import array\n"
        "def load(session, target, texts): return lambda seed: array.array('B', [target, seed])",
    )
    assert saved(render({"constant": 9}, {})) == [9, 1]
