"""A real pipeline, loaded as this file is imported. As a script, it renders once."""

import sys
import time
from typing import Any

import torch
from diffusers import DDPMPipeline

STEPS = 5
STEPS_OF_A_LONG_RENDER = 200
PIPELINE = DDPMPipeline.from_pretrained("google/ddpm-cifar10-32")
PIPELINE.to("cuda" if torch.cuda.is_available() else "cpu")
PIPELINE.set_progress_bar_config(disable=True)


def sound(seed: int, steps: int = STEPS) -> Any:
    generator = torch.Generator().manual_seed(seed)
    return PIPELINE(generator=generator, num_inference_steps=steps, output_type="np").images


def long(seed: int) -> Any:
    return sound(seed, STEPS_OF_A_LONG_RENDER)


def leaky(seed: int) -> Any:
    images = torch.from_numpy(sound(seed))
    return images + 0.05 * torch.randn_like(images)


if __name__ == "__main__":
    started = time.perf_counter()
    globals()[sys.argv[1]](int(sys.argv[2]))
    print(time.perf_counter() - started)
