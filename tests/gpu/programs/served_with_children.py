"""A renderer for a server that draws on the GPU, and has forked children encode the result."""

import multiprocessing
import random

import torch


def encode(seed, values):
    return random.Random(seed).sample(values, len(values))


torch.cuda.init()
torch.manual_seed(0)
POOL = multiprocessing.get_context("fork").Pool(1)


def render(seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    values = torch.randn(1000, device="cuda", generator=generator).mul(30).byte().tolist()
    return POOL.apply(encode, (seed, values))
