"""A renderer that relies on a seeding at the top of its file, which is made before CUDA starts."""

import torch

torch.manual_seed(0)


def render(seed, device):
    return torch.rand([2, 3, 16, 16], device=device)
