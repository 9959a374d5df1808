"""A renderer for a server, whose requests share the default generator of the GPU."""

import torch


def render(seed):
    torch.manual_seed(seed)
    return torch.randn(1000, device="cuda").mul(30).byte().tolist()
