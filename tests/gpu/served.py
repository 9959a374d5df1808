"""A renderer for a server, whose requests share the default generator of the GPU."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def render(seed):
    torch.manual_seed(seed)
    return torch.randn(1000, device=DEVICE).mul(30).byte().tolist()
