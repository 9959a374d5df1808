"""The Python in the README and in the manual runs as it is written."""

import re
from pathlib import Path

from conftest import PLUGIN, ROOT

PIPELINE = """
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel

torch.manual_seed(0)
blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"]}
unet = UNet2DModel(8, block_out_channels=[8], norm_num_groups=4, **blocks).eval()
# This pipeline's first argument is the size of the batch, and it gets two steps by default.
pipe, prompt = DDPMPipeline(unet, DDPMScheduler()), 1
type(pipe).__call__.__wrapped__.__defaults__ = (1, None, 2, "pil", True)
"""


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_examples_run(run_python):
    [readme], [script, tests] = blocks_of("README.md"), blocks_of("docs/api.md")
    passed = "assert result.passed\n"
    Path("test_manual.py").write_text(PIPELINE + readme + passed + script + tests)
    printed = run_python("-m", "pytest", "-p", PLUGIN, "--basetemp=tmp", "--seedprobe-update")
    assert "2 passed" in printed
    assert Path("baselines/test_manual/test_the_frames_have_not_changed.toml").is_file()
