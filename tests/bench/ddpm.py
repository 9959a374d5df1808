"""A short DDPM script, as people write them. The benchmark of `check` probes it."""

import argparse
from pathlib import Path

import torch
from diffusers import DDPMPipeline

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--out", type=Path, required=True)
arguments = parser.parse_args()

pipeline = DDPMPipeline.from_pretrained("google/ddpm-cifar10-32")
pipeline.to("cuda" if torch.cuda.is_available() else "cpu")
generator = torch.Generator().manual_seed(arguments.seed)
pipeline(generator=generator, num_inference_steps=5).images[0].save(arguments.out / "frame.png")
