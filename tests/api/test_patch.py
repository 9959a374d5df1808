"""`patch=True` proves a fix on the functions that are loaded, and leaves them as they were."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import seedprobe

PIPELINE = """import torch


class Pipeline:
    def __init__(self):
        self.net = torch.nn.Dropout(0.5)

    @torch.no_grad()
    def add_noise(self, latents, scale=1):
        return latents + scale * torch.randn_like(latents)

    def __call__(self, generator):
        latents = torch.randn(24, 24, generator=generator)
        return self.net(self.add_noise(latents))
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(source=None):
        if source:
            Path("own_pipeline.py").write_text(source)
        sys.modules.pop("own_pipeline", None)
        return importlib.import_module("own_pipeline")

    monkeypatch.syspath_prepend(tmp_path)
    return load


def test_the_result_has_a_proved_patch_and_the_process_is_as_it_was(load):
    pipeline = load(PIPELINE).Pipeline()
    result = seedprobe.check(pipeline, patch=True)
    assert (result.verdict, result.passed) == ("seed-leaky", False)
    assert "`result.patch` is proved" in str(result)
    assert pipeline.net.training and Path("own_pipeline.py").read_text() == PIPELINE

    again = seedprobe.check(pipeline)
    assert (again.verdict, again.patch) == ("seed-leaky", None)
    assert "likely edit (untested)" in str(again)

    subprocess.run(["git", "apply"], input=result.patch, text=True, check=True)
    assert seedprobe.check(load().Pipeline()).passed


def test_a_path_gets_the_patch_too(load):
    result = seedprobe.check(load(PIPELINE).Pipeline(), patch=Path("fix.patch"))
    assert result.patch == Path("fix.patch").read_text()


def test_a_function_with_no_file_gets_no_patch_and_is_told_why():
    variables = {}
    exec("import torch\ndef render(seed): return torch.rand(24, 24)", variables)
    result = seedprobe.check(variables["render"], patch=True)
    assert result.patch is None and "patch: none: <string> is no file" in str(result)


def test_a_renderers_own_patch_argument_is_not_swallowed():
    with pytest.raises(seedprobe.Error, match=r"functools\.partial"):
        seedprobe.check(lambda seed, patch: None, patch=16)
